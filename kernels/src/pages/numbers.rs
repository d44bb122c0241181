//! Numbers as Parquet and Thrift write them.

use crate::fields::little_endian;

/// The number of up to 32 `bits` that starts at this bit.
#[inline]
pub(super) fn packed(bytes: &[u8], at: usize, bits: usize) -> u32 {
    (little_endian(&bytes[at / 8..]) >> (at % 8) & ((1 << bits) - 1)) as u32
}

/// `None` if it is cut off, or has more than ten bytes.
pub(super) fn varint(input: &mut &[u8]) -> Option<u64> {
    let last = input.iter().take(10).position(|&byte| byte < 0x80)?;
    Some(
        input
            .split_off(..=last)?
            .iter()
            .rev()
            .fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)),
    )
}

/// Undoes the zigzag encoding.
pub(super) fn signed(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
