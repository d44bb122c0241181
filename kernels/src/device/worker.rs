use std::cell::{Cell, RefCell, RefMut};
use std::iter::once;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::LazyLock;

use bytemuck::Pod;

use super::driver::{Address, Allocation, Entered};
use super::kernel::Arguments;
use super::pool::Station;
use super::staging::{COPY, from_parts};
use super::{Gpu, Grid, Kernel};
use crate::column::reserved;
use crate::{Error, Result};

const BUFFER_ALIGNMENT: usize = 256;

/// How many buffers one piece of work may align without having counted the gaps.
const MAX_BUFFERS: usize = 32;

/// compute-sanitizer cannot see one buffer overrun another inside an arena. With this variable
/// set, each buffer is an allocation of its own.
static SEPARATE_BUFFERS: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("BYTEFUSION_SANITIZE").is_some());

/// A stream and device memory, lent to one thread for one piece of work. They go back when the last
/// clone is dropped.
#[derive(Clone)]
pub(crate) struct Worker(Rc<Lease>);

impl Deref for Worker {
    type Target = Lease;

    fn deref(&self) -> &Lease {
        &self.0
    }
}

pub(crate) struct Lease {
    pub(super) gpu: &'static Gpu,
    /// `None` only while the worker is dropped.
    station: RefCell<Option<Station>>,
    /// What the piece asked for. The arena may be larger.
    granted_bytes: usize,
    used_bytes: Cell<usize>,
    separate: RefCell<Vec<Allocation>>,
    uploaded_bytes: Cell<u64>,
    downloaded_bytes: Cell<u64>,
    /// Whether a launch fails if it would have to wait for its module to be compiled.
    pub is_hasty: Cell<bool>,
    /// Declared last, so that the other fields are dropped inside the context.
    _entered: Entered,
}

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    used_bytes: usize,
    buffers: usize,
}

/// Items in a worker's device memory.
pub(crate) struct DeviceBuffer<'w, T> {
    address: Address,
    len: usize,
    items: PhantomData<&'w [T]>,
}

impl<T> DeviceBuffer<'_, T> {
    pub(super) fn new(address: Address, len: usize) -> Self {
        Self { address, len, items: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Its first `len` items, or all if it has fewer.
    pub fn first(&self, len: usize) -> Self {
        Self::new(self.address, len.min(self.len))
    }

    /// Its last `len` items, which may be cleared but not downloaded.
    pub fn last(&self, len: usize) -> Self {
        Self::new(self.address + ((self.len - len) * size_of::<T>()) as u64, len)
    }

    /// The buffer as a kernel's argument.
    pub fn address(&self) -> Address {
        self.address
    }
}

impl Worker {
    /// What a worker needs besides the sum of its buffers.
    pub const OVERHEAD_BYTES: usize = MAX_BUFFERS * BUFFER_ALIGNMENT;

    /// A worker with `bytes` of device memory, overhead included, out of a `budget` for the whole
    /// GPU. It is `None` if the budget is in use and the caller may not wait.
    pub fn hire(
        gpu: &'static Gpu,
        bytes: usize,
        budget: usize,
        may_wait: bool,
    ) -> Result<Option<Self>> {
        if bytes > budget {
            return Err(Error::Gpu(format!(
                "one row or group needs {bytes} bytes of GPU memory, but device_memory is {budget}"
            )));
        }
        let entered = gpu.enter()?;
        Ok(gpu.pool.take(bytes, budget, may_wait)?.map(|station| {
            Self(Rc::new(Lease {
                gpu,
                station: RefCell::new(Some(station)),
                granted_bytes: bytes,
                used_bytes: Cell::new(0),
                separate: RefCell::default(),
                uploaded_bytes: Cell::new(0),
                downloaded_bytes: Cell::new(0),
                is_hasty: Cell::new(false),
                _entered: entered,
            }))
        }))
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// Room for `len` items that a kernel must write before anything reads them.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<'_, T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        let start = self.used_bytes.get().next_multiple_of(BUFFER_ALIGNMENT);
        if start.saturating_add(bytes) > self.granted_bytes {
            return Err(Error::NoRoom);
        }
        self.used_bytes.set(start + bytes);
        let mut address = self.station().arena.address + start as u64;
        if *SEPARATE_BUFFERS {
            let allocation = Allocation::new(bytes)?;
            address = allocation.address;
            self.separate.borrow_mut().push(allocation);
        }
        Ok(DeviceBuffer::new(address, len))
    }

    /// How many more bytes can be allocated.
    pub fn room(&self) -> usize {
        self.granted_bytes - self.used_bytes.get()
    }

    /// Runs `work`, and takes back what it allocated. Those buffers must not be used again. The stream
    /// keeps the next use of their memory behind the last.
    pub fn with_scratch<T>(&self, work: impl FnOnce() -> T) -> T {
        let (mark, result) = (self.mark(), work());
        self.take_back(mark);
        result
    }

    /// What is allocated by now.
    pub fn mark(&self) -> Mark {
        Mark { used_bytes: self.used_bytes.get(), buffers: self.separate.borrow().len() }
    }

    /// As [`Self::with_scratch`] does, for what was allocated since the mark.
    pub fn take_back(&self, mark: Mark) {
        self.used_bytes.set(mark.used_bytes);
        self.separate.borrow_mut().truncate(mark.buffers);
    }

    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<'_, T>> {
        let buffer = self.allocate(len)?;
        self.clear(&buffer).map(|()| buffer)
    }

    pub fn clear<T: Pod>(&self, buffer: &DeviceBuffer<T>) -> Result<()> {
        if buffer.len == 0 {
            return Ok(());
        }
        // SAFETY: the buffer is this long, and the worker finishes its stream before it ends.
        unsafe { self.station().staging.queue().zero(buffer.address, buffer.len * size_of::<T>()) }
    }

    /// # Safety
    /// Both ranges are apart, and stay allocated until the worker's launches are done.
    pub(super) unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { self.station().staging.queue().copy(to, from, bytes) }
    }

    pub fn upload<T: Pod>(&self, items: &[T]) -> Result<DeviceBuffer<'_, T>> {
        let bytes = self.upload_parts(size_of_val(items), once(bytemuck::cast_slice(items)))?;
        Ok(DeviceBuffer::new(bytes.address, items.len()))
    }

    /// Joins `parts`, which total `bytes`, into one buffer.
    pub(super) fn upload_parts<'a>(
        &self,
        bytes: usize,
        parts: impl Iterator<Item = &'a [u8]>,
    ) -> Result<DeviceBuffer<'_, u8>> {
        self.upload_with(bytes, from_parts(bytes, parts))
    }

    /// A buffer of `bytes`, which `fill` writes straight into pinned memory, a part with each call.
    pub fn upload_with(
        &self,
        bytes: usize,
        fill: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<DeviceBuffer<'_, u8>> {
        let buffer = self.allocate(bytes)?;
        // SAFETY: the buffer is aligned and this long.
        unsafe { self.send(buffer.address, bytes, fill) }?;
        self.count_upload(bytes);
        Ok(buffer)
    }

    pub(super) fn count_upload(&self, bytes: usize) {
        self.uploaded_bytes.update(|total| total + bytes as u64);
    }

    /// # Safety
    /// `to` is aligned to 16, and has room for `bytes` until the worker's launches are done.
    pub(super) unsafe fn send(
        &self,
        to: Address,
        bytes: usize,
        fill: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let copy = self.gpu.function(&COPY)?;
        // SAFETY: the caller vouches for `to`.
        unsafe { self.station().staging.upload(copy, to, bytes, fill) }
    }

    /// Waits for all launches, and appends the buffer to `out`.
    pub fn download<T: Pod>(&self, buffer: &DeviceBuffer<T>, out: &mut Vec<T>) -> Result<()> {
        let copy = self.gpu.function(&COPY)?;
        // SAFETY: every buffer is aligned and holds `len` items.
        unsafe { self.station().staging.download(copy, buffer.address, buffer.len, out) }?;
        let bytes = buffer.len * size_of::<T>();
        self.downloaded_bytes.update(|total| total + bytes as u64);
        Ok(())
    }

    /// The same into a new vector.
    pub fn fetch<T: Pod>(&self, buffer: &DeviceBuffer<T>) -> Result<Vec<T>> {
        let mut items = reserved(buffer.len)?;
        self.download(buffer, &mut items).map(|()| items)
    }

    /// Waits for all launches.
    pub fn wait(&self) -> Result<()> {
        self.station().staging.finish()
    }

    /// For after a kernel that takes long on a part of the GPU. All streams share eight queues there, and
    /// a launch that has to wait for its stream holds up the other streams in its queue.
    pub fn wait_for_slow_kernels(&self) -> Result<()> {
        self.wait()
    }

    /// Queues a kernel. An empty grid launches nothing.
    ///
    /// # Safety
    /// The arguments have the types of the kernel's parameters, and with them and this grid the
    /// kernel stays inside this worker's buffers.
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<()> {
        if grid.is_empty() {
            return Ok(());
        }
        if self.is_hasty.get() && !self.gpu.has_loaded(kernel) {
            return Err(Error::NotLoaded(kernel.module));
        }
        let function = self.gpu.function(kernel)?;
        // SAFETY: the caller vouches for the arguments, and the buffers outlive the stream's work.
        unsafe { grid.launch(self.station().staging.queue(), function, arguments) }
    }

    /// The bytes sent to the device and fetched from it so far.
    pub fn traffic(&self) -> (u64, u64) {
        (self.uploaded_bytes.get(), self.downloaded_bytes.get())
    }

    fn station(&self) -> RefMut<'_, Station> {
        RefMut::map(self.station.borrow_mut(), |station| {
            station.as_mut().expect("the worker is alive")
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mut station) = self.station.take() {
            // Only a fault that poisons the context makes a wait fail after the work has stopped.
            if let Err(fault) = station.staging.finish() {
                self.gpu.lose(fault);
            }
            self.gpu.pool.give_back(station);
        }
    }
}
