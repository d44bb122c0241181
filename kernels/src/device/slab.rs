//! Device memory for columns that outlive their query.
//!
//! An allocation holds up the launches of all threads, so many columns share one. A place in it is
//! never used twice, and it is freed with the last of them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::driver::Allocation;
use super::{DeviceColumn, Gpu, Layout, PADDING_BYTES, Worker};
use crate::Result;

const ALIGNMENT: usize = 256;

/// Leave to allocate some bytes, which count toward a total until it is dropped.
pub struct Grant {
    bytes: usize,
    total: Arc<AtomicUsize>,
}

impl Grant {
    /// Adds `bytes` to `total`.
    pub fn new(bytes: usize, total: &Arc<AtomicUsize>) -> Self {
        total.fetch_add(bytes, Relaxed);
        Self { bytes, total: Arc::clone(total) }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

pub(crate) struct Slab {
    gpu: &'static Gpu,
    /// `None` only while it is dropped.
    allocation: Option<Allocation>,
    used_bytes: AtomicUsize,
    grant: Grant,
}

/// A place that has been claimed, and then the column in it.
pub(crate) struct Lot {
    pub slab: Arc<Slab>,
    start: usize,
    bytes: usize,
}

pub(crate) struct SlabColumn {
    pub lot: Lot,
    layout: Layout,
    has_long_rows: bool,
}

fn offset_bytes(column: &DeviceColumn) -> usize {
    (column.rows() + 1) * size_of::<u64>()
}

impl Slab {
    /// On the worker's GPU.
    pub fn new(worker: &Worker, grant: Grant) -> Result<Arc<Self>> {
        let allocation = Some(Allocation::new(grant.bytes)?);
        Ok(Arc::new(Self { gpu: worker.gpu, allocation, used_bytes: AtomicUsize::new(0), grant }))
    }

    pub fn bytes(&self) -> usize {
        self.grant.bytes
    }

    /// What a copy of the column takes.
    pub fn footprint(column: &DeviceColumn) -> usize {
        [offset_bytes(column), column.bytes() + PADDING_BYTES]
            .map(|bytes| bytes.next_multiple_of(ALIGNMENT))
            .iter()
            .sum()
    }

    /// A place for a copy of the column, if one is left.
    pub fn claim(self: Arc<Self>, column: &DeviceColumn) -> Option<Lot> {
        let bytes = Self::footprint(column);
        let take = |used: usize| Some(used + bytes).filter(|&end| end <= self.bytes());
        let start = self.used_bytes.fetch_update(Relaxed, Relaxed, take).ok()?;
        Some(Lot { slab: self, start, bytes })
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        let _entered = self.gpu.enter();
        self.allocation = None;
    }
}

impl Lot {
    /// Queues a copy of the column. No other worker may read it before this one has waited.
    pub fn fill(self, worker: &Worker, column: &DeviceColumn) -> Result<SlabColumn> {
        assert!(std::ptr::eq(worker.gpu, self.slab.gpu) && Slab::footprint(column) == self.bytes);
        let offsets =
            self.slab.allocation.as_ref().expect("it is alive").address + self.start as u64;
        let (from, data) =
            (column.layout(), offsets + offset_bytes(column).next_multiple_of(ALIGNMENT) as u64);
        // SAFETY: a column has these offsets, bytes and padding, and the lot has room for them. Freeing
        // the slab would wait for the copies.
        unsafe {
            worker.copy(offsets, from.offsets, offset_bytes(column))?;
            worker.copy(data, from.data, column.bytes() + PADDING_BYTES)?;
        }
        Ok(SlabColumn {
            lot: self,
            layout: Layout { data, offsets, ..from },
            has_long_rows: column.has_long_rows,
        })
    }
}

impl SlabColumn {
    /// It must outlive the worker's use of the result.
    pub fn on<'w>(&self, worker: &'w Worker) -> DeviceColumn<'w> {
        assert!(std::ptr::eq(worker.gpu, self.lot.slab.gpu));
        DeviceColumn {
            layout: self.layout,
            has_long_rows: self.has_long_rows,
            worker: std::marker::PhantomData,
        }
    }
}
