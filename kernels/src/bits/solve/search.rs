//! The rounds of one group, and the attempts to run them.

use std::ops::Range;

use super::{cpu, gpu};
use crate::column::{Values, list_items};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Error, Executor, Options, Result};

pub(super) struct Problem {
    pub rows: usize,
    pub value_bytes: usize,
    pub k: usize,
    options: Options,
    /// How many ids the result has from other groups.
    earlier_ids: usize,
}

/// An item's value is one big number, in 64-bit words from the lowest. The words that earlier rounds
/// have cleared are dropped, so the key is simply what lies above `rest_bits`.
#[derive(Clone, Copy)]
pub(super) struct Round {
    /// That of the trees that it makes, from 1.
    pub height: usize,
    pub key_bits: usize,
    pub rest_bits: usize,
}

impl Round {
    /// In each value that it reads.
    pub fn words(self) -> usize {
        (self.key_bits + self.rest_bits).div_ceil(64)
    }

    /// In each value that it makes.
    pub fn rest_words(self) -> usize {
        self.rest_bits.div_ceil(64)
    }
}

pub(super) enum Outcome {
    /// The rows of each solution in turn, as they stand in its tree.
    Solved(Vec<u32>),
    /// A round has more pairs than there is room for.
    Crowded { round: usize, pairs: u64 },
}

impl Problem {
    /// For `rows` values as long as `value`.
    pub fn new(
        value: &[u8],
        rows: usize,
        k: usize,
        options: Options,
        earlier_ids: usize,
    ) -> Result<Self> {
        let (bits, steps) = (8 * value.len(), k + 1);
        if !bits.is_multiple_of(steps) || !(1..=32).contains(&(bits / steps)) {
            let cause = format!(
                "with k = {k} a value needs {steps} equal steps of 1 to 32 bits, but has {bits} bits"
            );
            return Err(Error::data(value, value.len(), cause));
        }
        Ok(Self { rows, value_bytes: value.len(), k, options, earlier_ids })
    }

    /// The last round takes two steps.
    pub fn round(&self, height: usize) -> Round {
        let step = 8 * self.value_bytes / (self.k + 1);
        match height == self.k {
            true => Round { height, key_bits: 2 * step, rest_bits: 0 },
            false => Round { height, key_bits: step, rest_bits: (self.k + 1 - height) * step },
        }
    }

    pub fn max_pairs(&self) -> usize {
        (1 << 20) + 16 * self.rows
    }

    /// Refuses this many solutions if the result cannot take them.
    pub fn check_solutions(&self, solutions: usize) -> Result<()> {
        let ids = (self.earlier_ids + (solutions << self.k)) as u64;
        self.options.check_output(ids * size_of::<i64>() as u64)?;
        list_items(ids)
    }

    /// The rows of each solution in turn, for `values` that lie end to end.
    pub fn solve(&self, executor: &mut Executor, values: &[u8]) -> Result<Vec<u32>> {
        // A group cannot be cut into pieces, so the executor sees it as one row.
        let input = Values::scattered(vec![values], None);
        // Room for the most pairs would take ten times the memory that random values need.
        let with_margin = |items: usize| (items + items / 2 + (1 << 12)).min(self.max_pairs());
        let mut attempt = Attempt {
            problem: self,
            room: with_margin(self.rows),
            checks_all: false,
            outcome: None,
        };
        loop {
            executor.run(&mut attempt, [&input])?;
            let (round, pairs) = match attempt.outcome.take().expect("the row was run") {
                Outcome::Solved(leaves) => return Ok(leaves),
                Outcome::Crowded { round, pairs } => (round, pairs),
            };
            if pairs <= self.max_pairs() as u64 {
                attempt.room = with_margin(pairs as usize);
            } else if round > 2 && !attempt.checks_all {
                // The items of the first two rounds cannot hold a row twice.
                attempt.checks_all = true;
            } else {
                return Err(Error::TooLarge(format!(
                    "round {round} has {pairs} pairs, and the most for {} rows is {}; \
                     remove duplicate values, or use fewer rows",
                    self.rows,
                    self.max_pairs()
                )));
            }
        }
    }
}

struct Attempt<'a> {
    problem: &'a Problem,
    /// The most items of a round on the GPU, which takes all its memory beforehand.
    room: usize,
    /// Whether the leaves of every new tree are looked at.
    checks_all: bool,
    outcome: Option<Outcome>,
}

impl Job<1> for Attempt<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "xor_solve"
    }

    fn on_cpu(&mut self, [input]: [&Values; 1], _: Range<usize>) -> Result<()> {
        self.outcome = Some(cpu::solve(self.problem, input.get(0), self.checks_all)?);
        Ok(())
    }

    fn device_bytes(&self, _: Range<usize>, _: usize) -> usize {
        gpu::scratch_bytes(self.problem, self.room)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [input]: [&DeviceColumn; 1],
        _: Range<usize>,
    ) -> Result<()> {
        self.outcome = Some(gpu::solve(worker, self.problem, input, self.room, self.checks_all)?);
        Ok(())
    }

    fn weight(&self) -> usize {
        64 * self.problem.k / self.problem.value_bytes
    }
}
