//! Compressed streams. Only decoding finds the end of most, and their output is thrown away.

use std::io::Read;

use flate2::{Decompress, FlushDecompress, Status};
use liblzma::stream::{self as lzma, Action, Stream};

use super::walk::{Walk, big, little, require};
use crate::codec::cpu::XZ_SPARE_BYTES;
use crate::codec::{skippable_bytes, zstd_header_fields};

const SCRATCH_BYTES: usize = 64 << 10;

/// A window need be no larger than the output, but the presets of the tools ask for up to 65 MiB.
fn lzma_memory(walk: &Walk) -> u64 {
    walk.limit.saturating_add(XZ_SPARE_BYTES)
}

/// How many bytes a library reads for one stream, if it is valid and gives no more than the limit.
/// `step` moves the input on, and says how much it gave and whether the stream has ended.
fn decoded<'a>(
    walk: &mut Walk<'a>,
    mut step: impl FnMut(&mut &'a [u8], &mut [u8]) -> Option<(usize, bool)>,
) -> Option<usize> {
    let all = walk.rest(0)?;
    let (mut rest, mut total) = (all, 0);
    walk.scratch.resize(SCRATCH_BYTES, 0);
    loop {
        let before = rest.len();
        let outcome = step(&mut rest, &mut walk.scratch);
        walk.count(before - rest.len());
        let (given, has_ended) = outcome?;
        total += given as u64;
        require(total <= walk.limit && (has_ended || given > 0 || rest.len() < before))?;
        if has_ended {
            return Some(all.len() - rest.len());
        }
    }
}

/// The same for a library that is a reader. `left` is the input that it has not taken.
fn read_through<'a, R: Read>(
    walk: &mut Walk<'a>,
    mut reader: R,
    left: fn(&R) -> &'a [u8],
) -> Option<usize> {
    decoded(walk, |rest, out| {
        let given = reader.read(out);
        *rest = left(&reader);
        given.ok().map(|given| (given, given == 0))
    })
}

pub(super) fn gzip(walk: &mut Walk) -> Option<usize> {
    let reader = flate2::bufread::GzDecoder::new(walk.rest(0)?);
    read_through(walk, reader, |reader| reader.get_ref())
}

pub(super) fn zlib(walk: &mut Walk) -> Option<usize> {
    let mut inflater = walk.inflater.take().unwrap_or_else(|| Decompress::new(true));
    inflater.reset(true);
    let length = decoded(walk, |rest, out| {
        let (read, given) = (inflater.total_in(), inflater.total_out());
        let status = inflater.decompress(rest, out, FlushDecompress::None);
        *rest = &rest[(inflater.total_in() - read) as usize..];
        Some(((inflater.total_out() - given) as usize, status.ok()? == Status::StreamEnd))
    });
    walk.inflater = Some(inflater);
    length
}

pub(super) fn zstd(walk: &mut Walk) -> Option<usize> {
    let reader = crate::codec::zstd_frame(walk.rest(0)?).ok()?;
    // The library does not say how far it has come when it fails, which is at most a block.
    let Some(end) = read_through(walk, reader, |reader| reader.get_ref()) else {
        walk.count(claimed_by_first_block(walk.rest(0)?));
        return None;
    };
    Some(after_skippable_frames(walk, end))
}

fn claimed_by_first_block(frame: &[u8]) -> usize {
    let Some(&flags) = frame.get(4) else { return 0 };
    let block = 5 + zstd_header_fields(flags).iter().sum::<usize>();
    frame
        .get(block..block + 3)
        .map(|header| little(header) >> 3)
        .filter(|&size| size <= 128 << 10)
        .unwrap_or(0)
}

/// They hold such things as the table of a seekable file.
fn after_skippable_frames(walk: &mut Walk, mut at: usize) -> usize {
    while let Some(size) = walk.get(at, 8).and_then(skippable_bytes)
        && walk.rest(at + size).is_some()
    {
        at += size;
    }
    at
}

pub(super) fn lz4(walk: &mut Walk) -> Option<usize> {
    // The library takes a cut between blocks for the end, and prepares megabytes for each frame.
    let flags = usize::from(walk.byte(4)?);
    let mut at = 7 + (flags & 8) + 4 * (flags & 1);
    while let header @ 1.. = little(walk.get(at, 4)?) {
        require(header % (1 << 31) <= 4 << 20)?;
        at += 4 + header % (1 << 31) + (flags & 16) / 4;
    }
    let reader = lz4_flex::frame::FrameDecoder::new(walk.rest(0)?);
    let end = read_through(walk, reader, |reader| reader.get_ref())?;
    (end == at + 4 + (flags & 4)).then(|| after_skippable_frames(walk, end))
}

pub(super) fn xz(walk: &mut Walk) -> Option<usize> {
    with_liblzma(walk, Stream::new_stream_decoder(lzma_memory(walk), 0).ok()?)
}

/// It has no signature and no checksum, so its header must be one that tools write.
pub(super) fn lzma(walk: &mut Walk) -> Option<usize> {
    let header = walk.get(0, 18)?;
    let (window, size) = (little(&header[1..5]), &header[5..13]);
    let is_round = window.is_power_of_two() || (window % 3 == 0 && (window / 3).is_power_of_two());
    // Zeros would decode to as many zeros as the size asks for.
    let starts_well = header[13] == 0 && header[14..] != [0; 4];
    require(
        is_round
            && starts_well
            && (size == [0xff; 8] || (1..1 << 38).contains(&(little(size) as u64))),
    )?;
    with_liblzma(walk, Stream::new_lzma_decoder(lzma_memory(walk)).ok()?)
}

fn with_liblzma(walk: &mut Walk, mut stream: Stream) -> Option<usize> {
    decoded(walk, |rest, out| {
        let (read, given) = (stream.total_in(), stream.total_out());
        let status = stream.process(rest, out, Action::Run);
        *rest = &rest[(stream.total_in() - read) as usize..];
        Some(((stream.total_out() - given) as usize, status.ok()? == lzma::Status::StreamEnd))
    })
}

/// The marks of its blocks, at any bit, up to an end mark with the sum of their checksums. Decoding
/// would be slow, and 40 bytes can stand for 45 MB.
pub(super) fn bzip2(walk: &mut Walk) -> Option<usize> {
    const BLOCK_MARK: u64 = 0x3141_5926_5359;
    const END_MARK: u64 = 0x1772_4538_5090;
    const MAX_BLOCK_BYTES: usize = 2 << 20;
    /// The bytes that a mark has second to last, at any shift.
    const HINTS: [bool; 256] = {
        let (mut hints, mut shift) = ([false; 256], 0);
        while shift < 8 {
            hints[(BLOCK_MARK << shift >> 8) as u8 as usize] = true;
            hints[(END_MARK << shift >> 8) as u8 as usize] = true;
            shift += 1;
        }
        hints
    };
    require([BLOCK_MARK, END_MARK].contains(&(big(walk.get(4, 6)?) as u64)))?;
    let (bytes, mut sum, mut last) = (walk.rest(0)?, 0u32, 0);
    for (at, window) in bytes.windows(11).enumerate().skip(3) {
        walk.count(1);
        if !HINTS[usize::from(window[5])] {
            continue;
        }
        require(at - last < MAX_BLOCK_BYTES)?;
        let bits = window.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        for shift in 0..8 {
            let (mark, stated) =
                ((bits >> (32 + shift)) as u64 % (1 << 48), (bits >> shift) as u32);
            if mark == END_MARK {
                return (stated == sum).then_some(at + window.len());
            }
            if mark == BLOCK_MARK {
                require(at == 3 || !bytes[at - 3..].starts_with(b"BZh"))?;
                (sum, last) = (sum.rotate_left(1) ^ stated, at);
            }
        }
    }
    None
}
