//! Owned handles to the CUDA driver's resources. Every driver call of the crate is made here.
//!
//! Apart from [`Context`] and [`Card`], they are created, used and dropped while their context is
//! entered.

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

#[cfg(feature = "faults")]
use super::faults;
use crate::{Error, Result};

/// An address in the GPU's view of memory.
pub(crate) type Address = sys::CUdeviceptr;

fn cause(action: &str, error: DriverError) -> String {
    let reason = error.error_string().unwrap_or(c"unknown error");
    format!("{action} failed: {}", reason.to_string_lossy())
}

/// For the calls that find and start a GPU.
fn failed(action: &str) -> impl FnOnce(DriverError) -> Error {
    move |error| Error::Gpu(cause(action, error))
}

/// For those of a GPU that has started.
fn fault(action: &str) -> impl FnOnce(DriverError) -> Error {
    move |error| Error::GpuFault(cause(action, error))
}

/// Asks the driver for something, which it may refuse at any time.
fn ask<T>(action: &str, call: impl FnOnce() -> Result<T, DriverError>) -> Result<T> {
    #[cfg(feature = "faults")]
    faults::step().map_err(fault(action))?;
    call().map_err(fault(action))
}

fn waited(outcome: Result<(), DriverError>) -> Result<()> {
    #[cfg(feature = "faults")]
    let outcome = outcome.and(faults::after_wait());
    outcome.map_err(fault("work on the GPU"))
}

/// A GPU that the driver knows, on which no context need exist yet.
pub(super) struct Card(sys::CUdevice);

impl Card {
    /// Loads the driver and lists its GPUs, of which there is at least one.
    pub fn all() -> Result<Vec<Self>> {
        // SAFETY: this opens the driver's library and runs only its own initializers.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::Gpu("no NVIDIA driver (libcuda) is installed".into()));
        }
        result::init().map_err(failed("starting the NVIDIA driver"))?;
        let count = result::device::get_count().map_err(failed("counting GPUs"))?;
        if count == 0 {
            return Err(Error::Gpu("the NVIDIA driver sees no GPU".into()));
        }
        (0..count)
            .map(|index| result::device::get(index).map(Self))
            .map(|card| card.map_err(failed("finding a GPU")))
            .collect()
    }

    pub fn name(&self) -> Result<String> {
        result::device::get_name(self.0).map_err(failed("reading the GPU's name"))
    }

    pub fn memory_bytes(&self) -> Result<usize> {
        // SAFETY: the handle came from the driver.
        unsafe { result::device::total_mem(self.0) }.map_err(failed("reading the GPU's size"))
    }

    pub fn compute_capability(&self) -> Result<(i32, i32)> {
        let read = |attribute| {
            // SAFETY: the handle came from the driver.
            unsafe { result::device::get_attribute(self.0, attribute) }
                .map_err(failed("reading the GPU's compute capability"))
        };
        Ok((
            read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ))
    }

    /// The newest CUDA version that the driver supports, as major and minor.
    pub fn driver_version(&self) -> Result<(i32, i32)> {
        let mut version = 0;
        // SAFETY: a `Card` proves that the library is loaded, and the pointer is valid.
        unsafe { sys::cuDriverGetVersion(&mut version) }
            .result()
            .map_err(failed("reading the driver's version"))?;
        Ok((version / 1000, version % 1000 / 10))
    }

    /// The card's primary context, which other CUDA libraries in the process share. It is kept
    /// until the process ends.
    pub fn context(&self) -> Result<Context> {
        // SAFETY: the handle came from the driver.
        let context = unsafe { result::primary_ctx::retain(self.0) };
        context.map(Context).map_err(failed("starting CUDA"))
    }
}

pub(super) struct Context(sys::CUcontext);

impl Context {
    /// Makes the context current on this thread, until the guard restores the one before.
    pub fn enter(&self) -> Result<Entered> {
        // SAFETY: the context is never released.
        unsafe { sys::cuCtxPushCurrent_v2(self.0) }
            .result()
            .map_err(fault("entering the CUDA context"))?;
        Ok(Entered(PhantomData))
    }
}

/// Keeps a context current. It cannot leave its thread.
pub(super) struct Entered(PhantomData<*const ()>);

impl Entered {
    pub fn free_bytes(&self) -> Result<usize> {
        let (free, _) = result::mem_get_info().map_err(failed("measuring free GPU memory"))?;
        Ok(free)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let mut context = null_mut();
        // SAFETY: this pops what `enter` pushed on the same thread.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut context) };
    }
}

/// Device memory.
pub(super) struct Allocation {
    pub address: Address,
    pub bytes: usize,
    #[cfg(feature = "faults")]
    _counted: faults::Counted,
}

impl Allocation {
    pub fn new(bytes: usize) -> Result<Self> {
        let action = format!("allocating {bytes} bytes of GPU memory");
        Ok(Self {
            // SAFETY: the host never reads the new memory through this address.
            address: ask(&action, || unsafe { result::malloc_sync(bytes.max(1)) })?,
            bytes,
            #[cfg(feature = "faults")]
            _counted: faults::Counted::new(&faults::DEVICE_BYTES, bytes),
        })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address is ours, and the driver waits for work that still uses it.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Page-locked host memory, zeroed at first, that kernels can read and write at its host address.
pub(super) struct Pinned {
    start: NonNull<u8>,
    #[cfg(feature = "faults")]
    _counted: faults::Counted,
}

impl Pinned {
    pub fn new(bytes: usize) -> Result<Self> {
        // Not write-combined, which would make reading results very slow.
        // SAFETY: the memory is initialized below, before anything reads it.
        let start = ask("pinning host memory", || unsafe {
            result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)
        })?;
        let start = NonNull::new(start.cast::<u8>())
            .ok_or_else(|| Error::GpuFault("pinning host memory gave no address".into()))?;
        // SAFETY: the allocation has `bytes` bytes.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Self {
            start,
            #[cfg(feature = "faults")]
            _counted: faults::Counted::new(&faults::PINNED_BYTES, bytes),
        })
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and the driver waits for work that still uses it.
        let _ = unsafe { result::free_host(self.start().cast()) };
    }
}

/// A queue of work that the GPU runs in order.
pub(super) struct Stream(sys::CUstream);

impl Stream {
    pub fn new() -> Result<Self> {
        let kind = result::stream::StreamKind::NonBlocking;
        ask("creating a CUDA stream", || result::stream::create(kind)).map(Self)
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        waited(unsafe { result::stream::synchronize(self.0) })
    }

    /// # Safety
    /// The range is device memory that stays allocated until the stream has passed this point.
    pub unsafe fn zero(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        ask("clearing GPU memory", || unsafe { result::memset_d8_async(address, 0, bytes, self.0) })
    }

    /// # Safety
    /// Both ranges are as for [`Self::zero`], and they do not overlap.
    pub unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        ask("copying GPU memory", || unsafe { result::memcpy_dtod_async(to, from, bytes, self.0) })
    }

    /// # Safety
    /// `arguments` point at values of the kernel's parameter types, with which it stays inside
    /// memory that it may use until it ends.
    pub unsafe fn launch(
        &self,
        function: Function,
        blocks: u32,
        threads: (u32, u32),
        shared_bytes: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let (grid, block) = ((blocks, 1, 1), (threads.0, threads.1, 1));
        // SAFETY: the caller vouches for the arguments.
        ask("launching a kernel", || unsafe {
            result::launch_kernel(function.0, grid, block, shared_bytes, self.0, arguments)
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours.
        let _ = unsafe { result::stream::destroy(self.0) };
    }
}

/// A place in a stream that the host can wait for.
pub(super) struct Event(sys::CUevent);

impl Event {
    pub fn new() -> Result<Self> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
        ask("creating a CUDA event", || result::event::create(flags)).map(Self)
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are alive.
        ask("recording an event", || unsafe { result::event::record(self.0, stream.0) })
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        waited(unsafe { result::event::synchronize(self.0) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        let _ = unsafe { result::event::destroy(self.0) };
    }
}

/// Compiled kernels, which stay loaded until the process ends.
#[derive(Clone, Copy)]
pub(super) struct LoadedModule(sys::CUmodule);

impl LoadedModule {
    pub fn new(ptx: &str) -> Result<Self> {
        let ptx = CString::new(ptx).map_err(|_| Error::Gpu("the PTX holds a NUL byte".into()))?;
        // SAFETY: the image is NUL-terminated text.
        let load = || unsafe { result::module::load_data(ptx.as_ptr().cast()) };
        ask("loading the kernels", load).map(Self)
    }

    pub fn function(self, name: &CStr) -> Result<Function> {
        // SAFETY: the module is never unloaded.
        let find = || unsafe { result::module::get_function(self.0, name.into()) };
        ask("finding a kernel", find).map(Function)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Function(sys::CUfunction);

macro_rules! shareable {
    ($($handle:ty),*) => {$(
        // SAFETY: the driver's handles belong to a context, not to a thread.
        unsafe impl Send for $handle {}
        // SAFETY: the driver's calls are thread-safe.
        unsafe impl Sync for $handle {}
    )*};
}
shareable!(Context, Pinned, Stream, Event, LoadedModule, Function);
