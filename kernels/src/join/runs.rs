//! How a metric's kernels get their work and report their matches. All are mirrored in runs.cuh.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// The matches of one query among 32 held rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Run {
    pub query: u32,
    pub first_row: u32,
    pub mask: u32,
}

impl Run {
    /// The same without the rows outside `rows`.
    #[inline]
    pub fn within(self, rows: &Range<u32>) -> Self {
        let below = |row: u32| ((1u64 << row.saturating_sub(self.first_row).min(32)) - 1) as u32;
        Self { mask: self.mask & below(rows.end) & !below(rows.start), ..self }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RunList {
    pub runs: u64,
    /// It goes on counting past the capacity.
    pub count: u64,
    /// The first row and the end of what each query wants of the window.
    pub ranges: u64,
    pub capacity: u32,
    pub queries: u32,
}

/// The held rows that each query may match, and room for a pair with each.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Candidates {
    /// `room` for each query.
    pub rows: u64,
    /// How many each query has.
    pub lengths: u64,
    pub pairs: u64,
    pub pair_count: u64,
    pub room: u64,
}
