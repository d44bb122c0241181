use std::io::{Read, Write};

use arrow_array::types::Int64Type;
use bytefusion_kernels::snappy::{self, Format, decode, encode, try_decode};
use bytefusion_kernels::{Choice, Error, Executor};
use proptest::prelude::*;

use super::reference::{detect, unwrap};
use super::streams::{LAYOUTS, mutated, wrapped};
use super::texts;
use crate::columns::*;
use crate::{executor, options};

/// Now and then a row has no format, which makes it NULL.
fn formats(random: &mut Random, rows: usize) -> Vec<Option<Format>> {
    (0..rows).map(|_| LAYOUTS.get(random.below(LAYOUTS.len() + 1)).copied()).collect()
}

fn where_chosen(rows: &Rows, formats: &[Option<Format>]) -> Rows {
    rows.iter().zip(formats).map(|(row, format)| format.and(row.clone())).collect()
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn each_row_decodes_in_its_own_format(rows in rows(), seed in any::<u64>()) {
        let random = &mut Random(seed);
        let formats = formats(random, rows.len());
        let streams: Rows = (rows.iter().zip(&formats))
            .map(|(row, format)| Some(wrapped(random, row.as_ref()?, format.unwrap_or(Format::Raw))))
            .collect();
        let (rows, formats) = (where_chosen(&rows, &formats), Choice::Each(&formats));
        for array in layouts(&streams) {
            assert_eq!(byte_rows(&decode(&mut executor(), &array, formats).unwrap()), rows);
            let lengths = snappy::decoded_length(&mut executor(), &array, formats).unwrap();
            assert_eq!(numbers::<Int64Type>(&lengths), expected(&rows, |row| row.len() as i64));
            assert_eq!(snappy::error(&mut executor(), &array, formats).unwrap().null_count(), rows.len());
        }
    }

    #[test]
    fn auto_finds_every_layout_but_blocks(rows in rows(), seed in any::<u64>()) {
        let random = &mut Random(seed);
        let (streams, names): (Rows, Vec<_>) = (rows.iter())
            .map(|row| {
                let layout = LAYOUTS[random.below(6)];
                row.as_ref().map(|row| (wrapped(random, row, layout), layout.to_string())).unzip()
            })
            .unzip();
        for array in layouts(&streams) {
            assert_eq!(byte_rows(&decode(&mut executor(), &array, Format::Auto).unwrap()), rows);
            assert_eq!(texts(&snappy::format(&mut executor(), &array).unwrap()), names);
        }
    }

    #[test]
    fn what_is_encoded_reads_back_in_the_reference(rows in rows(), seed in any::<u64>()) {
        let formats = formats(&mut Random(seed), rows.len());
        for array in layouts(&rows) {
            let streams = byte_rows(&encode(&mut executor(), &array, Choice::Each(&formats)).unwrap());
            let read = |(stream, format): (Option<Vec<u8>>, &Option<Format>)| Some(unwrap(&stream?, format.unwrap()).unwrap());
            assert_eq!(streams.into_iter().zip(&formats).map(read).collect::<Rows>(), where_chosen(&rows, &formats));
        }
    }
}

#[test]
fn thirty_thousand_mutated_streams_match_the_reference() {
    let random = &mut Random(5);
    let formats: Vec<_> = LAYOUTS.into_iter().cycle().take(30_000).map(Some).collect();
    let streams: Vec<_> = (formats.iter().flatten())
        .map(|&layout| {
            let length = random.below(1500) >> random.below(6);
            let value = random.value(length);
            let stream = wrapped(random, &value, layout);
            mutated(random, stream)
        })
        .collect();
    let array = binary(&streams);

    let named = byte_rows(&try_decode(&mut executor(), &array, Choice::Each(&formats)).unwrap());
    let errors = texts(&snappy::error(&mut executor(), &array, Choice::Each(&formats)).unwrap());
    let guessed = byte_rows(&try_decode(&mut executor(), &array, Format::Auto).unwrap());
    let guess_errors = texts(&snappy::error(&mut executor(), &array, Format::Auto).unwrap());
    let names = texts(&snappy::format(&mut executor(), &array).unwrap());
    assert!((10_000..20_000).contains(&named.iter().flatten().count()));
    for (row, stream) in streams.iter().enumerate() {
        assert_eq!(named[row], unwrap(stream, formats[row].unwrap()), "{stream:02x?}");
        assert_eq!(errors[row].is_some(), named[row].is_none(), "{stream:02x?}");
        let (layout, plain) = detect(stream).unzip();
        assert_eq!(guessed[row], plain, "{stream:02x?}");
        assert_eq!(guess_errors[row].is_some(), plain.is_none(), "{stream:02x?}");
        assert_eq!(names[row], layout.map(|layout| layout.to_string()), "{stream:02x?}");
    }
}

#[test]
fn checksums_hold_at_every_short_length_and_see_each_flipped_bit() {
    let random = &mut Random(6);
    let values: Vec<_> = (0..400).map(|length| random.bytes(length)).collect();
    for layout in [Format::Framed, Format::Avro] {
        let streams = byte_rows(&encode(&mut executor(), &binary(&values), layout).unwrap());
        let mut streams: Vec<_> = streams.into_iter().flatten().collect();
        let decoded = byte_rows(&decode(&mut executor(), &binary(&streams), layout).unwrap());
        assert!(decoded.iter().flatten().eq(&values));

        for (length, stream) in streams.iter_mut().enumerate().skip(1) {
            let end = stream.len() - if layout == Format::Avro { 4 } else { 0 };
            stream[end - 1 - random.below(length)] ^= 1 << random.below(8);
        }
        let errors =
            texts(&snappy::error(&mut executor(), &binary(&streams[1..]), layout).unwrap());
        assert!(errors.into_iter().all(|error| error.unwrap().starts_with("bad_checksum: ")));
    }
}

#[test]
fn joined_streams_decode_whole() {
    let parts = [&b"first, "[..], b"", b"second"];
    for layout in [Format::Framed, Format::Xerial, Format::Hadoop, Format::Iwa] {
        let streams = byte_rows(&encode(&mut executor(), &binary(parts), layout).unwrap());
        let joined = binary([streams.into_iter().flatten().collect::<Vec<_>>().concat()]);
        for format in [layout, Format::Auto] {
            let decoded = decode(&mut executor(), &joined, format).unwrap();
            assert_eq!(byte_rows(&decoded), [Some(parts.concat())], "{layout}");
        }
    }
}

#[test]
fn framed_streams_pass_to_and_from_snap() {
    let random = &mut Random(7);
    let value = [random.words(100_000), random.bytes(100_000)].concat();
    let mut writer = snap::write::FrameEncoder::new(Vec::new());
    writer.write_all(&value).unwrap();
    let theirs = binary([writer.into_inner().unwrap()]);
    assert!(
        byte_rows(&decode(&mut executor(), &theirs, Format::Auto).unwrap())
            == [Some(value.clone())]
    );

    let ours = byte_rows(&encode(&mut executor(), &binary([&value]), Format::Framed).unwrap());
    let mut read = Vec::new();
    snap::read::FrameDecoder::new(ours[0].as_deref().unwrap()).read_to_end(&mut read).unwrap();
    assert!(read == value);
}

#[test]
fn the_output_limit_holds_for_every_function_that_needs_memory() {
    let mut options = options();
    options.max_output_bytes = 10_000;
    let limited = || Executor::new(options);
    let is_refused = |outcome| matches!(outcome, Err(Error::OutputLimit { limit: 10_000, .. }));

    assert!(is_refused(encode(&mut limited(), &binary([Random(8).bytes(10_001)]), Format::Raw)));
    let streams = encode(
        &mut limited(),
        &binary([vec![0; 6000], vec![0; 6000], vec![0; 10_001]]),
        Format::Xerial,
    )
    .unwrap();
    assert!(is_refused(try_decode(&mut limited(), &streams.slice(0, 2), Format::Auto)));
    assert_eq!(snappy::format(&mut limited(), &streams.slice(0, 2)).unwrap().null_count(), 0);
    assert!(is_refused(snappy::format(&mut limited(), &streams)));
    assert!(snappy::decoded_length(&mut limited(), &streams, Format::Auto).is_ok());
}

#[test]
fn formats_must_be_as_many_as_the_rows() {
    let error = decode(&mut executor(), &binary([[0]]), Choice::Each(&[])).unwrap_err();
    assert_eq!(error.to_string(), "the arguments have 1 and 0 rows");
}
