use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use bytefusion_kernels::pipeline::Column;
use bytefusion_kernels::{Choice, Error, Input, Result, is_bytes};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt8Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;

use super::{Definition, Takes};

/// The arguments of a call that are known to be constant, while it is planned or run. For one
/// that is left out, NULL or not known yet, the default stands in.
#[derive(Clone)]
pub(crate) struct Constants<'a> {
    pub(super) definition: &'static Definition,
    pub(super) values: Vec<Option<&'a ScalarValue>>,
}

impl Constants<'_> {
    pub fn get(&self, index: usize) -> Option<&ScalarValue> {
        self.values.get(index).copied().flatten().filter(|value| !value.is_null())
    }

    /// `None` for one that has no default and is left out or not known.
    pub fn known_integer(&self, index: usize) -> Result<Option<i64>> {
        match (self.get(index), self.definition.parameters[index].takes) {
            (None, Takes::ConstantInteger { default }) => Ok(default),
            (None, _) => Ok(None),
            (Some(value), _) => match value.cast_to(&DataType::Int64) {
                Ok(ScalarValue::Int64(integer)) => Ok(integer),
                _ => Err(self.too_large(index)),
            },
        }
    }

    pub fn integer(&self, index: usize) -> Result<i64> {
        self.known_integer(index)?.ok_or_else(|| self.refusal(index, "is missing"))
    }

    pub fn unsigned<T: TryFrom<i64>>(&self, index: usize) -> Result<T> {
        let given = self.integer(index)?;
        let negative = |_| self.refusal(index, &format!("must be at least 0, got {given}"));
        given.try_into().map_err(negative)
    }

    pub fn number(&self, index: usize) -> Result<f64> {
        let given = self.get(index).map(|value| value.cast_to(&DataType::Float64));
        match (given, self.definition.parameters[index].takes) {
            (Some(Ok(ScalarValue::Float64(Some(number)))), _)
            | (None, Takes::ConstantNumber { default: Some(number) }) => Ok(number),
            _ => Err(self.refusal(index, "must be a number")),
        }
    }

    /// They are empty if the argument is left out.
    pub fn bytes(&self, index: usize) -> &[u8] {
        fn of(value: &ScalarValue) -> Option<&[u8]> {
            use ScalarValue::*;
            match value {
                Binary(bytes)
                | LargeBinary(bytes)
                | BinaryView(bytes)
                | FixedSizeBinary(_, bytes) => bytes.as_deref(),
                Dictionary(_, value) => of(value),
                _ => value.try_as_str()?.map(str::as_bytes),
            }
        }
        self.get(index).and_then(of).unwrap_or_default()
    }

    /// The items of a list.
    pub fn list(&self, index: usize) -> Option<ArrayRef> {
        match self.get(index)? {
            ScalarValue::List(list) => Some(list.value(0)),
            ScalarValue::LargeList(list) => Some(list.value(0)),
            ScalarValue::FixedSizeList(list) => Some(list.value(0)),
            _ => None,
        }
    }

    fn too_large(&self, index: usize) -> Error {
        self.refusal(index, "must fit a signed 64-bit integer")
    }

    fn refusal(&self, index: usize, reason: &str) -> Error {
        Error::Argument(format!("{} {reason}", self.definition.parameters[index].name))
    }

    pub fn name<T: FromStr<Err = Error>>(&self, index: usize) -> Result<T> {
        let given = self.get(index).and_then(|value| value.try_as_str().flatten());
        match (given, self.definition.parameters[index].takes) {
            (Some(name), _)
            | (
                None,
                Takes::Name { default: name }
                | Takes::ConstantName { default: name }
                | Takes::NameOrInteger { default: name },
            ) => name.parse(),
            (None, _) => Err(self.refusal(index, "is missing")),
        }
    }
}

/// An argument that may differ by row, as a kernel's [`Choice`] borrows it.
pub(crate) enum PerRow<T> {
    All(T),
    Each(Vec<Option<T>>),
}

impl<'a, T: Copy> From<&'a PerRow<T>> for Choice<'a, T> {
    fn from(argument: &'a PerRow<T>) -> Self {
        match argument {
            PerRow::All(value) => Self::All(*value),
            PerRow::Each(values) => Self::Each(values),
        }
    }
}

/// The arguments of one call, for one batch.
pub(crate) struct Arguments<'a> {
    pub constants: Constants<'a>,
    /// The first argument. In a pipeline it may be on the GPU, and `values` has a blank for it.
    pub(super) first: &'a Column,
    pub(super) values: &'a [ColumnarValue],
}

/// A constant is not copied.
fn column(value: &ColumnarValue, rows: usize) -> Result<ArrayRef> {
    let constant = match value {
        ColumnarValue::Array(array) => return Ok(Arc::clone(array)),
        ColumnarValue::Scalar(constant) => constant,
    };
    let one = constant.to_array().map_err(|error| Error::Argument(error.to_string()))?;
    if rows == 1 {
        return Ok(one);
    }
    Ok(Arc::new(DictionaryArray::try_new(UInt8Array::from_value(0, rows), one)?))
}

pub(crate) fn first_column(value: &ColumnarValue, rows: usize) -> Result<Column> {
    column(value, rows).map(Column::from)
}

pub(super) fn constant(value: &ColumnarValue) -> Option<&ScalarValue> {
    match value {
        ColumnarValue::Scalar(value) => Some(value),
        ColumnarValue::Array(_) => None,
    }
}

impl<'a> Arguments<'a> {
    pub fn new(
        definition: &'static Definition,
        first: &'a Column,
        values: &'a [ColumnarValue],
    ) -> Self {
        let constants = Constants { definition, values: values.iter().map(constant).collect() };
        Self { constants, first, values }
    }

    /// The first argument, wherever it is.
    pub fn input(&self) -> Input<'a> {
        self.first.into()
    }

    /// An argument on the host, with a value for each row.
    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        match index {
            0 => self.first.array().cloned(),
            _ => column(&self.values[index], self.first.rows()),
        }
    }

    /// An integer that may differ by row.
    pub fn integers(&self, index: usize) -> Result<PerRow<i64>> {
        let Some(ColumnarValue::Array(given)) = self.values.get(index) else {
            return self.constants.integer(index).map(PerRow::All);
        };
        let integers = cast(given, &DataType::Int64)?;
        if integers.logical_null_count() > given.logical_null_count() {
            return Err(self.constants.too_large(index));
        }
        Ok(PerRow::Each(integers.as_primitive::<Int64Type>().iter().collect()))
    }

    pub fn is_given(&self, index: usize) -> bool {
        index < self.values.len()
    }

    /// Whether an argument is given, and is an integer.
    pub fn is_integer(&self, index: usize) -> bool {
        match index {
            0 => !is_bytes(self.first.data_type()),
            _ => self.values.get(index).is_some_and(|value| !is_bytes(&value.data_type())),
        }
    }

    /// A name that may differ by row. It is not read where the first argument is NULL.
    pub fn names<T: FromStr<Err = Error> + Copy>(&self, index: usize) -> Result<PerRow<T>> {
        self.names_or(index, Err)
    }

    /// The same, where `unknown` decides about a row whose own name is not known.
    pub fn names_or<T: FromStr<Err = Error> + Copy>(
        &self,
        index: usize,
        unknown: fn(Error) -> Result<Option<T>>,
    ) -> Result<PerRow<T>> {
        let Some(ColumnarValue::Array(names)) = self.values.get(index) else {
            return self.constants.name(index).map(PerRow::All);
        };
        let names = cast(names, &DataType::Utf8View)?;
        let mut parsed = HashMap::new();
        self.beside_values(names.as_string_view(), |name| {
            if !parsed.contains_key(name) {
                parsed.insert(name, name.parse::<T>().map(Some).or_else(unknown)?);
            }
            Ok(parsed[name])
        })
    }

    /// What `read` makes of each row's item, except where the first argument is NULL.
    pub fn beside_values<I, T>(
        &self,
        items: impl IntoIterator<Item = Option<I>>,
        mut read: impl FnMut(I) -> Result<Option<T>>,
    ) -> Result<PerRow<T>> {
        let has_value = |row| self.first.nulls().is_none_or(|nulls| nulls.is_valid(row));
        let each = |(row, item): (_, Option<I>)| {
            item.filter(|_| has_value(row)).map_or(Ok(None), &mut read)
        };
        items.into_iter().enumerate().map(each).collect::<Result<_>>().map(PerRow::Each)
    }
}

/// The size of the buffers that `values` lie in, which is more than a slice uses.
pub(crate) fn bytes_in(values: &[ColumnarValue]) -> usize {
    let bytes = |value: &ColumnarValue| match value {
        ColumnarValue::Array(array) => array.get_buffer_memory_size(),
        ColumnarValue::Scalar(constant) => constant.size(),
    };
    values.iter().map(bytes).sum()
}
