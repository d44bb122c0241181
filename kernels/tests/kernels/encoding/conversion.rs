use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, DictionaryArray, Int8Array};
use bytefusion_kernels::encoding::{
    Encoding, Method, Source, to_utf8, try_to_utf8, utf8_error_offset,
};
use bytefusion_kernels::{Choice, Error, Executor};
use proptest::prelude::*;

use super::texts::{TEXTS, encode};
use super::{detect, strings};
use crate::columns::*;
use crate::{executor, options};

fn named(label: &str) -> Encoding {
    label.parse().unwrap()
}

/// The results of `to_utf8` and `try_to_utf8`.
fn convert<'a>(
    array: &dyn Array,
    source: impl Into<Choice<'a, Source>>,
) -> [Vec<Option<String>>; 2] {
    let source = source.into();
    [to_utf8, try_to_utf8].map(|convert| strings(&convert(&mut executor(), array, source).unwrap()))
}

fn given(label: &str) -> Option<Source> {
    label.parse().ok()
}

#[test]
fn ids_never_change() {
    let pinned = "ascii utf-8 utf-16le utf-16be windows-1252 utf-32le utf-32be ibm866 iso-8859-2 \
        iso-8859-3 iso-8859-4 iso-8859-5 iso-8859-6 iso-8859-7 iso-8859-8 iso-8859-8-i iso-8859-10 \
        iso-8859-13 iso-8859-14 iso-8859-15 iso-8859-16 koi8-r koi8-u macintosh windows-874 \
        windows-1250 windows-1251 windows-1253 windows-1254 windows-1255 windows-1256 windows-1257 \
        windows-1258 x-mac-cyrillic gbk gb18030 big5 euc-jp iso-2022-jp shift_jis euc-kr \
        cp437 cp737 cp775 cp850 cp852 cp855 cp857 cp862 cp865 cp037 cp500 mac-latin2 mac-greek \
        mac-turkish mac-iceland mac-croatian mac-romanian mac-arabic mac-farsi cesu-8";
    let pinned: Vec<_> = (0..).zip(pinned.split(' ')).chain([(255, "binary")]).collect();
    let found: Vec<_> = Encoding::all().map(|encoding| (encoding.id(), encoding.name())).collect();
    assert_eq!(found, pinned);
    assert!((-1..300).filter_map(|id| Encoding::from_id(id).ok()).eq(Encoding::all()));
}

#[test]
fn python_s_numbers_and_underscores_parse() {
    let labels = ["1252", "437", "932", "ks_c_5601_1987", "ansi_x3.4_1968"];
    let wanted = ["windows-1252", "cp437", "shift_jis", "euc-kr", "windows-1252"];
    assert_eq!(labels.map(|label| named(label).name()), wanted);
}

#[test]
fn names_and_aliases_parse_and_never_contradict_the_encoding_standard() {
    for encoding in Encoding::all() {
        for label in encoding.aliases().chain([encoding.name()]) {
            assert_eq!(named(&label.to_uppercase().replace('-', "_")), encoding);
            if let Some(standard) = encoding_rs::Encoding::for_label(label.as_bytes()) {
                let name =
                    if encoding.name() == "ascii" { "windows-1252" } else { encoding.name() };
                assert_eq!(standard.name().to_lowercase(), name, "{label}");
            }
        }
    }
    let labels = [
        ("latin_1", "windows-1252"),
        ("iso8859_9", "windows-1254"),
        (" csShiftJIS ", "shift_jis"),
        ("ks_c_5601-1987", "euc-kr"),
        ("x_euc_jp", "euc-jp"),
        ("utf_16_le", "utf-16le"),
        ("utf8", "utf-8"),
        ("CESU8", "cesu-8"),
    ];
    assert_eq!(labels.map(|(label, _)| named(label).name()), labels.map(|(_, name)| name));
    for label in ["", "klingon", "iso-2022-kr", "x-user-defined"] {
        let message = label.parse::<Encoding>().unwrap_err().to_string();
        assert!(message.starts_with(&format!("unknown encoding '{label}'; use one of ascii, ")));
    }
}

#[test]
fn long_text_comes_back_whole_from_its_own_encoding() {
    let long: Vec<_> =
        TEXTS.iter().map(|text| Some(format!("a{}", text.text.repeat(700)))).collect();
    let values =
        TEXTS.iter().zip(long.iter().flatten()).map(|(text, long)| encode(long, text.encoding));
    let encodings: Vec<_> = TEXTS.iter().map(|text| given(text.encoding)).collect();
    assert!(convert(&binary(values), Choice::Each(&encodings)) == [long.clone(), long]);
}

#[test]
fn a_surrogate_pair_is_joined_wherever_a_chunk_ends() {
    let texts: Vec<_> = (8180..8200).map(|at| Some(format!("{}한🚲\0é", "a".repeat(at)))).collect();
    let values = binary(texts.iter().flatten().map(|text| encode(text, "cesu-8")));
    assert!(convert(&values, Source::Detected) == [texts.clone(), texts]);
}

#[test]
fn marks_are_dropped_and_bad_sequences_replaced() {
    let cases: [(&str, &[u8], &str); 20] = [
        ("utf-8", b"\xef\xbb\xbfa", "a"),
        ("utf-8", b"\xef\xbb\xbf\xef\xbb\xbf", "\u{feff}"),
        ("utf-8", b"a\xc0\xafb\xe2\x82", "a��b�"),
        ("cesu-8", b"\xef\xbb\xbf\xed\xa0\xbd\xed\xba\xb2\xc0\x80", "🚲\0"),
        ("cesu-8", b"\xf0\x9f\x9a\xb2\xed\xaf\xbf\xed\xbf\xbf", "🚲\u{10ffff}"),
        ("cesu-8", b"\xe2\x82\xed\xa0\x80\xed\xb0\x80\xc0\xaf", "�\u{10000}��"),
        ("cesu-8", b"a\xed\xa0\xbdb\xed\xba\xb2", "a���b���"),
        ("utf-8", b"\xed\xa0\xbd\xed\xba\xb2", "������"),
        ("utf-16", b"\xfe\xff\0a", "a"),
        ("utf-16le", b"\xff\xfe\0\0", "\0"),
        ("utf-16le", b"\0\xd8a\0b", "�a�"),
        ("utf-32", b"\0\0\xfe\xff\0\0\0a", "a"),
        ("utf-32le", b"\0\0\x11\0\0\xd8\0\0a\0\0\0b", "��a�"),
        ("gb18030", b"\x84\x31\x95\x33a", "a"),
        ("shift_jis", b"a\x82", "a�"),
        ("iso-2022-jp", b"\x1b$B$\"\x1b(Ba", "あa"),
        ("latin1", b"\xff\xfe\x81", "ÿþ\u{81}"),
        ("ascii", b"\x80", "€"),
        ("cp857", b"a\xd5", "a�"),
        ("cp037", b"@K", " ."),
    ];
    for (label, value, text) in cases {
        let strict = (!text.contains('�')).then(|| text.to_owned());
        let found = convert(&binary([value]), Source::Given(named(label)));
        assert_eq!(found, [[Some(text.to_owned())], [strict]], "{label}");
    }
    assert_eq!(convert(&binary([b"text"]), Source::Given(named("binary"))), [[None], [None]]);
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn any_bytes_convert_as_in_one_call_to_encoding_rs(rows in rows(), id in 7..41i64) {
        let encoding = Encoding::from_id(id).unwrap();
        let standard = encoding_rs::Encoding::for_label(encoding.name().as_bytes()).unwrap();
        let lossy = expected(&rows, |row| standard.decode_without_bom_handling(row).0.into_owned());
        let strict = expected(&rows, |row| {
            standard.decode_without_bom_handling_and_without_replacement(row).map(String::from)
        });
        let wanted = [lossy, strict.into_iter().map(Option::flatten).collect()];
        let offsets = expected(&rows, |row| Some(str::from_utf8(row).err()?.valid_up_to() as i64));
        for array in layouts(&rows) {
            assert!(convert(&array, Source::Given(encoding)) == wanted);
            let found = numbers::<Int64Type>(&utf8_error_offset(&mut executor(), &array).unwrap());
            assert!(found.into_iter().eq(offsets.iter().map(|offset| offset.flatten())));
        }
    }

    #[test]
    fn detecting_is_the_same_as_giving_the_detected_encoding(rows in rows()) {
        for array in layouts(&rows) {
            let mut found: Vec<_> = detect(&array, Method::Auto).into_iter().map(|name| given(name?)).collect();
            let wanted = convert(&array, Source::Detected);
            assert!(convert(&array, Choice::Each(&found)) == wanted);
            found.iter_mut().step_by(2).for_each(|encoding| *encoding = given("AUTO"));
            assert!(convert(&array, Choice::Each(&found)) == wanted);
        }
    }
}

#[test]
fn ascii_and_utf8_rows_are_not_copied() {
    let rows =
        ["plain text of some length", "\u{feff}du café et des crêpes", "more plain text here"];
    let mut rows = rows.map(|row| Some(row.as_bytes().to_vec())).to_vec();
    rows.insert(1, Some(encode("du café et des crêpes", "latin1")));
    for array in layouts(&rows) {
        let mut inputs = vec![array.to_data()];
        inputs.extend(array.to_data().child_data().to_vec());
        let is_in_input = |row: &str| {
            let mut buffers = inputs.iter().flat_map(|data| data.buffers());
            buffers.any(|buffer| buffer.as_ptr_range().contains(&row.as_ptr()))
        };
        let text = to_utf8(&mut executor(), &array, Source::Detected).unwrap();
        let shared: Vec<_> = text.as_string_view().iter().flatten().map(is_in_input).collect();
        assert_eq!(shared, [true, false, true, true], "{}", array.data_type());
    }
}

#[test]
fn rows_that_share_a_dictionary_entry_keep_their_own_encodings() {
    let array =
        DictionaryArray::new(Int8Array::from(vec![0, 0]), std::sync::Arc::new(binary([b"\xe4"])));
    let encodings = ["latin1", "cp1251"].map(given);
    assert_eq!(convert(&array, Choice::Each(&encodings))[0], [Some("ä".into()), Some("д".into())]);
    let error = to_utf8(&mut executor(), &array, Choice::Each(&encodings[..1])).unwrap_err();
    assert_eq!(error.to_string(), "the arguments have 2 and 1 rows");
}

#[test]
fn the_output_limit_counts_the_text_exactly() {
    let convert = |limit| {
        let mut options = options();
        options.max_output_bytes = limit;
        let values = binary([vec![0x80; 10_000], vec![b'a'; 20]]);
        to_utf8(&mut Executor::new(options), &values, Source::Given(named("cp1252")))
    };
    assert!(convert(30_020).is_ok());
    assert!(matches!(convert(30_019), Err(Error::OutputLimit { .. })));
}
