//! The formats that are carved. Each has the MIME type that `file_type` gives, if it knows one.

use std::sync::LazyLock;

use super::walk::Walk;
use super::{archives, documents, pictures, programs, streams};
use crate::bytes::{Check, Patterns};

pub(super) struct Format {
    pub media_type: &'static str,
    /// None starts with another, of any format.
    signatures: &'static [&'static [u8]],
    check: Check,
    pub start: Start,
    /// The file's length, if its structure holds. The caller checks that so many bytes are there.
    pub length: fn(&mut Walk) -> Option<usize>,
    /// Whether a file may be several of what `length` walks, one after another.
    pub is_series: bool,
}

pub(super) enum Start {
    AtSignature,
    /// Found from the value and the signature's position, in constant time.
    Before(fn(&[u8], usize) -> Option<usize>),
}

const fn format(
    media_type: &'static str,
    signatures: &'static [&'static [u8]],
    length: fn(&mut Walk) -> Option<usize>,
) -> Format {
    Format {
        media_type,
        signatures,
        check: Check::Nothing,
        start: Start::AtSignature,
        length,
        is_series: false,
    }
}

impl Format {
    const fn checked(self, check: Check) -> Self {
        Self { check, ..self }
    }

    const fn starting(self, start: fn(&[u8], usize) -> Option<usize>) -> Self {
        Self { start: Start::Before(start), ..self }
    }

    const fn in_series(self) -> Self {
        Self { is_series: true, ..self }
    }
}

pub(super) const FORMATS: [Format; 20] = [
    format("image/png", &[b"\x89PNG\r\n\x1a\n"], pictures::png),
    format("image/jpeg", &[b"\xff\xd8\xff"], pictures::jpeg).checked(Check::Jpeg),
    format("image/gif", &[b"GIF87a", b"GIF89a"], pictures::gif),
    format("application/pdf", &[b"%PDF-"], documents::pdf),
    format("application/vnd.sqlite3", &[b"SQLite format 3\0"], documents::sqlite),
    format("application/x-pem-file", &[b"-----BEGIN "], documents::pem),
    format("application/zip", &[b"PK\x05\x06"], archives::zip).starting(archives::zip_start),
    format("application/x-tar", &[b"ustar\0", b"ustar "], archives::tar)
        .starting(archives::tar_start),
    format("application/x-cpio", &[b"070701", b"070702", b"070707", b"\xc7\x71"], archives::cpio),
    format("application/x-squashfs", &[b"hsqs"], archives::squashfs),
    format("application/gzip", &[b"\x1f\x8b\x08"], streams::gzip).checked(Check::Gzip).in_series(),
    format(
        "application/zlib",
        &[b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"],
        streams::zlib,
    ),
    format("application/zstd", &[b"\x28\xb5\x2f\xfd"], streams::zstd).in_series(),
    format("application/x-lz4", &[b"\x04\x22\x4d\x18"], streams::lz4).in_series(),
    format("application/x-xz", &[b"\xfd7zXZ\0"], streams::xz).in_series(),
    // Its first bytes are only parameters: the default ones, and those that routers' firmware has.
    format("application/x-lzma", &[b"\x5d\0\0", b"\x6d\0\0"], streams::lzma),
    format("application/x-bzip2", &[b"BZh"], streams::bzip2).checked(Check::Bzip2).in_series(),
    format("application/x-uimage", &[b"\x27\x05\x19\x56"], programs::uimage),
    format("application/x-executable", &[b"\x7fELF"], programs::elf),
    format("application/vnd.microsoft.portable-executable", &[b"MZ"], programs::pe)
        .checked(Check::PortableExecutable),
];

/// All signatures in the order of their bytes, as [`Patterns`] has them, each with its format's index.
static SORTED: LazyLock<Vec<(&[u8], usize)>> = LazyLock::new(|| {
    let of_format =
        |index: usize| FORMATS[index].signatures.iter().map(move |&bytes| (bytes, index));
    let mut all: Vec<_> = (0..FORMATS.len()).flat_map(of_format).collect();
    all.sort_unstable();
    all
});

pub(super) fn signatures() -> &'static Patterns {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
        Patterns::of(
            "find_files",
            SORTED.iter().map(|&(bytes, index)| (bytes, FORMATS[index].check, String::new())),
        )
    });
    &PATTERNS
}

/// The index of the format that has this one of the [`signatures`].
pub(super) fn with_signature(pattern: usize) -> usize {
    SORTED[pattern].1
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_signature_starts_with_another() {
        assert!(super::SORTED.windows(2).all(|pair| !pair[1].0.starts_with(pair[0].0)));
    }
}
