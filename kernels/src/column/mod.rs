//! Arrow's byte arrays as kernels read and return them.

mod input;
mod output;
mod sources;
mod values;

use std::any::Any;
use std::collections::HashMap;
use std::rc::Rc;

use arrow_array::{Array, ArrayRef, UInt64Array, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use input::Source;
pub use input::{Input, SharedColumn};
pub(crate) use output::{
    bytes_array, check_text_length, check_view_length, grow, list_array, list_items, reserved,
    text_array,
};
pub use output::{bytes_result_type, pair_result_type};
pub(crate) use sources::{INLINE_BYTES, MAX_BLOCK_BYTES, Sources};
pub(crate) use values::{Values, constant, running_total};

use crate::device::{DeviceColumn, Worker};
use crate::{Choice, Error, Result};

/// Clearing this many places in a list takes about as long as one look-up in a hash table.
const LISTED_ENTRIES_PER_ROW: usize = 16;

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
    /// Set only if `values` are exactly its rows. Their bytes may then be on the GPU alone.
    shared: Option<&'a SharedColumn<'a>>,
}

impl<'a> From<Values<'a>> for Column<'a> {
    fn from(values: Values<'a>) -> Self {
        Self { values, keys: None, shared: None }
    }
}

impl<'a> Column<'a> {
    pub fn new(input: impl Into<Input<'a>>) -> Result<Self> {
        let input = input.into();
        if !matches!(input.data_type(), DataType::Dictionary(..)) {
            return Self::of_rows(input);
        }
        let array = input.array()?;
        let dictionary = array.as_any_dictionary();
        let entry = values::entries_of(dictionary.values())?;
        // Many batches can share a large dictionary, and each should cost only its own rows.
        let mut listed =
            vec![None; dictionary.values().len().min(LISTED_ENTRIES_PER_ROW * array.len())];
        let mut others = HashMap::new();
        let mut used = Vec::new();
        let keys = values::valid_keys(array, dictionary)
            .map(|key| {
                let key = key?;
                let position =
                    listed.get_mut(key).unwrap_or_else(|| others.entry(key).or_default());
                Some(*position.get_or_insert_with(|| {
                    used.push(entry(key));
                    used.len() as u64 - 1
                }))
            })
            .collect();
        Ok(Self { values: Values::scattered(used, None), keys: Some(keys), shared: None })
    }

    /// A value for each row, in a dictionary too.
    pub fn of_rows(input: impl Into<Input<'a>>) -> Result<Self> {
        match input.into().0 {
            Source::Array(array) => Values::new(array).map(Self::from),
            Source::Shared(shared) => {
                let values = match shared.host.get() {
                    Some(array) => Values::new(array)?,
                    None => Values::elsewhere(shared.offsets.clone(), shared.nulls.clone()),
                };
                Ok(Self { values, keys: None, shared: Some(shared) })
            }
        }
    }

    /// For a function that also takes `choice`. If that differs by row, equal entries of a
    /// dictionary need not give equal results, so each row is a value of its own.
    pub fn with_choice<T>(input: impl Into<Input<'a>>, choice: Choice<T>) -> Result<Self> {
        Self::with_choices(input.into(), &[choice])
    }

    pub fn with_choices<T>(input: Input<'a>, choices: &[Choice<T>]) -> Result<Self> {
        let mut each_row = None;
        for choice in choices {
            let Choice::Each(choices) = choice else { continue };
            let column = each_row.map_or_else(|| Self::of_rows(input), Ok)?;
            same_rows(column.rows(), choices.len())?;
            each_row = Some(column.masked(&choices.iter().map(Option::is_some).collect())?);
        }
        each_row.map_or_else(|| Self::new(input), Ok)
    }

    /// Makes the rows that are NULL in `mask` NULL here too. If that hides bytes, the rest no longer
    /// lie end to end on the GPU.
    pub fn masked(self, mask: &NullBuffer) -> Result<Self> {
        let hides_bytes = self.values.hides_bytes(mask);
        Ok(match self.shared.filter(|_| hides_bytes) {
            Some(shared) => {
                Values::new(shared.array()?)?.masked(self.values.nulls()).masked(Some(mask)).into()
            }
            None => Self { values: self.values.masked(Some(mask)), ..self },
        })
    }

    pub fn on_device(&self) -> Option<(&'a Worker, &'a DeviceColumn<'a>)> {
        self.shared?.device.as_ref().map(|(worker, column)| (*worker, column))
    }

    /// What an earlier call on these values has noted.
    pub fn finding<T: Any>(&self, will_do: impl Fn(&T) -> bool) -> Option<Rc<T>> {
        self.shared?.finding(will_do)
    }

    /// Keeps `finding` for any later calls on these values.
    pub fn note<T: Any>(&self, finding: T) -> Rc<T> {
        let finding = Rc::new(finding);
        self.shared.inspect(|shared| shared.note(Rc::clone(&finding) as _));
        finding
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
