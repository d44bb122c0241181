//! Names a format by the rules of `file`, which the crate `pure-magic` applies. What that program does
//! in code of its own, and the crate does not, is added here.

use std::sync::LazyLock;

use arrow_array::{Array, ArrayRef};
use encoding_rs::{Encoding, UTF_8};
use pure_magic::MagicDb;

use super::prefix;
use crate::column::{Operand, text_array};
use crate::fields::{big_endian, little_endian};
use crate::{Executor, Result};

const UNKNOWN: &str = "application/octet-stream";
const PLAIN: &str = "text/plain";

/// As much as `file` reads to tell text from other data.
const TEXT_BYTES: usize = 64 << 10;

static RULES: LazyLock<MagicDb> =
    LazyLock::new(|| magic_db::load().expect("the crate holds its rules"));

pub(super) fn by_rules(executor: &mut Executor, array: &dyn Array) -> Result<ArrayRef> {
    let operand = Operand::new(array)?;
    let (values, rows) = (&operand.values, 0..operand.values.len());
    let names: Vec<_> = executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        rows.map(|row| values.is_valid(row).then(|| media_type(values.get(row)))).collect()
    });
    operand.expand(text_array(&names)?)
}

fn first_match(value: &[u8]) -> String {
    RULES.first_magic_slice(value, None).map_or(UNKNOWN.into(), |found| found.mime_type().into())
}

fn media_type(value: &[u8]) -> String {
    if value.len() < 2 {
        return if value.is_empty() { "inode/x-empty" } else { UNKNOWN }.into();
    }
    let found = first_match(value);
    match found.as_str() {
        UNKNOWN if value.starts_with(b"PK\x03\x04") => "application/zip".into(),
        // The crate takes most legacy encodings for binary, and any valid UTF-8 for text.
        UNKNOWN => as_text(value).map_or(found, |text| first_match(text.as_bytes())),
        PLAIN if as_text(value).is_none() => UNKNOWN.into(),
        // Its copy of the rule for a leading docstring has a type, where that of `file` has none.
        "text/x-script.python" if value.starts_with(b"\"\"\"") => PLAIN.into(),
        "application/x-sharedlib" if is_program(value) == Some(true) => {
            "application/x-pie-executable".into()
        }
        _ => found,
    }
}

/// Its start as UTF-16 if it is marked so, and else as Latin-1, unless that has control characters which
/// no text has.
fn as_text(value: &[u8]) -> Option<String> {
    let head = prefix(value, TEXT_BYTES);
    let text: String = match Encoding::for_bom(head).filter(|(encoding, _)| *encoding != UTF_8) {
        Some((encoding, _)) => encoding.decode_with_bom_removal(head).0.into(),
        None => encoding_rs::mem::decode_latin1(head).into(),
    };
    let is_text = |byte| matches!(byte, 7..=13 | 27 | b' '..=b'~' | 0x80..);
    text.bytes().all(is_text).then_some(text)
}

/// Whether a shared ELF object has the flag of a position-independent program in its dynamic segment.
fn is_program(elf: &[u8]) -> Option<bool> {
    const DYNAMIC: usize = 2;
    const FLAGS: usize = 0x6fff_fffb;
    const IS_PROGRAM: usize = 1 << 27;
    let (word, is_little) = (if *elf.get(4)? == 2 { 8 } else { 4 }, *elf.get(5)? == 1);
    let read = if is_little { little_endian } else { big_endian };
    let number =
        |bytes: &[u8], at: usize, size: usize| Some(read(bytes.get(at..at + size)?) as usize);
    let segments = elf.get(number(elf, 24 + word, word)?..)?.chunks_exact(8 + 6 * word);
    let dynamic = segments
        .take(number(elf, 32 + 3 * word, 2)?)
        .find(|entry| number(entry, 0, 4) == Some(DYNAMIC))?;
    let entries =
        elf.get(number(dynamic, word, word)?..)?.get(..number(dynamic, 4 * word, word)?)?;
    let flags =
        entries.chunks_exact(2 * word).find(|entry| number(entry, 0, word) == Some(FLAGS))?;
    Some(number(flags, word, word)? & IS_PROGRAM != 0)
}
