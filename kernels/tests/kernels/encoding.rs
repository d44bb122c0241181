use std::collections::BTreeSet;

use arrow_array::Array;
use arrow_array::types::Int32Type;
use bytefusion_kernels::encoding::{Method, encoding_id, name};
use proptest::prelude::*;

use crate::columns::*;
use crate::{executor, reference};

pub fn detect(array: &dyn Array, method: Method) -> Vec<Option<&'static str>> {
    let ids = numbers::<Int32Type>(&encoding_id(&mut executor(), array, method).unwrap());
    ids.into_iter().map(|id| id.map(|id| name(id.into()).unwrap())).collect()
}

/// Text in some encoding, perhaps with a mark, a cut or a changed byte: the values on which the
/// rules turn.
fn text(random: &mut Random, characters: usize) -> Vec<u8> {
    const ALPHABETS: [&str; 7] = [
        "ab c\n",
        "abcdefgh é\t",
        "привет, ไทย",
        "東京 abc\u{d7ff}\u{e000}",
        "abcd🚲\u{800}\u{10000}\u{10ffff}",
        "abcdefghijklmno\0\x1b\u{85}",
        "\x1b$B(I@",
    ];
    let alphabet: Vec<_> = ALPHABETS[random.below(ALPHABETS.len())].chars().collect();
    let mark = (random.below(8) == 0).then_some('\u{feff}');
    let letters = (0..characters).map(|_| alphabet[random.below(alphabet.len())]);
    let text: String = mark.into_iter().chain(letters).collect();
    let mut bytes: Vec<u8> = match random.below(8) {
        0 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        2 => text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
        3 => text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
        4 => text.chars().map(|c| c as u8).collect(),
        _ => text.into_bytes(),
    };
    const EDGES: &[u8] = b"\0\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xd8\xdc\xe0\xed\xf0\xf4\xf5";
    match random.below(4) {
        0 => bytes.truncate(bytes.len().saturating_sub(1 + random.below(3))),
        1 if !bytes.is_empty() => {
            let at = random.below(bytes.len());
            bytes[at] = EDGES[random.below(EDGES.len())];
        }
        _ => {}
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn both_methods_match_the_reference(
        rows in prop_oneof![
            rows(),
            rows_of((any::<u64>(), length()).prop_map(|(seed, length)| text(&mut Random(seed), length))),
        ]
    ) {
        let by_evidence = expected(&rows, reference::encoding_by_evidence);
        let by_histogram = expected(&rows, reference::encoding_by_histogram);
        for array in layouts(&rows) {
            assert_eq!(detect(&array, Method::Auto), by_evidence);
            assert_eq!(detect(&array, Method::Histogram), by_histogram);
        }
    }
}

#[test]
fn short_values_near_every_rule_match_the_reference() {
    let mut random = Random(5);
    let rows: Rows = (0..100_000).map(|row| Some(text(&mut random, row % 24))).collect();
    let found = detect(&binary(rows.iter().flatten()), Method::Auto);
    for (row, found) in rows.iter().flatten().zip(&found) {
        assert_eq!(*found, Some(reference::encoding_by_evidence(row)), "{row:02x?}");
    }
    assert_eq!(BTreeSet::from_iter(found).len(), 9);
}

#[test]
fn one_bad_byte_is_found_anywhere_in_a_long_value() {
    let valid = "é東🚲".repeat(4000).into_bytes();
    let places = (16_375..16_395).chain([0, valid.len() - 1]);
    let spoiled = places.map(|at| [&valid[..at], b"\xff", &valid[at + 1..]].concat());
    for value in spoiled {
        let found = detect(&binary([&valid, &value]), Method::Auto);
        assert_eq!(found, [Some("utf-8"), Some("windows-1252")]);
    }
}

#[test]
fn ids_never_change() {
    let names: Vec<_> = (0..255).map_while(name).collect();
    let pinned = "ascii utf-8 utf-16le utf-16be windows-1252 utf-32le utf-32be ibm866 iso-8859-2 \
        iso-8859-3 iso-8859-4 iso-8859-5 iso-8859-6 iso-8859-7 iso-8859-8 iso-8859-8-i iso-8859-10 \
        iso-8859-13 iso-8859-14 iso-8859-15 iso-8859-16 koi8-r koi8-u macintosh windows-874 \
        windows-1250 windows-1251 windows-1253 windows-1254 windows-1255 windows-1256 windows-1257 \
        windows-1258 x-mac-cyrillic gbk gb18030 big5 euc-jp iso-2022-jp shift_jis euc-kr";
    assert_eq!(names.join(" "), pinned);
    assert_eq!([name(255), name(256), name(-1)], [Some("binary"), None, None]);
}
