//! Whole files that lie inside a value.
//!
//! The signature scan gives candidates, on either device. The CPU then walks each one's structure to
//! its end, and passes over the candidates inside a file that it has confirmed.

mod archives;
mod documents;
mod formats;
mod pictures;
mod programs;
mod streams;
mod walk;

use std::cmp::Reverse;
use std::iter::from_fn;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;

use crate::bytes::Places;
use crate::column::{Operand, Values, list_array, structs, text_array};
use crate::{Executor, Input, Result};
use formats::{FORMATS, Start};
use walk::Walk;

/// A candidate is not tried where this many earlier walks of its format have read. So no byte is read
/// more often than that, and time is linear whatever the value holds.
const MOST_WALKS: usize = 32;

/// A position, a length and an offset.
const ITEM_BYTES: usize = 20;

/// Where a file would start, where its signature is, and the index of its format. Of two that start
/// together, the one that reaches further comes first.
type Candidate = (usize, Reverse<usize>, usize);

struct File {
    bytes: Range<usize>,
    media_type: &'static str,
}

/// The outermost files in each value, in order, as a List of structs of `pos`, `length` and `type`.
pub fn find_files(executor: &mut Executor, input: Input) -> Result<ArrayRef> {
    let (operand, options) = (Operand::new(input)?, executor.options());
    let places = Places::find(executor, &operand, formats::signatures())?;
    let rows = operand.values.len();
    let carve_all = |values: &Values| {
        let mut walk = Walk::new(options.max_decompressed_bytes);
        let of_row = |row| {
            let marks = places.of(row).map(|(at, pattern)| (at, formats::with_signature(pattern)));
            carve(values.get(row), marks, &mut walk)
        };
        Vec::from_iter((0..rows).map(of_row))
    };
    let files = match operand.resident() {
        Some((column, _)) if column.needs_fetch() => {
            let has_candidates = |row| places.of(row).next().is_some();
            carve_all(
                &column
                    .parts(&DataType::LargeBinary, has_candidates, |_, length| 0..length)?
                    .values()?,
            )
        }
        Some((column, _)) => carve_all(&column.values()?),
        None => carve_all(&operand.values),
    };

    let bytes = |file: &File| (ITEM_BYTES + file.media_type.len()) as u64;
    options.check_output(operand.total(|value| files[value].iter().map(bytes).sum()))?;
    let all = || files.iter().flatten();
    let numbers = |of: fn(&File) -> usize| {
        Arc::new(Int64Array::from_iter_values(all().map(|file| of(file) as i64)))
    };
    let items = structs([
        ("pos", numbers(|file| file.bytes.start)),
        ("length", numbers(|file| file.bytes.len())),
        ("type", text_array(&Vec::from_iter(all().map(|file| Some(file.media_type))))?),
    ])?;
    operand.expand(list_array(items, files.iter().map(Vec::len), operand.values.nulls().cloned())?)
}

/// `marks` are the positions of signatures, ascending, each with the index of its format.
fn carve<'a>(
    value: &'a [u8],
    marks: impl Iterator<Item = (usize, usize)> + Clone,
    walk: &mut Walk<'a>,
) -> Vec<File> {
    let (mut files, mut walks) = (Vec::<File>::new(), [const { Vec::new() }; FORMATS.len()]);
    for (start, Reverse(mark), index) in candidates(value, marks) {
        let (format, reaches) = (&FORMATS[index], &mut walks[index]);
        reaches.retain(|&reach| reach > start);
        if files.last().is_some_and(|last| start < last.bytes.end) || reaches.len() == MOST_WALKS {
            continue;
        }
        walk.begin(&value[start..], mark - start);
        let length = (format.length)(walk).filter(|&length| length <= value.len() - start);
        // One that succeeds may have read far in vain too.
        reaches.push(start + walk.bytes_read());
        let Some(length) = length else { continue };
        match files.last_mut() {
            Some(last)
                if format.is_series
                    && (last.bytes.end, last.media_type) == (start, format.media_type) =>
            {
                last.bytes.end += length
            }
            _ => files.push(File { bytes: start..start + length, media_type: format.media_type }),
        }
    }
    files
}

/// In order. There may be one for every other byte, so only the rare ones that need sorting are listed.
fn candidates(
    value: &[u8],
    marks: impl Iterator<Item = (usize, usize)> + Clone,
) -> impl Iterator<Item = Candidate> {
    let before = |(mark, index): (usize, usize)| match FORMATS[index].start {
        Start::AtSignature => None,
        Start::Before(start) => Some((start(value, mark)?, Reverse(mark), index)),
    };
    let mut moved: Vec<_> = marks.clone().filter_map(before).collect();
    moved.sort_unstable_by(|a, b| b.cmp(a));
    let in_place = marks.filter(|&(_, index)| matches!(FORMATS[index].start, Start::AtSignature));
    let mut in_place = in_place.map(|(mark, index)| (mark, Reverse(mark), index)).peekable();
    from_fn(move || {
        in_place
            .next_if(|next| moved.last().is_none_or(|other| next < other))
            .or_else(|| moved.pop())
    })
}
