//! Bytes of a page that stay where they are stored until a device asks for them.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::column::grow;
use crate::snappy::block::RawBlock;
use crate::{Error, Result};

/// Enough for Snappy's length, and for the levels of a page without NULLs.
const HEAD_BYTES: usize = 64;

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

/// The body of a page, or a part of that, which is plain or one raw Snappy block.
pub struct Block {
    storage: Arc<dyn Storage>,
    start: u64,
    pub(super) stored_bytes: usize,
    pub(super) snappy: Option<RawBlock>,
    head: Vec<u8>,
}

impl Block {
    /// Reads only its first bytes.
    pub fn new(storage: Arc<dyn Storage>, range: Range<u64>, is_snappy: bool) -> Result<Self> {
        let (start, stored_bytes) = (range.start, (range.end - range.start) as usize);
        let mut block = Self { storage, start, stored_bytes, snappy: None, head: Vec::new() };
        block.head = block.stored(stored_bytes.min(HEAD_BYTES))?;
        // Some writers store nothing at all for a page that has no values.
        if is_snappy && stored_bytes > 0 {
            let snappy = RawBlock::new(&block.head, stored_bytes);
            block.snappy = Some(snappy.map_err(|cause| block.corrupt(cause))?);
        }
        match block.decoded_bytes() {
            ..=MAX_BYTES => Ok(block),
            bytes => Err(block
                .corrupt(format_args!("it declares {bytes} bytes, and the most is {MAX_BYTES}"))),
        }
    }

    /// Its size once it is decompressed.
    pub fn decoded_bytes(&self) -> usize {
        self.snappy.as_ref().map_or(self.stored_bytes, RawBlock::decoded_bytes)
    }

    #[cold]
    pub(super) fn corrupt(&self, cause: impl Display) -> Error {
        corrupt(self.storage.as_ref(), self.start, cause)
    }

    /// Fills `into` with its stored bytes from `offset` on.
    pub(super) fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.storage.read(self.start + offset as u64, into).map_err(|error| {
            let (storage, start) = (&self.storage, self.start);
            Error::Page(format!("{storage}: cannot read the page at byte {start}: {error}"))
        })
    }

    fn stored(&self, bytes: usize) -> Result<Vec<u8>> {
        let mut stored = Vec::new();
        self.read_into(bytes, &mut stored).map(|()| stored)
    }

    fn read_into(&self, bytes: usize, buffer: &mut Vec<u8>) -> Result<()> {
        grow(buffer, bytes.saturating_sub(buffer.len()))?;
        buffer.resize(bytes, 0);
        self.read(0, buffer)
    }

    /// Replaces `out` with all of it, decompressed.
    pub(super) fn decode_into(&self, scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        if self.snappy.is_none() {
            return self.read_into(self.stored_bytes, out);
        }
        self.read_into(self.stored_bytes, scratch)?;
        out.clear();
        grow(out, self.decoded_bytes())?;
        RawBlock::decode(scratch, out).map_err(|cause| self.corrupt(cause))
    }

    pub(super) fn decode(&self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        self.decode_into(&mut Vec::new(), &mut out).map(|()| out)
    }

    /// Its first `bytes` once it is decompressed, which is done no further than they need.
    pub(super) fn first(&self, bytes: usize) -> Result<Vec<u8>> {
        let has = self.decoded_bytes();
        if bytes > has {
            return Err(self.corrupt(format_args!("its levels need {bytes} bytes of its {has}")));
        }
        let decode = |head: &[u8]| match &self.snappy {
            Some(snappy) => snappy.decode_head(head, bytes),
            None => head.to_vec(),
        };
        let mut first = decode(&self.head);
        if first.len() < bytes {
            let needed = self.snappy.as_ref().map_or(bytes, |snappy| snappy.head_bytes(bytes));
            first = decode(&self.stored(needed)?);
        }
        if first.len() < bytes {
            // Only damage stops it short, and the whole decoder has the words for that.
            first = self.decode()?;
        }
        first.truncate(bytes);
        Ok(first)
    }
}
