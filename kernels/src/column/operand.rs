//! What a function is given, and the values that it has to compute.

use std::collections::HashMap;
use std::rc::Rc;

use arrow_array::{Array, ArrayRef, UInt64Array, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::{Column, Finding, Values, is_plain_bytes, same_rows, values};
use crate::device::Worker;
use crate::{Choice, Result};

/// Clearing this many places in a list takes about as long as one look-up in a hash table.
const LISTED_ENTRIES_PER_ROW: usize = 16;

/// The values that a function reads. Make it from a reference to any array.
#[derive(Clone, Copy)]
pub struct Input<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    Array(&'a dyn Array),
    Column(&'a Column),
}

impl<'a> From<&'a dyn Array> for Input<'a> {
    fn from(array: &'a dyn Array) -> Self {
        Self(Source::Array(array))
    }
}

impl<'a, T: Array> From<&'a T> for Input<'a> {
    fn from(array: &'a T) -> Self {
        Self(Source::Array(array))
    }
}

#[doc(hidden)]
impl<'a> From<&'a Column> for Input<'a> {
    fn from(column: &'a Column) -> Self {
        Self(Source::Column(column))
    }
}

impl<'a> Input<'a> {
    /// The values on the host. Bytes that are only on the GPU are fetched, once.
    pub(crate) fn array(self) -> Result<&'a dyn Array> {
        match self.0 {
            Source::Array(array) => Ok(array),
            Source::Column(column) => Ok(column.array()?.as_ref()),
        }
    }

    pub(crate) fn is_resident(self) -> bool {
        matches!(self.0, Source::Column(column) if column.worker().is_some())
    }

    pub(crate) fn data_type(self) -> &'a DataType {
        match self.0 {
            Source::Array(array) => array.data_type(),
            Source::Column(column) => column.data_type(),
        }
    }
}

/// The values that a function of one column has to compute.
///
/// These are the rows themselves, except in a dictionary. There they are the entries that some
/// row uses, each once and in order of first use, so the first bad value is the first bad row.
pub(crate) struct Operand<'a> {
    pub values: Values<'a>,
    /// For a dictionary, each row's index in `values`.
    pub keys: Option<UInt64Array>,
    /// Set only if `values` are exactly its rows. Their bytes may then be on the GPU alone.
    column: Option<Column>,
}

impl<'a> From<Values<'a>> for Operand<'a> {
    fn from(values: Values<'a>) -> Self {
        Self { values, keys: None, column: None }
    }
}

impl<'a> Operand<'a> {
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
        Ok(Self { values: Values::scattered(used, None), keys: Some(keys), column: None })
    }

    /// A value for each row, in a dictionary too.
    pub fn of_rows(input: impl Into<Input<'a>>) -> Result<Self> {
        match input.into().0 {
            Source::Array(array) => Values::new(array).map(Self::from),
            Source::Column(column) if is_plain_bytes(column.data_type()) => {
                let values = match column.worker() {
                    Some(_) => Values::elsewhere(column.offsets()?.into(), column.nulls().cloned()),
                    None => column.values()?,
                };
                Ok(Self { values, keys: None, column: Some(column.clone()) })
            }
            Source::Column(column) => column.values().map(Self::from),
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

    /// Makes the rows that are NULL in `mask` NULL here too.
    pub fn masked(self, mask: &NullBuffer) -> Result<Self> {
        let Some(column) = self.column.as_ref().filter(|_| mask.null_count() > 0) else {
            return Ok(Self { values: self.values.masked(Some(mask)), ..self });
        };
        let column =
            column.parts(column.data_type(), |row| mask.is_valid(row), |_, length| 0..length)?;
        let values = match column.worker() {
            Some(_) => Values::elsewhere(column.offsets()?.into(), column.nulls().cloned()),
            None => self.values.masked(Some(mask)),
        };
        Ok(Self { values, keys: None, column: Some(column) })
    }

    /// Its rows, if they are a column of plain bytes.
    pub fn column(&self) -> Option<&Column> {
        self.column.as_ref()
    }

    /// The same with the worker that kernels run on. Then `values` has only the rows' sizes.
    pub fn resident(&self) -> Option<(&Column, &Worker)> {
        self.column().and_then(|column| Some((column, column.worker()?)))
    }

    /// What an earlier call on these values has noted.
    pub fn finding<T: Finding>(&self, will_do: impl Fn(&T) -> bool) -> Option<Rc<T>> {
        self.column()?.finding(will_do)
    }

    /// Keeps `finding` for any later calls on these values.
    pub fn note<T: Finding>(&self, finding: T) -> Rc<T> {
        let finding = Rc::new(finding);
        self.column()
            .inspect(|column| column.0.findings.borrow_mut().push(Rc::clone(&finding) as _));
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
