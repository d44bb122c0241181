//! The functions that a search can stand for. Another one implements [`Comparison`], and gets a
//! variant here.

use arrow_array::{Array, ArrayRef};

use super::Criterion;
use crate::column::Values;
use crate::join::Comparison;
use crate::sketch::Measure;
use crate::{Result, bits, sketch};

/// A function of two values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// Of two sketches.
    Sketch(Measure),
    /// The number of bits that differ.
    Hamming,
}

/// What a match's counts can be turned into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Report {
    /// Any of the same values as the search's own.
    Metric(Metric),
    /// All of [`sketch::compare`].
    Comparison {
        /// Whether the held sketch comes first.
        is_swapped: bool,
    },
}

/// An array as the metric reads it.
pub(super) struct Operand<'a> {
    given: &'a dyn Array,
    converted: Option<ArrayRef>,
}

impl Operand<'_> {
    pub fn values(&self) -> Result<Values<'_>> {
        Values::new(self.converted.as_deref().unwrap_or(self.given))
    }
}

impl Metric {
    /// Whether similar values have a low measure.
    pub fn is_distance(self) -> bool {
        self == Self::Hamming
    }

    /// The same with its arguments exchanged.
    pub fn swapped(self) -> Self {
        match self {
            Self::Sketch(measure) => Self::Sketch(measure.swapped()),
            Self::Hamming => self,
        }
    }

    pub(super) fn operand(self, given: &dyn Array) -> Operand<'_> {
        Operand { given, converted: bits::integer_bytes(given).filter(|_| self == Self::Hamming) }
    }

    /// Whether the two fail or pass [`Self::check`] with the same values.
    pub(super) fn are_alike(self, a: &[u8], b: &[u8]) -> bool {
        match self {
            Self::Sketch(_) => sketch::join::are_alike(a, b),
            Self::Hamming => a.len() == b.len(),
        }
    }

    /// Fails as the function does.
    pub(super) fn check(self, query: &[u8], held: &[u8]) -> Result<()> {
        match self {
            Self::Sketch(_) => sketch::join::check(query, held),
            Self::Hamming => bits::join::check(query, held),
        }
    }
}

impl Report {
    /// The same with its arguments exchanged.
    pub fn swapped(self) -> Self {
        match self {
            Self::Metric(metric) => Self::Metric(metric.swapped()),
            Self::Comparison { is_swapped } => Self::Comparison { is_swapped: !is_swapped },
        }
    }
}

/// No row may be empty, and equal bytes are as far apart as none.
pub(super) fn padded(value: &[u8]) -> &[u8] {
    if value.is_empty() { &[0] } else { value }
}

impl Criterion {
    /// For `rows` held values that are like this one.
    pub(super) fn comparison(self, value: &[u8], rows: usize) -> Result<Box<dyn Comparison>> {
        let Self { metric, threshold, method } = self;
        Ok(match metric {
            Metric::Sketch(measure) => {
                Box::new(sketch::join::Rule::new((value, rows), measure, threshold, method)?)
            }
            Metric::Hamming => Box::new(bits::join::Rule::new(padded(value).len(), threshold)),
        })
    }
}
