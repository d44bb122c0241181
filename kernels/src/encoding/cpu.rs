//! Both methods on the CPU. encoding.cu reaches the same verdicts from one pass of counting.

use memchr::memchr_iter;
use multiversion::multiversion;

use super::gpu::SOURCE;
use super::ids::*;
use crate::device::cuda_constant;

const WIDE_BYTES_PER_CONTROL: usize = cuda_constant(SOURCE, "WIDE_BYTES_PER_CONTROL");
const WIDE_UNITS_PER_ODDITY: usize = cuda_constant(SOURCE, "WIDE_UNITS_PER_ODDITY");
const LEGACY_BYTES_PER_CONTROL: usize = cuda_constant(SOURCE, "LEGACY_BYTES_PER_CONTROL");

const ESCAPE: u8 = 0x1b;

/// The UTF-32LE mark comes before the UTF-16LE mark that it starts with.
const MARKS: [(&[u8], u8); 6] = [
    (b"\xff\xfe\0\0", UTF_32LE),
    (b"\0\0\xfe\xff", UTF_32BE),
    (b"\x84\x31\x95\x33", GB18030),
    (b"\xef\xbb\xbf", UTF_8),
    (b"\xff\xfe", UTF_16LE),
    (b"\xfe\xff", UTF_16BE),
];

/// Sums `N` small numbers computed from each byte, a vector of bytes at a time.
#[inline(always)]
fn tally<const N: usize>(value: &[u8], measure: impl Fn(u8) -> [u8; N]) -> [usize; N] {
    const LANES: usize = 32;
    // No measure is above 3, so this many fit a byte.
    const STEPS: usize = 80;

    let add = |lanes: &mut [[u8; LANES]; N], vector: &[u8; LANES]| {
        for (index, lanes) in lanes.iter_mut().enumerate() {
            for (lane, &byte) in lanes.iter_mut().zip(vector) {
                *lane = lane.wrapping_add(measure(byte)[index]);
            }
        }
    };
    let mut totals = [0; N];
    for block in value.chunks(LANES * STEPS) {
        let mut lanes = [[0; LANES]; N];
        let (vectors, rest) = block.as_chunks();
        for vector in vectors {
            add(&mut lanes, vector);
        }
        if !rest.is_empty() {
            // A space adds to no measure.
            let mut padded = [b' '; LANES];
            padded[..rest.len()].copy_from_slice(rest);
            add(&mut lanes, &padded);
        }
        for (total, lanes) in totals.iter_mut().zip(&lanes) {
            *total += lanes.iter().map(|&lane| u32::from(lane)).sum::<u32>() as usize;
        }
    }
    totals
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn by_histogram(value: &[u8]) -> u8 {
    let [nul, high, have, want] = tally(value, |byte| {
        let wanted = u8::from(byte >= 0xc2) + u8::from(byte >= 0xe0) + u8::from(byte >= 0xf0);
        let wanted = if byte <= 0xf4 { wanted } else { 0 };
        [u8::from(byte == 0), u8::from(byte >= 0x80), u8::from(byte & 0xc0 == 0x80), wanted]
    });
    if nul > value.len() / 8 {
        UTF_16LE
    } else if high == 0 {
        ASCII
    } else if have.abs_diff(want) < value.len().div_ceil(20) {
        UTF_8
    } else {
        WINDOWS_1252
    }
}

/// A byte that text has no use for. White space and the escape of terminal colours are text.
#[inline(always)]
fn is_control(byte: u8) -> bool {
    (byte < 0x20) & (byte.wrapping_sub(b'\t') > b'\r' - b'\t') & (byte != ESCAPE)
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn by_evidence(value: &[u8]) -> u8 {
    if let Some((_, id)) = MARKS.iter().find(|(mark, _)| value.starts_with(mark)) {
        return *id;
    }
    let [controls, high, escapes] =
        tally(value, |byte| [is_control(byte), byte >= 0x80, byte == ESCAPE].map(u8::from));
    let is_text = 2 * controls <= value.len();
    if high == 0 && escapes > 0 && controls == 0 && shifts_to_japanese(value) {
        return ISO_2022_JP;
    }
    if controls * WIDE_BYTES_PER_CONTROL > value.len()
        && let Some(id) = wide_encoding(value)
    {
        return id;
    }
    if is_text && high == 0 {
        ASCII
    } else if is_text && is_utf8(value) {
        UTF_8
    } else if !is_text || (controls >= 2 && controls * LEGACY_BYTES_PER_CONTROL > value.len()) {
        BINARY
    } else {
        WINDOWS_1252
    }
}

/// `ESC ( B` proves nothing, because terminals use it to reset their character set.
fn shifts_to_japanese(value: &[u8]) -> bool {
    memchr_iter(ESCAPE, value)
        .any(|at| matches!(value.get(at + 1..at + 3), Some(b"$@" | b"$B" | b"(I")))
}

/// Strictly valid, or cut off in its last character after two whole multi-byte ones.
fn is_utf8(value: &[u8]) -> bool {
    match simdutf8::compat::from_utf8(value) {
        Ok(_) => true,
        Err(error) => {
            let mut leads = value[..error.valid_up_to()].iter().filter(|&&byte| byte >= 0xc0);
            error.error_len().is_none() && leads.nth(1).is_some()
        }
    }
}

fn wide_encoding(value: &[u8]) -> Option<u8> {
    if is_utf32(value, u32::from_le_bytes) {
        return Some(UTF_32LE);
    }
    if is_utf32(value, u32::from_be_bytes) {
        return Some(UTF_32BE);
    }
    let little = utf16_plainness(value, u16::from_le_bytes);
    let big = utf16_plainness(value, u16::from_be_bytes);
    (little.max(big) > 0).then_some(if little >= big { UTF_16LE } else { UTF_16BE })
}

/// A character that is valid but rare in text: a control, or one from the sparse upper planes.
fn is_oddity(code: u32) -> bool {
    (code < 0x20 && is_control(code as u8)) || (0x7f..0xa0).contains(&code) || code >= 0x30000
}

fn is_utf32(value: &[u8], read: impl Fn([u8; 4]) -> u32) -> bool {
    let (units, []) = value.as_chunks() else {
        return false;
    };
    let codes = || units.iter().map(|&unit| read(unit));
    codes().all(|code| char::from_u32(code).is_some())
        && codes().filter(|&code| is_oddity(code)).count() * WIDE_UNITS_PER_ODDITY <= units.len()
}

/// For valid UTF-16 that is mostly in alphabetic scripts, how many units are. Otherwise 0.
///
/// Their high bytes are control bytes, which ordinary text does not have in every other place.
fn utf16_plainness(value: &[u8], read: impl Fn([u8; 2]) -> u16) -> usize {
    let (units, []) = value.as_chunks() else {
        return 0;
    };
    let (mut singles, mut plain, mut oddities) = (0, 0, 0);
    for character in char::decode_utf16(units.iter().map(|&unit| read(unit))) {
        let Ok(code) = character.map(u32::from) else {
            return 0;
        };
        if code <= 0xffff {
            singles += 1;
            plain += usize::from(matches!(code >> 8, 0..=8 | 0x0e));
            oddities += usize::from(is_oddity(code));
        }
    }
    let is_plain = 3 * plain >= 2 * singles && oddities * WIDE_UNITS_PER_ODDITY <= units.len();
    if is_plain { plain } else { 0 }
}
