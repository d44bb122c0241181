//! Bytes of a page that stay where they are stored until a device asks for them.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};

use crate::codec::Format;
use crate::codec::cpu::Decoder;
use crate::column::grow;
use crate::snappy::block::RawBlock;
use crate::{Error, Result};

/// Enough for Snappy's length, and for Hadoop's two.
const HEAD_BYTES: usize = 8;

/// A page header holds sizes as signed 32-bit numbers.
const MAX_BYTES: usize = i32::MAX as usize;

/// A file, or a part of one that has been fetched. It displays as the file and the column.
pub trait Storage: Display + Send + Sync {
    /// Fills `into` with the file's bytes from `at` on.
    fn read(&self, at: u64, into: &mut [u8]) -> io::Result<()>;
}

/// The error for the page whose body has this byte of the file.
pub fn corrupt(storage: &dyn Storage, at: u64, cause: impl Display) -> Error {
    Error::Page(format!("{storage}: the page at byte {at} is corrupt: {cause}"))
}

/// How the pages of a column chunk are compressed.
#[derive(Debug, Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "these are Parquet's names")]
pub enum Codec {
    None,
    Snappy,
    Gzip,
    Zstd,
    Lz4,
    Lz4Raw,
}

pub(super) enum Packing {
    Plain,
    Snappy(RawBlock),
    /// With the size that the page's header declares.
    Other(Format, usize),
}

/// The CRC that a page's header has for its body, and that of the bytes so far.
#[derive(Clone, Copy)]
pub(super) struct Checksum {
    stored: u32,
    digest: Digest,
}

impl Checksum {
    pub fn new(stored: u32) -> Self {
        Self { stored, digest: Digest::new(CrcAlgorithm::Crc32IsoHdlc) }
    }

    pub fn after(mut self, bytes: &[u8]) -> Self {
        self.digest.update(bytes);
        self
    }

    pub fn verify(self) -> Result<(), String> {
        match (self.stored, self.digest.finalize() as u32) {
            (stored, found) if stored == found => Ok(()),
            (stored, found) => {
                Err(format!("its checksum is {stored:08x}, but its bytes give {found:08x}"))
            }
        }
    }
}

/// What the CPU reuses from block to block.
pub(super) struct Scratch {
    stored: Vec<u8>,
    decoder: Decoder<'static>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { stored: Vec::new(), decoder: Decoder::new(0, &[]) }
    }
}

/// The body of a page, or the part of that after its levels.
pub struct Block {
    storage: Arc<dyn Storage>,
    start: u64,
    /// Where the body starts, by which errors name the page.
    body_start: u64,
    pub(super) stored_bytes: usize,
    pub(super) packing: Packing,
    pub(super) checksum: Option<Checksum>,
}

impl Block {
    /// Reads no more than its first bytes.
    pub(super) fn new(
        storage: Arc<dyn Storage>,
        body_start: u64,
        range: Range<u64>,
        codec: Codec,
        declared_bytes: usize,
        checksum: Option<Checksum>,
    ) -> Result<Self> {
        let (start, stored_bytes) = (range.start, (range.end - range.start) as usize);
        let mut block =
            Self { storage, start, body_start, stored_bytes, packing: Packing::Plain, checksum };
        let head = || {
            let mut head = vec![0; stored_bytes.min(HEAD_BYTES)];
            block.read(0, &mut head).map(|()| head)
        };
        let other = |format| Packing::Other(format, declared_bytes);
        block.packing = match codec {
            // Some writers store nothing at all for a page that has no values.
            _ if stored_bytes == 0 => Packing::Plain,
            Codec::None => Packing::Plain,
            Codec::Snappy => match RawBlock::new(&head()?, stored_bytes) {
                Ok(snappy) if snappy.decoded_bytes() <= MAX_BYTES => Packing::Snappy(snappy),
                refused => {
                    block.read_whole(&mut Vec::new())?;
                    let too_large = || format!("it declares more than {MAX_BYTES} bytes");
                    return Err(block.corrupt(refused.err().unwrap_or_else(too_large)));
                }
            },
            Codec::Gzip => other(Format::Gzip),
            Codec::Zstd => other(Format::Zstd),
            Codec::Lz4Raw => other(Format::Lz4Raw),
            Codec::Lz4 => other(lz4_format(&head()?, stored_bytes, declared_bytes)),
        };
        Ok(block)
    }

    /// Its size once it is decompressed.
    pub fn decoded_bytes(&self) -> usize {
        match &self.packing {
            Packing::Plain => self.stored_bytes,
            Packing::Snappy(snappy) => snappy.decoded_bytes(),
            Packing::Other(_, bytes) => *bytes,
        }
    }

    #[cold]
    pub(super) fn corrupt(&self, cause: impl Display) -> Error {
        corrupt(self.storage.as_ref(), self.body_start, cause)
    }

    /// Fills `into` with its stored bytes from `offset` on.
    pub(super) fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.storage.read(self.start + offset as u64, into).map_err(|error| {
            let (storage, start) = (&self.storage, self.body_start);
            Error::Page(format!("{storage}: cannot read the page at byte {start}: {error}"))
        })
    }

    /// For its checksum after all its bytes.
    pub(super) fn verify(&self, checksum: Option<Checksum>) -> Result<()> {
        checksum.map_or(Ok(()), Checksum::verify).map_err(|cause| self.corrupt(cause))
    }

    fn read_whole(&self, buffer: &mut Vec<u8>) -> Result<()> {
        grow(buffer, self.stored_bytes.saturating_sub(buffer.len()))?;
        buffer.resize(self.stored_bytes, 0);
        self.read(0, buffer)?;
        self.verify(self.checksum.map(|checksum| checksum.after(buffer)))
    }

    /// Replaces `out` with all of it, decompressed.
    pub(super) fn decode_into(
        &self,
        Scratch { stored, decoder }: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if matches!(self.packing, Packing::Plain) {
            return self.read_whole(out);
        }
        self.read_whole(stored)?;
        out.clear();
        let Packing::Other(format, declared) = self.packing else {
            grow(out, self.decoded_bytes())?;
            return RawBlock::decode(stored, out).map_err(|cause| self.corrupt(cause));
        };
        // Writers disagree on how nothing is compressed, and readers do not look.
        if declared == 0 {
            return Ok(());
        }
        decoder.set_limit(declared);
        match decoder.decode(stored, format, out) {
            Ok(_) if out.len() == declared => Ok(()),
            Err(Error::Data { cause, offset, .. }) if !cause.starts_with("too_large") => {
                Err(self.corrupt(format_args!("{cause} (at byte {offset} of its block)")))
            }
            Ok(_) | Err(Error::Data { .. }) => Err(self
                .corrupt(format_args!("it does not give the {declared} bytes that it declares"))),
            Err(error) => Err(error),
        }
    }

    pub(super) fn decode(&self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        self.decode_into(&mut Scratch::default(), &mut out).map(|()| out)
    }
}

/// Writers have meant three things by the older of Parquet's two LZ4 codecs.
fn lz4_format(head: &[u8], stored_bytes: usize, declared_bytes: usize) -> Format {
    let Ok::<[[u8; 4]; 2], _>(words) = head.as_chunks().0.try_into() else { return Format::Lz4Raw };
    match words.map(|word| u32::from_be_bytes(word) as usize) {
        [0x0422_4d18, _] => Format::Lz4,
        [block, chunk] if block <= declared_bytes && chunk + HEAD_BYTES <= stored_bytes => {
            Format::Lz4Hadoop
        }
        _ => Format::Lz4Raw,
    }
}
