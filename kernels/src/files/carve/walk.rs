//! The bytes of a candidate, for a parser that gives up with `None`. It counts what is read, so that
//! a failure can be charged for its time.

use crc_fast::crc32_iso_hdlc;
use flate2::Decompress;

use crate::fields::{big_endian, little_endian};

pub(super) struct Walk<'a> {
    /// From the file's start to the value's end.
    bytes: &'a [u8],
    /// Where the signature is among them.
    pub mark: usize,
    read: usize,
    /// The most that a stream may decompress to.
    pub limit: u64,
    /// These two are reused, since most candidates of zlib fail sooner than they could be made.
    pub inflater: Option<Decompress>,
    pub scratch: Vec<u8>,
}

impl<'a> Walk<'a> {
    pub fn new(limit: u64) -> Self {
        Self { bytes: &[], mark: 0, read: 0, limit, inflater: None, scratch: Vec::new() }
    }

    pub fn begin(&mut self, bytes: &'a [u8], mark: usize) {
        (self.bytes, self.mark, self.read) = (bytes, mark, 0);
    }

    pub fn bytes_read(&self) -> usize {
        self.read
    }

    pub fn get(&mut self, at: usize, count: usize) -> Option<&'a [u8]> {
        let bytes = self.rest(at)?.get(..count)?;
        self.read += count;
        Some(bytes)
    }

    /// For a search or a library. The caller [counts](Self::count) what that reads.
    pub fn rest(&self, at: usize) -> Option<&'a [u8]> {
        self.bytes.get(at..)
    }

    pub fn count(&mut self, bytes: usize) {
        self.read += bytes;
    }

    pub fn byte(&mut self, at: usize) -> Option<u8> {
        Some(self.get(at, 1)?[0])
    }

    pub fn has(&mut self, at: usize, bytes: &[u8]) -> bool {
        self.get(at, bytes.len()) == Some(bytes)
    }

    /// How many bytes from `at` on pass `test`, up to `most`.
    pub fn span(&mut self, at: usize, most: usize, test: impl Fn(&u8) -> bool) -> usize {
        let count = self
            .rest(at)
            .unwrap_or_default()
            .iter()
            .take(most)
            .take_while(|byte| test(byte))
            .count();
        self.read += count;
        count
    }

    /// `end`, or the next multiple of `block` if only zeros lie before that, as tools pad a file.
    pub fn padded(&mut self, end: usize, block: usize) -> usize {
        let padding = end.next_multiple_of(block) - end;
        if self.span(end, padding, |&byte| byte == 0) == padding { end + padding } else { end }
    }
}

/// No value is as long as this, and sums of a few such numbers do not overflow.
const FAR: u64 = usize::MAX as u64 >> 8;

/// A stored number as an offset or a length.
pub(super) fn near(number: u64) -> usize {
    number.min(FAR) as usize
}

pub(super) fn little(bytes: &[u8]) -> usize {
    near(little_endian(bytes))
}

pub(super) fn big(bytes: &[u8]) -> usize {
    near(big_endian(bytes))
}

/// A number in digits, which spaces or NULs may surround.
pub(super) fn written(field: &[u8], radix: u32) -> Option<usize> {
    let digits = str::from_utf8(field).ok()?.trim_matches([' ', '\0']);
    u64::from_str_radix(digits, radix).ok().map(near)
}

pub(super) fn crc32(bytes: &[u8]) -> usize {
    crc32_iso_hdlc(bytes) as usize
}

/// Goes on with `?` only if it holds.
pub(super) fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
