//! For tests: makes the driver's calls fail, counts the memory that is held, and names the kernels
//! that run.
//!
//! A *step* is an allocation, a launch or any other call that asks the driver for something. Copies
//! are launches. All of this is for the whole process.

use std::ffi::CStr;
use std::io::{Write, stderr};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use cudarc::driver::result::DriverError;
use cudarc::driver::sys::CUresult;
use parking_lot::Mutex;

use super::Gpu;
use crate::Result;

static PLAN: Mutex<Option<Plan>> = Mutex::new(None);

/// Spares a benchmark the lock.
static IS_ARMED: AtomicBool = AtomicBool::new(false);

pub(super) static DEVICE_BYTES: AtomicUsize = AtomicUsize::new(0);
pub(super) static PINNED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// One step is out of memory.
    Passing,
    /// So is every step after it.
    Lasting,
    /// It is an illegal access, after which waits fail too.
    Poisoning,
}

struct Plan {
    fault: Fault,
    steps_before: usize,
    has_struck: bool,
}

/// Lets this many steps pass before the fault. Meanwhile `auto` takes the GPU for the faster device.
pub fn arm(fault: Fault, steps_before: usize) {
    *PLAN.lock() = Some(Plan { fault, steps_before, has_struck: false });
    IS_ARMED.store(true, Relaxed);
}

/// Ends the fault, and says whether a step has failed.
pub fn disarm() -> bool {
    IS_ARMED.store(false, Relaxed);
    PLAN.lock().take().is_some_and(|plan| plan.has_struck)
}

pub(crate) fn is_armed() -> bool {
    IS_ARMED.load(Relaxed)
}

pub(super) fn step() -> Result<(), DriverError> {
    let mut plan = is_armed().then(|| PLAN.lock());
    let Some(plan) = plan.as_deref_mut().and_then(Option::as_mut) else { return Ok(()) };
    if let Some(left) = plan.steps_before.checked_sub(1) {
        plan.steps_before = left;
        return Ok(());
    }
    match (plan.fault, std::mem::replace(&mut plan.has_struck, true)) {
        (Fault::Passing, true) => Ok(()),
        (Fault::Poisoning, _) => Err(DriverError(CUresult::CUDA_ERROR_ILLEGAL_ADDRESS)),
        _ => Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)),
    }
}

pub(super) fn after_wait() -> Result<(), DriverError> {
    let is_poisoned = |plan: &Plan| plan.has_struck && plan.fault == Fault::Poisoning;
    if is_armed() && PLAN.lock().as_ref().is_some_and(is_poisoned) { step() } else { Ok(()) }
}

/// Lets `gpu-check.sh` tell which kernels a sanitizer has seen. A test's `eprintln` would be captured.
pub(super) fn note_first_use(kernel: &CStr) {
    if std::env::var_os("BYTEFUSION_SANITIZE").is_some() {
        let _ = writeln!(stderr(), "launching {}", kernel.to_string_lossy());
    }
}

/// Bytes that count until this is dropped.
pub(super) struct Counted(&'static AtomicUsize, usize);

impl Counted {
    pub fn new(total: &'static AtomicUsize, bytes: usize) -> Self {
        total.fetch_add(bytes, Relaxed);
        Self(total, bytes)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// The memory that the process has from the driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Held {
    /// On all GPUs.
    pub device_bytes: usize,
    /// On the host.
    pub pinned_bytes: usize,
    /// The part of the first GPU's budget that is in use.
    pub lent_bytes: usize,
}

/// What is held now.
pub fn held() -> Held {
    Held {
        device_bytes: DEVICE_BYTES.load(Relaxed),
        pinned_bytes: PINNED_BYTES.load(Relaxed),
        lent_bytes: Gpu::opened(0).map_or(0, |gpu| gpu.pool.lent_bytes()),
    }
}

/// Frees what the first GPU keeps for later work, so that this has to allocate again.
pub fn empty_pool() -> Result<()> {
    let gpu = Gpu::open(0)?;
    gpu.enter().map(|_entered| gpu.pool.free_idle())
}
