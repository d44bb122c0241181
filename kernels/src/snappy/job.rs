//! Decodes the rows of a column, on either device.

use std::ops::Range;

use super::cpu::Decoder;
use super::explain::explain;
use super::format::Format;
use super::gpu;
use super::plan::Plan;
use crate::column::{Values, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    /// The decoded bytes. The first bad row fails the job.
    Bytes,
    /// The decoded bytes of the rows that are good.
    GoodBytes,
    /// Only which rows are good.
    Verdicts,
}

pub(super) struct Decode<'a> {
    plan: &'a Plan<'a>,
    goal: Goal,
    /// The rows end to end, at the plan's offsets.
    pub data: Vec<u8>,
    /// The layout that each row decoded as.
    pub found: Vec<Option<Format>>,
}

impl<'a> Decode<'a> {
    pub fn new(plan: &'a Plan<'a>, goal: Goal) -> Result<Self> {
        let bytes = if goal == Goal::Verdicts { 0 } else { plan.offsets[plan.values.len()] };
        let found = Vec::with_capacity(plan.values.len());
        Ok(Self { plan, goal, data: reserved(bytes as usize)?, found })
    }

    #[inline]
    fn record(&mut self, found: Option<Format>) -> Result<()> {
        let (row, values) = (self.found.len(), self.plan.values);
        if found.is_none() && self.goal == Goal::Bytes && values.is_valid(row) {
            let explanation = explain(values.get(row), self.plan.format(row))?;
            return Err(Error::data(values.get(row), explanation.at, explanation.cause));
        }
        self.found.push(found);
        Ok(())
    }
}

impl Job<1> for Decode<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        if self.goal == Goal::Verdicts { "snappy_check" } else { "snappy_decode" }
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let (plan, keeps_bytes) = (self.plan, self.goal != Goal::Verdicts);
        self.found.truncate(rows.start);
        let (mut decoder, mut last) = (Decoder::default(), None);
        for row in rows {
            let mut decodes_as = |layout: &Format| {
                if !keeps_bytes {
                    return decoder.check(values.get(row), *layout).is_ok();
                }
                self.data.truncate(plan.offsets[row] as usize);
                decoder.decode(values.get(row), *layout, &mut self.data).is_ok()
            };
            let found = match (plan.may_be_avro(row), last) {
                (true, Some(Format::Avro)) => {
                    [Format::Avro, Format::Raw].into_iter().find(decodes_as)
                }
                (true, _) => [Format::Raw, Format::Avro].into_iter().find(decodes_as),
                (false, _) => plan.layouts[row].filter(&mut decodes_as),
            };
            self.record(found)?;
            if keeps_bytes {
                self.data.resize(plan.offsets[row + 1] as usize, 0);
            }
            last = found.or(last);
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        self.plan.device_bytes(rows)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [input]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let (output, found) = self.plan.decode_on_gpu(worker, input, rows)?;
        found.into_iter().try_for_each(|found| self.record(found))?;
        match self.goal {
            Goal::Verdicts => Ok(()),
            _ => worker.download(&output.data(), &mut self.data),
        }
    }

    fn gpu_can_win(&self, rows: Range<usize>) -> bool {
        !self.plan.serial_rows.iter().any(|row| rows.contains(row))
    }
}
