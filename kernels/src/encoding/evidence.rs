//! The rules that need no language, on the CPU. evidence.cuh reaches the same verdicts by counting.
//!
//! The first rule that holds decides. A *control* is a byte below `20` other than tab, LF, VT, FF, CR
//! and ESC. *Padding* is up to 256 NULs at the end, after at least three bytes or units of text.
//!
//! | | Evidence | Answer |
//! |---|---|---|
//! | 1 | A byte-order mark | `utf-32le`, `utf-32be`, `gb18030`, `utf-8`, `utf-16le` or `utf-16be` |
//! | 2 | The start of a compressed frame | `binary` |
//! | 3 | Seven-bit bytes without controls, except padding, that hold `ESC $ @`, `ESC $ B` or `ESC ( I` | `iso-2022-jp` |
//! | 4 | Valid UTF-32, or valid UTF-16 in which two thirds of the units outside surrogate pairs are below U+1100. More than one byte in ten is a control | that encoding |
//! | 5 | Valid UTF-16 whose first 32 units are in common use. More than one byte in ten is a control, or rule 6 does not hold | `utf-16le` or `utf-16be` |
//! | 6 | At most half controls, or none but padding, and strictly valid ASCII, UTF-8 or CESU-8. The last character may be cut off if two whole multi-byte ones precede it | `ascii`, `utf-8` or `cesu-8` |
//! | 7 | More controls than rule 6 allows | `binary` |
//! | 8 | Damaged UTF-8 that is not noisy | `utf-8` or `cesu-8` |
//! | 9 | At least two controls, and more than one byte in 32, without padding and EBCDIC's `05` and `15` | `binary`. If the value is not noisy, has no three NULs in a row and a candidate fits it well, the model's choice |
//! | 10 | Anything else | the model's choice |
//!
//! - Rules 1, 3 and 6 have the confidence 1.
//! - Rule 2 knows Zstandard, LZ4, their skippable frames, gzip, and framed and xerial Snappy by their
//!   magic numbers. A zlib header needs a stored block after it, or up to 256 bytes with the fixed
//!   codes that end at the checksum. So `x^2` is text, and other zlib streams are left to the later rules.
//! - Rules 4 and 5 allow one unit in 16 to be a control, U+007F to U+009F, or from U+30000 up. They
//!   leave out padding, and a last unit that is cut off after four whole ones.
//! - CESU-8 in rule 6 has a pair of surrogates, or `c0 80` three times.
//! - A value is *noisy* if it has at least two controls, more than one byte in 16 is one, and fewer
//!   than 60% of its bytes are above `7f`. Padding does not count as controls.
//!
//! # Damaged UTF-8
//!
//! Its confidence is below 1.
//!
//! | The value has | It is UTF-8 |
//! |---|---|
//! | No bad byte after a header | always |
//! | At least 12 good multi-byte sequences, and four for each bad byte | always |
//! | At least two, and more than it has bad bytes | unless a candidate fits it well |
//!
//! - A *header* is a NUL and any four bytes, with at least six more after it. Confluent's schema
//!   registry and gRPC put one before a message. Its bytes count neither as bad nor as controls, and
//!   they stay in the text: `byte_slice(b, 5)` drops them.
//! - A character that the start of the value cuts off counts as one bad byte, and one that the end
//!   cuts off as none.
//! - With a pair of surrogates or `c0 80` the answer is `cesu-8`. That also holds if they are the only flaw.
//!
//! Under rules 8 and 9 a candidate *fits well* if it costs at most 6.5 bits a place and 10 more against
//! UTF-8, or 8 bits a place and 16 less against `binary`.

use memchr::{memchr_iter, memmem};
use multiversion::multiversion;

use super::model::MODEL;
use super::utf8::{self, Damage};
use super::{Encoding, Verdict, frames};
use crate::device::cuda_constant;

pub(super) const SOURCE: &str = include_str!("evidence.cuh");
pub(super) const COUNTERS: &str = include_str!("counters.cuh");

const WIDE_BYTES_PER_CONTROL: usize = cuda_constant(SOURCE, "WIDE_BYTES_PER_CONTROL");
const WIDE_UNITS_PER_ODDITY: usize = cuda_constant(SOURCE, "WIDE_UNITS_PER_ODDITY");
const LEGACY_BYTES_PER_CONTROL: usize = cuda_constant(SOURCE, "LEGACY_BYTES_PER_CONTROL");
const NOISE_BYTES_PER_CONTROL: usize = cuda_constant(SOURCE, "NOISE_BYTES_PER_CONTROL");
const DENSE_HIGH_PERCENT: usize = cuda_constant(SOURCE, "DENSE_HIGH_PERCENT");
const MAX_PADDING_BYTES: usize = cuda_constant(SOURCE, "MAX_PADDING_BYTES");
const MIN_PADDED_UNITS: usize = cuda_constant(SOURCE, "MIN_PADDED_UNITS");
const MIN_CUT_UNITS: usize = cuda_constant(SOURCE, "MIN_CUT_UNITS");
const HEADER_BYTES: usize = cuda_constant(SOURCE, "HEADER_BYTES");
const MIN_SEQUENCES: usize = cuda_constant(SOURCE, "MIN_SEQUENCES");
const CLEAR_SEQUENCES: usize = cuda_constant(SOURCE, "CLEAR_SEQUENCES");
const SEQUENCES_PER_ERROR: usize = cuda_constant(SOURCE, "SEQUENCES_PER_ERROR");
const PLAIN_UNITS_END: u16 = cuda_constant(COUNTERS, "PLAIN_UNITS_END") as u16;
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

pub(super) enum Evidence {
    Decided(Verdict),
    /// It may be legacy text, and has a byte above `7f`.
    Undecided {
        /// The answer unless a candidate fits well, if the evidence points to one.
        fallback: Option<Encoding>,
    },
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

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn by_evidence(value: &[u8]) -> Evidence {
    use Evidence::{Decided, Undecided};

    if let Some((_, encoding)) = MARKS.iter().find(|(mark, _)| value.starts_with(mark)) {
        return Decided(Verdict::certain(*encoding));
    }
    if frames::is_compressed(value) {
        return Decided(Verdict::strong(Encoding::BINARY));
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
        return Decided(Verdict::certain(Encoding::ISO_2022_JP));
    }
    if controls * WIDE_BYTES_PER_CONTROL > value.len()
        && let Some(encoding) =
            plain_wide_encoding(text_units(value, padding), text_units(value, padding))
    {
        return Decided(Verdict::strong(encoding));
    }
    let unpadded = value.len() - padding;
    let is_text =
        2 * controls <= value.len() || (controls == padding && unpadded >= MIN_PADDED_UNITS);
    let unicode = match high {
        _ if !is_text => None,
        0 => Some(Encoding::ASCII),
        _ => utf8::valid_form(value),
    };
    if (unicode.is_none() || (controls - padding) * WIDE_BYTES_PER_CONTROL > unpadded)
        && let Some(verdict) = likely_utf16(text_units(value, padding))
    {
        return Decided(verdict);
    }
    if let Some(encoding) = unicode {
        return Decided(Verdict::certain(encoding));
    }
    if !is_text {
        return Decided(Verdict::strong(Encoding::BINARY));
    }

    let exceed = |strays: usize, bytes_each| strays >= 2 && strays * bytes_each > value.len();
    let is_dense = 100 * high >= DENSE_HIGH_PERCENT * value.len();
    let is_noise = |strays| !is_dense && exceed(strays, NOISE_BYTES_PER_CONTROL);
    let (header, body) = value.split_at(header_bytes(&value[..unpadded]));
    let mut strays = controls - padding;
    if !is_noise(strays - header.iter().filter(|&&byte| is_control(byte)).count())
        && (!header.is_empty() || utf8::may_be_damaged(value, high))
        && let Some(finding) = by_damage(Damage::of(body), !header.is_empty())
    {
        return finding;
    }
    if exceed(strays, LEGACY_BYTES_PER_CONTROL) {
        let [ebcdic_spaces] = tally(value, |byte| [u8::from(byte | 0x10 == 0x15)]);
        strays -= ebcdic_spaces;
    }
    let has_many = exceed(strays, LEGACY_BYTES_PER_CONTROL);
    // A run counts if it starts before the padding.
    let has_nul_run = || memmem::find(&value[..unpadded + padding.min(2)], &[0; 3]).is_some();
    if is_noise(strays) || (has_many && has_nul_run()) {
        return Decided(Verdict::strong(Encoding::BINARY));
    }
    Undecided { fallback: has_many.then_some(Encoding::BINARY) }
}

fn header_bytes(unpadded: &[u8]) -> usize {
    if unpadded.len() <= 2 * HEADER_BYTES || unpadded[0] != 0 {
        return 0;
    }
    // A header does not end within a character, or between two surrogates.
    match unpadded[HEADER_BYTES..] {
        [0x80..0xc0, ..] | [0xed, 0xb0..=0xff, ..] => 0,
        _ => HEADER_BYTES,
    }
}

/// `None` unless the value may be UTF-8 or CESU-8 all the same.
fn by_damage(damage: Damage, has_header: bool) -> Option<Evidence> {
    let Damage { sequences, errors, cesu_bytes } = damage;
    let encoding = if cesu_bytes > 0 { Encoding::CESU_8 } else { Encoding::UTF_8 };
    let is_explained = errors == 0 && (has_header || cesu_bytes > 0);
    if is_explained || sequences >= CLEAR_SEQUENCES.max(SEQUENCES_PER_ERROR * errors) {
        return Some(Evidence::Decided(Verdict::strong(encoding)));
    }
    (sequences >= MIN_SEQUENCES && sequences > errors)
        .then_some(Evidence::Undecided { fallback: Some(encoding) })
}

/// `ESC ( B` proves nothing, because terminals use it to reset their character set.
fn shifts_to_japanese(value: &[u8]) -> bool {
    memchr_iter(ESCAPE, value)
        .any(|at| matches!(value.get(at + 1..at + 3), Some(b"$@" | b"$B" | b"(I")))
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

#[inline(always)]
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
    u16::try_from(code).map_or(code >= 0x30000, is_odd_unit)
}

#[inline(always)]
fn is_odd_unit(unit: u16) -> bool {
    ((unit < 0x20) & is_control(unit as u8)) | (unit.wrapping_sub(0x7f) < 0xa0 - 0x7f)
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
    #[inline(always)]
    fn count(units: &[[u8; 2]], read: impl Fn([u8; 2]) -> u16) -> Option<Self> {
        /// Few enough that little is counted in vain before a bad surrogate.
        const BLOCK_UNITS: usize = 128;

        let (mut singles, mut plain, mut oddities) = (units.len(), 0, 0);
        for (index, block) in units.chunks(BLOCK_UNITS).enumerate() {
            let mut sums = [0u16; 3];
            for &unit in block {
                let unit = read(unit);
                sums[0] += u16::from(unit & 0xf800 == 0xd800);
                sums[1] += u16::from(unit < PLAIN_UNITS_END);
                sums[2] += u16::from(is_odd_unit(unit));
            }
            let [surrogates, own_plain, own_oddities] = sums.map(usize::from);
            // The first block with a surrogate checks all that follow.
            if surrogates > 0 && singles == units.len() {
                let rest = units[index * BLOCK_UNITS..].iter().map(|&unit| read(unit));
                char::decode_utf16(rest).all(|character| character.is_ok()).then_some(())?;
            }
            (singles, plain, oddities) =
                (singles - surrogates, plain + own_plain, oddities + own_oddities);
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
