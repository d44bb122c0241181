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
use crate::executor::Job;
use crate::join::{Matches, Run, Threshold};
use crate::{Error, Executor, Result};

/// The right rows that travel with each piece of the left ones take at most this much.
const RIGHT_BLOCK_BYTES: usize = 34 << 20;

/// How much of a small `device_memory` they take, to leave room in a piece for the left rows.
const RIGHT_BLOCKS_PER_BUDGET: u64 = 64;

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
    if u32::try_from(left.len().max(right.len())).is_err() {
        return Err(Error::TooLarge("one side of a join has more than 2^32 rows".into()));
    }
    let parameters = match present(&left).next().and(present(&right).next()) {
        Some(_) => Parameters::shared(present(&left).chain(present(&right)))?,
        None => None,
    };
    let Some(parameters) = parameters else { return Ok(Matches::default()) };

    let rule = Rule::new(&parameters, measure, threshold);
    let share =
        executor.options().device_memory.map_or(u64::MAX, |bytes| bytes / RIGHT_BLOCKS_PER_BUDGET);
    let block_rows = (share.min(RIGHT_BLOCK_BYTES as u64) as usize / parameters.sketch_bytes())
        .clamp(1, 1 << 13);
    let mut runs = Vec::new();
    for start in (0..right.len()).step_by(block_rows) {
        let block = start..right.len().min(start + block_rows);
        let mut job = Join { rule: &rule, right: &right, block, prepared: None, runs: &mut runs };
        executor.run(&mut job, [&left])?;
    }
    Ok(Matches::new(runs))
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

/// Left rows against one block of right rows. Runs on checked sketches only.
struct Join<'a> {
    rule: &'a Rule,
    right: &'a Values<'a>,
    block: Range<usize>,
    /// The block, once the CPU has needed it.
    prepared: Option<cpu::Block<'a>>,
    /// An attempt on the GPU adds to them only if it succeeds.
    runs: &'a mut Vec<Run>,
}

impl Job<1> for Join<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    /// The right rows travel again with each piece.
    const PIECE_BYTES: usize = 256 << 20;

    fn name(&self) -> &'static str {
        "sketch_join"
    }

    fn on_cpu(&mut self, [left]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let prepared = match self.prepared.take() {
            Some(prepared) => prepared,
            None => cpu::Block::new(self.rule, self.right, self.block.clone(), left.len())?,
        };
        self.prepared.insert(prepared).find(left, rows, self.runs);
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        DeviceColumn::footprint(self.block.len(), self.right.bytes(self.block.clone()))
            + gpu::scratch_bytes(self.rule, rows.len(), self.block.len())
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [left]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let right = DeviceColumn::upload(worker, self.right, self.block.clone())?;
        // SAFETY: `join` checked that each row is empty or a sketch of the rule's size.
        let found = unsafe { gpu::find(worker, self.rule, left, &right) }?;
        self.runs.extend(found.into_iter().map(|run| Run {
            left: run.left + rows.start as u32,
            first_right: run.first_right + self.block.start as u32,
            mask: run.mask,
        }));
        Ok(())
    }

    fn weight(&self) -> usize {
        1 + self.block.len() / 256
    }
}
