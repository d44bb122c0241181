//! Numbers as Parquet and Thrift write them.

/// The little-endian number in up to eight bytes.
#[inline]
pub(super) fn number(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

/// The number of up to 32 `bits` that starts at this bit.
#[inline]
pub(super) fn packed(bytes: &[u8], at: usize, bits: usize) -> u32 {
    (number(&bytes[at / 8..]) >> (at % 8) & ((1 << bits) - 1)) as u32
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
