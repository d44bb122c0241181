//! The stored form of a patch: a header, which buckets changed, and their new registers.

use multiversion::multiversion;

use super::format::{LOG2_BUCKETS, header};
use super::gpu::SOURCE;
use crate::device::cuda_constant;
use crate::{Error, Result};

/// The magic and the version, as the kernels write them.
const SIGNATURE: [u8; 4] = (cuda_constant(SOURCE, "PATCH_SIGNATURE") as u32).to_le_bytes();
pub(super) const HEADER_BYTES: usize = cuda_constant(SOURCE, "PATCH_HEADER_BYTES");

/// What decides a patch's size and layout.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub buckets: usize,
    pub changed: usize,
}

impl Layout {
    fn bitmap_words(self) -> usize {
        self.buckets.div_ceil(16)
    }

    /// Changed buckets are listed where that is shorter than a bitmap of all.
    pub fn is_listed(self) -> bool {
        self.changed < self.bitmap_words()
    }

    pub fn positions_bytes(self) -> usize {
        2 * self.changed.min(self.bitmap_words())
    }

    pub fn patch_bytes(self) -> usize {
        HEADER_BYTES + self.positions_bytes() + 2 * self.changed
    }
}

pub(super) struct Header {
    pub layout: Layout,
    pub base_fingerprint: u64,
    pub child_fingerprint: u64,
}

impl Header {
    /// The header of a stored patch, if the patch has the size that it implies.
    pub fn of(patch: &[u8]) -> Result<Self> {
        let [magic @ .., version] = SIGNATURE;
        let words = header::<HEADER_BYTES>(patch, "patch", &magic, version)?.as_chunks::<8>().0;
        let [.., low, middle, high, log2_buckets] = words[0];
        let changed = u32::from_le_bytes([low, middle, high, 0]) as usize;
        if !LOG2_BUCKETS.contains(&log2_buckets) || changed > 1 << log2_buckets {
            let cause = format!("damaged patch: {changed} changes in 2^{log2_buckets} buckets");
            return Err(Error::data(patch, 4, cause));
        }
        let layout = Layout { buckets: 1 << log2_buckets, changed };
        let expected = layout.patch_bytes();
        if patch.len() != expected {
            let cause = format!("damaged patch: {changed} changes take {expected} bytes");
            return Err(Error::data(patch, expected.min(patch.len()), cause));
        }
        Ok(Self {
            layout,
            base_fingerprint: u64::from_le_bytes(words[1]),
            child_fingerprint: u64::from_le_bytes(words[2]),
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let Layout { buckets, changed } = self.layout;
        out.extend_from_slice(&SIGNATURE);
        out.extend_from_slice(&(changed as u32 | buckets.ilog2() << 24).to_le_bytes());
        out.extend_from_slice(&self.base_fingerprint.to_le_bytes());
        out.extend_from_slice(&self.child_fingerprint.to_le_bytes());
    }
}

pub(super) fn another_base(patch: &[u8]) -> Error {
    Error::data(patch, 8, "the patch was made for another base")
}

/// Identifies a whole sketch. It is a sum, so that the GPU's lanes can share the work, of each
/// 64-bit word and its position through SplitMix64's finalizer.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
pub(super) fn fingerprint(sketch: &[u8]) -> u64 {
    let (mut sum, mut position) = (0u64, 0u64);
    for word in sketch.as_chunks().0 {
        position = position.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = u64::from_le_bytes(*word).wrapping_add(position);
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        sum = sum.wrapping_add(mixed ^ mixed >> 31);
    }
    sum
}
