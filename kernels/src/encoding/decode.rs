//! From any encoding to UTF-8, on the CPU.

use arrow_array::ArrayRef;
use encoding_rs::Decoder;

use super::catalog::Codec;
use super::code_page::CodePage;
use super::evidence::mark;
use super::text::TextBuilder;
use super::{Encoding, cesu};
use crate::Result;

/// Text is decoded this much at a time, so that its size is known before it is given memory.
const CHUNK_BYTES: usize = 8192;

/// No byte gives more than three, and a decoder holds back only a few from the chunk before.
const DECODED_BYTES: usize = 3 * CHUNK_BYTES + 32;

/// What becomes of a value that has a bad sequence.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BadText {
    Replace,
    Null,
}

enum Reader {
    Web(Decoder),
    Page(&'static CodePage),
    Utf32 { big_endian: bool },
}

impl Reader {
    /// Returns how much it wrote, and whether there was a bad sequence.
    fn read(&mut self, chunk: &[u8], is_last: bool, out: &mut [u8]) -> (usize, bool) {
        match self {
            Self::Web(decoder) => {
                let (_, read, written, is_bad) = decoder.decode_to_utf8(chunk, out, is_last);
                assert_eq!(read, chunk.len(), "DECODED_BYTES is room for any chunk");
                (written, is_bad)
            }
            Self::Page(page) => page.decode(chunk, out),
            Self::Utf32 { big_endian } => {
                let code = if *big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
                let (mut written, mut is_bad) = (0, false);
                for unit in chunk.chunks(4) {
                    let character = unit.try_into().ok().map(code).and_then(char::from_u32);
                    is_bad |= character.is_none();
                    let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
                    written += character.encode_utf8(&mut out[written..]).len();
                }
                (written, is_bad)
            }
        }
    }
}

/// Takes off the encoding's own mark. In UTF-16 and UTF-32 the mark also sets the byte order.
fn without_mark(value: &[u8], encoding: Encoding) -> (&[u8], Encoding) {
    let forms: &[Encoding] = match encoding {
        Encoding::UTF_16LE | Encoding::UTF_16BE => &[Encoding::UTF_16LE, Encoding::UTF_16BE],
        Encoding::UTF_32LE | Encoding::UTF_32BE => &[Encoding::UTF_32LE, Encoding::UTF_32BE],
        Encoding::UTF_8 => &[Encoding::UTF_8],
        Encoding::CESU_8 => return (without_mark(value, Encoding::UTF_8).0, encoding),
        _ if encoding.is_subset_of(Encoding::GB18030) => &[Encoding::GB18030],
        _ => &[],
    };
    let marked = forms.iter().find_map(|&form| Some((value.strip_prefix(mark(form)?)?, form)));
    marked.unwrap_or((value, encoding))
}

/// The value itself, if it already is its text in UTF-8.
fn unchanged(value: &[u8], encoding: Encoding) -> Option<&str> {
    let keeps_ascii = match encoding.codec() {
        Codec::Web(web) => web.is_ascii_compatible(),
        Codec::Dos(_) | Codec::DosWithGaps(_) | Codec::Mac(_) => true,
        Codec::Utf32 { .. } | Codec::Cp037 | Codec::Cp500 | Codec::None => false,
    };
    let is_unicode = matches!(encoding, Encoding::UTF_8 | Encoding::CESU_8);
    let may_be = is_unicode || (keeps_ascii && encoding_rs::mem::is_ascii(value));
    may_be.then(|| simdutf8::basic::from_utf8(value).ok())?
}

/// A `binary` row is NULL.
pub(super) fn decode<'a>(
    rows: impl Iterator<Item = (&'a [u8], Encoding)>,
    bad_text: BadText,
    mut text: TextBuilder,
) -> Result<ArrayRef> {
    let mut decoded = Vec::new();
    'rows: for (value, encoding) in rows {
        let (value, encoding) = without_mark(value, encoding);
        if let Some(value) = unchanged(value, encoding) {
            text.share(value)?;
            continue;
        }
        let mut reader = match (encoding.codec(), encoding.code_page()) {
            (Codec::Web(web), _) => Reader::Web(web.new_decoder_without_bom_handling()),
            (Codec::Utf32 { big_endian }, _) => Reader::Utf32 { big_endian },
            (_, Some(page)) => Reader::Page(page),
            (_, None) => {
                text.end_as_null();
                continue;
            }
        };
        decoded.resize(DECODED_BYTES, 0);
        let (mut rest, mut room) = (value, [0; 4]);
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = match encoding {
                Encoding::CESU_8 => cesu::split(rest, CHUNK_BYTES, &mut room),
                _ => rest.split_at(CHUNK_BYTES.min(rest.len())),
            };
            let (length, is_bad) = reader.read(chunk, rest.is_empty(), &mut decoded);
            if is_bad && bad_text == BadText::Null {
                text.end_as_null();
                continue 'rows;
            }
            // SAFETY: every reader writes whole characters in UTF-8.
            text.extend(unsafe { str::from_utf8_unchecked(&decoded[..length]) })?;
        }
        text.end();
    }
    Ok(text.finish())
}
