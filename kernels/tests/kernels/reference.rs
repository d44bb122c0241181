//! Slow, direct statements of what each function means. They share no code with the kernels.

pub fn histogram(value: &[u8]) -> Vec<i64> {
    let mut counts = vec![0; 256];
    value.iter().for_each(|&byte| counts[byte as usize] += 1);
    counts
}

pub fn entropy(value: &[u8]) -> f64 {
    let shares = histogram(value).into_iter().filter(|&count| count > 0);
    shares.map(|count| count as f64 / value.len() as f64).map(|p| -p * p.log2()).sum()
}

pub fn snappy_decode(block: &[u8]) -> Option<Vec<u8>> {
    let mut input = block.iter().map(|&byte| byte as usize);
    let (mut declared, mut shift) = (0, 0);
    loop {
        let byte = input.next().filter(|_| shift < 35)?;
        declared += (byte % 128) << shift;
        shift += 7;
        if byte < 128 {
            break;
        }
    }
    let mut out = Vec::new();
    while let Some(tag) = input.next() {
        let mut number =
            |bytes| (0..bytes).map(|i| Some(input.next()? << (8 * i))).sum::<Option<usize>>();
        let (length, offset) = match (tag % 4, tag / 4) {
            (0, upper @ ..60) => (upper + 1, None),
            (0, upper) => (number(upper - 59)? + 1, None),
            (1, upper) => (upper % 8 + 4, Some(upper / 8 * 256 + number(1)?)),
            (2, upper) => (upper + 1, Some(number(2)?)),
            (_, upper) => (upper + 1, Some(number(4)?)),
        };
        for _ in 0..length {
            out.push(match offset {
                None => input.next()? as u8,
                Some(offset) => *out.get(out.len().checked_sub(offset)?)?,
            });
        }
    }
    (out.len() == declared).then_some(out)
}

pub fn encoding_by_histogram(value: &[u8]) -> &'static str {
    let counts = histogram(value);
    let sum = |low: usize, high: usize| counts[low..=high].iter().sum::<i64>();
    let want = sum(0xc2, 0xdf) + 2 * sum(0xe0, 0xef) + 3 * sum(0xf0, 0xf4);
    let length = value.len() as i64;
    if counts[0] > length / 8 {
        "utf-16le"
    } else if sum(0x80, 0xff) == 0 {
        "ascii"
    } else if (sum(0x80, 0xbf) - want).abs() < (length + 19) / 20 {
        "utf-8"
    } else {
        "windows-1252"
    }
}

/// The rules of `docs/encodings.md`, in their order.
pub fn encoding_by_evidence(value: &[u8]) -> &'static str {
    match value {
        [0xff, 0xfe, 0, 0, ..] => return "utf-32le",
        [0, 0, 0xfe, 0xff, ..] => return "utf-32be",
        [0x84, 0x31, 0x95, 0x33, ..] => return "gb18030",
        [0xef, 0xbb, 0xbf, ..] => return "utf-8",
        [0xff, 0xfe, ..] => return "utf-16le",
        [0xfe, 0xff, ..] => return "utf-16be",
        _ => {}
    }
    let is_control = |code: u32| matches!(code, 0..=8 | 14..=26 | 28..=31);
    let controls = value.iter().filter(|&&byte| is_control(byte.into())).count();
    let shifts = value
        .windows(3)
        .any(|three| [b"\x1b$@", b"\x1b$B", b"\x1b(I"].iter().any(|shift| *shift == three));
    if shifts && value.is_ascii() && controls == 0 {
        return "iso-2022-jp";
    }

    if controls * 6 > value.len() {
        let units = |size: usize, big: bool| -> Option<Vec<u32>> {
            let place = |i: usize| 8 * if big { size - 1 - i } else { i };
            let unit = |bytes: &[u8]| (0..size).map(|i| u32::from(bytes[i]) << place(i)).sum();
            value.len().is_multiple_of(size).then(|| value.chunks(size).map(unit).collect())
        };
        let few_oddities = |units: &[u32]| {
            let is_odd =
                |&&code: &&u32| is_control(code) || matches!(code, 0x7f..=0x9f | 0x30000..);
            units.iter().filter(is_odd).count() * 16 <= units.len()
        };
        for (big, name) in [(false, "utf-32le"), (true, "utf-32be")] {
            let valid = |units: &Vec<u32>| units.iter().all(|&code| char::from_u32(code).is_some());
            if units(4, big).filter(valid).is_some_and(|units| few_oddities(&units)) {
                return name;
            }
        }
        let plain = |big| {
            let units = units(2, big).filter(|units| few_oddities(units))?;
            let text =
                String::from_utf16(&units.iter().map(|&unit| unit as u16).collect::<Vec<_>>())
                    .ok()?;
            let plain = text
                .chars()
                .filter(|c| matches!(c, '\0'..='\u{8ff}' | '\u{e00}'..='\u{eff}'))
                .count();
            let singles = text.chars().filter(|c| c.len_utf16() == 1).count();
            (plain > 0 && 3 * plain >= 2 * singles).then_some(plain)
        };
        match (plain(false), plain(true)) {
            (None, None) => {}
            (little, big) => return if little >= big { "utf-16le" } else { "utf-16be" },
        }
    }

    let is_utf8 = str::from_utf8(value).err().is_none_or(|error| {
        let whole = str::from_utf8(&value[..error.valid_up_to()]).unwrap();
        error.error_len().is_none() && whole.chars().filter(|c| !c.is_ascii()).count() >= 2
    });
    if controls * 2 > value.len() {
        "binary"
    } else if value.is_ascii() {
        "ascii"
    } else if is_utf8 {
        "utf-8"
    } else if controls >= 2 && controls * 32 > value.len() {
        "binary"
    } else {
        "windows-1252"
    }
}

#[derive(Debug, Clone, Copy)]
pub struct SketchParameters {
    pub k: usize,
    pub buckets: usize,
    pub exponent_bits: u32,
    pub seed: u64,
}

pub fn sketch_registers(value: &[u8], parameters: SketchParameters) -> Vec<i32> {
    let SketchParameters { k, buckets, exponent_bits, seed } = parameters;
    let mut registers = vec![0; buckets];
    for window in value.windows(k.min(value.len()).max(1)) {
        let item = window.iter().rev().fold(0, |item, &byte| item * 256 + u64::from(byte));
        let mut h = (item ^ seed).wrapping_mul((1 << 21) - 1).wrapping_sub(1);
        for (shift, factor) in [(24, 265), (14, 21), (28, (1 << 31) + 1)] {
            h = (h ^ (h >> shift)).wrapping_mul(factor);
        }
        let (z, m) = (h.leading_zeros(), 16 - exponent_bits);
        let score = if z < 1 << exponent_bits && z <= 63 - m {
            let f = ((h >> (63 - m - z)) % (1 << m)) as u32;
            (z * (1 << m) + (1 << m) - 1 - f).max(1)
        } else {
            z % (1 << exponent_bits) * (1 << m) + (1 << m) - 1
        };
        let register = &mut registers[(h % buckets as u64) as usize];
        *register = (score as i32).max(*register);
    }
    registers
}

/// `changed`, `zeros`, `increases` and `decreases`.
pub fn sketch_changes(base: &[i32], child: &[i32]) -> [i64; 4] {
    let count = |rule: fn(i32, i32) -> bool| {
        base.iter().zip(child).filter(|(b, a)| rule(**b, **a)).count() as i64
    };
    [
        count(|b, a| a != b),
        count(|b, a| a != b && a.min(b) == 0),
        count(|b, a| 0 < b && b < a),
        count(|b, a| 0 < a && a < b),
    ]
}
