//! Text with bad bytes, control bytes or a binary header.

use bytefusion_kernels::encoding::{Method, Source, to_utf8, try_to_utf8};

use super::detection::{check_against_the_reference, check_confidence};
use super::texts::{TEXTS, Text, encode};
use super::{detect, strings};
use crate::columns::{Random, binary};
use crate::executor;

fn accents(text: &str) -> usize {
    text.chars().filter(|character| !character.is_ascii()).count()
}

/// Up to `length` characters from anywhere in the text.
fn excerpt(random: &mut Random, text: &str, length: usize) -> String {
    let start = random.below(text.chars().count().saturating_sub(length) + 1);
    text.chars().skip(start).take(length).collect()
}

fn in_encodings(names: &str) -> impl Iterator<Item = &'static Text> {
    TEXTS.iter().filter(move |text| names.split(' ').any(|name| name == text.encoding))
}

fn control(random: &mut Random) -> u8 {
    let controls = b"\0\x01\x02\x03\x04\x05\x06\x07\x08\x0e\x0f\x10\x15\x1a\x1e\x1f";
    controls[random.below(controls.len())]
}

fn read(values: &[Vec<u8>]) -> Vec<Option<String>> {
    strings(&to_utf8(&mut executor(), &binary(values), Source::Detected).unwrap())
}

/// Text with so many flaws of each kind that it falls on either side of each limit.
pub fn near_a_rule(random: &mut Random, length: usize) -> Vec<u8> {
    const FLAWS: [&[u8]; 6] =
        [b"\xe9", b"\x80", b"\xe2\x82", b"\xc0\x80", b"\xed\xa0\xbd", b"\xed\xa0\xbd\xed\xba\xb2"];
    let text = &TEXTS[random.below(TEXTS.len())];
    let source = [&text.bytes, text.text.as_bytes(), text.text.as_bytes()][random.below(3)];
    let mut bytes = source.iter().cycle().skip(random.below(source.len()));
    let [flaw_gap, control_gap] = [0; 2].map(|_| 4 << random.below(9));
    let mut value = Vec::new();
    if random.below(3) == 0 {
        value.extend((random.next() as u32 >> random.below(32)).to_be_bytes());
        value.splice(..0, vec![0; random.below(2)]);
    }
    while value.len() < length {
        if random.below(flaw_gap) == 0 {
            value.extend(FLAWS[random.below(FLAWS.len())]);
        } else if random.below(control_gap) == 0 {
            value.extend(vec![control(random); [1, 1, 1, 2, 3][random.below(5)]]);
        } else {
            value.extend(bytes.next());
        }
    }
    if random.below(8) == 0 {
        value.resize(value.len() + [1, 2, 3, 256, 257, 258][random.below(6)], 0);
    }
    value
}

#[test]
fn flawed_values_near_every_limit_match_the_reference() {
    let mut random = Random(11);
    let mut values: Vec<_> = (0..12_000).map(|row| near_a_rule(&mut random, row % 90)).collect();
    values.extend((0..40).map(|row| near_a_rule(&mut random, 16_370 + 999 * row)));
    // A pair that lies across the end of a header, and across a cut between words or tiles.
    let pair = |at: usize| [&b"\0"[..], &vec![b'a'; at], &encode("🚲 and more", "cesu-8")].concat();
    for value in (0..16).chain(16_370..16_390).map(pair) {
        values.extend([[&value[..], b"\xe9 "].concat(), value]);
    }
    let found = check_against_the_reference(&values);
    assert!(["utf-8", "cesu-8", "gbk", "binary"].iter().all(|name| found.contains(name)));
}

#[test]
fn utf8_with_a_bad_byte_or_a_cut_start_keeps_the_rest_of_its_text() {
    let (mut random, mut values) = (Random(12), Vec::new());
    for text in TEXTS.iter().map(|text| text.text) {
        for length in [20, 40, 200] {
            let text = excerpt(&mut random, text, length);
            let (before, after) = text.split_at(text.floor_char_boundary(random.below(text.len())));
            let legacy = [b"\xe9\xfc\xf1\x92\xa0\xb0\xff"[random.below(7)]];
            if accents(&text) >= 2 {
                values.push([before.as_bytes(), &legacy, after.as_bytes()].concat());
            }
            if accents(&text) >= 3 {
                let first = text.find(|character: char| !character.is_ascii()).unwrap();
                values.push(text.as_bytes()[first + 1..].to_vec());
            }
        }
    }
    assert!(values.len() > 400);
    for (value, found) in values.iter().zip(read(&values)) {
        assert_eq!(found.as_deref(), Some(&*String::from_utf8_lossy(value)));
    }
    assert!(check_confidence(&values).iter().all(|share| (0.4..1.0).contains(share)));
    let strict = try_to_utf8(&mut executor(), &binary(&values), Source::Detected).unwrap();
    assert_eq!(strict.null_count(), values.len());
}

#[test]
fn a_few_legacy_characters_that_are_partly_valid_utf8_stay_legacy() {
    let mut values = Vec::new();
    for text in in_encodings("gbk big5 shift_jis euc-jp euc-kr windows-874 ibm866 windows-1251") {
        let characters: Vec<_> = text.text.chars().collect();
        let windows = (3..12).flat_map(|length| characters.windows(length));
        values.extend(windows.map(|window| encode(&String::from_iter(window), text.encoding)));
    }
    values.retain(|value| {
        let (good, bad) = value.utf8_chunks().fold((0, 0), |(good, bad), chunk| {
            (good + accents(chunk.valid()), bad + chunk.invalid().len())
        });
        let is_only_cut = str::from_utf8(value).is_err_and(|error| error.error_len().is_none());
        bad > 0 && good >= bad.max(2) && !is_only_cut
    });
    assert!(values.len() >= 20, "{}", values.len());
    for (value, found) in values.iter().zip(detect(&binary(&values), Method::Auto)) {
        assert_ne!(found, Some("utf-8"), "{value:02x?}");
    }
}

#[test]
fn json_after_a_schema_id_is_utf8_whatever_the_id() {
    let mut random = Random(13);
    let message = |row: usize| {
        let id = random.next() as u32 >> (row % 32);
        let name = excerpt(&mut random, TEXTS[row % TEXTS.len()].text, row % 23);
        [&[0][..], &id.to_be_bytes(), format!(r#"{{"name":"{name}"}}"#).as_bytes()].concat()
    };
    let values: Vec<_> = (0..5000).map(message).collect();
    for (value, found) in values.iter().zip(read(&values)) {
        assert_eq!(found.as_deref(), Some(&*String::from_utf8_lossy(value)));
    }
    let integers = [0xc8_4142_4344u64, 0x1_9bc8_6162_6364].map(u64::to_be_bytes);
    assert_eq!(detect(&binary(integers), Method::Auto), [Some("binary"); 2]);
}

#[test]
fn scattered_controls_do_not_hide_legacy_text() {
    let mut random = Random(14);
    for text in in_encodings("gbk big5 shift_jis euc-jp euc-kr windows-874 windows-1251 koi8-r") {
        let mut scatter = |(gap, times)| {
            let mut spoiled = String::new();
            for (index, character) in format!("{}\n", text.text).repeat(times).chars().enumerate() {
                spoiled.push(character);
                spoiled.extend((index % gap == 2).then(|| char::from(control(&mut random))));
            }
            spoiled
        };
        // A control within a word costs the models of alphabets more.
        let least = if text.bytes.len() > text.text.chars().count() { 5 } else { 12 };
        let texts = [(least, 1), (least, 300), (15, 3), (20, 1), (20, 30)].map(&mut scatter);
        let found = read(&texts.each_ref().map(|spoiled| encode(spoiled, text.encoding)));
        assert!(found == texts.map(Some), "{}: {:?}", text.encoding, found[0]);
    }
}

#[test]
fn a_table_that_looks_like_box_drawing_does_not_make_a_container_text() {
    let mut random = Random(15);
    let payload = (0..20_000).map(|_| random.next() as u8).filter(|&byte| byte >= 12);
    let value: Vec<_> =
        b"\0\0\x03\x91list\0\0\0\0".iter().copied().chain([0x80; 900]).chain(payload).collect();
    assert_eq!(detect(&binary([value]), Method::Auto), [Some("binary")]);
}

#[test]
fn java_s_forms_are_cesu8_and_certain_only_with_a_pair_and_no_damage() {
    let cases: [(&[u8], _, _); 6] = [
        (b"\xed\xa0\xbd\xed\xba\xb2", "cesu-8", true),
        (b"7\x01Ann\x01\xed\xa0\xbd\xed\xba\xb2\x01", "cesu-8", true),
        (b"key\xc0\x80value", "cesu-8", false),
        (b"caf\xe9 \xed\xa0\xbd\xed\xba\xb2 ride", "cesu-8", false),
        (b"\xf0\x9f\x9a\xb2 \xed\x95\x9c", "utf-8", true),
        (b"\xc0\x80\0\0\xc0\x80\0\x01", "binary", false),
    ];
    let values = cases.map(|(value, ..)| value.to_vec());
    assert_eq!(detect(&binary(&values), Method::Auto), cases.map(|(_, name, _)| Some(name)));
    let certain = check_confidence(&values).into_iter().map(|share| share == 1.0);
    assert!(certain.eq(cases.map(|(.., is_certain)| is_certain)));
}
