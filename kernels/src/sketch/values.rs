//! The items of a sketch of whole values.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, cast::AsArray, downcast_integer_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_select::take::take;
use twox_hash::XxHash64;

use super::Parameters;
use super::format::Kind;
use crate::column::Operand;
use crate::{Input, Result, is_bytes};

/// For such a sketch, each row's item as eight little-endian bytes. Other sketches read the array
/// as it is.
pub(super) fn as_items(input: Input, parameters: &Parameters) -> Result<Option<ArrayRef>> {
    (parameters.kind == Kind::Values).then(|| items(input.array()?)).transpose()
}

fn items(array: &dyn Array) -> Result<ArrayRef> {
    let dictionary = array.as_any_dictionary_opt();
    if let Some(dictionary) = dictionary.filter(|_| !is_bytes(array.data_type())) {
        return items(&take(dictionary.values(), dictionary.keys(), None)?);
    }
    downcast_integer_array!(
        array => packed(array.values().iter().map(|&integer| widened(integer)), array.logical_nulls()),
        _ => {
            let column = Operand::new(array)?;
            let values = &column.values;
            let hashes = values.iter(0..values.len()).map(|value| XxHash64::oneshot(0, value));
            column.expand(packed(hashes, values.nulls().cloned())?)
        }
    )
}

fn packed(items: impl Iterator<Item = u64>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let items = Buffer::from_vec(items.map(u64::to_le).collect());
    Ok(Arc::new(FixedSizeBinaryArray::try_new(8, items, nulls)?))
}

/// Only a `u64` can be beyond `i64`.
fn widened<T: ArrowNativeType + bytemuck::Pod>(integer: T) -> u64 {
    integer.to_i64().map_or_else(|| bytemuck::cast(integer), |signed| signed as u64)
}
