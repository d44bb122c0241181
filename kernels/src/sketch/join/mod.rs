//! All pairs of two arrays of sketches whose measure passes a threshold.
//!
//! A measure depends on two counts: the equal buckets, and the unequal ones that count against
//! them. So the threshold becomes a table of the most that may count against each number of equal
//! buckets, and the devices need no floating point.
//!
//! Most pairs are settled from *summaries*, at about a third of the work of comparing them:
//!
//! - Registers that are equal have equal low bytes, so counting those gives at least the equal
//!   buckets.
//! - A lower high byte means a lower register, so counting those in a quarter of the buckets gives
//!   at most the lower ones, and likewise the higher ones.
//!
//! A pair that is not near even with these counts cannot be near. The others are compared in full.

mod cpu;
mod deltas;
mod gpu;
mod lines;

use std::ops::Range;

use arrow_array::Array;

use super::measures::Counts;
use super::{Measure, Parameters};
use crate::column::Values;
use crate::device::{DeviceColumn, Module, Worker};
use crate::join::{Comparison, Matches, Run, RunList, Threshold, all_pairs};
use crate::{Executor, Result};

/// The pairs of a left and a right sketch whose `measure` passes `threshold`. NULL matches nothing.
///
/// The result is that of [`similarity`](super::similarity) on every pair. If there is a pair at
/// all, every sketch must be whole and have the same parameters.
pub fn join(
    executor: &mut Executor,
    left: &dyn Array,
    right: &dyn Array,
    measure: Measure,
    threshold: Threshold,
) -> Result<Matches> {
    let (left, right) = (Values::new(left)?, Values::new(right)?);
    let parameters = match present(&left).next().and(present(&right).next()) {
        Some(_) => Parameters::shared(present(&left).chain(present(&right)))?,
        None => None,
    };
    let Some(parameters) = parameters else { return Ok(Matches::default()) };

    let rule = Rule::new(&parameters, measure, threshold);
    all_pairs(executor, &rule, &left, &right, parameters.sketch_bytes())
}

fn present<'a>(sketches: &Values<'a>) -> impl Iterator<Item = &'a [u8]> {
    (0..sketches.len()).filter(|&row| sketches.is_valid(row)).map(|row| sketches.get(row))
}

/// A threshold in terms of counts. A pair is *near* if its measure is on the threshold's high side.
struct Rule {
    buckets: usize,
    measure: Measure,
    /// For each number of equal buckets, a pair is near if fewer than this count against them. It
    /// never falls.
    limits: Vec<u32>,
    /// Whether the matches are the pairs that are not near.
    wants_far: bool,
}

impl Rule {
    fn new(parameters: &Parameters, measure: Measure, threshold: Threshold) -> Self {
        let (buckets, wants_far) = (parameters.buckets() as u32, threshold.wants_low_values());
        let is_near = |equal, against| {
            threshold.admits(measure.value(equal, against, parameters.k)) != wants_far
        };
        let mut limit = 0;
        let limits = (0..=buckets).map(|equal| {
            while limit <= buckets && is_near(equal, limit) {
                limit += 1;
            }
            limit
        });
        Self { buckets: buckets as usize, measure, limits: limits.collect(), wants_far }
    }

    #[inline]
    fn is_near(&self, counts: Counts) -> bool {
        self.measure.against(counts.lower, counts.higher) < self.limits[counts.equal as usize]
    }
}

/// Runs on checked sketches only.
impl Comparison for Rule {
    const MODULE: &'static Module = &gpu::MODULE;
    const ROWS_PER_PASS: usize = 256;

    type Block<'a> = cpu::Block<'a>;

    fn prepare<'a>(
        &'a self,
        right: &'a Values<'a>,
        rows: Range<usize>,
        left_rows: usize,
    ) -> Result<Self::Block<'a>> {
        cpu::Block::new(self, right, rows, left_rows)
    }

    fn on_cpu(block: &Self::Block<'_>, left: &Values, rows: Range<usize>, runs: &mut Vec<Run>) {
        block.find(left, rows, runs);
    }

    fn scratch_bytes(&self, left_rows: usize, right_rows: usize) -> usize {
        gpu::scratch_bytes(self, left_rows, right_rows)
    }

    fn on_gpu(&self, worker: &Worker, sides: [&DeviceColumn; 2], runs: RunList) -> Result<()> {
        // SAFETY: `join` checked that each row is empty or a sketch of the rule's size.
        unsafe { gpu::find(worker, self, sides, runs) }
    }
}
