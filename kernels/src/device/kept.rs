//! Bytes that stay on a GPU for many pieces of work, and count toward `device_memory` meanwhile.

use std::iter::once;
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::driver::{Address, Allocation};
use super::staging::from_parts;
use super::{Gpu, PADDING_BYTES, Worker};
use crate::Result;

/// One thread cannot fill the link, so those that need the bytes share them out in parts of this size.
const PART_BYTES: usize = 64 << 20;

/// The place on a GPU for one slice of bytes that never changes. It has a column's padding.
#[derive(Default)]
pub(crate) struct Kept {
    /// `None` if there was no room when it was first asked for.
    copy: OnceLock<Option<Copy>>,
    whole: OnceLock<Address>,
}

struct Copy {
    gpu: &'static Gpu,
    /// `None` only while it is dropped.
    allocation: Option<Allocation>,
    /// Whether each part is there.
    parts: Vec<Mutex<bool>>,
}

impl Kept {
    /// Where the bytes are, unless they have yet to be sent or have no room.
    pub fn address(&self) -> Option<Address> {
        self.whole.get().copied()
    }

    pub fn has_no_room(&self) -> bool {
        matches!(self.copy.get(), Some(None))
    }

    /// Sends what is missing, if the budget has room. Each call gives the same bytes and GPU.
    pub fn send(&self, worker: &Worker, bytes: &[u8], budget: usize) -> Result<()> {
        let (gpu, size) = (worker.gpu, bytes.len() + PADDING_BYTES);
        let mut outcome = Ok(());
        let copy = self.copy.get_or_init(|| {
            gpu.pool.keep(size, budget).then_some(())?;
            let allocation = Allocation::new(size).inspect_err(|_| gpu.pool.release(size));
            let allocation = allocation.map_err(|error| outcome = Err(error)).ok()?;
            let parts = (0..bytes.len().div_ceil(PART_BYTES)).map(|_| Mutex::default()).collect();
            Some(Copy { gpu, allocation: Some(allocation), parts })
        });
        let Some(Copy { allocation: Some(allocation), parts, .. }) = copy else { return outcome };
        assert_eq!(allocation.bytes, size);

        for may_wait in [false, true] {
            for (index, (part, is_there)) in bytes.chunks(PART_BYTES).zip(parts).enumerate() {
                let guard = if may_wait { Some(is_there.lock()) } else { is_there.try_lock() };
                let Some(mut is_there) = guard.filter(|is_there| !**is_there) else { continue };
                let padding =
                    &[0; PADDING_BYTES][..PADDING_BYTES * usize::from(index + 1 == parts.len())];
                let (to, length) =
                    (allocation.address + (index * PART_BYTES) as u64, part.len() + padding.len());
                // SAFETY: the allocation has aligned room there, and freeing it would wait for the copy.
                unsafe {
                    worker.send(to, length, from_parts(length, once(part).chain([padding])))
                }?;
                worker.count_upload(length);
                // Other workers' streams do not wait for this one.
                worker.wait()?;
                *is_there = true;
            }
        }
        self.whole.get_or_init(|| allocation.address);
        Ok(())
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        let _entered = self.gpu.enter();
        let bytes = self.allocation.take().map_or(0, |allocation| allocation.bytes);
        self.gpu.pool.release(bytes);
    }
}
