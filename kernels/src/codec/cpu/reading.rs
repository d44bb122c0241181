//! One value on its way to the output, and what can be wrong with it. Each message starts with the name
//! of its kind, which users match on.

use std::fmt::Display;

use crate::codec::format::{Format, skippable_bytes};
use crate::column::grow;
use crate::fields::little_endian;
use crate::{Error, Result};

pub(super) struct Reading<'a> {
    pub value: &'a [u8],
    pub at: usize,
    pub out: &'a mut Vec<u8>,
    format: Format,
    /// Where its bytes start in `out`, and how many they may be.
    start: usize,
    limit: usize,
}

impl<'a> Reading<'a> {
    pub fn new(value: &'a [u8], format: Format, limit: usize, out: &'a mut Vec<u8>) -> Self {
        Self { value, at: 0, start: out.len(), out, format, limit }
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.value[self.at..]
    }

    #[cold]
    pub fn damage(&self, kind: &str, cause: impl Display) -> Error {
        let cause = match self.format {
            Format::Auto => format!("{kind}: {cause}"),
            format => format!("{kind}: {cause}, read as '{}'", format.name()),
        };
        Error::data(self.value, self.at, cause)
    }

    pub fn take(&mut self, bytes: usize, what: &str) -> Result<&'a [u8]> {
        let left = self.rest().len();
        let cut =
            || self.damage("truncated", format!("{what} needs {bytes} bytes, but {left} are left"));
        let taken = self.rest().get(..bytes).ok_or_else(cut)?;
        self.at += bytes;
        Ok(taken)
    }

    /// A little-endian one of up to eight bytes.
    pub fn number(&mut self, bytes: usize, what: &str) -> Result<u64> {
        self.take(bytes, what).map(little_endian)
    }

    /// Reads a checksum of four bytes, which must be this one.
    pub fn verify(&mut self, what: &str, computed: u32) -> Result<()> {
        let stored = self.number(4, what)?;
        if stored == u64::from(computed) {
            return Ok(());
        }
        self.at -= 4;
        Err(self.damage(
            "bad_checksum",
            format!("{what} is {stored:08x}, but the data gives {computed:08x}"),
        ))
    }

    /// Passes the frames that zstd and LZ4 skip, and says whether anything follows.
    pub fn has_frame(&mut self) -> Result<bool> {
        while let Some(bytes) = skippable_bytes(self.rest()) {
            self.take(bytes, "a skippable frame")?;
        }
        Ok(!self.rest().is_empty())
    }

    /// The next member must start with this.
    pub fn expect(&self, signature: &[u8]) -> Result<()> {
        match self.rest() {
            rest if rest.starts_with(signature) => Ok(()),
            rest if signature.starts_with(rest) => {
                Err(self.damage("truncated", "a signature is cut off"))
            }
            _ if self.at > 0 => self.end(),
            _ => Err(self.damage("corrupt", "the signature is missing")),
        }
    }

    pub fn end(&self) -> Result<()> {
        match self.rest().len() {
            0 => Ok(()),
            left => Err(self.damage("trailing_data", format!("{left} bytes follow the end"))),
        }
    }

    /// How many more bytes it may give.
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.out.len() - self.start)
    }

    pub fn too_large(&self) -> Error {
        // How far a library has come by then depends on the room that it was given.
        let cause = format!(
            "too_large: it gives more than max_decompressed_bytes, which is {}",
            self.limit
        );
        Error::data(self.value, 0, cause)
    }

    /// Fails if it is past its limit with `more` bytes.
    pub fn check_size(&self, more: usize) -> Result<()> {
        match (self.out.len() - self.start).saturating_add(more) > self.limit {
            true => Err(self.too_large()),
            false => Ok(()),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.check_size(bytes.len())?;
        grow(self.out, bytes.len())?;
        self.out.extend_from_slice(bytes);
        Ok(())
    }
}
