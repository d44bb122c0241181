//! Runs a comparison of all pairs as jobs: the left rows against each block of the right ones.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Matches, Run};
use crate::column::Values;
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Error, Executor, Result};

/// The right rows that travel with each piece of the left ones take at most this much.
const BLOCK_BYTES: usize = 34 << 20;
const BLOCK_ROWS: usize = 1 << 13;

/// How much of a small `device_memory` they take, to leave room in a piece for the left rows.
const BLOCKS_PER_BUDGET: u64 = 64;

/// Finds the matching pairs on either device. A row is empty only if it is NULL.
pub(crate) trait Comparison {
    const MODULE: &'static Module;

    /// The CPU compares a value with this many others in the time of a plain pass over it.
    const ROWS_PER_PASS: usize;

    /// Right rows, as the CPU compares them with any number of left ones.
    type Block<'a>
    where
        Self: 'a;

    fn prepare<'a>(
        &'a self,
        right: &'a Values<'a>,
        rows: Range<usize>,
        left_rows: usize,
    ) -> Result<Self::Block<'a>>;

    fn on_cpu(block: &Self::Block<'_>, left: &Values, rows: Range<usize>, runs: &mut Vec<Run>);

    /// All that `on_gpu` allocates.
    fn scratch_bytes(&self, left_rows: usize, right_rows: usize) -> usize;

    /// Launches kernels that append the matches of the left and right column to `runs`.
    fn on_gpu(&self, worker: &Worker, sides: [&DeviceColumn; 2], runs: RunList) -> Result<()>;
}

/// `RunList` in runs.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RunList {
    runs: u64,
    count: u64,
}

/// The matches of two sides whose values all have `value_bytes`.
pub(crate) fn all_pairs<C: Comparison>(
    executor: &mut Executor,
    comparison: &C,
    left: &Values,
    right: &Values,
    value_bytes: usize,
) -> Result<Matches> {
    if u32::try_from(left.len().max(right.len())).is_err() {
        return Err(Error::TooLarge("one side of a join has more than 2^32 rows".into()));
    }
    let share =
        executor.options().device_memory.map_or(u64::MAX, |bytes| bytes / BLOCKS_PER_BUDGET);
    let block_rows = (share.min(BLOCK_BYTES as u64) as usize / value_bytes).clamp(1, BLOCK_ROWS);
    let mut runs = Vec::new();
    for start in (0..right.len()).step_by(block_rows) {
        let block = start..right.len().min(start + block_rows);
        let mut job = Join { comparison, right, block, prepared: None, runs: &mut runs };
        executor.run(&mut job, [left])?;
    }
    Ok(Matches::new(runs))
}

struct Join<'a, C: Comparison> {
    comparison: &'a C,
    right: &'a Values<'a>,
    block: Range<usize>,
    /// The block, once the CPU has needed it.
    prepared: Option<C::Block<'a>>,
    /// An attempt on the GPU adds to them only if it succeeds.
    runs: &'a mut Vec<Run>,
}

impl<C: Comparison> Join<'_, C> {
    fn max_runs(&self, left_rows: usize) -> usize {
        left_rows * self.block.len().div_ceil(32)
    }
}

impl<C: Comparison> Job<1> for Join<'_, C> {
    const MODULE: &'static Module = C::MODULE;

    /// The right rows travel again with each piece.
    fn piece_bytes(&self) -> usize {
        256 << 20
    }

    fn name(&self) -> &'static str {
        C::MODULE.name
    }

    fn on_cpu(&mut self, [left]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let prepared = match self.prepared.take() {
            Some(prepared) => prepared,
            None => self.comparison.prepare(self.right, self.block.clone(), left.len())?,
        };
        C::on_cpu(self.prepared.insert(prepared), left, rows, self.runs);
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        DeviceColumn::footprint(self.block.len(), self.right.bytes(self.block.clone()))
            + self.comparison.scratch_bytes(rows.len(), self.block.len())
            + self.max_runs(rows.len()) * size_of::<Run>()
            + size_of::<u32>()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [left]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let right = DeviceColumn::upload(worker, self.right, self.block.clone())?;
        let runs = worker.allocate::<Run>(self.max_runs(rows.len()))?;
        let run_count = worker.zeroed::<u32>(1)?;
        let list = RunList { runs: runs.address(), count: run_count.address() };
        self.comparison.on_gpu(worker, [left, &right], list)?;

        let found = worker.fetch(&runs.first(worker.fetch(&run_count)?[0] as usize))?;
        self.runs.extend(found.into_iter().map(|run| Run {
            left: run.left + rows.start as u32,
            first_right: run.first_right + self.block.start as u32,
            mask: run.mask,
        }));
        Ok(())
    }

    fn weight(&self) -> usize {
        1 + self.block.len() / C::ROWS_PER_PASS
    }
}
