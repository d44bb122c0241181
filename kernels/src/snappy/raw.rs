//! Snappy's elements: literals and copies. This plain reader defines which runs of them are valid,
//! and why the others are not.

use std::ops::Range;

use super::damage::{Cause, Damage};

pub(super) enum Element<'a> {
    Literal(&'a [u8]),
    Copy { offset: usize, length: usize },
}

/// Reads the elements in `value[body]`, which must give `declared` bytes. Calls `visit` with each
/// that has passed its checks, and with its place in the output.
pub(super) fn walk(
    value: &[u8],
    body: Range<usize>,
    declared: u64,
    visit: impl FnMut(usize, Element),
) -> Result<(), Damage> {
    walk_head(value, body, declared, u64::MAX, visit)
}

/// Like [`walk`], but content once the elements have given `head_bytes`.
pub(super) fn walk_head(
    value: &[u8],
    body: Range<usize>,
    declared: u64,
    head_bytes: u64,
    mut visit: impl FnMut(usize, Element),
) -> Result<(), Damage> {
    let (mut at, mut produced) = (body.start, 0);
    while at < body.end {
        if produced >= head_bytes {
            return Ok(());
        }
        if produced == declared {
            return Err(Cause::TrailingBytes { count: body.end - at }.at(at));
        }
        let (element, size) = element(&value[at..body.end]).map_err(|cause| cause.at(at))?;
        let length = match element {
            Element::Literal(bytes) => bytes.len(),
            Element::Copy { offset, .. } if offset == 0 || offset as u64 > produced => {
                return Err(Cause::BadOffset { offset: offset as u64, produced }.at(at));
            }
            Element::Copy { length, .. } => length,
        };
        let end = produced + length as u64;
        if end > declared {
            return Err(Cause::WrongLength { declared, produced: end }.at(at));
        }
        visit(produced as usize, element);
        (at, produced) = (at + size, end);
    }
    if produced < declared {
        return Err(Cause::WrongLength { declared, produced }.at(at));
    }
    Ok(())
}

/// The element that opens `input`, and how many bytes it takes there.
#[inline]
fn element(input: &[u8]) -> Result<(Element<'_>, usize), Cause> {
    let first = |needs: u64| {
        let has = input.len();
        input.get(..needs as usize).ok_or(Cause::Cut { what: "an element", needs, has })
    };
    let number_after_tag = |bytes: usize| {
        let digits = first(1 + bytes as u64)?[1..].iter().rev();
        Ok(digits.fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let tag = usize::from(input[0]);
    let upper = tag >> 2;
    let copy = |offset, length| Element::Copy { offset, length };
    Ok(match tag & 3 {
        0 => {
            let length_bytes = upper.saturating_sub(59);
            let last = if length_bytes == 0 { upper } else { number_after_tag(length_bytes)? };
            let whole = first(1 + length_bytes as u64 + last as u64 + 1)?;
            (Element::Literal(&whole[1 + length_bytes..]), whole.len())
        }
        1 => (copy(tag >> 5 << 8 | number_after_tag(1)?, (upper & 7) + 4), 2),
        2 => (copy(number_after_tag(2)?, upper + 1), 3),
        _ => (copy(number_after_tag(4)?, upper + 1), 5),
    })
}
