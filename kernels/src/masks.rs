//! Tests of 64 bytes at once, written so that the compiler makes vector code of them.

/// Bit `n` is flag `n`, which is 0 or 1.
#[inline(always)]
pub(crate) fn mask_of(flags: [u8; 64]) -> u64 {
    // The product gathers the lowest bit of each byte in the highest byte.
    let gathered =
        |&eight: &[u8; 8]| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |mask, eight| mask << 8 | gathered(eight))
}
