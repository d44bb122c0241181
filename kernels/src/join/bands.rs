//! Bands: the parts of a value under which an index lists it.

use bytemuck::{Pod, Zeroable};

use crate::fields::little_endian;

/// Cuts a value into bands of equal width. Mirrored in search.cu.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Banding {
    /// Bits count from the lowest of the first byte.
    pub first_bit: u32,
    pub bits: u32,
    pub count: u32,
    /// 1 if a band of zeros is *blank*: it is not listed, and not shared with anything.
    pub skips_zero: u32,
}

impl Banding {
    /// A hash whose first `bits` bits tell all bands of up to 56 bits apart. `None` for a blank one.
    #[inline(always)]
    pub fn hash(&self, value: &[u8], band: u32) -> Option<u64> {
        let (mut at, mut left) = (self.first_bit + band * self.bits, self.bits);
        let (mut hash, mut any) = (0u64, 0);
        loop {
            let taken = left.min(64 - at % 8);
            let word = little_endian(&value[at as usize / 8..]) >> (at % 8) << (64 - taken);
            hash = (hash.rotate_left(32) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (any, at, left) = (any | word, at + taken, left - taken);
            // The first test is the same for all bands, so short ones get code without a loop.
            if self.bits <= 56 || left == 0 {
                break;
            }
        }
        (any != 0 || self.skips_zero == 0).then_some(hash)
    }
}

/// What every match has in common with one query. Mirrored in search.cu.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tolerance {
    pub least_shared: u32,
    pub most_differing: u32,
}

impl Tolerance {
    /// For a query that matches nothing.
    pub const NONE: Self = Self { least_shared: u32::MAX, most_differing: 0 };

    /// How many of the query's `filled` bands a match shares at least.
    pub fn needed(self, filled: u32) -> u32 {
        self.least_shared.max(filled.saturating_sub(self.most_differing))
    }
}
