//! The built-in signatures.

use file_format::FileFormat::{self, *};

/// What must hold as well, where a magic number is so short that random bytes would be full of it.
/// signatures.cu repeats this.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Check {
    Nothing,
    /// The reserved flags are clear.
    Gzip,
    /// The marker is one that can come first: a frame, a table, an application's or a comment.
    Jpeg,
    /// A block size, and the first byte of a block or of the end.
    Bzip2,
    /// The DOS header points to a PE header.
    PortableExecutable,
}

impl Check {
    /// `rest` runs from the magic number to the end of the value.
    pub fn passes(self, rest: &[u8]) -> bool {
        match self {
            Self::Nothing => true,
            Self::Gzip => matches!(rest, [_, _, _, ..0x20, ..]),
            Self::Jpeg => matches!(rest, [_, _, _, 0xc0 | 0xc4 | 0xdb | 0xe0..=0xef | 0xfe, ..]),
            Self::Bzip2 => matches!(rest, [_, _, _, b'1'..=b'9', 0x31 | 0x17, ..]),
            Self::PortableExecutable => (rest.get(0x3c..).and_then(<[u8]>::first_chunk))
                .and_then(|pointer| rest.get(u32::from_le_bytes(*pointer) as usize..))
                .is_some_and(|header| header.starts_with(b"PE\0\0")),
        }
    }
}

/// No magic number starts with another.
pub(super) static SIGNATURES: [(&[u8], Check, FileFormat); 23] = [
    (b"\x89PNG\r\n\x1a\n", Check::Nothing, PortableNetworkGraphics),
    (b"\xff\xd8\xff", Check::Jpeg, JointPhotographicExpertsGroup),
    (b"GIF87a", Check::Nothing, GraphicsInterchangeFormat),
    (b"GIF89a", Check::Nothing, GraphicsInterchangeFormat),
    (b"%PDF-", Check::Nothing, PortableDocumentFormat),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", Check::Nothing, CompoundFileBinary),
    (b"PK\x03\x04", Check::Nothing, Zip),
    (b"\x1f\x8b\x08", Check::Gzip, Gzip),
    (b"7z\xbc\xaf\x27\x1c", Check::Nothing, SevenZip),
    (b"Rar!\x1a\x07\0", Check::Nothing, RoshalArchive),
    (b"Rar!\x1a\x07\x01\0", Check::Nothing, RoshalArchive),
    (b"MSCF\0\0\0\0", Check::Nothing, Cabinet),
    (b"\xfd7zXZ\0", Check::Nothing, Xz),
    (b"BZh", Check::Bzip2, Bzip2),
    (b"\x28\xb5\x2f\xfd", Check::Nothing, Zstandard),
    (b"\x04\x22\x4d\x18", Check::Nothing, Lz4),
    (b"\xff\x06\0\0sNaPpY", Check::Nothing, Snappy),
    (b"\x7fELF", Check::Nothing, ExecutableAndLinkableFormat),
    (b"MZ", Check::PortableExecutable, PortableExecutable),
    (b"\0asm\x01\0\0\0", Check::Nothing, WebassemblyBinary),
    (b"SQLite format 3\0", Check::Nothing, Sqlite3),
    (b"PAR1", Check::Nothing, ApacheParquet),
    (b"Obj\x01", Check::Nothing, ApacheAvro),
];
