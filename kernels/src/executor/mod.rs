//! Runs a [`Job`] on the right device. Splitting to fit device memory, uploading, falling back
//! to the CPU and counting are written here once, for every function.

mod job;
mod keeping;
mod options;
mod pace;
mod resident;
mod usage;
mod warmup;

use std::ops::Range;
use std::sync::Once;
use std::time::{Duration, Instant};

pub(crate) use job::Job;
use job::Work;
pub use options::{Device, Options};
use pace::{Shape, Turn};
pub use usage::Usage;
pub use warmup::expect_work;

use crate::column::Values;
use crate::device::{DeviceColumn, Gpu, Worker};
use crate::{Error, Result};

/// A piece takes at most this share of a small budget, so that threads still overlap.
const PIECES_PER_BUDGET: usize = 8;

/// Below this much input, one trip to the GPU takes longer than the CPU needs for the work.
const MIN_GPU_BYTES: usize = 32 << 10;

/// How much the CPU takes on when `auto` expects to move to the GPU soon.
const SHORT_TURN_BYTES: usize = 2 << 20;

/// A row this large would keep a core busy for much longer than device memory takes to come free.
const WAITING_ROW_BYTES: usize = 16 << 20;

/// Chooses a device for each call, and counts what each device did.
///
/// An executor is cheap to make. GPUs, their memory and what `auto` has learned belong to the
/// process.
#[derive(Debug, Default)]
pub struct Executor {
    options: Options,
    cpu: Usage,
    gpu: Usage,
    /// Whether the thread has a worker already. To wait for a second one could deadlock.
    holds_worker: bool,
}

/// Once in a process.
pub(crate) fn warn_of(fault: &Error) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| log::warn!("{fault}; using the CPU instead"));
}

impl Executor {
    /// An executor that has done nothing yet.
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// For work inside a job or an aggregate, which is not counted by itself.
    #[doc(hidden)]
    pub fn for_cpu() -> Self {
        Self::new(Options { device: Device::Cpu, ..Options::default() })
    }

    /// Adds the work of an executor that another thread has used for the same call.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.cpu += other.cpu;
        self.gpu += other.gpu;
    }

    /// What the CPU has done for this executor.
    pub fn cpu_usage(&self) -> Usage {
        self.cpu
    }

    /// What the GPU has done for this executor.
    pub fn gpu_usage(&self) -> Usage {
        self.gpu
    }

    /// Refuses a result of this size if it passes the limit.
    pub(crate) fn check_output(&self, bytes: u64) -> Result<()> {
        self.options.check_output(bytes)
    }

    pub(crate) fn options(&self) -> Options {
        self.options
    }

    /// Counts work that has no kernel as the CPU's.
    pub(crate) fn without_kernel<T>(
        &mut self,
        rows: usize,
        bytes: usize,
        work: impl FnOnce() -> T,
    ) -> T {
        let start = Instant::now();
        let result = work();
        self.cpu.count(rows, bytes, start.elapsed());
        result
    }

    pub(crate) fn run<J: Job<N>, const N: usize>(
        &mut self,
        job: &mut J,
        input: [&Values; N],
    ) -> Result<()> {
        self.run_rows(job, input, 0..input[0].len())
    }

    pub(crate) fn run_rows<J: Job<N>, const N: usize>(
        &mut self,
        job: &mut J,
        input: [&Values; N],
        mut rest: Range<usize>,
    ) -> Result<()> {
        let mut work = Work { job, input, is_uploaded: false };
        while !rest.is_empty() {
            rest.start = match self.options.device {
                Device::Cpu => self.on_cpu(&mut work, rest.clone()).map(|_| rest.end)?,
                Device::Gpu => {
                    let gpu = Gpu::open(self.options.gpu_index)?;
                    let piece =
                        work.cut(rest.clone(), self.piece_bytes(gpu, work.job.piece_bytes()));
                    // A call that has a worker already cannot wait for a second one.
                    if self.on_gpu(gpu, &mut work, piece.clone())?.is_none() {
                        self.on_cpu(&mut work, piece.clone())?;
                    }
                    piece.end
                }
                Device::Auto => self.on_either(&mut work, rest.clone())?,
            };
        }
        Ok(())
    }

    /// Does the first rows of `rest` on the device that is expected to be faster, and returns
    /// where it stopped.
    fn on_either<J: Job<N>, const N: usize>(
        &mut self,
        work: &mut Work<J, N>,
        rest: Range<usize>,
    ) -> Result<usize> {
        if work.load(rest.clone()) < MIN_GPU_BYTES || !work.job.gpu_can_win(rest.clone()) {
            return self.on_cpu(work, rest.clone()).map(|_| rest.end);
        }
        let short =
            work.cut(rest.clone(), work.footprint(rest.start..rest.start) + SHORT_TURN_BYTES);
        let (index, whole_load) = (self.options.gpu_index, work.load(rest.clone()));
        let ready = |module| warmup::ready(index, module, whole_load);
        let Some(gpu) = ready(J::MODULE).filter(|_| !warmup::is_starting()) else {
            let _shift = warmup::CpuShift::begin();
            return self.on_cpu(work, short.clone()).map(|_| short.end);
        };
        let piece = work.cut(rest, self.piece_bytes(gpu, work.job.piece_bytes()));
        if work.footprint(piece.clone()) > self.budget(gpu) || !work.job.gpu_can_win(piece.clone())
        {
            return self.on_cpu(work, short.clone()).map(|_| short.end);
        }

        let (bytes, load) = (work.input_bytes(piece.clone()), work.load(piece.clone()));
        let shape = Shape::new(work.job.name(), piece.len(), bytes, work.footprint(piece.clone()));
        let rows = match pace::next_turn(shape, load, work.load(short.clone())) {
            Turn::Cpu => piece,
            Turn::CpuTrial => short,
            Turn::Gpu => match self.on_gpu(gpu, work, piece.clone()) {
                Ok(Some(time)) => {
                    pace::record(shape, Device::Gpu, load, time);
                    return Ok(piece.end);
                }
                Ok(None) => short,
                Err(Error::NotLoaded(module)) => {
                    if ready(module).is_none() && !warmup::is_starting() {
                        pace::record_fault(shape);
                    }
                    short
                }
                Err(Error::Gpu(_) | Error::NoRoom) => {
                    pace::record_fault(shape);
                    piece
                }
                Err(fault @ Error::GpuFault(_)) => {
                    self.note_fallback(&fault);
                    pace::record_fault(shape);
                    piece
                }
                Err(error) => return Err(error),
            },
        };
        let time = self.on_cpu(work, rows.clone())?;
        pace::record(shape, Device::Cpu, work.load(rows.clone()), time);
        Ok(rows.end)
    }

    fn note_fallback(&mut self, fault: &Error) {
        warn_of(fault);
        self.cpu.fallbacks += 1;
    }

    fn on_cpu<J: Job<N>, const N: usize>(
        &mut self,
        work: &mut Work<J, N>,
        rows: Range<usize>,
    ) -> Result<Duration> {
        let start = Instant::now();
        work.job.on_cpu(work.input, rows.clone())?;
        let time = start.elapsed();
        self.cpu.count(rows.len(), work.input_bytes(rows), time);
        Ok(time)
    }

    /// Returns how long the work itself took, or `None` if it needs memory that it may not wait for.
    fn on_gpu<J: Job<N>, const N: usize>(
        &mut self,
        gpu: &'static Gpu,
        work: &mut Work<J, N>,
        rows: Range<usize>,
    ) -> Result<Option<Duration>> {
        let asked = Instant::now();
        let is_large = work.input_bytes(rows.start..rows.start + 1) >= WAITING_ROW_BYTES;
        let may_wait = (self.options.device == Device::Gpu || is_large) && !self.holds_worker;
        let bytes = work.footprint(rows.clone());
        let Some(worker) = Worker::hire(gpu, bytes, self.budget(gpu), may_wait)? else {
            return Ok(None);
        };
        worker.is_hasty.set(self.options.device == Device::Auto);
        let hired = Instant::now();
        let columns = (work.input.iter())
            .map(|values| DeviceColumn::upload(&worker, values, rows.clone()))
            .collect::<Result<Vec<_>>>()?;
        let input = std::array::from_fn(|index| &columns[index]);
        work.job.on_gpu(&worker, input, rows.clone())?;

        let (sent, fetched) = worker.traffic();
        self.gpu.bytes_to_device += sent;
        self.gpu.bytes_from_device += fetched;
        self.gpu.count(rows.len(), work.input_bytes(rows), asked.elapsed());
        Ok(Some(hired.elapsed()))
    }

    fn budget(&self, gpu: &Gpu) -> usize {
        let chosen = self.options.device_memory;
        chosen.map_or(gpu.default_budget(), |bytes| bytes as usize)
    }

    fn piece_bytes(&self, gpu: &Gpu, most: usize) -> usize {
        most.min(self.budget(gpu) / PIECES_PER_BUDGET)
    }
}
