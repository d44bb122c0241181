//! Decodes the rows of a column, on either device.

use std::ops::Range;

use super::cpu::{Decoder, append_block};
use super::format::Format;
use super::gpu;
use super::plan::Plan;
use crate::Result;
use crate::column::{Values, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;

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

    fn keeps_bytes(&self) -> bool {
        self.goal != Goal::Verdicts
    }

    /// Fills the row's room, and says which layout it had. Of two, that of the `last` good row is
    /// tried first.
    fn decode_row(&mut self, decoder: &mut Decoder, row: usize, last: Format) -> Option<Format> {
        let (plan, value, keeps_bytes) = (self.plan, self.plan.values.get(row), self.keeps_bytes());
        let decodes_as = |layout: &Format| {
            if !keeps_bytes {
                return decoder.check(value, *layout).is_ok();
            }
            self.data.truncate(plan.offsets[row] as usize);
            decoder.decode(value, *layout, &mut self.data).is_ok()
        };
        let layouts = match (plan.may_be_avro(row), last) {
            (true, Format::Avro) => &[Format::Avro, Format::Raw],
            (true, _) => &[Format::Raw, Format::Avro],
            (false, _) => plan.layouts[row].as_slice(),
        };
        let found = layouts.iter().copied().find(decodes_as);
        if keeps_bytes {
            self.data.resize(plan.offsets[row + 1] as usize, 0);
        }
        found
    }

    #[inline]
    fn record(&mut self, found: Option<Format>) -> Result<()> {
        let row = self.found.len();
        if found.is_none() && self.goal == Goal::Bytes && self.plan.values.is_valid(row) {
            return Err(self.plan.failure(row));
        }
        self.found.push(found);
        Ok(())
    }
}

impl Job<1> for Decode<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        if self.keeps_bytes() { "snappy_decode" } else { "snappy_check" }
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let plan = self.plan;
        self.found.truncate(rows.start);
        self.data.truncate(plan.offsets[rows.start] as usize);
        let (mut decoder, mut last) = (Decoder::default(), Format::Raw);
        for (row, value) in rows.clone().zip(values.iter(rows)) {
            let mut found = plan.layouts[row];
            // A run of raw blocks, as tiny values mostly are, needs no second look at its headers.
            let is_plain = found == Some(Format::Raw) && last != Format::Avro && self.keeps_bytes();
            if !(is_plain && append_block(value, plan.decoded_bytes(row) as usize, &mut self.data))
            {
                found = self.decode_row(&mut decoder, row, last);
            }
            self.record(found)?;
            last = found.unwrap_or(last);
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
        let (output, found) = self.plan.decode_on_gpu(worker, input, rows.clone())?;
        found.into_iter().try_for_each(|found| self.record(found))?;
        match self.goal {
            Goal::Verdicts => Ok(()),
            _ => worker.download(&output, &mut self.data),
        }
    }

    fn gpu_can_win(&self, rows: Range<usize>) -> bool {
        !self.plan.serial_rows.iter().any(|row| rows.contains(row))
    }
}
