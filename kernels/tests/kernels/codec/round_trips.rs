use bytefusion_kernels::codec::{self, Format, Request};
use bytefusion_kernels::{Choice, Error};
use proptest::prelude::*;

use super::writers::{FORMATS, value, written};
use super::{Batch, compress};
use crate::columns::*;
use crate::executor;

const OTHERS: [Format; 5] =
    [Format::Snappy, Format::Brotli, Format::Bzip2, Format::Xz, Format::None];

fn assert_round_trip(random: &mut Random, values: &[Vec<u8>], format: Format) {
    let batch = Batch::new(values.iter().map(|value| (written(random, value, format), format)));
    batch.assert_gives(values);
    if matches!(format, Format::Gzip | Format::Zlib | Format::Zstd | Format::Lz4) {
        batch.auto().assert_gives(values);
    }
}

#[test]
fn every_level_window_and_option_comes_back() {
    let random = &mut Random(1);
    for format in FORMATS {
        let mut lengths: Vec<_> = (0..60).collect();
        lengths.extend((0..240).map(|_| random.below(200_000) >> random.below(12)));
        let values: Vec<_> = lengths.into_iter().map(|length| value(random, length)).collect();
        assert_round_trip(random, &values, format);
    }
}

/// With these, all warps of a block decode each part, however short it is.
#[test]
fn short_values_come_back_beside_a_very_long_one() {
    let random = &mut Random(7);
    for format in FORMATS {
        let lengths: Vec<_> = (0..100).map(|_| random.below(100_000) >> random.below(14)).collect();
        let mut values: Vec<_> = lengths.into_iter().map(|length| value(random, length)).collect();
        values.push(random.bytes(1_500_000));
        assert_round_trip(random, &values, format);
    }
}

#[test]
fn long_values_come_back_beside_short_ones() {
    let random = &mut Random(2);
    for format in FORMATS {
        let mut values: Vec<_> = [262_145, 9, 700_000, 0, 262_144, 1_500_000, 400_000, 500_000]
            .map(|length| value(random, length))
            .into();
        values.extend([
            vec![0; 1_200_000],
            b"abc".repeat(100_000),
            random.bytes(300_000),
            random.bytes(40_000).repeat(9),
        ]);
        assert_round_trip(random, &values, format);
    }
}

/// They have more parts and elements than the kernels are first given room for.
#[test]
fn values_of_very_many_tiny_members_come_back() {
    for format in [Format::Gzip, Format::Zstd, Format::Lz4] {
        Batch::new([(compress(b"tiny", format, None).repeat(3000), format)])
            .assert_gives(&[b"tiny".repeat(3000)]);
    }
    let dense: Vec<_> =
        (0..200_000u32).map(|at| if at % 6 == 0 { (at / 6 % 2) as u8 } else { 7 }).collect();
    Batch::new([(compress(&dense, Format::Zlib, Some(1)), Format::Zlib)]).assert_gives(&[dense]);
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn a_column_may_mix_all_formats_in_any_layout(rows in rows(), seed: u64) {
        let (random, all) = (&mut Random(seed), [&FORMATS[..], &OTHERS].concat());
        let rows = [rows, vec![Some(b"last".into())]].concat();
        let formats: Vec<_> = rows.iter().map(|_| all.get(random.below(all.len() + 1)).copied()).collect();
        let wanted: Rows = rows.iter().zip(&formats).map(|(row, format)| format.and(row.clone())).collect();
        let streams = byte_rows(&codec::compress(&mut executor(), &layouts(&rows)[0], Choice::Each(&formats), None).unwrap());
        for array in layouts(&streams) {
            let request = Request { format: Choice::Each(&formats), dictionary: &[] };
            let alone = codec::decompress(&mut executor(), array.as_ref().into(), request, true).unwrap();
            assert!(byte_rows(alone.array().unwrap()) == wanted);
            if bytefusion_kernels::pipeline::is_plain_bytes(array.data_type()) {
                assert!(Batch { array, formats: formats.clone(), ..Batch::new([]) }.bytes() == wanted);
            }
        }
    }
}

#[test]
fn auto_names_the_formats_that_have_a_signature_and_snappy() {
    let text = b"plain text, and then the same plain text";
    let all = [&FORMATS[..], &OTHERS].concat();
    let batch = Batch::new(all.iter().map(|&format| (compress(text, format, None), format))).auto();
    let names: Vec<_> = batch.names().into_iter().map(Option::unwrap_or_default).collect();
    assert_eq!(names, ["gzip", "zlib", "", "zstd", "lz4", "", "", "snappy", "", "bzip2", "xz", ""]);

    // The first is Snappy that starts like zlib, and the others are text that starts like a signature.
    let snappy = [&[0x78, 0x9c][..], &[b'a'; 40], &[0xf0, 79], &[b'b'; 80]].concat();
    let values =
        [&snappy[..], b"x^2 + y^2", b"HKEY_LOCAL_MACHINE", b"8O", b"BZh9 is a postcode", b""];
    let batch = Batch::new(values.map(|value| (value.into(), Format::Auto)));
    assert_eq!(batch.names()[0].as_deref(), Some("snappy"));
    assert_eq!(batch.kinds()[1..], ["unknown_format"; 5]);
}

#[test]
fn a_dictionary_serves_zstd_and_zlib() {
    // zstd's trainer has made it from such words.
    let (trained, text) = (include_bytes!("trained.dict").to_vec(), &Random(3).words(200));
    for dictionary in [trained, text.clone()] {
        let zstd = zstd::bulk::Compressor::with_dictionary(3, &dictionary)
            .unwrap()
            .compress(text)
            .unwrap();
        let (mut stream, mut zlib) =
            (flate2::Compress::new(Default::default(), true), Vec::with_capacity(999));
        stream.set_dictionary(&dictionary).unwrap();
        stream.compress_vec(text, &mut zlib, flate2::FlushCompress::Finish).unwrap();
        let mut batch = Batch::new([
            (zstd, Format::Zstd),
            (zlib, Format::Zlib),
            (compress(text, Format::Gzip, None), Format::Auto),
        ]);
        // Only a trained one has a number for frames to name.
        let without = if dictionary == *text { "corrupt" } else { "needs_dictionary" };
        assert_eq!(batch.kinds(), [without, "needs_dictionary", ""]);
        batch.dictionary = b"another".into();
        assert_eq!(batch.kinds()[1], "needs_dictionary");
        batch.dictionary = dictionary;
        assert_eq!(batch.bytes(), vec![Some(text.clone()); 3]);
    }
}

#[test]
fn levels_are_checked() {
    let refusal = |format: Format, level| match codec::compress(
        &mut executor(),
        &binary(["a"]),
        format.into(),
        level,
    ) {
        Err(Error::Argument(cause)) => cause,
        other => panic!("{other:?}"),
    };
    assert_eq!(refusal(Format::Gzip, Some(10)), "level must be from 0 to 9 for 'gzip', got 10");
    assert_eq!(refusal(Format::Lz4, Some(1)), "'lz4' has no levels");
    assert!(refusal(Format::Auto, None).contains("must be named"));
    let text = value(&mut Random(0), 50_000);
    for (format, levels) in [
        (Format::Xz, [0, 9]),
        (Format::Bzip2, [1, 9]),
        (Format::Brotli, [0, 11]),
        (Format::Zstd, [-7, 22]),
    ] {
        let batch = Batch::new(levels.map(|level| (compress(&text, format, Some(level)), format)));
        assert!(batch.bytes() == vec![Some(text.clone()); 2]);
    }
}
