//! Writes each format as its own tool reads it.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use super::Format;
use crate::{Error, Result};

/// Hadoop's reader has a buffer of 256 KiB.
const HADOOP_BLOCK_BYTES: usize = 128 << 10;

/// The most that the format's own library reads as one block.
const MAX_LZ4_BLOCK_BYTES: usize = 0x7e00_0000;

/// A window of 4 MiB.
const BROTLI_WINDOW_BITS: u32 = 22;

/// A format's levels and its usual one, if it has any.
fn levels(format: Format) -> Option<(RangeInclusive<i64>, i64)> {
    match format {
        Format::Gzip | Format::Zlib | Format::Deflate | Format::Xz => Some((0..=9, 6)),
        Format::Zstd => Some((-7..=22, 3)),
        Format::Brotli => Some((0..=11, 6)),
        Format::Bzip2 => Some((1..=9, 9)),
        _ => None,
    }
}

/// The level that `compress` uses for a format, or why it cannot write that.
pub fn check_level(format: Format, given: Option<i64>) -> Result<i64> {
    let (name, refuse) = (format.name(), |cause| Err(Error::Argument(cause)));
    match (levels(format), given) {
        _ if format == Format::Auto => {
            refuse("the format must be named; 'auto' is for reading".into())
        }
        (None, Some(_)) => refuse(format!("'{name}' has no levels")),
        (Some((range, _)), Some(level)) if !range.contains(&level) => refuse(format!(
            "level must be from {} to {} for '{name}', got {level}",
            range.start(),
            range.end()
        )),
        (levels, _) => Ok(given.or(levels.map(|(_, usual)| usual)).unwrap_or(0)),
    }
}

pub(super) struct Encoder {
    level: Option<i64>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    snappy: snap::raw::Encoder,
}

impl Encoder {
    pub fn new(level: Option<i64>) -> Self {
        Self { level, zstd: None, snappy: snap::raw::Encoder::new() }
    }

    /// Appends the compressed value to `out`.
    pub fn encode(&mut self, value: &[u8], format: Format, out: &mut Vec<u8>) -> Result<()> {
        let level = check_level(format, self.level)?;
        let failure = |error| {
            Error::TooLarge(format!(
                "cannot write {} bytes as '{}': {error}",
                value.len(),
                format.name()
            ))
        };
        self.write(value, format, level, out).map_err(failure)
    }

    fn write(
        &mut self,
        value: &[u8],
        format: Format,
        level: i64,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        macro_rules! through {
            ($encoder:expr) => {{
                let mut encoder = $encoder;
                encoder.write_all(value)?;
                encoder.finish()?;
            }};
        }
        let deflate = || Compression::new(level as u32);
        match format {
            Format::Gzip => through!(GzEncoder::new(out, deflate())),
            Format::Zlib => through!(ZlibEncoder::new(out, deflate())),
            Format::Deflate => through!(DeflateEncoder::new(out, deflate())),
            Format::Bzip2 => {
                through!(bzip2::write::BzEncoder::new(out, bzip2::Compression::new(level as u32)))
            }
            Format::Xz => through!(liblzma::write::XzEncoder::new(out, level as u32)),
            Format::Lz4 => {
                let info = FrameInfo::new().block_size(BlockSize::Max64KB).content_checksum(true);
                through!(FrameEncoder::with_frame_info(info, out))
            }
            Format::Lz4Raw if value.len() > MAX_LZ4_BLOCK_BYTES => {
                return Err(io::Error::other("it does not fit one block"));
            }
            Format::Lz4Raw => out.extend(lz4_flex::block::compress(value)),
            Format::Lz4Hadoop if value.is_empty() => out.extend([0; 4]),
            Format::Lz4Hadoop => {
                for block in value.chunks(HADOOP_BLOCK_BYTES) {
                    let chunk = lz4_flex::block::compress(block);
                    out.extend(
                        [block.len(), chunk.len()]
                            .map(|bytes| (bytes as u32).to_be_bytes())
                            .as_flattened(),
                    );
                    out.extend(chunk);
                }
            }
            Format::Zstd => {
                if self.zstd.is_none() {
                    self.zstd
                        .insert(zstd::bulk::Compressor::new(level as i32)?)
                        .include_checksum(true)?;
                }
                out.extend(self.zstd.as_mut().expect("it was just made").compress(value)?);
            }
            Format::Brotli => {
                let mut encoder =
                    brotli::CompressorWriter::new(out, 0, level as u32, BROTLI_WINDOW_BITS);
                encoder.write_all(value)?;
                encoder.into_inner();
            }
            Format::Snappy => out.extend(self.snappy.compress_vec(value)?),
            Format::None | Format::Auto => out.extend(value),
        }
        Ok(())
    }
}
