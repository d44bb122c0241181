//! Moves bytes over the link through small pinned slots.
//!
//! The GPU can only reach pinned memory, and pinning costs more than copying. So the host fills
//! one reused slot while the GPU drains the other.

use std::slice;

use bytemuck::Pod;

use super::driver::{Address, Event, Function, Pinned, Stream};
use super::{Grid, Kernel, Module, WARP_LANES};
use crate::Result;

const SLOTS: usize = 2;

/// Smaller slots need more launches, and larger ones fall out of the core's cache.
const SLOT_BYTES: usize = 1 << 20;

/// Enough reads in flight to fill the link, and few enough to leave the GPU to other kernels.
const COPY_WARPS: usize = 256;

/// A smaller upload would still be in the core's own cache when the GPU reads it, and fetching it
/// from there is slower than from memory.
const CACHED_UPLOAD_BYTES: usize = 512 << 10;

static MODULE: Module = Module { name: "staging", ptx: include_str!("../../ptx/staging.ptx") };
pub(super) static COPY: Kernel = MODULE.kernel(c"staging_copy");

/// When the host may next write to a slot.
#[derive(Clone, Copy)]
enum Free {
    Now,
    AfterEvent,
    /// No event was recorded, because the slot was not expected to be needed again so soon.
    AfterStream,
}

/// A stream with its slots.
pub(super) struct Staging {
    stream: Stream,
    memory: Pinned,
    events: [Event; SLOTS],
    free: [Free; SLOTS],
    next: usize,
    /// Whether the stream may still have work.
    busy: bool,
}

impl Staging {
    pub fn new() -> Result<Self> {
        Ok(Self {
            stream: Stream::new()?,
            memory: Pinned::new(SLOTS * SLOT_BYTES)?,
            events: [Event::new()?, Event::new()?],
            free: [Free::Now; SLOTS],
            next: 0,
            busy: false,
        })
    }

    /// The stream, for work that is to be queued on it.
    pub fn queue(&mut self) -> &Stream {
        self.busy = true;
        &self.stream
    }

    /// Waits until all queued work is done.
    pub fn finish(&mut self) -> Result<()> {
        if self.busy {
            self.stream.wait()?;
            (self.busy, self.free, self.next) = (false, [Free::Now; SLOTS], 0);
        }
        Ok(())
    }

    /// Queues the copying of `bytes` to consecutive addresses from `to`. `fill` writes them into one
    /// slot after another.
    ///
    /// # Safety
    /// `to` is aligned to 16 and has room for `bytes` until the stream is finished. `copy` is
    /// [`COPY`].
    pub unsafe fn upload(
        &mut self,
        copy: Function,
        to: Address,
        bytes: usize,
        mut fill: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let step = even_step(bytes, 1);
        for start in (0..bytes).step_by(step) {
            let slot = self.next;
            match self.free[slot] {
                Free::Now => {}
                Free::AfterEvent => self.events[slot].wait()?,
                Free::AfterStream => self.finish()?,
            }
            let length = step.min(bytes - start);
            // SAFETY: the slot has `length` bytes, and the GPU is done with it.
            fill(unsafe { slice::from_raw_parts_mut(self.slot(slot), length) })?;
            // SAFETY: the caller vouches for `to`, and the slot is not written until it is free.
            unsafe { self.copy(copy, to + start as u64, self.slot(slot) as Address, length) }?;
            self.free[slot] = Free::AfterStream;
            if start + SLOTS * step < bytes {
                self.events[slot].record(&self.stream)?;
                self.free[slot] = Free::AfterEvent;
            }
            self.next = (slot + 1) % SLOTS;
        }
        Ok(())
    }

    /// Waits for the queued work, and appends `items` from the device to `out`.
    ///
    /// # Safety
    /// `from` is aligned to 16 and holds that many items. `copy` is [`COPY`].
    pub unsafe fn download<T: Pod>(
        &mut self,
        copy: Function,
        from: Address,
        items: usize,
        out: &mut Vec<T>,
    ) -> Result<()> {
        let bytes = items * size_of::<T>();
        let step = even_step(bytes, size_of::<T>());
        let chunks = bytes.div_ceil(step);
        let length = |chunk: usize| step.min(bytes - chunk * step);
        let mut requested = 0;
        for chunk in 0..chunks {
            while requested < chunks.min(chunk + SLOTS) {
                let slot = requested % SLOTS;
                let source = from + (requested * step) as u64;
                // SAFETY: the caller vouches for `from`. The stream has run any upload from this
                // slot by then, and the host has read its last chunk.
                unsafe { self.copy(copy, self.slot(slot) as Address, source, length(requested)) }?;
                requested += 1;
                if requested < chunks {
                    self.events[slot].record(&self.stream)?;
                }
            }
            match chunk + 1 < chunks {
                true => self.events[chunk % SLOTS].wait()?,
                false => self.finish()?,
            }
            // SAFETY: the GPU has written these bytes and leaves them until the next request.
            let arrived = unsafe { slice::from_raw_parts(self.slot(chunk % SLOTS), length(chunk)) };
            out.extend_from_slice(bytemuck::cast_slice(arrived));
        }
        self.finish()
    }

    fn slot(&self, slot: usize) -> *mut u8 {
        self.memory.start().wrapping_add(slot * SLOT_BYTES)
    }

    /// # Safety
    /// Both ranges are aligned to 16 and stay valid until the stream is finished.
    unsafe fn copy(
        &mut self,
        copy: Function,
        to: Address,
        from: Address,
        bytes: usize,
    ) -> Result<()> {
        let warps = bytes.div_ceil(16 * WARP_LANES).min(COPY_WARPS);
        let arguments = (to, from, bytes as u64);
        // SAFETY: the kernel touches exactly the two ranges.
        unsafe { Grid::new(warps, WARP_LANES).launch(self.queue(), copy, arguments) }
    }
}

/// Fills slots with `parts`, which total `bytes`.
pub(super) fn from_parts<'a>(
    bytes: usize,
    mut parts: impl Iterator<Item = &'a [u8]>,
) -> impl FnMut(&mut [u8]) -> Result<()> {
    let mut part: &[u8] = &[];
    move |mut room| {
        while !room.is_empty() {
            if part.is_empty() {
                part = parts.next().expect("the parts total `bytes`");
            }
            let (taken, filled);
            (taken, part) = part.split_at(part.len().min(room.len()));
            (filled, room) = room.split_at_mut(taken.len());
            match bytes < CACHED_UPLOAD_BYTES {
                true => copy_past_cache(filled, taken),
                false => filled.copy_from_slice(taken),
            }
        }
        Ok(())
    }
}

/// The size that cuts `bytes` into the fewest chunks of about equal size, in whole cache lines and
/// whole items.
fn even_step(bytes: usize, item_bytes: usize) -> usize {
    let unit = (item_bytes >> item_bytes.trailing_zeros().min(6)) * 64;
    let chunks = bytes.div_ceil(SLOT_BYTES / unit * unit).max(1);
    bytes.div_ceil(chunks).next_multiple_of(unit).max(unit)
}

#[cfg(target_arch = "x86_64")]
fn copy_past_cache(to: &mut [u8], from: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    // Each call ends with a fence, which scattered short rows would pay one by one.
    const MIN_BYTES: usize = 16 << 10;

    if from.len() < MIN_BYTES {
        return to.copy_from_slice(from);
    }
    let (head, vectors, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
    head.copy_from_slice(&from[..head.len()]);
    tail.copy_from_slice(&from[from.len() - tail.len()..]);
    for (vector, source) in vectors.iter_mut().zip(from[head.len()..].as_chunks::<16>().0) {
        // SAFETY: both are references to 16 bytes, `vector` is aligned, and the fence follows.
        unsafe { _mm_stream_si128(vector, _mm_loadu_si128(source.as_ptr().cast())) };
    }
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _mm_sfence() };
}

#[cfg(not(target_arch = "x86_64"))]
fn copy_past_cache(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_fits_a_slot_and_cuts_no_item() {
        for item_bytes in [1, 8, 12, 24, 104, 2048] {
            for items in (0..400_000).step_by(997) {
                let step = even_step(items * item_bytes, item_bytes);
                assert!(step <= SLOT_BYTES);
                assert_eq!((step % item_bytes, step % 64), (0, 0));
            }
        }
    }

    #[test]
    fn a_copy_past_the_cache_is_exact_at_every_alignment() {
        let from: Vec<u8> = (0..20_003u32).map(|index| (index % 251) as u8).collect();
        for skew in 0..16 {
            let mut to = vec![0xff; from.len() + 16];
            copy_past_cache(&mut to[skew..skew + from.len()], &from);
            assert_eq!(to, [&vec![0xff; skew][..], &from, &vec![0xff; 16 - skew]].concat());
        }
    }
}
