//! What Java and Oracle write in place of UTF-8: a character above U+FFFF as two surrogates of
//! three bytes each, and in Java NUL as `c0 80`.

use memchr::memchr2_iter;

/// The character at the start and its length, if it is in one of these forms.
#[inline]
pub(super) fn sequence(bytes: &[u8]) -> Option<(char, usize)> {
    match *bytes {
        [0xc0, 0x80, ..] => Some(('\0', 2)),
        [0xed, a @ 0xa0..=0xaf, b @ 0x80..=0xbf, 0xed, c @ 0xb0..=0xbf, d @ 0x80..=0xbf, ..] => {
            let ten_bits = |high: u8, low: u8| u32::from(high & 0x0f) << 6 | u32::from(low & 0x3f);
            Some((char::from_u32(0x1_0000 + (ten_bits(a, b) << 10 | ten_bits(c, d)))?, 6))
        }
        _ => None,
    }
}

/// Splits off what a decoder of UTF-8 is to read next: one such character, rewritten in `room`, or
/// up to `most` bytes before the next one.
pub(super) fn split<'a: 'r, 'r>(
    bytes: &'a [u8],
    most: usize,
    room: &'r mut [u8; 4],
) -> (&'r [u8], &'a [u8]) {
    if let Some((character, length)) = sequence(bytes) {
        return (character.encode_utf8(room).as_bytes(), &bytes[length..]);
    }
    let most = most.min(bytes.len());
    let mut leads = memchr2_iter(0xc0, 0xed, &bytes[..most]);
    bytes.split_at(leads.find(|&at| sequence(&bytes[at..]).is_some()).unwrap_or(most))
}
