//! All statistics of a value from one pass over it.
//!
//! Either device makes a [`Tally`] of exact integers. The ratios are worked out from it here, so
//! they cannot differ.

mod cpu;
pub(crate) mod gpu;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, StructArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::Field;
use bytemuck::{Pod, Zeroable};

use crate::column::{Finding, Operand, Values};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Error, Executor, Input, Result};

/// How much each statistic adds to a score. Start from the default and set fields.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Weights {
    /// For entropy, which counts half where it is below 0.5 or above 7.8.
    pub entropy: f64,
    /// For the share of printable bytes.
    pub printable: f64,
    /// For the share of bytes that are no control codes.
    pub control: f64,
    /// For having no long run of NULs.
    pub null: f64,
    /// For being valid UTF-8.
    pub utf8: f64,
}

impl Weights {
    /// Those of `byte_stats`.
    #[doc(hidden)]
    pub const DEFAULT: Self =
        Self { entropy: 0.25, printable: 0.25, control: 0.15, null: 0.15, utf8: 0.2 };

    fn in_order(self) -> [f64; 5] {
        [self.entropy, self.printable, self.control, self.null, self.utf8]
    }
}

impl Default for Weights {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// `Tally` in stats.cu.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Tally {
    length: u64,
    entropy: f64,
    distinct: u64,
    /// The sums of the bytes, of their squares, and of each times the next, going round.
    sum: u64,
    squares: u64,
    products: u64,
    /// The sum of the squared counts, with its low half first.
    count_squares: [u64; 2],
    printable: u64,
    controls: u64,
    null_run: u64,
    /// The characters of valid UTF-8, and the bytes that go on from a lead, in a whole sequence or
    /// not. Every other byte starts a character or a U+FFFD.
    characters: u64,
    continued: u64,
}

impl Tally {
    fn share(&self, bytes: u64) -> f64 {
        bytes as f64 / self.length.max(1) as f64
    }

    fn mean(&self) -> Option<f64> {
        (self.length > 0).then(|| self.share(self.sum))
    }

    fn chi_square(&self) -> Option<f64> {
        let [low, high] = self.count_squares.map(u128::from);
        let excess = 256 * (high << 64 | low) - u128::from(self.length).pow(2);
        (self.length > 0).then(|| rounded(excess as i128) / self.length as f64)
    }

    fn serial_correlation(&self) -> Option<f64> {
        let centred =
            |total| i128::from(self.length) * i128::from(total) - i128::from(self.sum).pow(2);
        let variance = centred(self.squares);
        (variance != 0).then(|| rounded(centred(self.products)) / rounded(variance))
    }

    fn utf8_validity(&self) -> f64 {
        match self.length {
            0 => 1.0,
            _ => self.characters as f64 / (self.length - self.continued) as f64,
        }
    }

    fn score(&self, weights: Weights) -> f64 {
        if self.length == 0 {
            return 0.0;
        }
        let is_extreme = self.entropy < 0.5 || self.entropy > 7.8;
        let parts = [
            self.entropy / if is_extreme { 16.0 } else { 8.0 },
            self.share(self.printable),
            1.0 - self.share(self.controls),
            1.0 - self.share(2 * self.null_run).min(1.0),
            self.utf8_validity(),
        ];
        let weighted = weights.in_order().into_iter().zip(parts);
        weighted.fold(0.0, |score, (weight, part)| score + weight * part).clamp(0.0, 1.0)
    }
}

/// Only a number beyond 64 bits needs the slow conversion.
fn rounded(integer: i128) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(integer: i128) -> f64 {
        integer as f64
    }
    i64::try_from(integer).map_or_else(|_| wide(integer), |integer| integer as f64)
}

/// Each value's statistics, as a struct of `length`, `distinct_bytes`, `entropy`, `mean`,
/// `chi_square`, `serial_correlation`, `printable_ratio`, `control_ratio`, `max_null_run`,
/// `utf8_validity` and `score`. The fields of a NULL row are NULL too.
pub fn byte_stats<'a>(executor: &mut Executor, input: impl Into<Input<'a>>) -> Result<ArrayRef> {
    let column = Operand::new(input)?;
    let (tallies, nulls) = (&tallies(executor, &column)?.0, column.values.nulls());
    let fields = [
        ("length", counts(tallies, nulls, |tally| tally.length)),
        ("distinct_bytes", counts(tallies, nulls, |tally| tally.distinct)),
        ("entropy", numbers(tallies, nulls, |tally| Some(tally.entropy))),
        ("mean", numbers(tallies, nulls, Tally::mean)),
        ("chi_square", numbers(tallies, nulls, Tally::chi_square)),
        ("serial_correlation", numbers(tallies, nulls, Tally::serial_correlation)),
        ("printable_ratio", numbers(tallies, nulls, |tally| Some(tally.share(tally.printable)))),
        ("control_ratio", numbers(tallies, nulls, |tally| Some(tally.share(tally.controls)))),
        ("max_null_run", counts(tallies, nulls, |tally| tally.null_run)),
        ("utf8_validity", numbers(tallies, nulls, |tally| Some(tally.utf8_validity()))),
        ("score", numbers(tallies, nulls, |tally| Some(tally.score(Weights::DEFAULT)))),
    ];
    let field =
        |(name, array): &(&str, ArrayRef)| Field::new(*name, array.data_type().clone(), true);
    let schema = fields.iter().map(field).collect();
    let arrays = fields.into_iter().map(|(_, array)| array).collect();
    column.expand(Arc::new(StructArray::try_new(schema, arrays, nulls.cloned())?))
}

/// How much each value looks like meaningful data, as Float64 from 0 to 1.
pub fn byte_score<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    weights: Weights,
) -> Result<ArrayRef> {
    if let Some(weight) = weights.in_order().into_iter().find(|weight| !weight.is_finite()) {
        return Err(Error::Argument(format!("a weight must be finite, got {weight}")));
    }
    let column = Operand::new(input)?;
    let tallies = &tallies(executor, &column)?.0;
    column.expand(numbers(tallies, column.values.nulls(), |tally| Some(tally.score(weights))))
}

fn counts(tallies: &[Tally], nulls: Option<&NullBuffer>, get: impl Fn(&Tally) -> u64) -> ArrayRef {
    let counts = tallies.iter().map(|tally| get(tally) as i64).collect();
    Arc::new(Int64Array::new(counts, nulls.cloned()))
}

fn numbers(
    tallies: &[Tally],
    nulls: Option<&NullBuffer>,
    get: impl Fn(&Tally) -> Option<f64>,
) -> ArrayRef {
    let mut numbers = vec![0.0; tallies.len()];
    let defined = NullBuffer::new(BooleanBuffer::collect_bool(tallies.len(), |row| {
        get(&tallies[row]).map(|number| numbers[row] = number).is_some()
    }));
    let nulls = NullBuffer::union(nulls, (defined.null_count() > 0).then_some(&defined));
    Arc::new(Float64Array::new(numbers.into(), nulls))
}

fn tallies(executor: &mut Executor, column: &Operand) -> Result<Rc<Tallies>> {
    if let Some(tallies) = executor.recall(column, |_| true) {
        return Ok(tallies);
    }
    let mut job = Tallies(Vec::with_capacity(column.values.len()));
    executor.run_on(&mut job, column).map(|()| column.note(job))
}

pub(super) struct Tallies(Vec<Tally>);

impl Finding for Tallies {
    fn take(&self, rows: &[u32]) -> Option<Rc<dyn Finding>> {
        Some(Rc::new(Self(rows.iter().map(|&row| self.0[row as usize]).collect())))
    }
}

impl Tallies {
    pub fn entropies(&self) -> Vec<f64> {
        self.0.iter().map(|tally| tally.entropy).collect()
    }
}

impl Job<1> for Tallies {
    const MODULE: &Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "byte_stats"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        self.0.truncate(rows.start);
        self.0.extend(values.iter(rows).map(cpu::tally));
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        gpu::device_bytes(rows.len(), bytes)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        _: Range<usize>,
    ) -> Result<()> {
        worker.download(&gpu::tally(worker, column)?, &mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A terabyte that alternates between 0 and 255.
    #[test]
    fn sums_beyond_64_bits_stay_exact() {
        let half = 1 << 39;
        let tally = Tally {
            length: 2 * half,
            sum: 255 * half,
            squares: 255 * 255 * half,
            count_squares: [0, 1 << (79 - 64)],
            ..Tally::default()
        };
        assert_eq!(tally.serial_correlation(), Some(-1.0));
        assert_eq!(tally.chi_square(), Some(127.0 * tally.length as f64));
    }
}
