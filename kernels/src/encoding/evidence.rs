//! The rules that need no language, on the CPU. evidence.cuh reaches the same verdicts by counting.

use memchr::memchr_iter;
use multiversion::multiversion;

use super::model::MODEL;
use super::{Encoding, Verdict};
use crate::device::cuda_constant;

pub(super) const SOURCE: &str = include_str!("evidence.cuh");
pub(super) const COUNTERS: &str = include_str!("counters.cuh");

const WIDE_BYTES_PER_CONTROL: usize = cuda_constant(SOURCE, "WIDE_BYTES_PER_CONTROL");
const WIDE_UNITS_PER_ODDITY: usize = cuda_constant(SOURCE, "WIDE_UNITS_PER_ODDITY");
const LEGACY_BYTES_PER_CONTROL: usize = cuda_constant(SOURCE, "LEGACY_BYTES_PER_CONTROL");
const MAX_PADDING_BYTES: usize = cuda_constant(SOURCE, "MAX_PADDING_BYTES");
const MIN_PADDED_UNITS: usize = cuda_constant(SOURCE, "MIN_PADDED_UNITS");
const MIN_CUT_UNITS: usize = cuda_constant(SOURCE, "MIN_CUT_UNITS");
const SEQUENCES_PER_ERROR: usize = cuda_constant(SOURCE, "SEQUENCES_PER_ERROR");
const PLAIN_UNITS_END: u32 = cuda_constant(COUNTERS, "PLAIN_UNITS_END") as u32;
const SAMPLE_UNITS: usize = cuda_constant(SOURCE, "SAMPLE_UNITS");
const UNIT_ALLOWANCE: i32 = cuda_constant(SOURCE, "UNIT_ALLOWANCE") as i32;
const UTF16_PRIOR: i32 = cuda_constant(SOURCE, "UTF16_PRIOR") as i32;

const ESCAPE: u8 = 0x1b;

/// The UTF-32LE mark comes before the UTF-16LE mark that it starts with.
const MARKS: [(&[u8], Encoding); 6] = [
    (b"\xff\xfe\0\0", Encoding::UTF_32LE),
    (b"\0\0\xfe\xff", Encoding::UTF_32BE),
    (b"\x84\x31\x95\x33", Encoding::GB18030),
    (b"\xef\xbb\xbf", Encoding::UTF_8),
    (b"\xff\xfe", Encoding::UTF_16LE),
    (b"\xfe\xff", Encoding::UTF_16BE),
];

/// The encoding's byte-order mark, if it has one.
pub(super) fn mark(encoding: Encoding) -> Option<&'static [u8]> {
    MARKS.iter().find(|(_, marked)| *marked == encoding).map(|(mark, _)| *mark)
}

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
pub(super) fn by_histogram(value: &[u8]) -> Encoding {
    let [nul, high, have, want] = tally(value, |byte| {
        let wanted = u8::from(byte >= 0xc2) + u8::from(byte >= 0xe0) + u8::from(byte >= 0xf0);
        let wanted = if byte <= 0xf4 { wanted } else { 0 };
        [u8::from(byte == 0), u8::from(byte >= 0x80), u8::from(byte & 0xc0 == 0x80), wanted]
    });
    if nul > value.len() / 8 {
        Encoding::UTF_16LE
    } else if high == 0 {
        Encoding::ASCII
    } else if have.abs_diff(want) < value.len().div_ceil(20) {
        Encoding::UTF_8
    } else {
        Encoding::WINDOWS_1252
    }
}

/// A byte that text has no use for. White space and the escape of terminal colours are text.
#[inline(always)]
fn is_control(byte: u8) -> bool {
    (byte < 0x20) & (byte.wrapping_sub(b'\t') > b'\r' - b'\t') & (byte != ESCAPE)
}

/// `None` for what may be legacy text, which always has a byte above `7f`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn by_evidence(value: &[u8]) -> Option<Verdict> {
    if let Some((_, encoding)) = MARKS.iter().find(|(mark, _)| value.starts_with(mark)) {
        return Some(Verdict::certain(*encoding));
    }
    let [controls, high, escapes] =
        tally(value, |byte| [is_control(byte), byte >= 0x80, byte == ESCAPE].map(u8::from));
    let padding = value
        .iter()
        .rev()
        .take(controls.min(MAX_PADDING_BYTES))
        .take_while(|&&byte| byte == 0)
        .count();
    if high == 0 && escapes > 0 && controls == padding && shifts_to_japanese(value) {
        return Some(Verdict::certain(Encoding::ISO_2022_JP));
    }
    if controls * WIDE_BYTES_PER_CONTROL > value.len()
        && let Some(encoding) =
            plain_wide_encoding(text_units(value, padding), text_units(value, padding))
    {
        return Some(Verdict::strong(encoding));
    }
    let unpadded = value.len() - padding;
    let is_text =
        2 * controls <= value.len() || (controls == padding && unpadded >= MIN_PADDED_UNITS);
    let is_unicode = is_text && (high == 0 || is_utf8(value));
    if (!is_unicode || (controls - padding) * WIDE_BYTES_PER_CONTROL > unpadded)
        && let Some(verdict) = likely_utf16(text_units(value, padding))
    {
        return Some(verdict);
    }
    if is_unicode {
        return Some(Verdict::certain(if high == 0 { Encoding::ASCII } else { Encoding::UTF_8 }));
    }
    let too_many = |count: usize| count >= 2 && count * LEGACY_BYTES_PER_CONTROL > value.len();
    let excused = || {
        let [ebcdic_spaces] = tally(value, |byte| [u8::from(byte | 0x10 == 0x15)]);
        ebcdic_spaces + padding
    };
    let is_binary = !is_text || (too_many(controls) && too_many(controls - excused()));
    is_binary.then_some(Verdict::strong(Encoding::BINARY))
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

/// Whether a value that is not UTF-8 nearly is. A last character that is cut off is no error.
pub(super) fn is_damaged_utf8(mut rest: &[u8]) -> bool {
    let (mut sequences, mut errors) = (0, 0);
    // The loop ends as soon as the rest could not make up for the errors.
    while !rest.is_empty() && sequences + rest.len() / 2 >= SEQUENCES_PER_ERROR * errors {
        let error = str::from_utf8(rest).err();
        let good = error.map_or(rest.len(), |error| error.valid_up_to());
        let bad = error.and_then(|error| error.error_len());
        sequences += rest[..good].iter().filter(|&&byte| byte >= 0xc0).count();
        errors += bad.unwrap_or(0);
        rest = bad.map_or(&[], |bad| &rest[good + bad..]);
    }
    sequences >= SEQUENCES_PER_ERROR * errors.max(1)
}

/// The value's units of `N` bytes, without padding or a last one that is cut off. There are none if
/// it is too short to excuse such a cut.
fn text_units<const N: usize>(value: &[u8], padding_bytes: usize) -> &[[u8; N]] {
    let (whole, rest) = value.as_chunks();
    if !rest.is_empty() && whole.len() < MIN_CUT_UNITS {
        return &[];
    }
    match whole.len() - padding_bytes.saturating_sub(rest.len()) / N {
        text @ MIN_PADDED_UNITS.. => &whole[..text],
        _ => whole,
    }
}

fn plain_wide_encoding(narrow: &[[u8; 2]], wide: &[[u8; 4]]) -> Option<Encoding> {
    if is_utf32(wide, u32::from_le_bytes) {
        return Some(Encoding::UTF_32LE);
    }
    if is_utf32(wide, u32::from_be_bytes) {
        return Some(Encoding::UTF_32BE);
    }
    let plainness = |units: Option<Utf16>| {
        units.filter(|units| 3 * units.plain >= 2 * units.singles).map_or(0, |units| units.plain)
    };
    let little = plainness(Utf16::count(narrow, u16::from_le_bytes));
    let big = plainness(Utf16::count(narrow, u16::from_be_bytes));
    (little.max(big) > 0).then_some(if little >= big {
        Encoding::UTF_16LE
    } else {
        Encoding::UTF_16BE
    })
}

/// A character that is valid but rare in text: a control, or one from the sparse upper planes.
fn is_oddity(code: u32) -> bool {
    (code < 0x20 && is_control(code as u8)) || (0x7f..0xa0).contains(&code) || code >= 0x30000
}

fn is_utf32(units: &[[u8; 4]], read: impl Fn([u8; 4]) -> u32) -> bool {
    let codes = || units.iter().map(|&unit| read(unit));
    !units.is_empty()
        && codes().all(|code| char::from_u32(code).is_some())
        && codes().filter(|&code| is_oddity(code)).count() * WIDE_UNITS_PER_ODDITY <= units.len()
}

/// The characters of UTF-16 text that take one unit.
struct Utf16 {
    singles: usize,
    /// Those of alphabetic scripts. Their high bytes are so low that other text does not have them
    /// in every second place.
    plain: usize,
}

impl Utf16 {
    /// `None` unless the units are valid and have few oddities.
    fn count(units: &[[u8; 2]], read: impl Fn([u8; 2]) -> u16) -> Option<Self> {
        let (mut singles, mut plain, mut oddities) = (0, 0, 0);
        for character in char::decode_utf16(units.iter().map(|&unit| read(unit))) {
            let code = u32::from(character.ok()?);
            if code <= 0xffff {
                singles += 1;
                plain += usize::from(code < PLAIN_UNITS_END);
                oddities += usize::from(is_oddity(code));
            }
        }
        (oddities * WIDE_UNITS_PER_ODDITY <= units.len()).then_some(Self { singles, plain })
    }
}

/// UTF-16 that starts with characters in common use. This finds Chinese, Japanese and Korean.
fn likely_utf16(units: &[[u8; 2]]) -> Option<Verdict> {
    let gain =
        |unit: u16| UNIT_ALLOWANCE - i32::from(MODEL.units.as_flattened()[usize::from(unit)]);
    let (mut little, mut big) = (-UTF16_PRIOR, -UTF16_PRIOR);
    for &unit in units.iter().take(SAMPLE_UNITS) {
        little += gain(u16::from_le_bytes(unit));
        big += gain(u16::from_be_bytes(unit));
    }
    let lead = u32::try_from(little.max(big)).ok()?;
    match little >= big {
        true => Utf16::count(units, u16::from_le_bytes).map(|_| Encoding::UTF_16LE),
        false => Utf16::count(units, u16::from_be_bytes).map(|_| Encoding::UTF_16BE),
    }
    .map(|encoding| Verdict::leading(encoding, lead))
}
