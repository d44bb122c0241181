//! The job that gives each row its verdict.

use std::ops::Range;
use std::rc::Rc;

use super::evidence::Evidence;
use super::verdict::Verdict;
use super::{Method, evidence, gpu, statistics};
use crate::column::{Finding, Operand, Values};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Choice, Executor, Input, Result};

pub(super) struct Detect {
    pub method: Method,
    /// The CPU saves a little time without it.
    pub wants_lead: bool,
    pub verdicts: Vec<Verdict>,
}

impl Detect {
    pub fn new(method: Method) -> Self {
        Self { method, wants_lead: false, verdicts: Vec::new() }
    }

    pub fn run(mut self, executor: &mut Executor, column: &Operand) -> Result<Rc<Self>> {
        let will_do =
            |known: &Self| known.method == self.method && known.wants_lead >= self.wants_lead;
        if let Some(known) = executor.recall(column, will_do) {
            return Ok(known);
        }
        self.verdicts.reserve(column.values.len());
        executor.run_on(&mut self, column).map(|()| column.note(self))
    }

    /// Runs on the rows that have the `wanted` choice, if any do. `column` is all of `input`.
    pub fn run_where<T: PartialEq + Copy>(
        self,
        executor: &mut Executor,
        input: Input,
        column: &Operand,
        choice: Choice<T>,
        wanted: T,
    ) -> Result<Option<Rc<Self>>> {
        match choice {
            Choice::All(choice) if choice == wanted => self.run(executor, column).map(Some),
            Choice::Each(each) if each.contains(&Some(wanted)) => {
                let is_wanted = each.iter().map(|choice| *choice == Some(wanted)).collect();
                self.run(executor, &Operand::of_rows(input)?.masked(&is_wanted)?).map(Some)
            }
            Choice::All(_) | Choice::Each(_) => Ok(None),
        }
    }
}

impl Finding for Detect {
    fn take(&self, rows: &[u32]) -> Option<Rc<dyn Finding>> {
        let verdicts = rows.iter().map(|&row| self.verdicts[row as usize]).collect();
        Some(Rc::new(Self { verdicts, ..*self }))
    }
}

impl Job<1> for Detect {
    const MODULE: &Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        match self.method {
            Method::Auto => "encoding by evidence and statistics",
            Method::Histogram => "encoding by histogram",
        }
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let mut room = [Default::default(); _];
        self.verdicts.truncate(rows.start);
        self.verdicts.extend(values.iter(rows).map(|value| match self.method {
            Method::Auto => match evidence::by_evidence(value) {
                Evidence::Decided(verdict) => verdict,
                Evidence::Undecided { fallback } => {
                    statistics::by_statistics(value, fallback, &mut room, self.wants_lead)
                }
            },
            Method::Histogram => Verdict::certain(evidence::by_histogram(value)),
        }));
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
        worker.download(&gpu::detect(worker, column, self.method)?, &mut self.verdicts)
    }
}
