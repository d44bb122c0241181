use bytefusion_kernels::codec::{self, Format, Request};
use bytefusion_kernels::{Error, Executor};

use super::writers::{FORMATS, value, written};
use super::{Batch, compress};
use crate::columns::{Random, binary};
use crate::options;
use crate::snappy::streams::mutated;

const ALL: [Format; 10] = [
    Format::Gzip,
    Format::Zlib,
    Format::Deflate,
    Format::Zstd,
    Format::Lz4,
    Format::Lz4Raw,
    Format::Lz4Hadoop,
    Format::Brotli,
    Format::Bzip2,
    Format::Xz,
];

#[track_caller]
fn assert_as_on_the_cpu(batch: &Batch, streams: &[Vec<u8>]) -> usize {
    let (found, wanted, errors) = (batch.bytes(), batch.on_cpu().bytes(), batch.errors());
    for (row, stream) in streams.iter().enumerate() {
        let head = &stream[..stream.len().min(400)];
        assert!(
            found[row] == wanted[row],
            "row {row} as {:?}, {:?}: {head:02x?}",
            batch.formats[row],
            errors[row]
        );
        assert_eq!(errors[row].is_none(), found[row].is_some(), "row {row}: {head:02x?}");
    }
    assert_eq!(errors, batch.on_cpu().errors());
    found.iter().flatten().count()
}

#[test]
fn mutated_values_give_what_the_libraries_do() {
    let random = &mut Random(4);
    for format in FORMATS {
        let mut streams = Vec::new();
        for _ in 0..150 {
            let length = random.below(6000) >> random.below(6);
            let value = value(random, length);
            let stream = written(random, &value, format);
            streams.extend((0..40).map(|_| mutated(random, stream.clone())));
        }
        let batch = Batch::new(streams.iter().map(|stream| (stream.clone(), format)));
        assert!((2000..5000).contains(&assert_as_on_the_cpu(&batch, &streams)), "{format:?}");
        assert_as_on_the_cpu(&batch.auto(), &streams);
    }
}

#[test]
fn mutated_long_values_give_what_the_libraries_do() {
    let random = &mut Random(5);
    for format in FORMATS {
        let value = value(random, 400_000);
        let stream = written(random, &value, format);
        let streams: Vec<_> = (0..16).map(|_| mutated(random, stream.clone())).collect();
        assert_as_on_the_cpu(
            &Batch::new(streams.iter().map(|stream| (stream.clone(), format))),
            &streams,
        );
    }
}

/// Small enough for compute-sanitizer's racecheck. One batch is for the kernels that give a part a warp,
/// and one for those that give it a block and write cells.
#[test]
fn a_few_sound_and_mutated_values_reach_every_kernel() {
    let random = &mut Random(8);
    for format in FORMATS {
        let short = [0, 1, 40, 700, 5000].map(|length| value(random, length)).into();
        let long = vec![[random.words(60_000), random.bytes(25_000), vec![7; 180_000]].concat()];
        for values in [short, long] {
            let sound: Vec<_> = values.iter().map(|value| compress(value, format, None)).collect();
            Batch::new(sound.iter().map(|stream| (stream.clone(), format))).assert_gives(&values);
            let streams: Vec<_> = sound.into_iter().map(|sound| mutated(random, sound)).collect();
            let batch = Batch::new(streams.iter().map(|stream| (stream.clone(), format)));
            assert!(batch.bytes() == batch.on_cpu().bytes(), "{format:?}");
        }
    }
}

#[test]
fn no_cut_or_lengthened_value_gives_bytes() {
    let text = value(&mut Random(0), 700);
    // A raw block has no end mark, so some of its starts are blocks too.
    for format in ALL.into_iter().filter(|&format| format != Format::Lz4Raw) {
        let whole = compress(&text, format, None);
        let cut = Batch::new((0..whole.len()).map(|length| (whole[..length].into(), format)));
        assert_eq!(cut.kinds(), vec!["truncated"; whole.len()], "{format:?}");
        let kind = if format == Format::Lz4Hadoop { "truncated" } else { "trailing_data" };
        assert_eq!(
            Batch::new([([&whole[..], b"junk!"].concat(), format)]).kinds(),
            [kind],
            "{format:?}"
        );
    }
}

#[test]
fn a_changed_checksum_is_named_at_every_short_length() {
    let random = &mut Random(6);
    for (format, from_end) in [
        (Format::Gzip, 8),
        (Format::Zlib, 4),
        (Format::Zstd, 4),
        (Format::Lz4, 4),
        (Format::Bzip2, 3),
    ] {
        let changed = |length| {
            let mut stream = compress(&random.bytes(length), format, None);
            let at = stream.len() - from_end;
            stream[at] ^= 1 << random.below(8);
            (stream, format)
        };
        let batch = Batch::new((0..if format == Format::Bzip2 { 9 } else { 300 }).map(changed));
        assert!(batch.kinds().iter().all(|kind| kind == "bad_checksum"), "{:?}", batch.errors());
    }
}

#[test]
fn a_bomb_spoils_only_its_row() {
    for format in ALL.into_iter().chain([Format::Snappy, Format::None]) {
        let mut batch = Batch::new(
            [100_000, 100_001, 3_000_000, 5]
                .map(|length| (compress(&vec![0; length], format, None), format)),
        );
        batch.options.max_decompressed_bytes = 100_000;
        assert_eq!(batch.kinds(), ["", "too_large", "too_large", ""], "{format:?}");
        let lengths: Vec<_> = batch.bytes().iter().map(|row| row.as_ref().map(Vec::len)).collect();
        assert_eq!(lengths, [Some(100_000), None, None, Some(5)]);
    }
}

#[test]
fn a_false_length_or_window_takes_no_room() {
    let claims: [(&[u8], _); 4] = [
        (b"\x28\xb5\x2f\xfd\xe0\0\0\0\0\0\x01\0\0\x09\0\0a", Format::Zstd),
        (b"\x28\xb5\x2f\xfd\x00\xa8\x09\0\0a", Format::Zstd),
        (b"\xff\xff\xff\xff\0\0\0\x02\x10a", Format::Lz4Hadoop),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x04\0\x43\xbe\xb7\xe8\xff\xff\xff\x7f", Format::Gzip),
    ];
    let mut batch = Batch::new(claims.map(|(value, format)| (value.into(), format)));
    batch.options.max_output_bytes = 1000;
    assert_eq!(batch.kinds(), ["corrupt", "", "truncated", "bad_checksum"]);
    assert_eq!(batch.bytes(), [None, Some(b"a".into()), None, None]);
}

#[test]
fn the_first_bad_row_fails_a_strict_call_and_the_output_limit_fails_any() {
    let good = compress(&[0; 6000], Format::Zstd, None);
    let run = |values: &[&[u8]], is_strict| {
        let mut options = options();
        options.max_output_bytes = 10_000;
        let request = Request { format: Format::Auto.into(), dictionary: &[] };
        codec::decompress(&mut Executor::new(options), (&binary(values)).into(), request, is_strict)
            .err()
            .unwrap()
    };
    let error = run(&[&good, &good[..9], b"other"], true).to_string();
    assert!(
        error.starts_with(
            "truncated: a block's header needs 3 bytes, but 2 are left, read as 'zstd' (at byte 7 "
        ),
        "{error}"
    );
    assert!(matches!(run(&[&good, &good], false), Error::OutputLimit { needed: 12_000, .. }));
}
