//! All pairs of two arrays whose Hamming distance passes a threshold.
//!
//! Both devices store the same word of many rows side by side, so that no sum crosses lanes and a
//! comparison yields the mask of a whole run.

mod cpu;
mod gpu;

use std::ops::Range;

use arrow_array::Array;

use super::operands::{integer_bytes, unequal};
use crate::column::Values;
use crate::device::{DeviceColumn, Module, Worker};
use crate::join::{Comparison, Matches, Run, RunList, Threshold, all_pairs};
use crate::{Executor, Result};

/// The pairs of a left and a right value whose distance passes `threshold`. NULL matches nothing.
///
/// The result is that of [`hamming`](super::hamming) on every pair. If there is a pair at all,
/// every value must have the same length.
pub fn join(
    executor: &mut Executor,
    left: &dyn Array,
    right: &dyn Array,
    threshold: Threshold,
) -> Result<Matches> {
    let integers = [left, right].map(integer_bytes);
    let mut left = Values::new(integers[0].as_deref().unwrap_or(left))?;
    let mut right = Values::new(integers[1].as_deref().unwrap_or(right))?;
    let first = |side: &Values| (0..side.len()).find(|&row| side.is_valid(row));
    let Some((first_left, first_right)) = first(&left).zip(first(&right)) else {
        return Ok(Matches::default());
    };
    check_lengths(&left, right.get(first_right))?;
    check_lengths(&right, left.get(first_left))?;

    if left.get(first_left).is_empty() {
        // Only NULL may be empty from here on, and equal bytes are as far apart as none.
        [left, right] = [left, right]
            .map(|side| Values::scattered(vec![&[0]; side.len()], None).masked(side.nulls()));
    }
    let rule = Rule::new(left.get(first_left).len(), threshold);
    all_pairs(executor, &rule, &left, &right, rule.bytes)
}

fn check_lengths(side: &Values, other: &[u8]) -> Result<()> {
    let differs = |&row: &usize| side.bytes(row..row + 1) != other.len() && side.is_valid(row);
    (0..side.len()).find(differs).map_or(Ok(()), |row| Err(unequal(side.get(row), other)))
}

/// A threshold in whole bits, for values of one length.
struct Rule {
    bytes: usize,
    /// A pair is *near* if it differs in fewer bits than this.
    limit: u64,
    /// Whether the matches are the pairs that are not near.
    wants_far: bool,
}

impl Rule {
    fn new(bytes: usize, threshold: Threshold) -> Self {
        let wants_far = !threshold.wants_low_values();
        let (mut limit, mut most) = (0, 8 * bytes as u64 + 1);
        while limit < most {
            let middle = u64::midpoint(limit, most);
            match threshold.admits(middle as f64) != wants_far {
                true => limit = middle + 1,
                false => most = middle,
            }
        }
        Self { bytes, limit, wants_far }
    }

    /// The 64-bit words of a value. The last is filled with zeros.
    fn words(&self) -> usize {
        self.bytes.div_ceil(8)
    }
}

impl Comparison for Rule {
    const MODULE: &'static Module = &gpu::MODULE;
    const ROWS_PER_PASS: usize = 64;

    type Block<'a> = cpu::Block<'a>;

    fn prepare<'a>(
        &'a self,
        right: &'a Values<'a>,
        rows: Range<usize>,
        left_rows: usize,
    ) -> Result<Self::Block<'a>> {
        Ok(cpu::Block::new(self, right, rows, left_rows))
    }

    fn on_cpu(block: &Self::Block<'_>, left: &Values, rows: Range<usize>, runs: &mut Vec<Run>) {
        block.find(left, rows, runs);
    }

    fn scratch_bytes(&self, left_rows: usize, right_rows: usize) -> usize {
        (gpu::tiled_words(self, left_rows) + gpu::tiled_words(self, right_rows)) * size_of::<u64>()
    }

    fn on_gpu(&self, worker: &Worker, sides: [&DeviceColumn; 2], runs: RunList) -> Result<()> {
        gpu::find(worker, self, sides, runs)
    }
}
