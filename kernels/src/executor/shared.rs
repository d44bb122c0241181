//! Runs a job on a column that other calls read too, and that may be on the GPU already.

use std::any::Any;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Executor, Job, Options, Work};
use crate::column::Column;
use crate::device::{DeviceColumn, Worker};
use crate::{Error, Result};

pub(super) fn no_room() -> Error {
    Error::Gpu("a fused call needs more than its share of device_memory".into())
}

impl Executor {
    pub(crate) fn in_piece(options: Options, holds_worker: bool) -> Self {
        Self { options, holds_worker, ..Self::default() }
    }

    /// Like [`Self::run`]. If the column is on the GPU the job runs there, in what room is left.
    pub(crate) fn run_on(&mut self, job: &mut impl Job<1>, column: &Column) -> Result<()> {
        let values = &column.values;
        let Some((worker, whole)) = column.on_device() else { return self.run(job, [values]) };
        let (work, start) = (Work { job, input: [values], is_uploaded: true }, Instant::now());
        let mut rest = 0..values.len();
        while !rest.is_empty() {
            let rows = work.cut(rest.clone(), worker.room());
            if work.footprint(rows.clone()) > worker.room() {
                return Err(no_room());
            }
            let part = whole.slice(values.offsets(), rows.clone());
            rest.start = rows.end;
            worker.with_scratch(|| work.job.on_gpu(worker, [&part], rows))?;
        }
        self.gpu.count(values.len(), whole.bytes(), start.elapsed());
        Ok(())
    }

    /// Has `work` make bytes that stay on the GPU, if the column is there and `device_bytes` fit.
    pub(crate) fn keep_on_device<'w, T>(
        &mut self,
        column: &Column<'w>,
        device_bytes: usize,
        work: impl FnOnce(&'w Worker, &DeviceColumn) -> Result<T>,
    ) -> Result<Option<T>> {
        let fits =
            |(worker, _): &(&Worker, _)| device_bytes + Worker::OVERHEAD_BYTES <= worker.room();
        let Some((worker, input)) = column.on_device().filter(fits) else { return Ok(None) };
        let start = Instant::now();
        let result = work(worker, input)?;
        self.gpu.count(input.rows(), input.bytes(), start.elapsed());
        Ok(Some(result))
    }

    /// What an earlier call has found out about the column, which then counts as this one's work.
    pub(crate) fn recall<T: Any>(
        &mut self,
        column: &Column,
        will_do: impl Fn(&T) -> bool,
    ) -> Option<Rc<T>> {
        let (finding, rows) = (column.finding(will_do)?, column.values.len());
        let usage = if column.on_device().is_some() { &mut self.gpu } else { &mut self.cpu };
        usage.count(rows, column.values.bytes(0..rows), Duration::ZERO);
        Some(finding)
    }
}
