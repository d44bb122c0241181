//! Pieces that the GPU cuts into fragments, and those that defeat the cutting.

use arrow_array::cast::AsArray;
use bytefusion_kernels::Executor;
use bytefusion_kernels::snappy::{self, Format, decode, encode, try_decode};

use super::reference::varint;
use super::reference::{detect, unwrap};
use super::streams::{LAYOUTS, compress, mutated, patchwork, unusual_block, wrapped};
use super::texts;
use crate::columns::*;
use crate::{executor, options};

#[track_caller]
fn assert_like_reference(streams: &[Vec<u8>]) -> usize {
    let found = byte_rows(&try_decode(&mut executor(), &binary(streams), Format::Auto).unwrap());
    for (row, stream) in streams.iter().enumerate() {
        assert!(found[row] == unwrap(stream, Format::Auto), "row {row}");
    }
    found.iter().flatten().count()
}

#[test]
fn large_values_round_trip_in_every_layout() {
    let random = &mut Random(1);
    let mut values: Vec<_> =
        [65_536, 65_537, 196_608, 196_609, 700_001].map(|length| patchwork(random, length)).into();
    values.extend([random.bytes(600_000), vec![0; 1 << 20], random.words(300_000), Vec::new()]);
    for layout in LAYOUTS {
        let streams = encode(&mut executor(), &binary(&values), layout).unwrap();
        let format = if layout == Format::Blocks { layout } else { Format::Auto };
        let decoded = byte_rows(&decode(&mut executor(), &streams, format).unwrap());
        assert!(decoded.iter().flatten().eq(&values), "{layout}");
    }
}

#[test]
fn copies_and_elements_may_cross_the_marks() {
    let random = &mut Random(2);
    let mut streams: Vec<_> = (0..6).map(|_| unusual_block(random, 12_000)).collect();
    // Only one copy, far into the block, reaches behind a mark.
    let block = compress(&patchwork(random, 5 << 16));
    streams.push([&varint((5 << 16) + 10), &block[3..], b"\x26\xe8\x03"].concat());
    // Only one literal lies across the marks.
    let noise = random.bytes(300_000);
    streams.push([&varint(300_000)[..], b"\xf8\xdf\x93\x04", &noise].concat());
    assert_eq!(assert_like_reference(&streams), streams.len());
}

/// `fe 02 00` reads as a three-byte copy from its second byte too, so a reader that starts there
/// never meets the true elements.
#[test]
fn elements_that_mislead_every_guess_decode() {
    let streams: Vec<_> = [&b"\x04ab"[..], b"\0a\0b", b"\xf0\0a\0b"]
        .into_iter()
        .map(|start| {
            let copies = b"\xfe\x02\0".repeat(64 * 1024 - 1);
            [&varint(4 << 20), start, b"\xf6\x02\0", &copies].concat()
        })
        .collect();
    assert_eq!(assert_like_reference(&streams), streams.len());
}

#[test]
fn mutated_large_blocks_match_the_reference() {
    let random = &mut Random(3);
    let values = [140_000, 270_000].map(|length| patchwork(random, length));
    let sound = [Format::Raw, Format::Avro]
        .map(|layout| values.each_ref().map(|value| wrapped(random, value, layout)));
    let streams: Vec<_> = (sound.as_flattened().iter().cycle().take(120))
        .map(|stream| mutated(random, stream.clone()))
        .collect();
    assert!((30..90).contains(&assert_like_reference(&streams)));
    let names = streams.iter().map(|stream| detect(stream).map(|(layout, _)| layout.to_string()));
    assert!(names.eq(texts(&snappy::format(&mut executor(), &binary(&streams)).unwrap())));
}

#[test]
fn a_first_hadoop_block_of_sixteen_mebibytes_is_found() {
    let block = compress(&[7; 1 << 16]);
    let sub_chunk = [&(block.len() as u32).to_be_bytes()[..], &block].concat();
    let stream = binary([[vec![1, 0, 0, 0], sub_chunk.repeat(256)].concat()]);
    assert_eq!(texts(&snappy::format(&mut executor(), &stream).unwrap()), [Some("hadoop".into())]);
}

#[test]
fn a_jpeg_that_reads_as_a_huge_length_takes_no_room() {
    let jpeg =
        binary([
            [&b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01"[..], &vec![0x55; 10 << 20]].concat()
        ]);
    let mut options = options();
    options.max_output_bytes = 1000;
    assert_eq!(
        try_decode(&mut Executor::new(options), &jpeg, Format::Auto).unwrap().null_count(),
        1
    );
    assert_eq!(snappy::format(&mut Executor::new(options), &jpeg).unwrap().null_count(), 1);
}

#[test]
fn a_batch_may_decode_to_more_than_two_gibibytes() {
    let value = Random(4).bytes(1000).repeat(64_000);
    let streams = arrow_array::BinaryArray::from_iter_values(vec![compress(&value); 35]);
    let decoded = decode(&mut executor(), &streams, Format::Auto).unwrap();
    assert_eq!(decoded.as_binary_view().iter().filter(|row| *row == Some(&value)).count(), 35);
}
