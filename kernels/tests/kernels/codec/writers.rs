//! Values as the formats' libraries write them, with all their options.

use std::io::Write;

use bytefusion_kernels::codec::Format;
use flate2::{Compress, Compression, FlushCompress, GzBuilder};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use zstd::zstd_safe::CParameter;

use crate::columns::Random;
use crate::snappy::streams::patchwork;

/// Those that have kernels.
pub const FORMATS: [Format; 7] = [
    Format::Gzip,
    Format::Zlib,
    Format::Deflate,
    Format::Zstd,
    Format::Lz4,
    Format::Lz4Raw,
    Format::Lz4Hadoop,
];

/// Real text, letters of very uneven frequency, records with repeating distances, or anything.
pub fn value(random: &mut Random, length: usize) -> Vec<u8> {
    const TEXT: &[u8] = include_bytes!("../../../ptx/sketch.ptx");
    let mut value = Vec::new();
    match random.below(5) {
        0 => value.extend(TEXT.iter().cycle().skip(random.below(TEXT.len())).take(length)),
        1 => value.extend(
            (0..length).map(|_| (random.next().leading_zeros() * 3 + random.below(3) as u32) as u8),
        ),
        2 => {
            while value.len() < length {
                write!(
                    value,
                    "{{\"id\":{},\"at\":{:04},\"tag\":\"{}\"}}",
                    random.below(99_999),
                    random.below(30),
                    random.below(3)
                )
                .unwrap();
            }
        }
        _ => value = patchwork(random, length),
    }
    value.truncate(length);
    value
}

/// Up to `most` stretches that make up the value.
fn cut<'a>(random: &mut Random, mut value: &'a [u8], most: usize) -> Vec<&'a [u8]> {
    let mut parts: Vec<_> = (0..random.below(most))
        .map(|_| value.split_off(..random.below(value.len() + 1)).unwrap())
        .collect();
    parts.push(value);
    parts
}

fn deflate(random: &mut Random, value: &[u8], has_header: bool) -> Vec<u8> {
    let (level, window_bits) =
        (Compression::new(random.below(10) as u32), 9 + random.below(7) as u8);
    let mut stream = Compress::new_with_window_bits(level, has_header, window_bits);
    let mut out = Vec::with_capacity(2 * value.len() + 999);
    for part in cut(random, value, 4) {
        let flush =
            [FlushCompress::None, FlushCompress::Sync, FlushCompress::Partial, FlushCompress::Full]
                [random.below(4)];
        stream.compress_vec(part, &mut out, flush).unwrap();
    }
    stream.compress_vec(&[], &mut out, FlushCompress::Finish).unwrap();
    out
}

fn gzip_member(random: &mut Random, value: &[u8]) -> Vec<u8> {
    let header = match random.below(3) {
        0 => GzBuilder::new().filename("a.txt").comment("why").extra(random.bytes(9)),
        _ => GzBuilder::new(),
    };
    let mut encoder = header.write(Vec::new(), Compression::new(random.below(10) as u32));
    encoder.write_all(value).unwrap();
    encoder.finish().unwrap()
}

fn zstd_frame(random: &mut Random, value: &[u8]) -> Vec<u8> {
    let most = if value.len() > 300_000 { 9 } else { 22 };
    let mut encoder = zstd::Encoder::new(Vec::new(), random.below(most + 8) as i32 - 7).unwrap();
    encoder.include_checksum(random.below(2) == 0).unwrap();
    // Without a size the highest levels would clear tables of hundreds of megabytes.
    for parameter in [
        CParameter::WindowLog(10 + random.below(14) as u32),
        CParameter::HashLog(14),
        CParameter::ChainLog(14),
    ] {
        encoder.set_parameter(parameter).unwrap();
    }
    encoder.set_pledged_src_size((random.below(2) == 0).then_some(value.len() as u64)).unwrap();
    for part in cut(random, value, 4) {
        encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
    }
    encoder.finish().unwrap()
}

fn lz4_frame(random: &mut Random, value: &[u8]) -> Vec<u8> {
    if random.below(8) == 0 {
        let blocks = value.chunks(8 << 20).map(lz4_flex::block::compress);
        let blocks =
            blocks.flat_map(|block| (block.len() as u32).to_le_bytes().into_iter().chain(block));
        return [0x02, 0x21, 0x4c, 0x18].into_iter().chain(blocks).collect();
    }
    let info = FrameInfo::new()
        .block_size(
            [BlockSize::Max64KB, BlockSize::Max64KB, BlockSize::Max256KB, BlockSize::Max4MB]
                [random.below(4)],
        )
        .block_mode([BlockMode::Linked, BlockMode::Independent][random.below(2)])
        .block_checksums(random.below(3) == 0)
        .content_checksum(random.below(2) == 0)
        .content_size((random.below(2) == 0).then_some(value.len() as u64));
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    for part in cut(random, value, 3) {
        encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
    }
    encoder.finish().unwrap()
}

pub fn written(random: &mut Random, value: &[u8], format: Format) -> Vec<u8> {
    let mut out = Vec::new();
    match format {
        Format::Zlib | Format::Deflate => {
            let has_header = format == Format::Zlib || random.below(4) == 0;
            return deflate(random, value, has_header);
        }
        Format::Gzip => {
            cut(random, value, 3)
                .into_iter()
                .for_each(|part| out.extend(gzip_member(random, part)));
            out.resize(out.len() + random.below(2) * random.below(70), 0);
        }
        Format::Zstd | Format::Lz4 => {
            for part in cut(random, value, 3) {
                out.extend(if random.below(6) == 0 {
                    &b"\x53\x2a\x4d\x18\x02\0\0\0hi"[..]
                } else {
                    &[]
                });
                out.extend(if format == Format::Zstd {
                    zstd_frame(random, part)
                } else {
                    lz4_frame(random, part)
                });
            }
        }
        _ => return super::compress(value, format, None),
    }
    out
}
