//! Runs calls on a column that is still in its Parquet pages.
//!
//! To the executor each page is a row of one [`Job`], so decompression takes part in the choice of
//! device, and is cut to fit and redone on the CPU with the calls.

use std::ops::Range;

use super::{CALL_MODULES, Outcome, Piece, ROOM_PER_PIECE, ROOM_PER_ROW, SharedColumn, spread};
use crate::column::Values;
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::pages::gpu::{self, Decoded, Footprints};
use crate::pages::{Pages, cpu};
use crate::{Device, Executor, Options, Result, Usage};

/// A column on the GPU has no more, unless a block does, since a dictionary can stand for any
/// amount. Two such columns take 64 MiB of pages with room to spare.
const COLUMN_BYTES: usize = 36 << 20;

/// How many times its size a column is expected to become when a call decodes it.
const GROWTH: usize = 4;

/// Calls on the wanted rows of some pages. As after a [`Fusion`](super::Fusion), the caller finds the
/// real outcome of an error by running them one by one.
pub struct PagedFusion<'a> {
    /// The settings.
    pub options: Options,
    /// Tells the timings of these calls from those of others.
    pub name: &'a str,
    /// How many there are.
    pub calls: usize,
    /// Whether one makes more bytes than it reads. No forecast can see into the pages.
    pub grows: bool,
    /// The column.
    pub pages: &'a Pages,
}

impl PagedFusion<'_> {
    /// Calls `work` for each piece. It may get the same rows again, if the GPU fails. The work on the
    /// pages counts for the first call.
    pub fn run<T>(
        &self,
        work: impl Fn(&mut Piece, &SharedColumn) -> Result<T>,
    ) -> Result<Outcome<T>> {
        let (name, footprints) = (format!("pages {}", self.name), Footprints::new(self.pages));
        let outcome = Outcome::new(self.calls);
        let mut job = Paged { fusion: self, name, footprints, work, outcome };
        let mut executor = Executor::new(self.options);
        executor.run_rows(&mut job, [], self.pages.all())?;

        let mut outcome = job.outcome;
        for (device, whole) in [executor.cpu_usage(), executor.gpu_usage()].into_iter().enumerate()
        {
            let mut calls = Usage::default();
            outcome.usages.iter().for_each(|usages| calls += usages[device]);
            outcome.usages[0][device] += Usage {
                bytes_to_device: whole.bytes_to_device.saturating_sub(calls.bytes_to_device),
                bytes_from_device: whole.bytes_from_device.saturating_sub(calls.bytes_from_device),
                fallbacks: whole.fallbacks,
                time: whole.time.saturating_sub(calls.time),
                ..Usage::default()
            };
        }
        Ok(outcome)
    }
}

struct Paged<'a, W, T> {
    fusion: &'a PagedFusion<'a>,
    name: String,
    footprints: Footprints,
    work: W,
    outcome: Outcome<T>,
}

impl<W: Fn(&mut Piece, &SharedColumn) -> Result<T>, T> Paged<'_, W, T> {
    /// The most that one column of these pages holds.
    fn column_bytes(&self, pages: Range<usize>) -> usize {
        self.fusion.pages.size(pages).min(COLUMN_BYTES).max(self.footprints.largest_block)
    }

    fn piece(
        &self,
        rows: Range<usize>,
        worker: Option<&Worker>,
        column: &SharedColumn,
        outcome: &mut Outcome<T>,
    ) -> Result<()> {
        let PagedFusion { mut options, pages, .. } = *self.fusion;
        // The pieces' limits add up to at most the whole one.
        let share = options.max_output_bytes / pages.rows(pages.all()).len() as u64;
        options.max_output_bytes = share * rows.len() as u64;
        options.device = worker.map_or(Device::Cpu, |_| options.device);
        let mut piece = Piece { rows, options, worker, usages: &mut outcome.usages };
        outcome.results.push((self.work)(&mut piece, column)?);
        Ok(())
    }
}

impl<W: Fn(&mut Piece, &SharedColumn) -> Result<T>, T> Job<0> for Paged<'_, W, T> {
    const MODULE: &'static Module = &gpu::MODULE;

    const MORE_MODULES: &'static [&'static Module] = CALL_MODULES;

    /// A value is there three times: compressed, in its page and in the column.
    const PIECE_BYTES: usize = 384 << 20;

    fn name(&self) -> &str {
        &self.name
    }

    fn on_cpu(&mut self, _: [&Values; 0], pages: Range<usize>) -> Result<()> {
        let mut outcome = Outcome::new(self.fusion.calls);
        cpu::read(self.fusion.pages, pages, |rows, array| {
            self.piece(rows, None, &array.into(), &mut outcome)
        })?;
        self.outcome.append(outcome);
        Ok(())
    }

    fn device_bytes(&self, pages: Range<usize>, _: usize) -> usize {
        let rows = self.fusion.pages.rows(pages.clone()).len();
        let bytes = self.column_bytes(pages.clone());
        let made = if self.fusion.grows { GROWTH * bytes } else { 0 };
        self.footprints.of(pages)
            + Decoded::column_footprint(rows, bytes)
            + (made + (bytes + made) / 2 + rows * ROOM_PER_ROW + ROOM_PER_PIECE)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        _: [&DeviceColumn; 0],
        pages: Range<usize>,
    ) -> Result<()> {
        let mut outcome = Outcome::new(self.fusion.calls);
        let decoded = Decoded::new(self.fusion.pages, pages.clone(), worker)?;
        let (all, most) = (self.fusion.pages.rows(pages.clone()), self.column_bytes(pages) as u64);
        for rows in spread::cut_within(&decoded.offsets, most) {
            let place = all.start + rows.start..all.start + rows.end;
            worker.with_scratch(|| {
                self.piece(place, Some(worker), &decoded.column(rows)?, &mut outcome)
            })?;
        }
        self.outcome.append(outcome);
        Ok(())
    }

    fn own_input_bytes(&self, pages: Range<usize>) -> usize {
        self.fusion.pages.size(pages)
    }

    /// Decompressing takes a core about as long as two calls.
    fn weight(&self) -> usize {
        self.fusion.calls + 2
    }
}
