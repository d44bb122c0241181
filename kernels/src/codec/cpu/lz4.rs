//! LZ4's frames, its raw blocks, and Hadoop's chunks of those.

use lz4_flex::block::{DecompressError, decompress_into, decompress_into_with_dict};
use twox_hash::XxHash32;

use super::{Decoder, Reading};
use crate::Result;
use crate::codec::format::{LZ4_LEGACY_MAGIC, LZ4_MAGIC};
use crate::column::grow;

const WINDOW_BYTES: usize = 64 << 10;
const LEGACY_BLOCK_BYTES: usize = 8 << 20;

/// A byte of a block adds no more than this to a length.
const MOST_RATIO: usize = 255;

const HAS_DICTIONARY: u8 = 1;
const HAS_CHECKSUM: u8 = 4;
const HAS_SIZE: u8 = 8;
const HAS_BLOCK_CHECKSUMS: u8 = 16;
const IS_UNLINKED: u8 = 32;

fn xxh32(bytes: &[u8]) -> u32 {
    XxHash32::oneshot(0, bytes)
}

impl Decoder<'_> {
    pub(super) fn lz4_frames(&mut self, reading: &mut Reading) -> Result<()> {
        while reading.has_frame()? {
            if !reading.rest().starts_with(&LZ4_LEGACY_MAGIC) {
                self.lz4_frame(reading)?;
                continue;
            }
            // It has no end mark. A size that no block can have is the next frame's signature.
            reading.at += LZ4_LEGACY_MAGIC.len();
            while reading
                .rest()
                .first_chunk()
                .is_some_and(|&size| u32::from_le_bytes(size) as usize <= 2 * LEGACY_BLOCK_BYTES)
            {
                let bytes = reading.number(4, "a block's size")?;
                self.lz4_block(reading, bytes as usize, LEGACY_BLOCK_BYTES, 0)?;
            }
        }
        Ok(())
    }

    pub(super) fn lz4_raw(&mut self, reading: &mut Reading) -> Result<()> {
        self.lz4_block(reading, reading.value.len(), usize::MAX, 0)
    }

    pub(super) fn lz4_hadoop(&mut self, reading: &mut Reading) -> Result<()> {
        let size = |reading: &mut Reading, what| {
            reading.number(4, what).map(|size| (size as u32).swap_bytes() as usize)
        };
        while !reading.rest().is_empty() {
            let end = size(reading, "a block's size")? + reading.out.len();
            while reading.out.len() < end {
                let bytes = size(reading, "a chunk's size")?;
                self.lz4_block(reading, bytes, end - reading.out.len(), 0)?;
            }
        }
        Ok(())
    }

    fn lz4_frame(&mut self, reading: &mut Reading) -> Result<()> {
        reading.expect(&LZ4_MAGIC)?;
        let (first, start) = (reading.at, reading.out.len());
        let &[.., flags, sizes] = reading.take(6, "a frame's header")? else {
            unreachable!("it has six bytes")
        };
        if flags & 0xc2 != 0x40 || sizes & 0xcf != 0x40 {
            return Err(reading
                .damage("corrupt", "a frame's header has an unknown version, flag or block size"));
        }
        let stated = reading.number(usize::from(flags & HAS_SIZE), "a frame's header")?;
        reading.take(4 * usize::from(flags & HAS_DICTIONARY), "a frame's header")?;
        // Kafka before 0.10 summed the signature too.
        let sums = [first + 4, first]
            .map(|from| u64::from(xxh32(&reading.value[from..reading.at]) >> 8 & 0xff));
        if !sums.contains(&reading.number(1, "a frame's header")?) {
            return Err(reading
                .damage("bad_checksum", "a frame's header has another checksum than its bytes"));
        }
        if flags & HAS_DICTIONARY != 0 {
            return Err(
                reading.damage("needs_dictionary", "a frame names one, and LZ4 is read without")
            );
        }

        let most = 1 << (8 + 2 * (sizes >> 4));
        while let header @ 1.. = reading.number(4, "a block's size")? as usize {
            let (bytes, block_start) = (header % (1 << 31), reading.at);
            if bytes > most {
                return Err(reading.damage(
                    "corrupt",
                    format!("a block has {bytes} bytes, but the most is {most}"),
                ));
            }
            let block = reading.take(bytes, "a block")?;
            if flags & HAS_BLOCK_CHECKSUMS != 0 {
                reading.verify("a block's checksum", xxh32(block))?;
            }
            if header == bytes {
                let end = std::mem::replace(&mut reading.at, block_start);
                let history = if flags & IS_UNLINKED == 0 { reading.out.len() - start } else { 0 };
                self.lz4_block(reading, bytes, most, history.min(WINDOW_BYTES))?;
                reading.at = end;
            } else {
                reading.push(block)?;
            }
        }
        let found = (reading.out.len() - start) as u64;
        if flags & HAS_SIZE != 0 && found != stated {
            return Err(reading.damage(
                "corrupt",
                format!("a frame gives {found} bytes, not the stated {stated}"),
            ));
        }
        match flags & HAS_CHECKSUM {
            0 => Ok(()),
            _ => reading.verify("a frame's checksum", xxh32(&reading.out[start..])),
        }
    }

    /// Reads a block of `bytes` that gives at most `most`, and may copy from the last `history` bytes.
    fn lz4_block(
        &mut self,
        reading: &mut Reading,
        bytes: usize,
        most: usize,
        history: usize,
    ) -> Result<()> {
        let (start, block) = (reading.at, reading.take(bytes, "a block")?);
        let possible = most.min(bytes.saturating_mul(MOST_RATIO));
        let allowed = possible.min(reading.room());
        // A block does not state its size.
        let mut room = (4 * bytes).max(self.scratch.len()).min(allowed);
        let error = loop {
            let more = room.saturating_sub(self.scratch.len());
            grow(&mut self.scratch, more)?;
            self.scratch.resize(self.scratch.len() + more, 0);
            let outcome = match history {
                0 => decompress_into(block, &mut self.scratch[..room]),
                _ => decompress_into_with_dict(
                    block,
                    &mut self.scratch[..room],
                    &reading.out[reading.out.len() - history..],
                ),
            };
            match outcome {
                Ok(length) => return reading.push(&self.scratch[..length]),
                Err(DecompressError::OutputTooSmall { expected, .. })
                    if room < allowed && expected <= allowed =>
                {
                    room = expected.max(2 * room).min(allowed);
                }
                Err(error) => break error,
            }
        };
        reading.at = start;
        Err(match error {
            DecompressError::OutputTooSmall { .. } if allowed < possible => reading.too_large(),
            DecompressError::OutputTooSmall { .. } => {
                reading.damage("corrupt", format!("a block gives more than {possible} bytes"))
            }
            DecompressError::LiteralOutOfBounds | DecompressError::ExpectedAnotherByte => {
                let kind = if bytes == reading.value.len() { "truncated" } else { "corrupt" };
                reading.damage(kind, "a block ends inside a sequence")
            }
            _ => reading.damage("corrupt", "a copy in a block reaches before its start"),
        })
    }
}
