//! The words of a text, by the rule of `docs/formats.md`. words.cuh follows the same.
//!
//! Stored sketches depend on it, so it knows no version of Unicode and must never change.

use crate::device::cuda_constant;
use crate::masks::mask_of;

pub(super) const MAX_WORDS: usize = cuda_constant(include_str!("words.cuh"), "MAX_WORDS");

const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
const EACH_BYTE: u64 = u64::MAX / 0xff;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Separator,
    /// A word by itself.
    Single,
}

#[inline(always)]
fn class_of(code: u32) -> Class {
    match code {
        0x3040..=0x9fff | 0x0e00..=0x0eff | 0x1000..=0x109f | 0x1780..=0x17ff => Class::Single,
        0x2e80..=0x2fff | 0xf900..=0xfaff | 0xff66..=0xff9f | 0x2_0000..=0x3_ffff => Class::Single,
        0x80..=0xbf | 0x589 | 0x60c | 0x61b | 0x61f | 0x6d4 | 0x964 | 0x965 => Class::Separator,
        0x0f0b..=0x0f12 | 0x1360..=0x1368 | 0x1680 | 0x2000..=0x206f => Class::Separator,
        0x2e00..=0x2e7f | 0x3000..=0x303f | 0xfe10..=0xfe1f | 0xfe30..=0xfe6f => Class::Separator,
        0xfeff..=0xff0f | 0xff1a..=0xff20 | 0xff3b..=0xff40 | 0xff5b..=0xff65 => Class::Separator,
        _ => Class::Letter,
    }
}

/// The class and the length of the character at the start of four bytes. Anything but the shortest
/// form of a code point is a letter.
#[inline(always)]
fn character(four: u32) -> (Class, u32) {
    let bits = |byte: u32| four >> (8 * byte) & 0x3f;
    let (code, least, length) = if four & 0xc0_c0f0 == 0x80_80e0 {
        ((four & 0xf) << 12 | bits(1) << 6 | bits(2), 0x800, 3)
    } else if four & 0xc0e0 == 0x80c0 {
        ((four & 0x1f) << 6 | bits(1), 0x80, 2)
    } else if four & 0xc0c0_c0f8 == 0x8080_80f0 {
        ((four & 7) << 18 | bits(1) << 12 | bits(2) << 6 | bits(3), 0x1_0000, 4)
    } else {
        (0, 1, 1)
    };
    (if code < least { Class::Letter } else { class_of(code) }, length)
}

/// The bytes from `at` on, with zeros past the end.
#[inline(always)]
fn load<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(rest: &[u8]) -> [u8; N] {
        let mut bytes = [0; N];
        bytes[..rest.len()].copy_from_slice(rest);
        bytes
    }
    text[at..].first_chunk().copied().unwrap_or_else(|| padded(&text[at..]))
}

#[inline(always)]
fn mask_where(block: &[u8; 64], holds: impl Fn(u8) -> bool) -> u64 {
    mask_of(block.map(|byte| u8::from(holds(byte))))
}

/// Takes in the first `length` of eight bytes of a word, in lower case.
#[inline(always)]
fn absorb(hash: u64, eight: [u8; 8], length: usize) -> u64 {
    let word = u64::from_le_bytes(eight) & u64::MAX >> (64 - 8 * length.min(8));
    // Of the ASCII in a word, only capitals lack bit 5.
    let mixed =
        (hash ^ (word | (word >> 1 & !word >> 2 & (0x20 * EACH_BYTE)))).wrapping_mul(FACTOR);
    mixed ^ mixed >> 32
}

#[inline(always)]
fn hash_of(text: &[u8], start: usize, end: usize) -> u64 {
    let (mut hash, mut at) = (absorb(0, load(text, start), end - start), start + 8);
    while at < end {
        (hash, at) = (absorb(hash, load(text, at), end - at), at + 8);
    }
    hash
}

/// Calls `visit` with the hash of each word.
#[inline(always)]
fn for_each_word(text: &[u8], mut visit: impl FnMut(u64)) {
    // A bit for each byte of a block and of the next: in a separator, and first in or after a single.
    let (mut separators, mut cuts) = (0u128, 0u128);
    let (mut was_in_word, mut start) = (0, 0);
    for first in (0..=text.len()).step_by(64) {
        let block = load(text, first);
        let mut in_word = mask_where(&block, |byte| {
            (byte >= 0x80)
                | ((byte | 0x20).wrapping_sub(b'a') < 26)
                | (byte.wrapping_sub(b'0') < 10)
        });
        if !block.is_ascii() {
            // Latin, Greek and Cyrillic letters start with the bytes between.
            let mut leads = mask_where(&block, |byte| (byte == 0xc2) | (byte >= 0xd6));
            while leads != 0 {
                let at = leads.trailing_zeros();
                match character(u32::from_le_bytes(load(text, first + at as usize))) {
                    (Class::Separator, length) => separators |= ((1 << length) - 1) << at,
                    (Class::Single, length) => cuts |= (1 << length | 1) << at,
                    (Class::Letter, _) => {}
                }
                leads &= leads - 1;
            }
        }
        in_word &= !(separators as u64);
        let after_word = in_word << 1 | was_in_word;
        let mut starts = in_word & (!after_word | cuts as u64);
        let mut ends = after_word & (!in_word | cuts as u64);
        // The end of a word that began before this block takes no start here.
        let mut is_open = was_in_word != 0;
        while ends != 0 {
            if !is_open {
                start = first + starts.trailing_zeros() as usize;
                starts &= starts - 1;
            }
            visit(hash_of(text, start, first + ends.trailing_zeros() as usize));
            (ends, is_open) = (ends & (ends - 1), false);
        }
        if starts != 0 {
            start = first + starts.trailing_zeros() as usize;
        }
        (separators, cuts, was_in_word) = (separators >> 64, cuts >> 64, in_word >> 63);
    }
}

/// Calls `visit` with the item of each run of `words` words, or of all words if there are fewer.
#[inline(always)]
pub(super) fn for_each_shingle(text: &[u8], words: usize, mut visit: impl FnMut(u64)) {
    let oldest_factor = FACTOR.wrapping_pow(words as u32);
    let (mut last, mut item, mut count) = ([0u64; MAX_WORDS], 0u64, 0usize);
    for_each_word(
        text,
        #[inline(always)]
        |hash| {
            let dropped = last[count.wrapping_sub(words) % MAX_WORDS].wrapping_mul(oldest_factor);
            item = item.wrapping_mul(FACTOR).wrapping_add(hash.wrapping_sub(dropped));
            (last[count % MAX_WORDS], count) = (hash, count + 1);
            if count >= words {
                visit(item);
            }
        },
    );
    if (1..words).contains(&count) {
        visit(item);
    }
}
