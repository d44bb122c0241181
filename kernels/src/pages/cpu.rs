//! Reads pages into arrays so small that they are still in the cache when the calls get them.

use std::mem::{replace, take};
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::NullBufferBuilder;

use super::Pages;
use super::page::{LENGTH_BYTES, NOTHING, PlainValues};
use crate::column::{bytes_array, grow};
use crate::{Error, Result};

/// An array ends before the value that would take it past either.
const ARRAY_BYTES: usize = 256 << 10;
const ARRAY_ROWS: usize = 8192;

/// Where the length of each value stands in the decoded block, and last where they all end.
fn split(values: PlainValues, decoded: &[u8], bounds: &mut Vec<u32>) -> Result<()> {
    let mut at = values.start;
    bounds.clear();
    bounds.push(at as u32);
    for _ in 0..values.count {
        let length = decoded[at..].first_chunk().ok_or_else(|| values.overrun())?;
        at += LENGTH_BYTES + u32::from_le_bytes(*length) as usize;
        if at > decoded.len() {
            return Err(values.overrun());
        }
        bounds.push(at as u32);
    }
    Ok(())
}

/// Where a picked value lies in its block. That of a NULL row is empty.
#[inline]
pub(super) fn place(bounds: &[u32], pick: u32) -> Range<usize> {
    match pick {
        NOTHING => 0..0,
        _ => bounds[pick as usize] as usize + LENGTH_BYTES..bounds[pick as usize + 1] as usize,
    }
}

/// Calls `visit` with the wanted rows of some pages, a few at a time, and their place in the column.
pub(crate) fn read(
    pages: &Pages,
    which: Range<usize>,
    mut visit: impl FnMut(Range<usize>, ArrayRef) -> Result<()>,
) -> Result<()> {
    let (mut scratch, mut plain) = (Vec::new(), (Vec::new(), Vec::new()));
    let mut packed = Packed::from_row(pages.rows(which.clone()).start);
    for page in &pages.list[which] {
        let (values, picks) = page.picks()?;
        let mut decode = |(decoded, bounds): &mut (Vec<u8>, Vec<u32>)| {
            values.block.decode_into(&mut scratch, decoded)?;
            split(values, decoded, bounds)
        };
        let (decoded, bounds) = match &page.dictionary {
            None => decode(&mut plain).map(|()| &plain)?,
            Some(dictionary) => match dictionary.decoded.get() {
                Some(entries) => entries,
                None => decode(&mut plain)
                    .map(|()| dictionary.decoded.get_or_init(|| take(&mut plain)))?,
            },
        };
        for pick in picks {
            let value = &decoded[place(bounds, pick)];
            if packed.nulls.len() == ARRAY_ROWS || packed.data.len() + value.len() > ARRAY_BYTES {
                let next = Packed::from_row(packed.rows().end);
                replace(&mut packed, next).finish(pages, &mut visit)?;
            }
            grow(&mut packed.data, value.len())?;
            packed.data.extend_from_slice(value);
            packed.offsets.push(packed.data.len() as u64);
            packed.nulls.append(pick != NOTHING);
        }
    }
    packed.finish(pages, visit)
}

/// Rows that lie end to end.
struct Packed {
    first_row: usize,
    data: Vec<u8>,
    offsets: Vec<u64>,
    nulls: NullBufferBuilder,
}

impl Packed {
    fn from_row(first_row: usize) -> Self {
        let data = Vec::with_capacity(ARRAY_BYTES);
        Self { first_row, data, offsets: vec![0], nulls: NullBufferBuilder::new(0) }
    }

    fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + self.nulls.len()
    }

    fn finish(
        mut self,
        pages: &Pages,
        mut visit: impl FnMut(Range<usize>, ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let rows = self.rows();
        if rows.is_empty() {
            return Ok(());
        }
        if let Some(error) = pages.is_text().then(|| self.bad_text(pages)).flatten() {
            return Err(error);
        }
        // A result may be a view of the array, and would keep all its room.
        if self.data.len() < self.data.capacity() / 2 {
            self.data.shrink_to_fit();
        }
        visit(rows, bytes_array(&pages.data_type, self.data, &self.offsets, self.nulls.finish())?)
    }

    fn bad_text(&self, pages: &Pages) -> Option<Error> {
        if self.data.is_ascii() {
            return None;
        }
        let is_bad = |bounds: &[u64]| {
            simdutf8::basic::from_utf8(&self.data[bounds[0] as usize..bounds[1] as usize]).is_err()
        };
        let row = self.first_row + self.offsets.windows(2).position(is_bad)?;
        Some(pages.block_of(row).corrupt("a value of a text column is not UTF-8"))
    }
}
