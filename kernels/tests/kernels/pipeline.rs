//! Functions on the columns of a pipeline, whose bytes may be on the GPU alone, against the same
//! functions on arrays on the CPU.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryViewArray, StringViewArray};
use arrow_schema::DataType;
use arrow_select::concat::concat;
use bytefusion_kernels::encoding::{self, Encoding};
use bytefusion_kernels::pipeline::{Column, Morsel, SizeEstimate, Source, is_plain_bytes};
use bytefusion_kernels::snappy::{self, Format};
use bytefusion_kernels::{Choice, Executor, Options, Result, Usage, bytes, files};
use proptest::prelude::*;

use crate::columns::*;
use crate::encoding::texts::{TEXTS, encode};
use crate::snappy::streams::{LAYOUTS, compress, doubtful_block, mutated, patchwork, wrapped};
use crate::{on_cpu, options};

/// `call` of each piece of the array, which also gets the piece's rows. The source is in several parts.
fn in_pieces(
    array: &ArrayRef,
    call: impl Fn(&mut Executor, &Column, std::ops::Range<usize>) -> Result<Column>,
) -> ArrayRef {
    in_pieces_with(options(), array, call).0
}

/// The same with what the CPU and the GPU did.
pub fn in_pieces_with(
    options: Options,
    array: &ArrayRef,
    call: impl Fn(&mut Executor, &Column, std::ops::Range<usize>) -> Result<Column>,
) -> (ArrayRef, [Usage; 2]) {
    let cuts = [0, array.len() / 3, array.len() / 3, array.len() / 2, array.len()];
    let arrays: Vec<_> = cuts.windows(2).map(|cut| array.slice(cut[0], cut[1] - cut[0])).collect();
    let (estimate, sources) = (&SizeEstimate::new(0), &[Source::Arrays(&arrays)]);
    let morsel = Morsel { options, name: "test", calls: 1, estimate, sources, rows: array.len() };
    let outcome = morsel.run(|piece, columns| {
        let rows = piece.rows();
        piece.call(0, &columns[0], |executor| call(executor, &columns[0], rows))?.array().cloned()
    });
    let outcome = outcome.unwrap();
    (
        concat(&outcome.results.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap(),
        outcome.usages[0],
    )
}

/// The same for values that are decompressed first, and so are only on the device that did it.
fn once_decoded(
    values: &[Vec<u8>],
    call: impl Fn(&mut Executor, &Column, std::ops::Range<usize>) -> Result<Column>,
) -> ArrayRef {
    let blocks: ArrayRef =
        Arc::new(BinaryViewArray::from_iter_values(values.iter().map(|value| compress(value))));
    in_pieces(&blocks, |executor, blocks, rows| {
        let decoded = snappy::decoded(executor, blocks.into(), Format::Raw.into(), true)?;
        call(executor, &decoded, rows)
    })
}

#[track_caller]
fn assert_same(found: &ArrayRef, wanted: Result<ArrayRef>, values: &[Vec<u8>]) {
    let wanted = wanted.unwrap();
    found.to_data().validate_full().unwrap();
    assert_eq!((found.data_type(), found.len()), (wanted.data_type(), wanted.len()));
    for (row, value) in values.iter().enumerate() {
        let (found, wanted) = (found.slice(row, 1), wanted.slice(row, 1));
        assert!(
            *found == *wanted,
            "row {row} of {} bytes: {:02x?}",
            value.len(),
            &value[..value.len().min(200)]
        );
    }
}

fn assert_snappy_agrees(streams: &[Vec<u8>], formats: &[Option<Format>]) {
    let array: ArrayRef = Arc::new(binary(streams));
    for is_named in [true, false] {
        let format =
            |rows| if is_named { Choice::Each(&formats[rows]) } else { Format::Auto.into() };
        let found = in_pieces(&array, |executor, column, rows| {
            snappy::decoded(executor, column.into(), format(rows), false)
        });
        assert_same(
            &found,
            snappy::try_decode(&mut on_cpu(), &array, format(0..array.len())),
            streams,
        );
        let found = in_pieces(&array, |executor, column, rows| {
            snappy::error(executor, column, format(rows)).map(Column::from)
        });
        assert_same(&found, snappy::error(&mut on_cpu(), &array, format(0..array.len())), streams);
    }
    let found =
        in_pieces(&array, |executor, column, _| snappy::format(executor, column).map(Column::from));
    assert_same(&found, snappy::format(&mut on_cpu(), &array), streams);
}

#[test]
fn snappy_headers_of_every_layout_read_alike_when_damaged() {
    let random = &mut Random(1);
    let formats: Vec<_> =
        LAYOUTS.into_iter().map(Some).chain([None]).cycle().take(12_000).collect();
    let stream = |format: &Option<Format>| {
        let Some(layout) = *format else { return doubtful_block(random) };
        let length = random.below(1500) >> random.below(6);
        let value = random.value(length);
        let stream = wrapped(random, &value, layout);
        mutated(random, stream)
    };
    assert_snappy_agrees(&formats.iter().map(stream).collect::<Vec<_>>(), &formats);
}

#[test]
fn large_snappy_values_decode_beside_small_ones() {
    let random = &mut Random(2);
    let formats: Vec<_> = LAYOUTS.into_iter().cycle().take(5 * LAYOUTS.len()).map(Some).collect();
    let stream = |(row, format): (usize, &Option<Format>)| {
        let value = patchwork(random, [0, 65_536, 65_537, 90, 400_000][row % 5]);
        let stream = wrapped(random, &value, format.unwrap());
        if row % 4 == 0 { mutated(random, stream) } else { stream }
    };
    assert_snappy_agrees(&formats.iter().enumerate().map(stream).collect::<Vec<_>>(), &formats);
}

fn assert_text_agrees(values: &[Vec<u8>], sources: &[Option<encoding::Source>]) {
    let array = binary(values);
    for is_strict in [false, true] {
        let found = once_decoded(values, |executor, column, rows| {
            encoding::text(executor, column.into(), Choice::Each(&sources[rows]), is_strict)
        });
        let convert = if is_strict { encoding::try_to_utf8 } else { encoding::to_utf8 };
        assert_same(&found, convert(&mut on_cpu(), &array, Choice::Each(sources)), values);
    }
}

#[test]
fn text_converts_alike_wherever_it_is_cut_or_damaged() {
    let (random, mut values, mut sources) = (&mut Random(3), Vec::new(), Vec::new());
    for text in TEXTS.iter() {
        // The long ones have characters across the ends of the kernel's segments.
        for (shift, bytes) in [(0, 1), (0, 20_000), (1, 20_000), (3, 300)] {
            let repeats = 1 + bytes / text.bytes.len();
            let clean = encode(
                &format!("{}{}", "a".repeat(shift), text.text.repeat(repeats)),
                text.encoding,
            );
            let (at, mut damaged) = (random.below(clean.len()), clean.clone());
            damaged[at] = random.next() as u8;
            values.extend([
                clean[..at].to_vec(),
                clean[at..].to_vec(),
                damaged,
                clean.clone(),
                clean,
            ]);
            sources.extend(
                [text.encoding, text.encoding, text.encoding, text.encoding, "auto"]
                    .map(|name| name.parse().ok()),
            );
        }
    }
    assert_text_agrees(&values, &sources);
}

#[test]
fn any_bytes_convert_alike_from_each_encoding() {
    let (random, mut values, mut sources) = (&mut Random(4), Vec::new(), Vec::new());
    let marks: [&[u8]; 6] =
        [b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\x84\x31\x95\x33", b"\xff\xfe\xff\xfe"];
    let ends: [&[u8]; 6] =
        [b"", b"ab", b"\xd8\x3d\xde\xb2", b"\x3d\xd8\xb2\xde", b"\xc3\xa9", b"\x80\x80"];
    for encoding in Encoding::all() {
        values.extend(marks.iter().flat_map(|mark| ends.map(|end| [mark, end].concat())));
        values.extend((0..=255).map(|byte| vec![byte]));
        values.extend((0..200).map(|row| random.bytes(2 + row % 5)));
        // Each byte may be a first one, so no segment can tell where a character starts.
        values.extend([
            vec![0xb0; 80_000],
            vec![0xb0; 20_001],
            [&b"a"[..], &[0xb0; 20_000]].concat(),
        ]);
        sources.resize(values.len(), Some(encoding::Source::Given(encoding)));
    }
    values.push(b"no encoding".into());
    sources.push(None);
    assert_text_agrees(&values, &sources);
}

#[test]
fn file_types_need_only_the_parts_that_are_fetched() {
    let packets = [&b"G\x40\x00\x10"[..], &[0; 184]].concat().repeat(9);
    let late_svg = [&b"<?xml version='1.0'?><!--"[..], &[b' '; 900], b"--><svg>"].concat();
    let skipped = [&b"\x50\x2a\x4d\x18\x00\x04\0\0"[..], &[0; 1024], b"\x28\xb5\x2f\xfd"].concat();
    let program = [&b"MZ"[..], &[0; 58], b"\x00\x02\0\0", &[0; 448], b"PE\0\0"].concat();
    let marks: [(usize, &[u8]); 12] = [
        (0, b""),
        (0, b"\x89PNG\r\n\x1a\n"),
        (0, b"#! /bin/sh\n"),
        (257, b"ustar\0"),
        (1080, b"M.K."),
        (32769, b"CD001"),
        (34817, b"CD001"),
        (36865, b"CD001"),
        (0, &packets),
        (0, &late_svg),
        (0, &skipped),
        (0, &program),
    ];
    let mut values = Vec::new();
    for (at, mark) in marks {
        let value = [&vec![1; at][..], mark, &[1; 40_000]].concat();
        values.extend(
            [(at + mark.len()).saturating_sub(1), at + mark.len(), value.len()]
                .map(|end| value[..end].to_vec()),
        );
    }
    let found = once_decoded(&values, |executor, column, _| {
        bytes::file_types(executor, column.into(), bytes::Method::Signature).map(Column::from)
    });
    assert_same(&found, bytes::file_type(&mut on_cpu(), &binary(&values)), &values);
}

#[test]
fn files_are_found_in_values_that_only_the_device_has() {
    let values = crate::files::carving::samples()
        .into_iter()
        .flat_map(|sample| [[&b"before"[..], &sample.bytes].concat(), vec![1; 500]]);
    let values: Vec<_> = values.collect();
    let found = once_decoded(&values, |executor, column, _| {
        files::find_files(executor, column.into()).map(Column::from)
    });
    assert_same(&found, files::find_files(&mut on_cpu(), (&binary(&values)).into()), &values);
}

proptest! {
    #![proptest_config(seeded(24))]

    /// Slices of the input, of its decoded copy and of a constant are mixed, and then read by a kernel.
    #[test]
    fn gathered_rows_keep_their_bytes(rows in rows(), seed: u64) {
        let rows = [rows, vec![Some(b"last".into())]].concat();
        let (skipped, constant) = (seed as usize % 20, "one of more than twelve bytes");
        let part = |row: usize| (seed >> (row % 32 * 2) & 3) as u32;
        let wanted = |(row, value): (usize, &Option<Vec<u8>>)| match part(row) {
            0 => value.as_ref().map(|value| value[skipped.min(value.len())..].to_vec()),
            1 => value.as_ref().map(|value| compress(value)),
            2 => Some(constant.into()),
            _ => None,
        };
        let wanted: Rows = rows.iter().enumerate().map(wanted).collect();
        let blocks = layouts(&expected(&rows, compress));
        for blocks in blocks.iter().filter(|array| is_plain_bytes(array.data_type())) {
            let gathered = |executor: &mut Executor, blocks: &Column, rows: std::ops::Range<usize>| {
                let decoded = snappy::decoded(executor, blocks.into(), Format::Raw.into(), true)?;
                let sliced = bytes::slices(executor, (&decoded).into(), (skipped as i64).into(), i64::MAX.into())?;
                let backwards = sliced.take(&(0..rows.len() as u32).rev().collect::<Vec<_>>())?;
                let constant = Column::from(Arc::new(StringViewArray::from(vec![constant])) as ArrayRef);
                let pick = |(row, place): (usize, u32)| {
                    Some((part(row), *[rows.len() as u32 - 1 - place, place, 0].get(part(row) as usize)?))
                };
                let picks: Vec<_> = rows.clone().zip(0..).map(pick).collect();
                Column::merge(&DataType::BinaryView, &[&backwards, blocks, &constant], &picks)
            };
            assert!(byte_rows(&in_pieces(blocks, gathered)) == wanted);
            let planes = in_pieces(blocks, |executor, blocks, rows| {
                let gathered = gathered(executor, blocks, rows)?;
                bytes::planes(executor, (&gathered).into(), 1.into())
            });
            let plain = bytes::bit_plane(&mut on_cpu(), &BinaryViewArray::from_iter(&wanted), 1).unwrap();
            assert!(byte_rows(&planes) == byte_rows(&plain));
        }
    }
}
