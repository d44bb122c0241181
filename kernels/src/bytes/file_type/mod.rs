//! Names a format by the signatures of the `file-format` crate. Those are fixed bytes in fixed
//! places, so the formats that need a little parsing are recognized here.

#[cfg(feature = "magic")]
mod magic;
mod starts;

use std::ops::Range;
use std::str::FromStr;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use file_format::FileFormat;
use memchr::memmem;

use crate::codec::skippable_bytes;
use crate::column::{Column, Operand, text_array};
use crate::names::choose;
use crate::{Error, Executor, Input, Result};

/// As much of a script's first line as Linux reads.
const MAX_SHEBANG_BYTES: usize = 256;

/// Room for a licence and some entities before the root element. The crate's signatures reach
/// further.
const MAX_PROLOG_BYTES: usize = 32 << 10;

const MAX_SKIPPED_FRAMES: usize = 64;
const MAX_PACKETS: usize = 8;

/// Every signature of the crate lies in one of these, which is why its version is pinned.
const WINDOWS: [Range<usize>; 5] = [0..336, 1080..1084, 32752..32774, 34817..34822, 36865..36870];

/// Each value's MIME type from its leading bytes, as Utf8. It is `application/octet-stream` for a
/// value that is empty or unknown.
pub fn file_type(executor: &mut Executor, array: &dyn Array) -> Result<ArrayRef> {
    by_signatures(executor, array.into())
}

/// How a type is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// As [`file_type`] does.
    Signature,
    /// By the rules of the program `file`.
    #[cfg(feature = "magic")]
    Magic,
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        #[cfg(feature = "magic")]
        let magic = Some(Self::Magic);
        #[cfg(not(feature = "magic"))]
        let magic = None;
        let method =
            choose("method", name, &[("signature", Some(Self::Signature)), ("magic", magic)])?;
        method.ok_or_else(|| {
            Error::Argument("the method 'magic' needs the cargo feature magic".into())
        })
    }
}

/// Each value's MIME type, as Utf8.
pub fn file_types(executor: &mut Executor, input: Input, method: Method) -> Result<ArrayRef> {
    match method {
        Method::Signature => by_signatures(executor, input),
        #[cfg(feature = "magic")]
        Method::Magic => magic::by_rules(executor, input.array()?),
    }
}

/// Of a column on the GPU, it fetches only what it reads.
fn by_signatures(executor: &mut Executor, input: Input) -> Result<ArrayRef> {
    let operand = Operand::new(input)?;
    let (values, rows) = (&operand.values, 0..operand.values.len());
    let formats = executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        Ok::<Vec<_>, Error>(match operand.resident() {
            Some((column, _)) if column.needs_fetch() => formats_by_parts(column)?,
            Some((column, _)) => column.values()?.iter(rows).map(format_of).collect(),
            None => values.iter(rows).map(format_of).collect(),
        })
    })?;
    let name = |(row, format)| values.is_valid(row).then(|| FileFormat::media_type(format));
    operand.expand(text_array(&formats.iter().enumerate().map(name).collect::<Vec<_>>())?)
}

fn formats_by_parts(column: &Column) -> Result<Vec<FileFormat>> {
    let fetch = |window: &Range<usize>| {
        let part = |_, length: u64| length.min(window.start as u64)..length.min(window.end as u64);
        column.parts(&DataType::LargeBinary, |_| true, part)
    };
    // One column of all the windows takes one trip.
    let (rows, windows) = (column.rows(), WINDOWS.iter().map(fetch).collect::<Result<Vec<_>>>()?);
    let picks = (0..WINDOWS.len() as u32)
        .flat_map(|window| (0..rows as u32).map(move |row| Some((window, row))));
    let windows: Vec<_> = windows.iter().collect();
    let parts = Column::merge(&DataType::LargeBinary, &windows, &picks.collect::<Vec<_>>())?;
    let parts = parts.values()?;
    let needs_all: Vec<_> = parts.iter(0..rows).map(is_read_further).collect();
    let whole =
        column.parts(&DataType::LargeBinary, |row| needs_all[row], |_, length| 0..length)?;
    let (whole, offsets) = (whole.values()?, column.offsets()?);

    let mut sparse = vec![0; WINDOWS[WINDOWS.len() - 1].end];
    let format = |row: usize| {
        if needs_all[row] {
            return format_of(whole.get(row));
        }
        for (place, window) in WINDOWS.iter().enumerate() {
            let part = parts.get(place * rows + row);
            sparse[window.start..][..part.len()].copy_from_slice(part);
        }
        format_of(prefix(&sparse, (offsets[row + 1] - offsets[row]) as usize))
    };
    Ok((0..column.rows()).map(format).collect())
}

/// Whether a value with this first window may be parsed beyond the windows.
fn is_read_further(head: &[u8]) -> bool {
    let markup = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    let has_packet =
        |at: usize, size: usize| [head.get(at), head.get(at + size)] == [Some(&b'G'); 2];
    let has_reader = matches!(
        head,
        [0x1a, 0x45, 0xdf, 0xa3, ..]
            | [b'M', b'Z', ..]
            | [b'Z', b'M', ..]
            | [b'I', b'D', b'3', ..]
            | [_, _, _, _, b'f', b't', b'y', b'p', ..]
            | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]
    );
    head.len() == WINDOWS[0].end
        && (has_reader
            || has_packet(0, 188)
            || has_packet(4, 192)
            || (matches!(markup, [] | [b'<', ..]) && root_element(head).is_none()))
}

fn format_of(value: &[u8]) -> FileFormat {
    use FileFormat::*;

    if let Some(format) = after_skippable_frames(value) {
        return format;
    }
    // Without its second `G`, a value can match the signatures that the crate tries later.
    let format = match by_signature(value) {
        Mpeg2TransportStream if !has_packets(value, 188) => by_signature(&value[..188]),
        BdavMpeg2TransportStream if !has_packets(&value[4..], 192) => format_of(&value[..196]),
        format => format,
    };
    match format {
        ArbitraryBinaryData | ExtensibleMarkupLanguage if is_svg(value) => ScalableVectorGraphics,
        ArbitraryBinaryData => script(value).unwrap_or(ArbitraryBinaryData),
        format => format,
    }
}

/// The crate clears a buffer of 36 KB for each value, which takes longer than the rest of most queries.
fn by_signature(value: &[u8]) -> FileFormat {
    match starts::may_have_signature(value) {
        true => FileFormat::from_bytes(value),
        false => FileFormat::ArbitraryBinaryData,
    }
}

fn prefix(value: &[u8], most: usize) -> &[u8] {
    &value[..value.len().min(most)]
}

/// Zstandard and LZ4 share their skippable frames, so the first other frame tells which it is.
fn after_skippable_frames(mut rest: &[u8]) -> Option<FileFormat> {
    for _ in 0..MAX_SKIPPED_FRAMES {
        rest = rest.get(skippable_bytes(rest)?..)?;
        match rest {
            [0x28, 0xb5, 0x2f, 0xfd, ..] => return Some(FileFormat::Zstandard),
            [0x04, 0x22, 0x4d, 0x18, ..] => return Some(FileFormat::Lz4),
            _ => {}
        }
    }
    None
}

/// Whether the value goes on like an MPEG transport stream, whose packets each start with `G`.
fn has_packets(value: &[u8], packet_bytes: usize) -> bool {
    let headers = || value.chunks(packet_bytes).take(MAX_PACKETS).map(|packet| prefix(packet, 4));
    // Lines of equal length can all start with `G`, and a DNA sequence may be nothing else.
    let is_text = |byte: &u8| (b' '..0xff).contains(byte) || byte.is_ascii_whitespace();
    // Two packets may be chance, unless the first starts one of the tables that open a stream.
    let starts_table = matches!(value, [_, 0x40 | 0x60, ..0x20, 0x10..0x40, ..]);
    headers().all(|header| header[0] == b'G')
        && !headers().flatten().all(is_text)
        && (headers().count() > 2 || starts_table)
}

/// The language of the program that a first line with `#!` names, itself or through `env`.
fn script(value: &[u8]) -> Option<FileFormat> {
    let line = prefix(value, MAX_SHEBANG_BYTES).strip_prefix(b"#!")?;
    let line = line.split(|&byte| byte == b'\n').next()?.utf8_chunks().next()?.valid();
    let mut words = line.split_ascii_whitespace();
    let mut program = words.next()?.rsplit('/').next()?;
    while matches!(program, "env" | "busybox") {
        match words.next()? {
            "-u" | "--unset" | "-C" | "--chdir" => drop(words.next()),
            word => {
                let word = word.strip_prefix("-S").unwrap_or(word);
                if !word.is_empty() && !word.starts_with('-') && !word.contains('=') {
                    program = word.rsplit('/').next()?;
                }
            }
        }
    }
    // A version may follow the name, as in `ksh93` and `python3.12`.
    match program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-') {
        "sh" | "ash" | "bash" | "csh" | "dash" | "fish" | "hush" | "ksh" | "mksh" | "oksh"
        | "pdksh" | "posh" | "rbash" | "tcsh" | "yash" | "zsh" => Some(FileFormat::ShellScript),
        "clj" | "clojure" => Some(FileFormat::ClojureScript),
        "lua" | "luajit" => Some(FileFormat::LuaScript),
        "perl" => Some(FileFormat::PerlScript),
        "python" => Some(FileFormat::PythonScript),
        "ruby" => Some(FileFormat::RubyScript),
        "tcl" | "tclsh" | "wish" => Some(FileFormat::ToolCommandLanguageScript),
        _ => None,
    }
}

fn is_svg(value: &[u8]) -> bool {
    let is_svg = |name: &[u8]| name == b"svg" || name.ends_with(b":svg");
    root_element(prefix(value, MAX_PROLOG_BYTES)).is_some_and(is_svg)
}

/// The name of an XML document's first element.
fn root_element(value: &[u8]) -> Option<&[u8]> {
    fn after<'a>(bytes: &'a [u8], end: &[u8]) -> Option<&'a [u8]> {
        Some(&bytes[memmem::find(bytes, end)? + end.len()..])
    }

    let mut rest = value.strip_prefix(b"\xef\xbb\xbf").unwrap_or(value);
    // A DOCTYPE holds other declarations, so this counts those that are open.
    let mut depth = 0;
    loop {
        rest = match rest.trim_ascii_start() {
            [b'<', b'?', rest @ ..] => after(rest, b"?>")?,
            [b'<', b'!', b'-', b'-', rest @ ..] => after(rest, b"-->")?,
            [b'<', b'!', rest @ ..] => {
                depth += 1;
                rest
            }
            [b'<', tag @ ..] if depth == 0 => {
                let ends_name = |byte: &u8| byte.is_ascii_whitespace() || b"/>".contains(byte);
                return Some(&tag[..tag.iter().position(ends_name)?]);
            }
            [quote @ (b'"' | b'\''), rest @ ..] if depth > 0 => after(rest, &[*quote])?,
            [byte, rest @ ..] if depth > 0 => {
                depth -= usize::from(*byte == b'>');
                rest
            }
            _ => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_ruled_out_is_unknown_to_the_crate() {
        for (start, filler) in (0..=u16::MAX).flat_map(|start| [(start, 0), (start, b' ')]) {
            let value = [&start.to_be_bytes()[..], &[filler; 6]].concat();
            assert_eq!(by_signature(&value), FileFormat::from_bytes(&value), "{value:?}");
        }
    }
}
