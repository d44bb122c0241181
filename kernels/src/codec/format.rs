use std::str::FromStr;

use crate::device::cuda_constant;
use crate::names::choose;
use crate::{Error, Result};

const fn number(name: &str) -> u8 {
    cuda_constant(include_str!("parts.cuh"), name) as u8
}

/// How a value is compressed. `docs/kafka.md` describes each.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Format {
    /// Whichever has the value's signature, or else Snappy.
    #[default]
    Auto = number("AUTO"),
    /// RFC 1952.
    Gzip = number("GZIP"),
    /// RFC 1950.
    Zlib = number("ZLIB"),
    /// RFC 1951, or zlib as HTTP allows.
    Deflate = number("DEFLATE"),
    /// RFC 8878.
    Zstd = number("ZSTD"),
    /// Frames of LZ4.
    Lz4 = number("LZ4"),
    /// One block of LZ4.
    Lz4Raw = number("LZ4_RAW"),
    /// Hadoop's codec.
    Lz4Hadoop = number("LZ4_HADOOP"),
    /// Any layout that Snappy's `auto` finds.
    Snappy,
    /// RFC 7932.
    Brotli,
    /// The files of `bzip2`.
    Bzip2,
    /// The files of `xz`.
    Xz,
    /// The value as it is.
    None,
}

const NAMES: [(&str, Format); 13] = [
    ("auto", Format::Auto),
    ("gzip", Format::Gzip),
    ("zlib", Format::Zlib),
    ("deflate", Format::Deflate),
    ("zstd", Format::Zstd),
    ("lz4", Format::Lz4),
    ("lz4_raw", Format::Lz4Raw),
    ("lz4_hadoop", Format::Lz4Hadoop),
    ("snappy", Format::Snappy),
    ("brotli", Format::Brotli),
    ("bzip2", Format::Bzip2),
    ("xz", Format::Xz),
    ("none", Format::None),
];

/// Those of HTTP's Content-Encoding.
const ALIASES: [(&str, Format); 3] =
    [("br", Format::Brotli), ("x-gzip", Format::Gzip), ("identity", Format::None)];

pub(super) const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
pub(super) const LZ4_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
pub(super) const LZ4_LEGACY_MAGIC: [u8; 4] = [0x02, 0x21, 0x4c, 0x18];
pub(super) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
pub(super) const BZIP2_MAGIC: [u8; 3] = *b"BZh";
pub(super) const XZ_MAGIC: [u8; 6] = *b"\xfd7zXZ\0";

impl Format {
    pub(super) fn name(self) -> &'static str {
        NAMES[self as usize].0
    }

    pub(super) fn numbered(number: u32) -> Option<Self> {
        NAMES.get(number as usize).map(|&(_, format)| format)
    }

    /// `Lister::by_signature` in containers.cuh does the same.
    pub(super) fn by_signature(value: &[u8]) -> Option<Self> {
        let mut rest = value;
        while let Some(length) = skippable_bytes(rest) {
            rest = rest.get(length..).unwrap_or_default();
        }
        let is_bzip2 = || {
            matches!(
                value,
                [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..]
                    | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, ..]
            )
        };
        Some(match value {
            _ if rest.starts_with(&LZ4_MAGIC) || rest.starts_with(&LZ4_LEGACY_MAGIC) => Self::Lz4,
            _ if rest.starts_with(&ZSTD_MAGIC) || rest.len() < value.len() => Self::Zstd,
            _ if value.starts_with(&GZIP_MAGIC) => Self::Gzip,
            _ if has_zlib_header(value) => Self::Zlib,
            _ if value.starts_with(&XZ_MAGIC) => Self::Xz,
            _ if is_bzip2() => Self::Bzip2,
            _ => return None,
        })
    }
}

/// The size of the frame at the start, if it is one that zstd and LZ4 skip. It may be cut off.
pub(crate) fn skippable_bytes(bytes: &[u8]) -> Option<usize> {
    let [0x50..=0x5f, 0x2a, 0x4d, 0x18, rest @ ..] = bytes else { return None };
    Some(8 + rest.first_chunk().map_or(0, |&length| u32::from_le_bytes(length) as usize))
}

/// The sizes of the fields that follow the flags of a zstd frame: the window and the dictionary
/// together, and the decoded size.
pub(crate) fn zstd_header_fields(flags: u8) -> [usize; 2] {
    let is_one_segment = usize::from(flags & 32 != 0);
    [
        1 - is_one_segment + [0, 1, 2, 4][usize::from(flags & 3)],
        [is_one_segment, 2, 4, 8][usize::from(flags >> 6)],
    ]
}

pub(super) fn has_zlib_header(value: &[u8]) -> bool {
    value.first_chunk().is_some_and(|&header| {
        header[0] & 0x8f == 8 && u16::from_be_bytes(header).is_multiple_of(31)
    })
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name.trim()));
        alias.map_or_else(|| choose("format", name.trim(), &NAMES), |&(_, format)| Ok(format))
    }
}
