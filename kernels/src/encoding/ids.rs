//! The ids of encodings. Users store them, so an id never changes and new ones are appended.

use super::gpu::SOURCE;
use crate::device::cuda_constant;

pub(super) const ASCII: u8 = cuda_constant(SOURCE, "ASCII") as u8;
pub(super) const UTF_8: u8 = cuda_constant(SOURCE, "UTF_8") as u8;
pub(super) const UTF_16LE: u8 = cuda_constant(SOURCE, "UTF_16LE") as u8;
pub(super) const UTF_16BE: u8 = cuda_constant(SOURCE, "UTF_16BE") as u8;
pub(super) const WINDOWS_1252: u8 = cuda_constant(SOURCE, "WINDOWS_1252") as u8;
pub(super) const UTF_32LE: u8 = cuda_constant(SOURCE, "UTF_32LE") as u8;
pub(super) const UTF_32BE: u8 = cuda_constant(SOURCE, "UTF_32BE") as u8;
pub(super) const GB18030: u8 = cuda_constant(SOURCE, "GB18030") as u8;
pub(super) const ISO_2022_JP: u8 = cuda_constant(SOURCE, "ISO_2022_JP") as u8;
pub(super) const BINARY: u8 = cuda_constant(SOURCE, "BINARY") as u8;

/// Indexed by id. From 7 on, these are the legacy encodings of the WHATWG Encoding Standard, in
/// its order.
const NAMES: &[&str] = &[
    "ascii",
    "utf-8",
    "utf-16le",
    "utf-16be",
    "windows-1252",
    "utf-32le",
    "utf-32be",
    "ibm866",
    "iso-8859-2",
    "iso-8859-3",
    "iso-8859-4",
    "iso-8859-5",
    "iso-8859-6",
    "iso-8859-7",
    "iso-8859-8",
    "iso-8859-8-i",
    "iso-8859-10",
    "iso-8859-13",
    "iso-8859-14",
    "iso-8859-15",
    "iso-8859-16",
    "koi8-r",
    "koi8-u",
    "macintosh",
    "windows-874",
    "windows-1250",
    "windows-1251",
    "windows-1253",
    "windows-1254",
    "windows-1255",
    "windows-1256",
    "windows-1257",
    "windows-1258",
    "x-mac-cyrillic",
    "gbk",
    "gb18030",
    "big5",
    "euc-jp",
    "iso-2022-jp",
    "shift_jis",
    "euc-kr",
];

/// The name of the encoding with this id, if there is one.
pub fn name(id: i64) -> Option<&'static str> {
    if id == i64::from(BINARY) {
        return Some("binary");
    }
    NAMES.get(usize::try_from(id).ok()?).copied()
}
