//! The two methods as `evidence.rs` and `statistics.cuh` state them, one candidate and one byte at a time.

use std::ops::Range;
use std::sync::LazyLock;

use bytefusion_kernels::encoding::Encoding;

use super::texts::characters;

/// The parts of the model's file.
struct Model {
    presence: &'static [u8],
    telling: &'static [u8],
    letters: &'static [u8],
    leads: &'static [u8],
    starts: &'static [u8],
    trails: &'static [u8],
    units: &'static [u8],
    priors: &'static [u8],
    profiles: &'static [u8],
    ranks: &'static [u8],
    ids: &'static [u8],
    alphabets: &'static [u8],
    squares: &'static [u8],
}

static MODEL: LazyLock<Model> = LazyLock::new(|| {
    let mut rest: &[u8] = include_bytes!("../../../src/encoding/model.bin");
    let mut take = |bytes| rest.split_off(..bytes).unwrap();
    Model {
        presence: take(256 * 256),
        telling: take(32),
        letters: take(32 * 32 * 32),
        leads: take(256 * 8),
        starts: take(3 * 256 * 8),
        trails: take(128 * 256 * 8),
        units: take(65_536),
        priors: take(256),
        profiles: take(256),
        ranks: take(256),
        ids: take(64),
        alphabets: take(256 * 784),
        squares: rest,
    }
});

pub fn by_histogram(value: &[u8]) -> &'static str {
    let sum = |low, high| value.iter().filter(|byte| (low..=high).contains(*byte)).count() as i64;
    let want = sum(0xc2, 0xdf) + 2 * sum(0xe0, 0xef) + 3 * sum(0xf0, 0xf4);
    let length = value.len() as i64;
    if sum(0, 0) > length / 8 {
        "utf-16le"
    } else if sum(0x80, 0xff) == 0 {
        "ascii"
    } else if (sum(0x80, 0xbf) - want).abs() < (length + 19) / 20 {
        "utf-8"
    } else {
        "windows-1252"
    }
}

fn is_control(code: u32) -> bool {
    matches!(code, 0..=8 | 14..=26 | 28..=31)
}

fn count_controls(value: &[u8]) -> usize {
    value.iter().filter(|&&byte| is_control(byte.into())).count()
}

fn padding(value: &[u8]) -> usize {
    value.iter().rev().take(256).take_while(|&&byte| byte == 0).count()
}

/// The value as units of `size` bytes, without a cut last one and without padding.
fn units(value: &[u8], size: usize, big: bool) -> Option<Vec<u32>> {
    let place = |i: usize| 8 * if big { size - 1 - i } else { i };
    let unit = |bytes: &[u8]| (0..size).map(|i| u32::from(bytes[i]) << place(i)).sum();
    let mut units: Vec<_> = value.chunks_exact(size).map(unit).collect();
    (value.len().is_multiple_of(size) || units.len() >= 4).then_some(())?;
    let unpadded = (value.len() - padding(value)).div_ceil(size);
    if unpadded >= 3 {
        units.truncate(unpadded);
    }
    Some(units)
}

/// The value's text, if it is valid and has few oddities.
fn wide_text(value: &[u8], size: usize, big: bool) -> Option<String> {
    let units = units(value, size, big)?;
    let is_odd = |&&code: &&u32| is_control(code) || matches!(code, 0x7f..=0x9f | 0x30000..);
    if units.iter().filter(is_odd).count() * 16 > units.len() {
        return None;
    }
    match size {
        2 => String::from_utf16(&units.iter().map(|&unit| unit as u16).collect::<Vec<_>>()).ok(),
        _ => units.into_iter().map(char::from_u32).collect(),
    }
}

fn plain_wide(value: &[u8]) -> Option<&'static str> {
    for (big, name) in [(false, "utf-32le"), (true, "utf-32be")] {
        if wide_text(value, 4, big).is_some() {
            return Some(name);
        }
    }
    let plain = |big| {
        let text = wide_text(value, 2, big)?;
        let plain = text.chars().filter(|&c| c < '\u{1100}').count();
        let singles = text.chars().filter(|c| c.len_utf16() == 1).count();
        (plain > 0 && 3 * plain >= 2 * singles).then_some(plain)
    };
    match (plain(false), plain(true)) {
        (None, None) => None,
        (little, big) => Some(if little >= big { "utf-16le" } else { "utf-16be" }),
    }
}

fn common_utf16(value: &[u8]) -> Option<&'static str> {
    let cost = |big| -> Option<usize> {
        let costs = units(value, 2, big)?.into_iter().map(|unit| MODEL.units[unit as usize]);
        Some(costs.take(32).map(usize::from).sum())
    };
    let big = cost(true)? < cost(false)?;
    let is_cheap = cost(big)? + 40 <= 58 * units(value, 2, big)?.len().min(32);
    wide_text(value, 2, big).filter(|_| is_cheap).map(|_| if big { "utf-16be" } else { "utf-16le" })
}

/// The fixed Huffman codes of RFC 1951 as digits, each with its symbol.
static FIXED_CODES: LazyLock<Vec<(String, usize)>> = LazyLock::new(|| {
    let ranges = [(0..144, 0x30, 8), (144..256, 0x190, 9), (256..280, 0, 7), (280..288, 0xc0, 8)];
    let codes = |(symbols, first, bits): (Range<usize>, usize, usize)| {
        symbols.zip(first..).map(move |(symbol, code)| (format!("{code:0bits$b}"), symbol))
    };
    ranges.into_iter().flat_map(codes).collect()
});

/// `None` where the bits run out.
fn is_zlib(value: &[u8]) -> Option<bool> {
    let header = u16::from_be_bytes(*value.first_chunk()?);
    (header & 0x8f20 == 0x0800 && header % 31 == 0).then_some(())?;
    let digits: String =
        value.iter().take(256).map(|byte| format!("{:08b}", byte.reverse_bits())).collect();
    let mut rest = &digits[16..];
    loop {
        let (block, codes) = rest.split_at_checked(3)?;
        if block.ends_with("00") {
            let lengths = &value[(digits.len() - codes.len()).div_ceil(8)..];
            return lengths.first_chunk().map(|&[a, b, c, d]| [a, b] == [!c, !d]);
        }
        (block.ends_with("10") && value.len() <= 256).then_some(())?;
        rest = codes;
        loop {
            let (code, symbol) = FIXED_CODES.iter().find(|(code, _)| rest.starts_with(code))?;
            rest = &rest[code.len()..];
            if *symbol == 256 {
                break;
            } else if *symbol > 256 {
                let extra = |digits: &str, at| Some(usize::from(digits.as_bytes().get(at)? - b'0'));
                rest = rest.get(extra("00000000111122223333444455550", symbol - 257)?..)?;
                let distance = usize::from_str_radix(rest.get(..5)?, 2).ok().filter(|&d| d < 30)?;
                rest = rest.get(5 + distance.saturating_sub(2) / 2..)?;
            }
        }
        if block.starts_with('1') {
            return Some(rest.len() / 8 == 4 && !rest[..rest.len() % 8].contains('1'));
        }
    }
}

fn is_frame(value: &[u8]) -> bool {
    let magic = value.first_chunk().map(|&bytes| u32::from_le_bytes(bytes));
    let starts: [&[u8]; 3] = [b"\x1f\x8b\x08", b"\xff\x06\0\0sNaP", b"\x82SNAPPY\0"];
    matches!(magic, Some(0xfd2f_b528 | 0x184d_2204 | 0x184c_2102 | 0x184d_2a50..=0x184d_2a5f))
        || starts.iter().any(|start| value.starts_with(start))
        || is_zlib(value) == Some(true)
}

/// What a value is made of as UTF-8.
#[derive(Default)]
struct Pieces {
    good: usize,
    bad: usize,
    pairs: usize,
    nuls: usize,
    is_cut: bool,
}

impl Pieces {
    fn of(mut rest: &[u8]) -> Self {
        let mut pieces = Self::default();
        let surrogate = |bytes: &[u8], first| match *bytes {
            [0xed, second, 0x80..=0xbf, ..] => second & 0xf0 == first,
            _ => false,
        };
        while !rest.is_empty() {
            let start = &rest[..rest.len().min(4)];
            let mut length = 1;
            if let Some(character) = start.utf8_chunks().next().unwrap().valid().chars().next() {
                length = character.len_utf8();
                pieces.good += usize::from(length > 1);
            } else if surrogate(rest, 0xa0) && surrogate(&rest[3..], 0xb0) {
                (pieces.pairs, length) = (pieces.pairs + 1, 6);
            } else if rest.starts_with(b"\xc0\x80") {
                (pieces.nuls, length) = (pieces.nuls + 1, 2);
            } else if str::from_utf8(start).unwrap_err().error_len().is_none() {
                (pieces.is_cut, length) = (true, rest.len());
            } else {
                pieces.bad += 1;
            }
            rest = &rest[length..];
        }
        pieces.good += 2 * pieces.pairs + 2 * pieces.nuls / 3;
        pieces
    }

    fn name(&self) -> &'static str {
        if self.pairs + self.nuls > 0 { "cesu-8" } else { "utf-8" }
    }
}

/// The rules for a value that is neither valid nor mostly controls.
fn flawed(value: &[u8]) -> &'static str {
    let text = &value[..value.len() - padding(value)];
    let is_dense = value.iter().filter(|byte| !byte.is_ascii()).count() * 5 >= value.len() * 3;
    let is_noise = |strays: usize| strays >= 2 && strays * 16 > value.len() && !is_dense;
    let has_header = text.len() > 10
        && text[0] == 0
        && !matches!(text[5..], [0x80..=0xbf, ..] | [0xed, 0xb0..=0xff, ..]);
    let start = if has_header { 5 } else { 0 };
    if !is_noise(count_controls(&text[start..])) {
        let pieces = Pieces::of(&value[start..]);
        let part = value.iter().take(3).take_while(|byte| (0x80..0xc0).contains(*byte)).count();
        let (good, bad) = (pieces.good, pieces.bad - part.saturating_sub(1));
        if (bad == 0 && (has_header || pieces.name() == "cesu-8")) || good >= (4 * bad).max(12) {
            return pieces.name();
        } else if good >= 2 && good > bad {
            return by_statistics(value, Some(pieces.name()));
        }
    }
    let strays =
        count_controls(text) - text.iter().filter(|byte| [5, 0x15].contains(*byte)).count();
    let has_many = strays >= 2 && strays * 32 > value.len();
    let has_run = (0..text.len()).any(|at| value[at..].starts_with(&[0; 3]));
    match is_noise(strays) || (has_many && has_run) {
        true => "binary",
        false => by_statistics(value, has_many.then_some("binary")),
    }
}

pub fn auto(value: &[u8]) -> &'static str {
    match value {
        [0xff, 0xfe, 0, 0, ..] => return "utf-32le",
        [0, 0, 0xfe, 0xff, ..] => return "utf-32be",
        [0x84, 0x31, 0x95, 0x33, ..] => return "gb18030",
        [0xef, 0xbb, 0xbf, ..] => return "utf-8",
        [0xff, 0xfe, ..] => return "utf-16le",
        [0xfe, 0xff, ..] => return "utf-16be",
        _ => {}
    }
    if is_frame(value) {
        return "binary";
    }
    let controls = count_controls(value);
    let shifts = value
        .windows(3)
        .any(|three| [b"\x1b$@", b"\x1b$B", b"\x1b(I"].iter().any(|shift| *shift == three));
    let padding = padding(value);
    if shifts && value.is_ascii() && controls == padding {
        return "iso-2022-jp";
    }
    if controls * 10 > value.len()
        && let Some(name) = plain_wide(value)
    {
        return name;
    }
    if (controls - padding) * 10 > value.len() - padding
        && let Some(name) = common_utf16(value)
    {
        return name;
    }

    let pieces = Pieces::of(value);
    let is_valid = pieces.bad == 0
        && (!pieces.is_cut || pieces.good >= 2)
        && (pieces.pairs > 0 || !matches!(pieces.nuls, 1 | 2));
    let is_text =
        controls * 2 <= value.len() || (controls == padding && value.len() - padding >= 3);
    if is_valid && is_text {
        if value.is_ascii() { "ascii" } else { pieces.name() }
    } else if let Some(name) = common_utf16(value) {
        name
    } else if is_text {
        flawed(value)
    } else {
        "binary"
    }
}

/// The byte `distance` before `at`, or NUL.
fn back(value: &[u8], at: usize, distance: usize) -> usize {
    at.checked_sub(distance).map_or(0, |at| value[at].into())
}

/// What the places cost one candidate, and whether they end inside a character.
fn cost_of_places(candidate: usize, value: &[u8], places: &[usize]) -> (usize, bool) {
    let alphabet = &MODEL.alphabets[candidate * 784..];
    let square = &MODEL.squares[u32::from_le_bytes(*alphabet.first_chunk().unwrap()) as usize..];
    let [class, extra, case] =
        [16, 272, 528].map(|at| move |byte: usize| alphabet[at + byte] as usize);
    let (mut cost, mut in_character) = (MODEL.priors[candidate] as usize, false);
    for &at in places {
        let [byte, before, earlier] = [0, 1, 2].map(|distance| back(value, at, distance));
        let classes = square[class(before) * alphabet[4] as usize + class(byte)] as usize;
        let cases = alphabet[5 + 3 * case(before) + case(byte)] as usize;
        cost += (classes + cases + extra(byte)).min(127);
        if candidate < 8 && in_character {
            cost += MODEL.trails[((before - 128) * 256 + byte) * 8 + candidate] as usize;
            in_character = false;
        } else if candidate < 8 {
            let context = match before.max(earlier) {
                128.. => 0,
                _ if (before as u8).is_ascii_alphabetic() => 1,
                _ => 2,
            };
            cost += MODEL.starts[(context * 256 + byte) * 8 + candidate] as usize;
            in_character = MODEL.leads[byte * 8 + candidate] != 0;
        }
    }
    (cost, in_character)
}

fn profile_costs(value: &[u8], first: usize) -> Vec<usize> {
    let window: Vec<_> = value.iter().copied().skip(first.saturating_sub(64)).take(128).collect();
    let symbol = |byte: u8| if byte.is_ascii_alphabetic() { byte as usize % 32 } else { 0 };
    let cost = |profile: usize| -> usize {
        let pairs = window.windows(2).filter(|pair| pair.is_ascii());
        let at = pairs.map(|pair| (symbol(pair[0]) * 32 + symbol(pair[1])) * 32 + profile);
        at.map(|at| MODEL.letters[at] as usize).sum()
    };
    let costs: Vec<_> = (0..32).map(cost).collect();
    costs.iter().map(|cost| (cost - costs.iter().min().unwrap()).min(40)).collect()
}

fn by_statistics(value: &[u8], fallback: Option<&'static str>) -> &'static str {
    let first = value.iter().position(|byte| !byte.is_ascii()).unwrap();
    let limit = (value.len() / 4).clamp(64, 512);
    let reach = first..value.len().min(first + 65_536);
    let is_place = |&at: &usize| back(value, at, 0).max(back(value, at, 1)) >= 128;
    let places: Vec<_> = reach.clone().filter(is_place).take(limit).collect();
    let is_whole = places.len() < limit && reach.end == value.len();

    let mut live = 256;
    for end in (0..4).map(|heat| (limit / 8) << heat).filter(|&end| end < places.len()) {
        let so_far = |candidate| cost_of_places(candidate, value, &places[..end]).0;
        let costs: Vec<_> = (0..live).map(so_far).collect();
        let last_near = costs.iter().rposition(|&cost| cost <= costs.iter().min().unwrap() + 160);
        live = [8, 64, 256].into_iter().find(|&group| last_near < Some(group)).unwrap();
    }
    let profiles = if live == 256 { profile_costs(value, first) } else { vec![0; 32] };
    let cost = |candidate: usize| {
        let (cost, is_cut) = cost_of_places(candidate, value, &places);
        cost + profiles[MODEL.profiles[candidate] as usize] * (1 + places.len() / 16)
            + 48 * usize::from(is_cut && is_whole)
    };
    let mut costs: Vec<_> = (0..live).map(cost).collect();
    let winner = |costs: &[usize]| (0..costs.len()).min_by_key(|&at| costs[at]).unwrap();

    let present: Vec<_> = (0..256).filter(|&byte| value.contains(&(byte as u8))).collect();
    if winner(&costs) > 8 {
        for &byte in present.iter().filter(|&&byte| MODEL.telling[byte / 8] >> (byte % 8) & 1 == 1)
        {
            let presence = &MODEL.presence[byte * 256..];
            costs.iter_mut().zip(presence).for_each(|(cost, &once)| *cost += once as usize);
        }
    }

    if let Some(fallback) = fallback {
        let cost = match fallback {
            "binary" => (32 * places.len()).saturating_sub(64),
            _ => 26 * places.len() + 40,
        };
        if cost < costs[winner(&costs)] {
            return fallback;
        }
    }

    let of_rank = |rank: u8| Encoding::from_id(MODEL.ids[rank as usize].into()).unwrap();
    let found = of_rank(MODEL.ranks[winner(&costs)]);
    if winner(&costs) <= 8 {
        return found.name();
    }
    static PAGES: LazyLock<Vec<(Encoding, Vec<String>)>> = LazyLock::new(|| {
        let encodings = MODEL.ids.iter().map(|&id| Encoding::from_id(id.into()).unwrap());
        let single_byte = encodings.filter(|encoding| !matches!(encoding.id(), 34..=40 | 255));
        single_byte.map(|encoding| (encoding, characters(encoding))).collect()
    });
    let (_, text) = PAGES.iter().find(|(encoding, _)| *encoding == found).unwrap();
    let same = |page: &[String]| present.iter().all(|&byte| page[byte] == text[byte]);
    PAGES.iter().find(|(_, page)| same(page)).unwrap().0.name()
}
