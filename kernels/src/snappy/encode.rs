//! Writes each layout the way that its own library does.

use super::checksum::{Crc, mask};
use super::container::MAX_CHUNK_BYTES;
use super::format::{FRAMED_MAGIC, Format, XERIAL_MAGIC};
use crate::{Error, Result};

const XERIAL_CHUNK_BYTES: usize = 32_768;
const BLOCK_BYTES: usize = 32_768;

/// Hadoop's reader has a buffer of 256 KiB, which a block of this size fits however it compresses.
const HADOOP_BLOCK_BYTES: usize = 218_422;

pub(super) fn push_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// The most for which `snap` can bound a block's size in 32 bits.
const MAX_RAW_BYTES: u64 = 3_681_400_511;

pub(super) struct Encoder {
    snap: snap::raw::Encoder,
    block: Vec<u8>,
}

impl Encoder {
    pub fn new() -> Self {
        Self { snap: snap::raw::Encoder::new(), block: Vec::new() }
    }

    /// Hands the encoded value to `write` in parts. [`Format::Auto`] writes a raw block.
    pub fn encode(
        &mut self,
        value: &[u8],
        format: Format,
        mut write: impl FnMut(&[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        let be = |number: usize| (number as u32).to_be_bytes();
        let chunk_header = |kind: u32, bytes: usize| (kind | (bytes as u32) << 8).to_le_bytes();
        match format {
            Format::Auto | Format::Raw => write(&[self.compress(value)?]),
            Format::Avro => write(&[self.compress(value)?, &Crc::Zlib.of(value).to_be_bytes()]),
            Format::Framed => {
                write(&[FRAMED_MAGIC])?;
                value.chunks(MAX_CHUNK_BYTES).try_for_each(|chunk| {
                    let block = self.compress(chunk)?;
                    let pays = block.len() < chunk.len() - chunk.len() / 8;
                    let (kind, payload) = if pays { (0, block) } else { (1, chunk) };
                    let checksum = mask(Crc::Castagnoli.of(chunk)).to_le_bytes();
                    write(&[&chunk_header(kind, 4 + payload.len()), &checksum, payload])
                })
            }
            Format::Xerial => {
                write(&[XERIAL_MAGIC, &be(1), &be(1)])?;
                value.chunks(XERIAL_CHUNK_BYTES).try_for_each(|chunk| {
                    let block = self.compress(chunk)?;
                    write(&[&be(block.len()), block])
                })
            }
            Format::Hadoop if value.is_empty() => write(&[&be(0)]),
            Format::Hadoop => value.chunks(HADOOP_BLOCK_BYTES).try_for_each(|chunk| {
                let block = self.compress(chunk)?;
                write(&[&be(chunk.len()), &be(block.len()), block])
            }),
            Format::Iwa if value.is_empty() => write(&[&chunk_header(0, 1), &[0]]),
            Format::Iwa => value.chunks(MAX_CHUNK_BYTES).try_for_each(|chunk| {
                let block = self.compress(chunk)?;
                write(&[&chunk_header(0, block.len()), block])
            }),
            Format::Blocks => {
                u32::try_from(value.len()).map_err(|_| too_long(value, u32::MAX.into()))?;
                let mut header = Vec::new();
                push_varint(&mut header, value.len());
                push_varint(&mut header, BLOCK_BYTES);
                write(&[&header])?;
                value.chunks(BLOCK_BYTES).try_for_each(|chunk| {
                    let block = self.compress(chunk)?;
                    let varint_bytes = 1 + block.iter().take_while(|&&byte| byte >= 0x80).count();
                    let elements = &block[varint_bytes..];
                    write(&[&(elements.len() as u32).to_le_bytes(), elements])
                })
            }
        }
    }

    fn compress(&mut self, bytes: &[u8]) -> Result<&[u8]> {
        let room = snap::raw::max_compress_len(bytes.len());
        if self.block.len() < room {
            self.block = vec![0; room];
        }
        let length = self
            .snap
            .compress(bytes, &mut self.block)
            .map_err(|_| too_long(bytes, MAX_RAW_BYTES))?;
        Ok(&self.block[..length])
    }
}

fn too_long(value: &[u8], most: u64) -> Error {
    let bytes = value.len();
    Error::TooLarge(format!(
        "a value of {bytes} bytes is too long for this format, which takes {most}; use 'framed'"
    ))
}
