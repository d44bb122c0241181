//! Arrow's byte arrays as kernels read and return them. No other module matches on array types.

mod output;
mod sources;
mod values;

use arrow_array::{Array, ArrayRef, UInt64Array, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

pub use output::bytes_result_type;
pub(crate) use output::{
    bytes_array, check_text_length, check_view_length, grow, list_array, list_items, reserved,
    text_array,
};
pub(crate) use sources::{INLINE_BYTES, MAX_BLOCK_BYTES, Sources};
pub(crate) use values::Values;

use crate::{Choice, Error, Result};

/// Whether kernels read arrays of this type: binary or text in any layout, a dictionary of
/// those, or NULL.
pub fn is_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => true,
        Utf8 | LargeUtf8 | Utf8View | Null => true,
        Dictionary(_, values) => is_bytes(values),
        _ => false,
    }
}

fn same_rows(left: usize, right: usize) -> Result<()> {
    match left == right {
        true => Ok(()),
        false => Err(Error::Argument(format!("the arguments have {left} and {right} rows"))),
    }
}

/// The values that a function of one column has to compute.
///
/// These are the rows themselves, except in a dictionary. There they are the entries that some
/// row uses, each once and in order of first use, so the first bad value is the first bad row.
pub(crate) struct Column<'a> {
    pub values: Values<'a>,
    /// For a dictionary, each row's index in `values`.
    pub keys: Option<UInt64Array>,
}

impl<'a> Column<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let Some(dictionary) = array.as_any_dictionary_opt() else {
            let values = Values::new(array)?;
            return Ok(Self { values, keys: None });
        };
        let entries = Values::new(dictionary.values())?;
        let mut positions = vec![None; entries.len()];
        let mut used = Vec::new();
        let keys = values::valid_keys(array, dictionary)
            .map(|key| {
                let key = key?;
                Some(*positions[key].get_or_insert_with(|| {
                    used.push(entries.get(key));
                    used.len() as u64 - 1
                }))
            })
            .collect();
        Ok(Self { values: Values::scattered(used, None), keys: Some(keys) })
    }

    /// For a function that also takes `choice`. If that differs by row, equal entries of a
    /// dictionary need not give equal results, so each row is a value of its own.
    pub fn with_choice<T>(array: &'a dyn Array, choice: Choice<T>) -> Result<Self> {
        Self::with_choices(array, &[choice])
    }

    pub fn with_choices<T>(array: &'a dyn Array, choices: &[Choice<T>]) -> Result<Self> {
        let mut each_row = None;
        for choice in choices {
            let Choice::Each(choices) = choice else { continue };
            same_rows(array.len(), choices.len())?;
            let chosen: NullBuffer = choices.iter().map(Option::is_some).collect();
            each_row = Some(each_row.map_or_else(|| Values::new(array), Ok)?.masked(Some(&chosen)));
        }
        each_row.map_or_else(|| Self::new(array), |values| Ok(Self { values, keys: None }))
    }

    /// The number of rows in the array.
    pub fn rows(&self) -> usize {
        self.keys.as_ref().map_or(self.values.len(), Array::len)
    }

    /// The sum over all rows of `size(index in values)`.
    pub fn total(&self, size: impl Fn(usize) -> u64) -> u64 {
        match &self.keys {
            None => (0..self.values.len()).map(size).sum(),
            Some(keys) => keys.iter().flatten().map(|key| size(key as usize)).sum(),
        }
    }

    /// Turns a result for each value into a result for each row.
    pub fn expand(&self, results: ArrayRef) -> Result<ArrayRef> {
        match &self.keys {
            None => Ok(results),
            Some(keys) => Ok(arrow_select::take::take(&results, keys, None)?),
        }
    }
}
