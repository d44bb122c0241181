use std::fmt;
use std::str::FromStr;

use crate::device::cuda_constant;
use crate::names::choose;
use crate::{Error, Result};

/// How a value is laid out. `docs/kafka.md` describes each.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Whichever of the others it has, except [`Self::Blocks`].
    #[default]
    Auto,
    /// One block, without any framing.
    Raw,
    /// The framing format of `.sz` files.
    Framed,
    /// snappy-java's stream, as in Kafka.
    Xerial,
    /// Hadoop's codec.
    Hadoop,
    /// A member of an Apple iWork document.
    Iwa,
    /// A block of an Avro file: a raw block and a CRC-32.
    Avro,
    /// The container of snappy-cuda and PIM-compression.
    Blocks,
}

const NAMES: [(&str, Format); 8] = [
    ("auto", Format::Auto),
    ("raw", Format::Raw),
    ("framed", Format::Framed),
    ("xerial", Format::Xerial),
    ("hadoop", Format::Hadoop),
    ("iwa", Format::Iwa),
    ("avro", Format::Avro),
    ("blocks", Format::Blocks),
];

pub(super) const FRAMED_MAGIC: &[u8] = b"\xff\x06\x00\x00sNaPpY";
pub(super) const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\x00";

/// The longest raw or Avro value whose decoded length is a single byte: 127 one-byte literals
/// with the widest header, and a checksum.
const MAX_TINY_BLOCK_BYTES: usize =
    cuda_constant(include_str!("container.cuh"), "MAX_TINY_BLOCK_BYTES");
const _: () = assert!(MAX_TINY_BLOCK_BYTES == 1 + 127 * 6 + 4);

impl Format {
    pub(super) fn name(self) -> &'static str {
        NAMES[self as usize].0
    }

    /// The one that `format as u8` gave, unless that is [`Self::Auto`].
    #[inline]
    pub(super) fn layout_numbered(number: u8) -> Option<Self> {
        NAMES.get(usize::from(number)).map(|(_, format)| *format).filter(|_| number > 0)
    }

    /// The layouts that `value` may have, going by its first bytes, in the order to try them.
    ///
    /// `Blocks` is never guessed, since a value can be valid both as that and as a raw block.
    #[inline]
    pub(super) fn candidates(self, value: &[u8]) -> &'static [Self] {
        use Format::*;
        match (self, value) {
            (Auto, _) if value.starts_with(FRAMED_MAGIC) => &[Framed],
            (Auto, _) if value.starts_with(XERIAL_MAGIC) => &[Xerial],
            (Auto, [0]) => &[Raw],
            (Auto, [0, 0, 0, 0, 0]) => &[Avro],
            (Auto, [0, ..]) => &[Hadoop, Iwa],
            (Auto, [..0x80, ..]) if value.len() > MAX_TINY_BLOCK_BYTES => &[Hadoop],
            (Auto, _) => &[Raw, Avro],
            _ => std::slice::from_ref(&NAMES[self as usize].1),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("format", name, &NAMES)
    }
}

/// What a value that does not decode seems to be, if its first bytes give it away.
pub(super) fn lookalike(value: &[u8]) -> Option<&'static str> {
    const SIGNATURES: [(&[u8], &str); 10] = [
        (b"PAR1", "a Parquet file, in which only the pages are compressed"),
        (b"Obj\x01", "a whole Avro file, which has to be split into its blocks first"),
        (b"\xff\x06\x00sNaPpY", "an obsolete draft of the framing format"),
        (b"snappy\x00", "the obsolete stream of snappy-in-java"),
        (b"SNZ\x01", "the obsolete format of snzip"),
        (b"\xff\x06\x00\x00S2sTwO", "an S2 stream"),
        (b"PK\x03\x04", "a ZIP archive"),
        (b"\x1f\x8b\x08", "gzip data"),
        (b"\x28\xb5\x2f\xfd", "Zstandard data"),
        (b"\x04\x22\x4d\x18", "an LZ4 frame"),
    ];
    SIGNATURES.iter().find(|(start, _)| value.starts_with(start)).map(|(_, name)| *name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_finds_its_own_name() {
        assert!(NAMES.iter().all(|(name, format)| format.name() == *name));
    }
}
