//! Runs several calls on one column, a piece of its rows at a time.
//!
//! On the GPU a piece is uploaded once, and the calls get it as a [`SharedColumn`]. A call that
//! makes bytes leaves them there as another. On the CPU the pieces are so small that what one call
//! makes is still in the cache for the next. To the executor all of this is one [`Job`], so it is
//! cut, timed and redone on the CPU like any other.
//!
//! A piece has less room and a lower output limit than a batch, so it can fail where the batch
//! would not. After any error but a fault of the GPU, the caller runs the calls one by one for the
//! real outcome.

mod forecast;
mod paged;
mod spread;

use std::ops::Range;
use std::time::Instant;

use arrow_array::ArrayRef;

pub use forecast::Forecast;
pub use paged::PagedFusion;

pub use crate::bytes::plane::bit_plane_shared;
pub use crate::column::SharedColumn;
pub use crate::snappy::decoded::decode_shared as snappy_decode_shared;

use crate::column::Values;
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Device, Executor, Options, Result, Usage, bytes, encoding, sketch, snappy};

/// A piece for the CPU has about this much input and intermediates, which a core's cache holds.
const CACHED_BYTES: u64 = 512 << 10;

/// What the calls may allocate on the GPU, besides half as much as they read. A call that needs more
/// takes its rows in several turns.
const ROOM_PER_ROW: usize = 256;
const ROOM_PER_PIECE: usize = 256 << 10;

/// All that the calls may need.
const CALL_MODULES: &[&Module] = &[
    &snappy::gpu::MODULE,
    &bytes::gpu::MODULE,
    &bytes::stats::gpu::MODULE,
    &bytes::signatures::gpu::MODULE,
    &encoding::gpu::MODULE,
    &sketch::sketching::MODULE,
];

/// Calls on one batch.
pub struct Fusion<'a> {
    /// The settings.
    pub options: Options,
    /// Tells the timings of these calls from those of others.
    pub name: &'a str,
    /// How many there are.
    pub calls: usize,
    /// How many threads may be at work on large batches, in the whole process.
    pub threads: usize,
    /// Bytes in any layout but a dictionary.
    pub input: &'a ArrayRef,
    /// What the calls will make of it.
    pub forecast: Forecast,
}

/// Some rows of the batch.
pub struct Piece<'a> {
    rows: Range<usize>,
    options: Options,
    worker: Option<&'a Worker>,
    usages: &'a mut [[Usage; 2]],
}

impl Piece<'_> {
    /// Which they are.
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// Runs `work`, and counts it for the call with this number.
    pub fn call<T>(&mut self, number: usize, work: impl FnOnce(&mut Executor) -> T) -> T {
        let mut executor = Executor::in_piece(self.options, self.worker.is_some());
        let traffic = || self.worker.map_or((0, 0), Worker::traffic);
        let (before, result, after) = (traffic(), work(&mut executor), traffic());
        let [cpu, gpu] = &mut self.usages[number];
        *cpu += executor.cpu_usage();
        *gpu += executor.gpu_usage();
        gpu.bytes_to_device += after.0 - before.0;
        gpu.bytes_from_device += after.1 - before.1;
        result
    }

    /// Runs `work`, and then takes back the device memory of the columns that it made.
    pub fn with_intermediates<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        match self.worker {
            Some(worker) => worker.with_scratch(|| work(self)),
            None => work(self),
        }
    }
}

/// What the work gave for each piece, in order, and what the CPU and the GPU did for each call. The
/// upload counts for the first.
pub struct Outcome<T> {
    /// One for each piece.
    pub results: Vec<T>,
    /// One pair for each call.
    pub usages: Vec<[Usage; 2]>,
}

impl<T> Outcome<T> {
    fn new(calls: usize) -> Self {
        Self { results: Vec::new(), usages: vec![Default::default(); calls] }
    }

    fn append(&mut self, later: Self) {
        self.results.extend(later.results);
        let usages = self.usages.iter_mut().flatten();
        usages.zip(later.usages.into_iter().flatten()).for_each(|(usage, more)| *usage += more);
    }
}

impl Fusion<'_> {
    /// Calls `work` for each piece. It may get the same rows again, if the GPU fails.
    pub fn run<T: Send>(
        &self,
        work: impl Fn(&mut Piece, &SharedColumn) -> Result<T> + Sync,
    ) -> Result<Outcome<T>> {
        let values = Values::new(self.input)?;
        let sizes = values.running_total(|row, bytes| bytes + self.forecast.bytes(row));
        let parts = spread::in_parts(&sizes, self.threads, |rows| {
            let outcome = Outcome::new(self.calls);
            let weight = self.calls
                * (sizes[values.len()] as usize).div_ceil(values.bytes(0..values.len()).max(1));
            let mut job = Fused {
                fusion: self,
                sizes: &sizes,
                weight,
                work: &work,
                outcome,
                own: Usage::default(),
            };
            job.run(&values, rows).map(|()| job.outcome)
        })?;
        let mut outcome = Outcome::new(self.calls);
        parts.into_iter().for_each(|part| outcome.append(part));
        Ok(outcome)
    }
}

struct Fused<'a, W, T> {
    fusion: &'a Fusion<'a>,
    /// The running total of each row's input and decoded bytes.
    sizes: &'a [u64],
    weight: usize,
    work: &'a W,
    outcome: Outcome<T>,
    /// What the calls have done inside the job's turns on the GPU.
    own: Usage,
}

impl<W: Fn(&mut Piece, &SharedColumn) -> Result<T>, T> Fused<'_, W, T> {
    fn run(&mut self, values: &Values, rows: Range<usize>) -> Result<()> {
        // A single call has nothing to share, and chooses its own device.
        if self.fusion.calls == 1 {
            return self.piece(rows, self.fusion.options.device, None);
        }
        let mut executor = Executor::new(self.fusion.options);
        executor.run_rows(self, [values], rows)?;
        let ([cpu, gpu], whole) = (&mut self.outcome.usages[0], executor.gpu_usage());
        cpu.fallbacks += executor.cpu_usage().fallbacks;
        gpu.bytes_to_device += whole.bytes_to_device - self.own.bytes_to_device;
        gpu.time += whole.time.saturating_sub(self.own.time);
        Ok(())
    }

    fn size(&self, rows: Range<usize>) -> u64 {
        self.sizes[rows.end] - self.sizes[rows.start]
    }

    /// The pieces' limits add up to at most the batch's. A result can grow with the bytes or with
    /// the rows, so half is shared out by each.
    fn output_limit(&self, rows: Range<usize>) -> u64 {
        let (limit, all) = (self.fusion.options.max_output_bytes, 0..self.fusion.input.len());
        let share =
            |part: u64, whole: u64| u128::from(limit) * u128::from(part) / u128::from(whole.max(1));
        let by_rows = share(rows.len() as u64, all.len() as u64);
        ((by_rows
            + share(
                self.size(rows.clone()) + rows.len() as u64,
                self.size(all.clone()) + all.len() as u64,
            ))
            / 2) as u64
    }

    fn piece(
        &mut self,
        rows: Range<usize>,
        device: Device,
        uploaded: Option<(&Worker, &DeviceColumn)>,
    ) -> Result<()> {
        let array = self.fusion.input.slice(rows.start, rows.len());
        let column = match uploaded {
            Some((worker, column)) => SharedColumn::uploaded(array, worker, *column),
            None => array.into(),
        };
        let max_output_bytes = self.output_limit(rows.clone());
        let options = Options { device, max_output_bytes, ..self.fusion.options };
        let mut outcome = Outcome::new(self.fusion.calls);
        let worker = uploaded.map(|(worker, _)| worker);
        let mut piece = Piece { rows, options, worker, usages: &mut outcome.usages };
        outcome.results.push((self.work)(&mut piece, &column)?);
        self.outcome.append(outcome);
        Ok(())
    }
}

impl<W: Fn(&mut Piece, &SharedColumn) -> Result<T>, T> Job<1> for Fused<'_, W, T> {
    const MODULE: &'static Module = &snappy::gpu::MODULE;

    const MORE_MODULES: &'static [&'static Module] = CALL_MODULES;

    /// Only half of it is data.
    const PIECE_BYTES: usize = 128 << 20;

    fn name(&self) -> &str {
        self.fusion.name
    }

    fn on_cpu(&mut self, _: [&Values; 1], rows: Range<usize>) -> Result<()> {
        spread::cut(self.sizes, rows, CACHED_BYTES)
            .try_for_each(|rows| self.piece(rows, Device::Cpu, None))
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        let size = self.size(rows.clone()) as usize;
        size - bytes + size / 2 + rows.len() * ROOM_PER_ROW + ROOM_PER_PIECE
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let (start, (upload, _)) = (Instant::now(), worker.traffic());
        self.piece(rows, self.fusion.options.device, Some((worker, column)))?;
        self.own.bytes_to_device += worker.traffic().0 - upload;
        self.own.time += start.elapsed();
        Ok(())
    }

    fn gpu_can_win(&self, rows: Range<usize>) -> bool {
        self.fusion.forecast.suits_gpu(rows)
    }

    fn weight(&self) -> usize {
        self.weight
    }
}
