use bytefusion_kernels::sketch::{Parameters, Sketches, sketch_rows};
use proptest::prelude::*;

use super::plain::{of_items, stored, union};
use super::{hex, parameters};
use crate::columns::{Random, Rows, binary, byte_rows, expected, layouts, seeded};
use crate::executor;
use crate::reference::SketchParameters;

/// The two lists of `docs/formats.md`.
fn documented(label: &str) -> Vec<(u32, u32)> {
    let page = include_str!("../../../../docs/formats.md");
    let list = page.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    let code = |text: &str| u32::from_str_radix(text, 16).unwrap();
    let range = |text: &str| {
        text.split_once('-')
            .map_or_else(|| (code(text), code(text)), |(low, high)| (code(low), code(high)))
    };
    list.split([' ', ',', '|']).filter(|part| !part.is_empty()).map(range).collect()
}

fn words(text: &[u8]) -> Vec<Vec<u8>> {
    let [separators, singles] = ["| separates words |", "| is a word by itself |"].map(documented);
    let is_in = |list: &[(u32, u32)], code: char| {
        list.iter().any(|&(low, high)| (low..=high).contains(&code.into()))
    };
    let mut words = vec![Vec::new()];
    for chunk in text.utf8_chunks() {
        for code in chunk.valid().chars() {
            let bytes = code.to_ascii_lowercase().to_string().into_bytes();
            if is_in(&singles, code) {
                words.extend([bytes, Vec::new()]);
            } else if is_in(&separators, code) || (code.is_ascii() && !code.is_ascii_alphanumeric())
            {
                words.push(Vec::new());
            } else {
                words.last_mut().unwrap().extend(bytes);
            }
        }
        words.last_mut().unwrap().extend(chunk.invalid());
    }
    words.retain(|word| !word.is_empty());
    words
}

fn registers(text: &[u8], of: SketchParameters) -> Vec<i32> {
    const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    let absorb = |hash: u64, bytes: &[u8]| {
        let mixed = (hash ^ bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
            .wrapping_mul(FACTOR);
        mixed ^ mixed >> 32
    };
    let hashes: Vec<_> = words(text).iter().map(|word| word.chunks(8).fold(0, absorb)).collect();
    let item = |run: &[u64]| {
        run.iter().fold(0u64, |sum, &hash| sum.wrapping_mul(FACTOR).wrapping_add(hash))
    };
    of_items(hashes.windows(of.k.min(hashes.len()).max(1)).map(item), of)
}

fn text_parameters(of: SketchParameters) -> Parameters {
    Parameters::text(of.k as i64, of.buckets as i64, of.exponent_bits.into(), of.seed as i64)
        .unwrap()
}

fn assert_like_the_reference(rows: &Rows, of: SketchParameters) {
    let wanted = expected(rows, |row| registers(row, of));
    let each: Rows = wanted.iter().map(|list| Some(stored(4, of, list.as_ref()?))).collect();
    for array in layouts(rows) {
        assert!(
            byte_rows(&sketch_rows(&mut executor(), &array, text_parameters(of)).unwrap()) == each
        );
    }
    let mut all = Sketches::default();
    all.grow(1);
    all.add(&mut executor(), &layouts(rows)[0], None, text_parameters(of)).unwrap();
    let whole = wanted.into_iter().flatten().reduce(union).map(|list| stored(4, of, &list));
    assert!(byte_rows(&all.into_array().unwrap()) == [whole]);
}

/// Words and gaps of any length and script, with some damage.
fn text(random: &mut Random, length: usize) -> Vec<u8> {
    const PARTS: [&str; 18] = [
        "a", "Zq", "Word", "09", " ", " ", ", ", "\r\n", "_", "é", "Ж", "\u{a0}", "—", "。", "中",
        "ก", "𠀀", "😀",
    ];
    let (mut text, longest) = (Vec::new(), [2, 2, 12, 9000][random.below(4)]);
    while text.len() < length {
        let part = PARTS[random.below(PARTS.len())].as_bytes();
        match random.below(30) {
            0 => text.extend(&part[..random.below(part.len())]),
            1 => text.extend(
                [&[0xe0, 0x82, 0xa0][..], &[0xc0, 0xa0], &[0x80], &[0xf0, 0x84, 0xb8, 0xad], &[0]]
                    [random.below(5)],
            ),
            _ => text.extend(part.repeat(1 + random.below(longest))),
        }
    }
    text.truncate(length);
    text
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn text_sketches_match_the_reference(of in parameters(), words in 1..=16usize, seed: u64) {
        let random = &mut Random(seed);
        let row = |_| {
            let most = [8, 70, 70, 700, 70_000][random.below(5)];
            let length = random.below(most);
            (random.below(9) > 0).then(|| text(random, length))
        };
        assert_like_the_reference(&(0..12).map(row).collect(), SketchParameters { k: words, ..of });
    }
}

#[test]
fn every_code_point_has_its_documented_class() {
    let codes: Vec<_> = ('\0'..'\u{11000}')
        .chain(['\u{1ffff}', '\u{20000}', '\u{3ffff}', '\u{40000}', char::MAX])
        .collect();
    let row = |codes: &[char]| {
        Some(
            codes
                .iter()
                .flat_map(|code| format!("x{code}{} ", *code as u32).into_bytes())
                .collect(),
        )
    };
    let of = SketchParameters { k: 1, buckets: 1024, exponent_bits: 6, seed: 0 };
    assert_like_the_reference(&codes.chunks(40).map(row).collect(), of);
}

/// Stored data of format version 1. These bytes must keep their meaning in every release.
#[test]
fn golden_bytes_of_text() {
    let texts = [
        "The quick, brown FOX — jumps over 13 lazy dogs; «naïvely» 跳过懒狗。",
        "internationalization",
        " \r\n",
    ];
    let sketches =
        sketch_rows(&mut executor(), &binary(texts), Parameters::text(2, 4, 6, 12_345).unwrap());
    let found: Vec<_> =
        byte_rows(&sketches.unwrap()).into_iter().flatten().map(|sketch| hex(&sketch)).collect();
    assert_eq!(
        found,
        [
            "424653010402060239300000000000008e0f4406d522c90a",
            "42465301040206023930000000000000000000000000cc01",
            "424653010402060239300000000000000000000000000000"
        ]
    );
}
