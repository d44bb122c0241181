//! The items of a sketch of whole values.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, cast::AsArray, downcast_integer_array};
use arrow_buffer::{ArrowNativeType, Buffer};
use twox_hash::XxHash64;

use super::Parameters;
use super::format::Kind;
use crate::column::Values;
use crate::{Input, Result};

/// For such a sketch, each row's item as eight little-endian bytes. Other sketches read the array
/// as it is.
pub(super) fn as_items(input: Input, parameters: &Parameters) -> Result<Option<ArrayRef>> {
    (parameters.kind == Kind::Values).then(|| items(input.array()?)).transpose()
}

fn items(array: &dyn Array) -> Result<ArrayRef> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return Ok(arrow_select::take::take(
            &items(dictionary.values())?,
            dictionary.keys(),
            None,
        )?);
    }
    let items: Vec<u64> = downcast_integer_array!(
        array => array.values().iter().map(|&integer| widened(integer).to_le()).collect(),
        _ => {
            let values = Values::new(array)?;
            values.iter(0..values.len()).map(|value| XxHash64::oneshot(0, value).to_le()).collect()
        }
    );
    Ok(Arc::new(FixedSizeBinaryArray::try_new(8, Buffer::from_vec(items), array.logical_nulls())?))
}

/// Only a `u64` can be beyond `i64`.
fn widened<T: ArrowNativeType + bytemuck::Pod>(integer: T) -> u64 {
    integer.to_i64().map_or_else(|| bytemuck::cast(integer), |signed| signed as u64)
}
