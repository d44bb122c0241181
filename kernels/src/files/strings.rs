//! Runs of printable characters.
//!
//! Each block of 64 bytes becomes a mask of those that can be in a string. Shifting it against itself
//! wipes out the short runs, of which binary data is full, so only the edges of the others are visited.

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;

use crate::column::{Operand, bytes_array, grow, list_array, list_items, structs};
use crate::masks::mask_of;
use crate::names::choose;
use crate::{Error, Executor, Input, Options, Result};

const BLOCK: usize = u64::BITS as usize;

/// A position and a view.
const ITEM_BYTES: u64 = 24;

/// The most bytes of a run that the mask asks for. Longer ones are few enough to measure.
const MOST_ERODED: usize = 8;

/// What a string is made of. Tab counts as printable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Characters {
    /// Printable ASCII.
    Ascii,
    /// All valid UTF-8 but control characters.
    Utf8,
    /// Printable ASCII with a zero after each byte, at any alignment.
    Utf16Le,
}

impl FromStr for Characters {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let names = [("ascii", Self::Ascii), ("utf-8", Self::Utf8), ("utf-16le", Self::Utf16Le)];
        choose("encoding", name, &names)
    }
}

/// The runs of at least `min_length` characters in each value, as a List of structs of `pos` and `text`.
pub fn find_strings(
    executor: &mut Executor,
    input: Input,
    min_length: i64,
    characters: Characters,
) -> Result<ArrayRef> {
    if min_length < 1 {
        return Err(Error::Argument(format!("min_length must be at least 1, got {min_length}")));
    }
    let (operand, options) = (Operand::new(input.array()?)?, executor.options());
    let (values, rows) = (&operand.values, 0..operand.values.len());
    let mut found = Found { options, positions: Vec::new(), ends: vec![0], text: Vec::new() };
    let counts = executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        let count = |value| {
            let before = found.positions.len();
            found.search(value, min_length as usize, characters)?;
            Ok(found.positions.len() - before)
        };
        values.iter(rows).map(count).collect::<Result<Vec<_>>>()
    })?;
    // The rows of a dictionary share their text, but not their items.
    let items = operand.total(|value| counts[value] as u64);
    options.check_output(items * ITEM_BYTES + found.text.len() as u64)?;
    list_items(items)?;
    let text = bytes_array(&DataType::Utf8View, found.text, &found.ends, None)?;
    let items = structs([("pos", Arc::new(Int64Array::from(found.positions))), ("text", text)])?;
    operand.expand(list_array(items, counts, values.nulls().cloned())?)
}

struct Found {
    options: Options,
    positions: Vec<i64>,
    ends: Vec<u64>,
    text: Vec<u8>,
}

impl Found {
    fn search(&mut self, value: &[u8], least: usize, characters: Characters) -> Result<()> {
        let is_printable = |byte: u8| (byte.wrapping_sub(b' ') < 95) | (byte == b'\t');
        match characters {
            Characters::Ascii => {
                let is_in = |[_, byte, _]: [u8; 3]| is_printable(byte);
                runs(value, least, is_in, |run| self.push(run.start, &value[run]))
            }
            Characters::Utf8 => {
                let is_in = |[_, byte, _]: [u8; 3]| is_printable(byte) | (byte >= 0x80);
                runs(value, least, is_in, |run| self.push_valid(run.start, &value[run], least))
            }
            Characters::Utf16Le => {
                let is_unit = |low, high| is_printable(low) & (high == 0);
                let is_in =
                    |[before, byte, after]: [u8; 3]| is_unit(before, byte) | is_unit(byte, after);
                let mut text = Vec::new();
                runs(value, least.saturating_mul(2), is_in, |run| {
                    text.clear();
                    text.extend(value[run.clone()].iter().step_by(2));
                    self.push(run.start, &text)
                })
            }
        }
    }

    /// Cuts a run at bad sequences and at the control characters above ASCII.
    fn push_valid(&mut self, mut at: usize, run: &[u8], least: usize) -> Result<()> {
        for chunk in run.utf8_chunks() {
            let text = chunk.valid();
            if text.len() >= least {
                for part in text.split(|c| matches!(c, '\u{80}'..='\u{9f}')) {
                    if part.chars().count() >= least {
                        self.push(
                            at + part.as_ptr().addr() - text.as_ptr().addr(),
                            part.as_bytes(),
                        )?;
                    }
                }
            }
            at += text.len() + chunk.invalid().len();
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, at: usize, text: &[u8]) -> Result<()> {
        let end = (self.text.len() + text.len()) as u64;
        self.options.check_output(self.ends.len() as u64 * ITEM_BYTES + end)?;
        grow(&mut self.text, text.len())?;
        self.text.extend_from_slice(text);
        self.positions.push(at as i64);
        self.ends.push(end);
        Ok(())
    }
}

/// Visits the runs of at least `least` bytes that pass `is_in`, which sees a byte between its
/// neighbours.
#[inline]
fn runs(
    value: &[u8],
    least: usize,
    is_in: impl Fn([u8; 3]) -> bool,
    mut visit: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<()> {
    let eroded = least.min(MOST_ERODED);
    let (mut next, mut start, mut carry) = (mask(value, 0, &is_in), None, 0);
    for block in (0..=value.len()).step_by(BLOCK) {
        let here = std::mem::replace(&mut next, mask(value, block + BLOCK, &is_in));
        let both = u128::from(next) << BLOCK | u128::from(here);
        // A bit stays where `eroded` of them in a row start.
        let long = (0..MOST_ERODED)
            .fold(!0, |long, by| long & if by < eroded { (both >> by) as u64 } else { !0 });
        let mut edges = long ^ (long << 1 | carry);
        carry = long >> (BLOCK - 1);
        while edges != 0 {
            let at = block + edges.trailing_zeros() as usize;
            edges &= edges - 1;
            match start.take().map(|start| start..at + eroded - 1) {
                None => start = Some(at),
                Some(run) if run.len() >= least => visit(run)?,
                Some(_) => {}
            }
        }
    }
    Ok(())
}

/// A bit for each byte of the block at `start`. What lies outside the value is in no string.
#[inline(always)]
fn mask(value: &[u8], start: usize, is_in: impl Fn([u8; 3]) -> bool) -> u64 {
    const DELETE: u8 = 0x7f;
    let mut padded = [DELETE; BLOCK + 2];
    let window = match value.get(start.wrapping_sub(1)..).and_then(<[u8]>::first_chunk) {
        Some(window) => window,
        None => {
            let inside = value.get(start.saturating_sub(1)..).unwrap_or_default();
            let room = &mut padded[usize::from(start == 0)..];
            let count = inside.len().min(room.len());
            room[..count].copy_from_slice(&inside[..count]);
            &padded
        }
    };
    mask_of(std::array::from_fn(|at| u8::from(is_in([window[at], window[at + 1], window[at + 2]]))))
}
