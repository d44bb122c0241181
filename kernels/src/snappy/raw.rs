//! The raw Snappy block: a varint with the decoded length, then literals and copies. This plain
//! reader defines which blocks are valid, and why the others are not.

use std::fmt;

use crate::Error;

const MAX_VARINT_BYTES: usize = 5;

/// What is wrong with a block, and at which of its bytes.
#[derive(Debug)]
pub(super) struct Damage {
    at: usize,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    CutPreamble,
    CutElement { needs: u64, has: usize },
    BadVarint,
    BadOffset { offset: u64, produced: u64 },
    Implausible { declared: u64, body_bytes: usize },
    WrongLength { declared: u64, produced: u64 },
    TrailingBytes { count: usize },
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CutPreamble => write!(f, "truncated: the value ends inside its decoded length"),
            Self::CutElement { needs, has } => {
                write!(f, "truncated: an element needs {needs} bytes, but {has} are left")
            }
            Self::BadVarint => write!(f, "bad_varint: the decoded length does not fit 32 bits"),
            Self::BadOffset { offset, produced } => write!(
                f,
                "bad_offset: a copy reaches {offset} bytes back when {produced} are decoded"
            ),
            Self::Implausible { declared, body_bytes } => write!(
                f,
                "length_mismatch: {body_bytes} bytes cannot decode to the declared {declared}"
            ),
            Self::WrongLength { declared, produced } => write!(
                f,
                "length_mismatch: the elements give {produced} bytes, not the declared {declared}"
            ),
            Self::TrailingBytes { count } => {
                write!(f, "trailing_bytes: {count} bytes follow the complete block")
            }
        }
    }
}

impl Damage {
    pub fn into_error(self, block: &[u8]) -> Error {
        Error::data(block, self.at, self.kind.to_string())
    }
}

pub(super) struct Preamble {
    pub decoded_bytes: usize,
    body_start: usize,
}

/// Reads the decoded length, and refuses one that the block is too short to reach.
#[inline]
pub(super) fn preamble(block: &[u8]) -> Result<Preamble, Damage> {
    let mut declared = 0;
    for at in 0..MAX_VARINT_BYTES {
        let Some(&byte) = block.get(at) else {
            return Err(Damage { at, kind: Kind::CutPreamble });
        };
        declared |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 && declared <= u64::from(u32::MAX) {
            // The densest element turns 3 bytes into 64.
            let body_bytes = block.len() - (at + 1);
            if declared > 64 * body_bytes as u64 / 3 {
                return Err(Damage { at: 0, kind: Kind::Implausible { declared, body_bytes } });
            }
            return Ok(Preamble { decoded_bytes: declared as usize, body_start: at + 1 });
        }
    }
    Err(Damage { at: MAX_VARINT_BYTES - 1, kind: Kind::BadVarint })
}

pub(super) enum Element<'a> {
    Literal(&'a [u8]),
    Copy { offset: usize, length: usize },
}

pub(super) fn check(block: &[u8]) -> Result<(), Damage> {
    walk(block, |_, _| {})
}

/// Calls `visit` with each element that has passed its checks, and with its place in the output.
pub(super) fn walk(block: &[u8], mut visit: impl FnMut(usize, Element)) -> Result<(), Damage> {
    let preamble = preamble(block)?;
    let declared = preamble.decoded_bytes as u64;
    let (mut at, mut produced) = (preamble.body_start, 0);
    while at < block.len() {
        let damage = |kind| Damage { at, kind };
        if produced == declared {
            return Err(damage(Kind::TrailingBytes { count: block.len() - at }));
        }
        let (element, size) = element(&block[at..]).map_err(damage)?;
        let length = match element {
            Element::Literal(bytes) => bytes.len(),
            Element::Copy { offset, .. } if offset == 0 || offset as u64 > produced => {
                return Err(damage(Kind::BadOffset { offset: offset as u64, produced }));
            }
            Element::Copy { length, .. } => length,
        };
        let end = produced + length as u64;
        if end > declared {
            return Err(damage(Kind::WrongLength { declared, produced: end }));
        }
        visit(produced as usize, element);
        (at, produced) = (at + size, end);
    }
    if produced < declared {
        return Err(Damage { at, kind: Kind::WrongLength { declared, produced } });
    }
    Ok(())
}

/// The element that opens `input`, and how many bytes it takes there.
fn element(input: &[u8]) -> Result<(Element<'_>, usize), Kind> {
    let first = |needs: u64| {
        let has = input.len();
        input.get(..needs as usize).ok_or(Kind::CutElement { needs, has })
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
