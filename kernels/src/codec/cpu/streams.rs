//! Brotli, bzip2 and xz, whose libraries read a stream into a small buffer.

use brotli::enc::StandardAlloc;
use brotli::{BrotliDecompressStream, BrotliResult, BrotliState};
use liblzma::stream::{self as lzma, Action};

use super::Reading;
use crate::codec::format::{BZIP2_MAGIC, XZ_MAGIC};
use crate::{Error, Result};

const BUFFER_BYTES: usize = 64 << 10;

/// An xz stream may ask for this much more memory than it may give. Its tool's presets need 65 MiB.
pub(crate) const XZ_SPARE_BYTES: u64 = 128 << 20;

/// How many bytes a library has read and written, and whether the stream has ended.
type Step<E> = (usize, usize, Result<bool, E>);

/// Reads one stream. The inner error is the library's.
fn read_stream<E>(
    reading: &mut Reading,
    buffer: &mut Vec<u8>,
    mut step: impl FnMut(&[u8], &mut [u8]) -> Step<E>,
) -> Result<Result<(), E>> {
    buffer.resize(buffer.len().max(BUFFER_BYTES), 0);
    loop {
        let (read, written, outcome) = step(reading.rest(), &mut buffer[..BUFFER_BYTES]);
        reading.at += read;
        reading.push(&buffer[..written])?;
        match outcome {
            Ok(false) if read + written == 0 => {
                return Err(reading.damage("truncated", "the stream has no end"));
            }
            Ok(false) => {}
            ended => return Ok(ended.map(drop)),
        }
    }
}

fn invalid(reading: &Reading) -> Error {
    reading.damage("corrupt", "the stream is invalid")
}

fn wrong_checksum(reading: &Reading) -> Error {
    reading.damage("bad_checksum", "the stream has another checksum than its data")
}

pub(super) fn brotli(reading: &mut Reading, buffer: &mut Vec<u8>) -> Result<()> {
    let memory = StandardAlloc::default();
    let mut state = BrotliState::new_strict(memory, memory, memory);
    let step = |input: &[u8], out: &mut [u8]| {
        let (mut left, mut read, mut room, mut written) = (input.len(), 0, out.len(), 0);
        let outcome = match BrotliDecompressStream(
            &mut left,
            &mut read,
            input,
            &mut room,
            &mut written,
            out,
            &mut 0,
            &mut state,
        ) {
            BrotliResult::ResultFailure => Err(()),
            result => Ok(matches!(result, BrotliResult::ResultSuccess)),
        };
        (read.min(input.len()), written, outcome)
    };
    read_stream(reading, buffer, step)?.map_err(|()| invalid(reading))?;
    reading.end()
}

fn bzip2_step(stream: &mut bzip2::Decompress, input: &[u8], out: &mut [u8]) -> Step<bzip2::Error> {
    let (read, written) = (stream.total_in(), stream.total_out());
    let outcome = stream.decompress(input, out).map(|status| status == bzip2::Status::StreamEnd);
    ((stream.total_in() - read) as usize, (stream.total_out() - written) as usize, outcome)
}

pub(super) fn bzip2(reading: &mut Reading, buffer: &mut Vec<u8>) -> Result<()> {
    while !reading.rest().is_empty() {
        reading.expect(&BZIP2_MAGIC)?;
        let (start, mut stream) = (reading.at, bzip2::Decompress::new(false));
        if read_stream(reading, buffer, |input, out| bzip2_step(&mut stream, input, out))?.is_err()
        {
            let is_checksum = fails_at_a_checksum(&reading.value[start..reading.at], buffer);
            return Err(if is_checksum { wrong_checksum(reading) } else { invalid(reading) });
        }
    }
    Ok(())
}

/// The library has one error for all damage. It is a checksum if it comes with the byte that ends a
/// block, and so with output, or right after the end mark.
fn fails_at_a_checksum(read: &[u8], buffer: &mut [u8]) -> bool {
    const END_MARK: u128 = 0x1772_4538_5090;
    let (mut stream, mut at, mut has_written) = (bzip2::Decompress::new(false), 0, false);
    loop {
        let end = read.len().saturating_sub(16).max(at + 1).min(read.len());
        // A block that is complete is given before any more is read.
        let (_, pending, outcome) = bzip2_step(&mut stream, &[], buffer);
        let (taken, written, outcome) = match outcome {
            Ok(false) if pending == 0 => bzip2_step(&mut stream, &read[at..end], buffer),
            _ => (0, pending, outcome),
        };
        (at, has_written) = (at + taken, written > 0 || (has_written && taken == 0));
        if outcome != Ok(false) || taken + written == 0 {
            let last = read[at.saturating_sub(16)..at]
                .iter()
                .fold(0, |bits, &byte| bits << 8 | u128::from(byte));
            return has_written
                || (32..40).any(|shift| last >> shift & ((1 << 48) - 1) == END_MARK);
        }
    }
}

fn xz_stream(
    reading: &mut Reading,
    buffer: &mut Vec<u8>,
    flags: u32,
) -> Result<Result<(), lzma::Error>> {
    let memory = (reading.room() as u64).saturating_add(XZ_SPARE_BYTES);
    let mut stream = match lzma::Stream::new_stream_decoder(memory, flags) {
        Ok(stream) => stream,
        Err(error) => return Ok(Err(error)),
    };
    read_stream(reading, buffer, |input, out| {
        let (read, written) = (stream.total_in(), stream.total_out());
        let outcome =
            stream.process(input, out, Action::Run).map(|status| status == lzma::Status::StreamEnd);
        ((stream.total_in() - read) as usize, (stream.total_out() - written) as usize, outcome)
    })
}

pub(super) fn xz(reading: &mut Reading, buffer: &mut Vec<u8>) -> Result<()> {
    /// liblzma's LZMA_IGNORE_CHECK.
    const IGNORE_CHECK: u32 = 0x10;
    while !reading.rest().is_empty() {
        reading.expect(&XZ_MAGIC)?;
        let (start, filled) = (reading.at, reading.out.len());
        match xz_stream(reading, buffer, 0)? {
            Ok(()) => {}
            Err(lzma::Error::MemLimit) => return Err(reading.too_large()),
            Err(lzma::Error::Mem) => {
                return Err(Error::TooLarge("there is no memory for an xz stream's window".into()));
            }
            // The library has one error for all damage.
            Err(_) => {
                let (as_checksum, as_invalid) = (wrong_checksum(reading), invalid(reading));
                reading.at = start;
                reading.out.truncate(filled);
                let is_checksum = matches!(xz_stream(reading, buffer, IGNORE_CHECK), Ok(Ok(())));
                return Err(if is_checksum { as_checksum } else { as_invalid });
            }
        }
        while reading.rest().starts_with(&[0; 4]) {
            reading.at += 4;
        }
    }
    Ok(())
}
