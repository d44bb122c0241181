//! What `auto` has learned about the speed of each device.
//!
//! Which device is faster depends on the link, the cores, the function, the rows and on what else
//! is running. So both are timed on the real work: the faster one gets it, and the slower one is
//! given a trial now and then, in case things have changed.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use twox_hash::XxHash64;

use super::Device;

/// The faster device works this many times as long as a trial of the slower one will take.
const WORK_PER_TRIAL: f64 = 64.0;

/// Seconds a byte that are assumed of a CPU that has not been timed.
const UNTIMED_CPU: f64 = 1e-9;

/// A new shape starts as if this many seconds had been worked, which pays for a short CPU trial.
const FIRST_CREDIT: f64 = 0.15;

static PACES: Mutex<BTreeMap<Shape, Pace>> = Mutex::new(BTreeMap::new());

/// Pieces of work that are alike enough to share their timings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shape {
    /// A hash of its name.
    job: u64,
    /// The input's size, a row's size, and device memory over input, each in powers of four.
    sizes: [u32; 3],
}

impl Shape {
    pub fn new(job: &str, rows: usize, bytes: usize, footprint: usize) -> Self {
        // Boundaries fall at three times a power of four, away from the sizes that people choose.
        let class = |size: usize| (size / 3).checked_ilog2().map_or(0, |bits| bits / 2 + 1);
        let sizes = [bytes, bytes / rows, footprint / bytes.max(1)].map(class);
        Self { job: XxHash64::oneshot(0, job.as_bytes()), sizes }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Turn {
    Gpu,
    Cpu,
    /// The CPU, on a short part of the piece. Its time grows in step with the bytes.
    CpuTrial,
}

/// Who takes a piece of `bytes`, of which a CPU trial would do `trial_bytes`.
pub(super) fn next_turn(shape: Shape, bytes: usize, trial_bytes: usize) -> Turn {
    #[cfg(feature = "faults")]
    if crate::device::faults::is_armed() {
        return Turn::Gpu;
    }
    PACES.lock().entry(shape).or_default().next_turn(bytes, trial_bytes)
}

pub(super) fn record(shape: Shape, device: Device, bytes: usize, time: Duration) {
    PACES.lock().entry(shape).or_default().record(device, bytes, time.as_secs_f64());
}

pub(super) fn record_fault(shape: Shape) {
    PACES.lock().entry(shape).or_default().record_fault();
}

struct Pace {
    /// Seconds a byte.
    cpu: Option<f64>,
    gpu: Option<f64>,
    /// Seconds of work that have not yet paid for a trial.
    credit: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self { cpu: None, gpu: None, credit: FIRST_CREDIT }
    }
}

impl Pace {
    fn costs(&self) -> (f64, f64) {
        (self.cpu.unwrap_or(UNTIMED_CPU), self.gpu.unwrap_or(0.0))
    }

    fn leader(&self) -> Device {
        let (cpu, gpu) = self.costs();
        if gpu < cpu { Device::Gpu } else { Device::Cpu }
    }

    fn next_turn(&mut self, bytes: usize, trial_bytes: usize) -> Turn {
        let (cpu, gpu) = self.costs();
        let (usual, trial, trial_seconds) = match self.leader() {
            Device::Gpu => (Turn::Gpu, Turn::CpuTrial, cpu * trial_bytes as f64),
            _ => (Turn::Cpu, Turn::Gpu, gpu * bytes as f64),
        };
        if self.credit < WORK_PER_TRIAL * trial_seconds {
            return usual;
        }
        self.credit = 0.0;
        trial
    }

    fn record(&mut self, device: Device, bytes: usize, seconds: f64) {
        let leads = self.leader() == device;
        let cost = if device == Device::Gpu { &mut self.gpu } else { &mut self.cpu };
        let sample = seconds / bytes.max(1) as f64;
        *cost = Some(match *cost {
            None => sample,
            // A stall can make a piece slower than the device is, but nothing makes it faster. So
            // good news counts at once for a device that is seldom timed, and bad news slowly.
            Some(old) if sample < old && !leads => sample,
            Some(old) => old + (sample.min(2.0 * old) - old) / 8.0,
        });
        if leads {
            self.credit += seconds;
        }
    }

    /// A GPU that fails, or has no room, counts as the slower device until a trial succeeds.
    fn record_fault(&mut self) {
        let (cpu, gpu) = self.costs();
        self.gpu = Some(gpu.max(2.0 * cpu));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECE: usize = 32 << 20;
    const TRIAL: usize = 2 << 20;

    /// The time that `auto` takes over that of the better device, at these nanoseconds a byte.
    fn overhead(pace: &mut Pace, cpu: f64, gpu: f64, pieces: usize) -> f64 {
        let (mut bytes_done, mut seconds_spent) = (0, 0.0);
        for _ in 0..pieces {
            let (device, bytes, cost) = match pace.next_turn(PIECE, TRIAL) {
                Turn::Gpu => (Device::Gpu, PIECE, gpu),
                Turn::Cpu => (Device::Cpu, PIECE, cpu),
                Turn::CpuTrial => (Device::Cpu, TRIAL, cpu),
            };
            let seconds = bytes as f64 * cost * 1e-9;
            pace.record(device, bytes, seconds);
            bytes_done += bytes;
            seconds_spent += seconds;
        }
        seconds_spent / (bytes_done as f64 * cpu.min(gpu) * 1e-9)
    }

    #[test]
    fn stays_near_the_better_device() {
        for (cpu, gpu) in [(1.0, 0.4), (0.1, 0.4), (5.0, 2.0), (1.0, 8.0), (0.5, 0.5)] {
            let overhead = overhead(&mut Pace::default(), cpu, gpu, 500);
            assert!(overhead < 1.05, "{overhead} at {cpu} and {gpu}");
        }
    }

    #[test]
    fn follows_a_gpu_that_gets_busy_and_free_again() {
        let mut pace = Pace::default();
        overhead(&mut pace, 1.0, 0.4, 100);
        overhead(&mut pace, 1.0, 4.0, 30);
        assert_eq!(pace.leader(), Device::Cpu);
        overhead(&mut pace, 1.0, 0.4, 300);
        assert_eq!(pace.leader(), Device::Gpu);
    }

    #[test]
    fn a_gpu_that_keeps_failing_is_seldom_tried() {
        let (mut pace, mut attempts) = (Pace::default(), 0);
        for _ in 0..1000 {
            if pace.next_turn(PIECE, TRIAL) == Turn::Gpu {
                attempts += 1;
                pace.record_fault();
            }
            pace.record(Device::Cpu, PIECE, PIECE as f64 * 3e-9);
        }
        assert!((2..20).contains(&attempts), "{attempts}");
    }

    #[test]
    fn one_stall_does_not_change_the_choice() {
        let mut pace = Pace::default();
        overhead(&mut pace, 1.0, 0.4, 100);
        pace.record(Device::Gpu, PIECE, 10.0);
        assert_eq!(pace.leader(), Device::Gpu);
    }
}
