//! What all similarity joins share: the test of a measure, and the pairs that pass it.

mod blocks;

use bytemuck::{Pod, Zeroable};

pub(crate) use blocks::{Comparison, RunList, all_pairs};

/// The values of a measure that make a pair a match.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Threshold {
    /// `>`
    Above(f64),
    /// `>=`
    AtLeast(f64),
    /// `<`
    Below(f64),
    /// `<=`
    AtMost(f64),
}

impl Threshold {
    pub(crate) fn admits(self, value: f64) -> bool {
        match self {
            Self::Above(bound) => value > bound,
            Self::AtLeast(bound) => value >= bound,
            Self::Below(bound) => value < bound,
            Self::AtMost(bound) => value <= bound,
        }
    }

    pub(crate) fn wants_low_values(self) -> bool {
        matches!(self, Self::Below(_) | Self::AtMost(_))
    }
}

/// The matches of one left row among 32 right rows. Mirrored in runs.cuh.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Run {
    pub left: u32,
    pub first_right: u32,
    /// Never 0.
    pub mask: u32,
}

/// The matching pairs of a left and a right row number, ascending. They take at most three bits
/// for each pair that was compared.
#[derive(Debug, Default)]
pub struct Matches {
    /// The last is next.
    runs: Vec<Run>,
}

impl Matches {
    fn new(mut runs: Vec<Run>) -> Self {
        runs.sort_unstable_by(|a, b| b.cmp(a));
        Self { runs }
    }

    /// The heap memory held.
    pub fn allocated_bytes(&self) -> usize {
        self.runs.capacity() * size_of::<Run>()
    }
}

impl Iterator for Matches {
    type Item = (u32, u32);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let run = self.runs.last_mut()?;
        let pair = (run.left, run.first_right + run.mask.trailing_zeros());
        run.mask &= run.mask - 1;
        if run.mask == 0 {
            self.runs.pop();
        }
        Some(pair)
    }
}
