use std::ops::RangeInclusive;

use crate::column::Values;
use crate::{Error, Result};

/// An argument that is either the same for all rows or given for each.
#[derive(Debug, Clone, Copy)]
pub enum Choice<'a, T> {
    /// One value for every row.
    All(T),
    /// A value for each row. `None` makes the row's result NULL.
    Each(&'a [Option<T>]),
}

impl<T> From<T> for Choice<'_, T> {
    fn from(value: T) -> Self {
        Self::All(value)
    }
}

impl<T: Copy> Choice<'_, T> {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<T> {
        match self {
            Self::All(value) => Some(*value),
            Self::Each(values) => values[row],
        }
    }
}

impl Choice<'_, i64> {
    /// Refuses the first integer outside `range`. One beside a NULL value is not read.
    pub(crate) fn check(
        &self,
        name: &str,
        range: RangeInclusive<i64>,
        values: &Values,
    ) -> Result<()> {
        let outside = match *self {
            Self::All(given) => Some(given).filter(|given| !range.contains(given)),
            Self::Each(given) => (0..values.len())
                .filter(|&row| values.is_valid(row))
                .find_map(|row| given[row].filter(|given| !range.contains(given))),
        };
        let Some(given) = outside else { return Ok(()) };
        Err(Error::Argument(match range.into_inner() {
            (least, i64::MAX) => format!("{name} must be at least {least}, got {given}"),
            (least, most) => format!("{name} must be from {least} to {most}, got {given}"),
        }))
    }
}
