//! The arguments of functions that take two strings of bits of one length.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, cast::AsArray, downcast_integer_array};
use arrow_buffer::Buffer;

use crate::column::{Operand, Values, constant};
use crate::{Error, Result};

/// Integers as their eight big-endian bytes, after widening. `None` for any other array.
pub(crate) fn integer_bytes(array: &dyn Array) -> Option<ArrayRef> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return Some(dictionary.with_values(integer_bytes(dictionary.values())?));
    }
    let words: Vec<u64> = downcast_integer_array!(
        array => array.values().iter().map(|&integer| (i128::from(integer) as u64).to_be()).collect(),
        _ => return None
    );
    Some(Arc::new(FixedSizeBinaryArray::new(8, Buffer::from_vec(words), array.logical_nulls())))
}

/// The error for a `value` that is not as long as `other`.
pub(super) fn unequal(value: &[u8], other: &[u8]) -> Error {
    let (length, wanted) = (value.len(), other.len());
    let cause = format!("the values differ in length: {length} and {wanted} bytes");
    Error::data(value, length.min(wanted), cause)
}

/// The operands of a symmetric function.
pub(super) struct Operands<'a> {
    /// NULL wherever either is.
    pub first: Operand<'a>,
    second: Second<'a>,
}

enum Second<'a> {
    Constant(&'a [u8]),
    Rows(Values<'a>),
}

impl<'a> Operands<'a> {
    /// Fails on the first row whose values differ in length.
    pub fn new(a: &'a dyn Array, b: &'a dyn Array) -> Result<Self> {
        let with_constant = |rows, other| Some((rows, constant(other)?));
        let operands = match with_constant(a, b).or_else(|| with_constant(b, a)) {
            Some((rows, constant)) if a.len() == b.len() => {
                Self { first: Operand::new(rows)?, second: Second::Constant(constant) }
            }
            _ => {
                let [values, second] = Values::pair(a, b)?;
                Self { first: Operand::from(values), second: Second::Rows(second) }
            }
        };
        let values = &operands.first.values;
        let differs = |&index: &usize| {
            values.bytes(index..index + 1) != operands.second(index).len() && values.is_valid(index)
        };
        match (0..values.len()).find(differs) {
            Some(index) => Err(unequal(values.get(index), operands.second(index))),
            None => Ok(operands),
        }
    }

    /// What goes with the value at `index` in `first`.
    #[inline]
    pub fn second(&self, index: usize) -> &'a [u8] {
        match &self.second {
            Second::Constant(constant) => constant,
            Second::Rows(rows) => rows.get(index),
        }
    }
}
