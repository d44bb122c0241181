use std::collections::BTreeSet;

use arrow_array::types::Float64Type;
use bytefusion_kernels::encoding::{Method, Source, encoding_confidence, to_utf8};
use bytefusion_kernels::{Device, Executor};
use proptest::prelude::*;

use super::texts::{TEXTS, encode};
use super::{detect, flaws, reference, strings};
use crate::columns::*;
use crate::{executor, options};

/// Text in some encoding, perhaps with a mark, a cut or a changed byte: the values on which the
/// rules turn.
fn unicode(random: &mut Random, characters: usize) -> Vec<u8> {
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
        5 => encode(&text, "cesu-8"),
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
    if random.below(4) == 0 {
        bytes.resize(bytes.len() + (random.below(300) >> random.below(8)), 0);
    }
    bytes
}

/// Pieces of sentences, mostly in one encoding, thinned out with ASCII and with a few wrong bytes.
fn legacy(random: &mut Random, length: usize) -> Vec<u8> {
    let (mut bytes, usual) = (Vec::new(), random.below(TEXTS.len()));
    let longest_gap = [1, 1, 40, length + 1][random.below(4)];
    while bytes.len() < length {
        let text = &TEXTS[if random.below(8) == 0 { random.below(TEXTS.len()) } else { usual }];
        let gap = random.below(longest_gap);
        bytes.extend(random.words(gap));
        bytes.extend(&text.bytes[random.below(text.bytes.len())..]);
    }
    bytes.truncate(length);
    for _ in 0..random.below(3).min(length) {
        let at = random.below(length);
        bytes[at] = random.next() as u8;
    }
    bytes
}

fn generated(make: fn(&mut Random, usize) -> Vec<u8>) -> impl Strategy<Value = Rows> {
    rows_of(
        (any::<u64>(), length()).prop_map(move |(seed, length)| make(&mut Random(seed), length)),
    )
}

/// Has no reference, so the device under test is compared with the CPU.
pub fn check_confidence(values: &[Vec<u8>]) -> Vec<f64> {
    let mut on_cpu = options();
    on_cpu.device = Device::Cpu;
    let found = encoding_confidence(&mut executor(), &binary(values)).unwrap();
    assert!(found == encoding_confidence(&mut Executor::new(on_cpu), &binary(values)).unwrap());
    numbers::<Float64Type>(&found).into_iter().flatten().collect()
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn both_methods_match_the_reference(
        rows in prop_oneof![rows(), generated(unicode), generated(legacy), generated(flaws::near_a_rule)]
    ) {
        let auto = expected(&rows, reference::auto);
        let by_histogram = expected(&rows, reference::by_histogram);
        for array in layouts(&rows) {
            assert_eq!(detect(&array, Method::Auto), auto);
            assert_eq!(detect(&array, Method::Histogram), by_histogram);
        }
        let values: Vec<_> = rows.into_iter().flatten().collect();
        assert!(check_confidence(&values).iter().all(|share| (0.0..=1.0).contains(share)));
    }
}

/// Returns the different answers.
pub fn check_against_the_reference(values: &[Vec<u8>]) -> BTreeSet<&'static str> {
    let found = detect(&binary(values), Method::Auto);
    for (value, found) in values.iter().zip(&found) {
        assert_eq!(*found, Some(reference::auto(value)), "{:02x?}", &value[..value.len().min(400)]);
    }
    check_confidence(values);
    found.into_iter().flatten().collect()
}

#[test]
fn short_values_near_every_rule_match_the_reference() {
    let mut random = Random(5);
    let values: Vec<_> = (0..100_000).map(|row| unicode(&mut random, row % 24)).collect();
    let found = check_against_the_reference(&values);
    let wanted = "ascii utf-8 cesu-8 utf-16le utf-16be utf-32le utf-32be iso-2022-jp windows-1252 \
        binary";
    assert!(wanted.split(' ').all(|name| found.contains(name)), "{found:?}");
}

#[test]
fn close_calls_among_all_encodings_match_the_reference() {
    let mut random = Random(6);
    let values: Vec<_> = (0..20_000).map(|row| legacy(&mut random, row % 300)).collect();
    assert!(check_against_the_reference(&values).len() >= 50);
}

#[test]
fn every_sentence_is_read_right() {
    let values = binary(TEXTS.iter().map(|text| &text.bytes));
    let read = strings(&to_utf8(&mut executor(), &values, Source::Detected).unwrap());
    let wrong: Vec<_> = (TEXTS.iter().zip(read))
        .filter(|(text, read)| read.as_deref() != Some(text.text))
        .map(|(text, read)| (text.encoding, read))
        .collect();
    assert_eq!(wrong, []);
}

#[test]
fn the_more_common_encoding_of_the_same_text_is_the_answer() {
    let cases = [
        ("Dobrý den, jak se máte? Já se mám velmi výborn", "iso-8859-2", "windows-1252"),
        ("Příliš mnoho práce", "windows-1250", "windows-1250"),
        ("Grüße aus München", "iso-8859-15", "windows-1252"),
        ("Καλημέρα σε όλους", "iso-8859-7", "windows-1253"),
        ("Доброе утро", "koi8-u", "koi8-r"),
        ("我们明天见面", "gb18030", "gbk"),
        ("plain words in a row", "cp500", "cp037"),
    ];
    let values = binary(cases.map(|(text, encoding, _)| encode(text, encoding)));
    assert_eq!(detect(&values, Method::Auto), cases.map(|(.., wanted)| Some(wanted)));
}

#[test]
fn padding_and_a_cut_last_unit_do_not_hide_text() {
    let cases = [
        ("Hello", "utf-16le"),
        ("Привет, мир", "utf-16be"),
        ("本日はご来店ありがとうございます", "utf-16le"),
        ("Hello", "utf-32le"),
        ("Müller", "windows-1252"),
        ("日本語", "iso-2022-jp"),
        ("abc", "ascii"),
    ];
    for (text, encoding) in cases {
        let bytes: Vec<u8> = match encoding {
            "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "utf-32le" => text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
            _ => encode(text, encoding),
        };
        let mut values = [4, 12, 200].map(|nuls| [bytes.clone(), vec![0; nuls]].concat()).to_vec();
        if encoding.starts_with("utf") {
            values.extend([bytes[..bytes.len() - 1].to_vec(), [&bytes[..], b"\n"].concat()]);
        }
        assert_eq!(detect(&binary(&values), Method::Auto), vec![Some(encoding); values.len()]);
    }
    let integers = [5u64, 1000, 0x6261].map(u64::to_le_bytes);
    assert_eq!(detect(&binary(integers), Method::Auto), [Some("binary"); 3]);
}

#[test]
fn one_bad_byte_is_found_anywhere_in_a_long_value() {
    let valid = "é東🚲".repeat(4000).into_bytes();
    let places = (16_375..16_395).chain([0, valid.len() - 1]);
    let spoiled = places.map(|at| [&valid[..at], b"\xff", &valid[at + 1..]].concat());
    for value in spoiled {
        assert_eq!(detect(&binary([&valid, &value]), Method::Auto), [Some("utf-8"); 2]);
        assert_eq!(check_confidence(&[valid.clone(), value]), [1.0, 0.999]);
    }
}

#[test]
fn text_after_much_ascii_and_a_byte_far_beyond_the_sample_both_count() {
    let russian = "вчера вечером мы долго гуляли по городу. ".repeat(5000);
    let filler = |length| Random(1).words(length);
    let values = [
        encode(&russian, "koi8-u"),
        encode(&format!("{russian}їжак"), "koi8-u"),
        [filler(300_001), encode("Świeże śliwki są już w sklepie", "iso-8859-2")].concat(),
        [b"caf\xe9 ".to_vec(), filler(200_000), b" l\x92eau".to_vec()].concat(),
    ];
    let wanted = ["koi8-r", "koi8-u", "iso-8859-2", "windows-1252"];
    assert_eq!(detect(&binary(&values), Method::Auto), wanted.map(Some));
    check_against_the_reference(&values);
}

#[test]
fn ascii_around_a_few_high_bytes_is_not_ebcdic() {
    let values = ["In køkkenet and out again", "køkkenet"].map(|text| encode(text, "latin1"));
    assert_eq!(detect(&binary(values), Method::Auto), [Some("windows-1252"); 2]);
}

#[test]
fn a_field_padded_with_nuls_is_text_and_erased_flash_is_not() {
    let values: [&[u8]; 3] = [b"M\xfcller\0\0\0\0", b"M\xfcller\0\0\0.", &[0xff; 32]];
    let wanted = ["windows-1252", "binary", "binary"];
    assert_eq!(detect(&binary(values), Method::Auto), wanted.map(Some));
}

#[test]
fn a_symbol_that_is_used_again_and_again_does_not_become_a_letter() {
    let lines = [
        "We don’t know what they’re planning, and it isn’t our business.\n",
        "• check the oil\n• wash the windows\n",
        "It was late—too late—for the train.\n",
        "Home · Products · About us · Contact\n",
        "The order of Monday,\u{a0}July\u{a0}19 has been sent.\n",
        "Try the Gadget® with the Widget® today.\n",
        "They called it ‘the old house’ and waited…\n",
        "Add ½ cup of milk and bake at 180° until it sets.\n",
    ];
    for times in [3, 30, 300] {
        let values = binary(lines.map(|line| encode(&line.repeat(times), "windows-1252")));
        assert_eq!(detect(&values, Method::Auto), [Some("windows-1252"); 8], "{times} times");
    }
}

#[test]
fn short_ebcdic_lines_are_not_binary() {
    let line = [encode("TOTAL DUE", "cp037"), vec![0x05], encode("1200", "cp037"), vec![0x15]];
    assert_eq!(detect(&binary([line.concat().repeat(9)]), Method::Auto), [Some("cp037")]);
}

#[test]
fn random_compressed_and_executable_data_is_binary() {
    let mut random = Random(7);
    let mut values: Vec<_> = (0..2000).map(|row| random.bytes(96 + row)).collect();
    // These have no control byte to give them away.
    let visible = |byte: u8| byte.max(b' ');
    values.extend((0..200).map(|row| random.bytes(96 + row).into_iter().map(visible).collect()));
    values.push(snap::raw::Encoder::new().compress_vec(&random.words(9000)).unwrap());
    values.push(std::fs::read(std::env::current_exe().unwrap()).unwrap());
    // A byte-order mark is believed, even where it comes by chance.
    values.retain(|value| !matches!(value[..2], [0xff, 0xfe] | [0xfe, 0xff]));
    for (value, found) in values.iter().zip(detect(&binary(&values), Method::Auto)) {
        assert_eq!(found, Some("binary"), "{} bytes from {:02x?}", value.len(), &value[..16]);
    }
}

#[test]
fn confidence_is_1_only_for_certain_evidence_and_grows_with_the_text() {
    let values = [
        b"plain".to_vec(),
        "café".into(),
        b"\xff\xfeA\0".to_vec(),
        encode("д", "koi8-r"),
        encode("дома", "koi8-r"),
        encode("дома никого не было весь день", "koi8-r"),
    ];
    let found = check_confidence(&values);
    assert_eq!(found[..3], [1.0; 3]);
    assert!(
        found[3] < 0.8 && found[3..].is_sorted() && (0.99..1.0).contains(&found[5]),
        "{found:?}"
    );
}
