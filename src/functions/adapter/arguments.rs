use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use bytefusion_kernels::{Choice, Error, Result, is_bytes};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DictionaryArray, UInt8Array, new_null_array,
};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{cast, nullif};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;

use super::{Definition, Takes};

/// The arguments of a call that are known to be constant, while it is planned or run. For one
/// that is left out, NULL or not known yet, the default stands in.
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

    pub fn number(&self, index: usize) -> Result<f64> {
        let given = self.get(index).map(|value| value.cast_to(&DataType::Float64));
        match (given, self.definition.parameters[index].takes) {
            (Some(Ok(ScalarValue::Float64(Some(number)))), _)
            | (None, Takes::ConstantNumber { default: number }) => Ok(number),
            _ => Err(self.refusal(index, "must be a number")),
        }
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
            | (None, Takes::Name { default: name } | Takes::NameOrInteger { default: name }) => {
                name.parse()
            }
            (None, _) => Err(self.refusal(index, "is missing")),
        }
    }
}

/// An integer argument, as a kernel's [`Choice`] borrows it.
pub(crate) enum Integers {
    All(i64),
    Each(Vec<Option<i64>>),
}

impl<'a> From<&'a Integers> for Choice<'a, i64> {
    fn from(integers: &'a Integers) -> Self {
        match integers {
            Integers::All(integer) => Self::All(*integer),
            Integers::Each(integers) => Self::Each(integers),
        }
    }
}

/// The arguments of one call, for one batch.
pub(crate) struct Arguments<'a> {
    pub constants: Constants<'a>,
    pub(super) values: &'a [ColumnarValue],
    pub(super) rows: usize,
    pub(super) result_type: &'a DataType,
}

impl Arguments<'_> {
    /// An argument with a value for each row. A constant is not copied.
    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        let constant = match &self.values[index] {
            ColumnarValue::Array(array) => return Ok(Arc::clone(array)),
            ColumnarValue::Scalar(constant) => constant,
        };
        let one = constant.to_array().map_err(|error| Error::Argument(error.to_string()))?;
        if self.rows == 1 {
            return Ok(one);
        }
        let keys = UInt8Array::from_value(0, self.rows);
        Ok(Arc::new(DictionaryArray::try_new(keys, one)?))
    }

    /// An integer that may differ by row.
    pub fn integers(&self, index: usize) -> Result<Integers> {
        let Some(ColumnarValue::Array(given)) = self.values.get(index) else {
            return self.constants.integer(index).map(Integers::All);
        };
        let integers = cast(given, &DataType::Int64)?;
        if integers.logical_null_count() > given.logical_null_count() {
            return Err(self.constants.too_large(index));
        }
        Ok(Integers::Each(integers.as_primitive::<Int64Type>().iter().collect()))
    }

    pub fn is_given(&self, index: usize) -> bool {
        index < self.values.len()
    }

    /// Whether an argument is given, and is an integer.
    pub fn is_integer(&self, index: usize) -> bool {
        self.values.get(index).is_some_and(|value| !is_bytes(&value.data_type()))
    }

    /// Computes a function of the first argument and of the name at `index`, which may differ by
    /// row. The name of a NULL row is not read.
    pub fn with_names<T: FromStr<Err = Error> + Copy>(
        &self,
        index: usize,
        compute: impl FnOnce(&dyn Array, Choice<T>) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let input = self.column(0)?;
        let Some(ColumnarValue::Array(names)) = self.values.get(index) else {
            return compute(&input, Choice::All(self.constants.name(index)?));
        };

        let names = cast(names, &DataType::Utf8View)?;
        let nulls = input.logical_nulls();
        let mut parsed = HashMap::new();
        let mut choices = Vec::with_capacity(self.rows);
        for (row, name) in names.as_string_view().iter().enumerate() {
            let name = name.filter(|_| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            if let Some(name) = name.filter(|name| !parsed.contains_key(name)) {
                parsed.insert(name, name.parse::<T>()?);
            }
            choices.push(name.map(|name| parsed[name]));
        }
        compute(&input, Choice::Each(&choices))
    }

    /// Like [`Self::with_names`], for a kernel that takes one choice. Where names differ by row,
    /// `compute` runs once for each choice, with the other rows NULL.
    pub fn for_each_name<T: FromStr<Err = Error> + PartialEq + Copy>(
        &self,
        index: usize,
        mut compute: impl FnMut(&dyn Array, T) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        self.with_names(index, |input, choice| {
            let choices = match choice {
                Choice::All(choice) => return compute(input, choice),
                Choice::Each(choices) => choices,
            };
            let (mut result, mut done) = (new_null_array(self.result_type, self.rows), Vec::new());
            for &choice in choices.iter().flatten() {
                if !done.contains(&choice) {
                    done.push(choice);
                    let others: BooleanArray =
                        choices.iter().map(|row| Some(*row != Some(choice))).collect();
                    result = zip(&others, &result, &compute(&nullif(input, &others)?, choice)?)?;
                }
            }
            Ok(result)
        })
    }
}
