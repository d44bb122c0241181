use std::ops::RangeInclusive;

use crate::column::Values;
use crate::{Error, Result};

/// An argument that is either the same for all rows or given for each.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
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
        let outside = |given: &i64| !range.contains(given);
        let cause = |given: i64| match (range.start(), range.end()) {
            (least, &i64::MAX) => format!("{name} must be at least {least}, got {given}"),
            (least, most) => format!("{name} must be from {least} to {most}, got {given}"),
        };
        let refusal = match *self {
            Self::All(given) => outside(&given).then(|| Error::Argument(cause(given))),
            Self::Each(given) => (0..values.len())
                .filter(|&row| values.is_valid(row))
                .find_map(|row| Some(values.error(row, cause(given[row].filter(outside)?)))),
        };
        refusal.map_or(Ok(()), Err)
    }
}
