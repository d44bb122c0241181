//! Runs a call where its column is, inside a piece of a pipeline.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Executor, Job, Options, Work};
use crate::column::{Finding, Operand};
use crate::device::{DeviceColumn, Worker};
use crate::{Error, Result};

impl Executor {
    pub(crate) fn in_piece(options: Options, holds_worker: bool) -> Self {
        Self { options, holds_worker, ..Self::default() }
    }

    /// Like [`Self::run`]. If the operand has a worker the job runs there, in what room is left.
    pub(crate) fn run_on(&mut self, job: &mut impl Job<1>, operand: &Operand) -> Result<()> {
        let values = &operand.values;
        let on_gpu = |worker: &Worker, whole: &DeviceColumn| {
            let work = Work { job: &mut *job, input: [values], is_uploaded: true };
            let mut rest = 0..values.len();
            while !rest.is_empty() {
                let rows = work.cut(rest.clone(), worker.room());
                if work.footprint(rows.clone()) > worker.room() {
                    return Err(Error::NoRoom);
                }
                let part = whole.slice(values.offsets(), rows.clone());
                rest.start = rows.end;
                worker.with_scratch(|| work.job.on_gpu(worker, [&part], rows))?;
            }
            Ok(())
        };
        match self.on_device(operand, on_gpu)? {
            Some(()) => Ok(()),
            None => self.run(job, [values]),
        }
    }

    /// Has `work` read the operand on its worker, if it has one. What `work` allocates stays.
    pub(crate) fn on_device<T>(
        &mut self,
        operand: &Operand,
        work: impl FnOnce(&Worker, &DeviceColumn) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some((column, worker)) = operand.resident() else { return Ok(None) };
        let start = Instant::now();
        let input = column.on_device(worker)?;
        let result = work(worker, &input)?;
        self.gpu.count(input.rows(), input.bytes(), start.elapsed());
        Ok(Some(result))
    }

    /// What an earlier call has found out about the operand, which then counts as this one's work.
    pub(crate) fn recall<T: Finding>(
        &mut self,
        operand: &Operand,
        will_do: impl Fn(&T) -> bool,
    ) -> Option<Rc<T>> {
        let (finding, rows) = (operand.finding(will_do)?, operand.values.len());
        let usage = if operand.resident().is_some() { &mut self.gpu } else { &mut self.cpu };
        usage.count(rows, operand.values.bytes(0..rows), Duration::ZERO);
        Some(finding)
    }
}
