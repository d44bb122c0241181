//! Reads pages into arrays so small that they are still in the cache when the calls get them.

use std::mem::take;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::NullBufferBuilder;

use super::Pages;
use super::block::Scratch;
use super::delta::{self, Entry};
use super::page::{LENGTH_BYTES, NOTHING, Page, PlainValues, Values};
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

/// Gives some rows of a column, a few at a time.
pub(crate) struct Reader<'a> {
    pages: &'a Pages,
    rest: Range<usize>,
    /// The page that was opened last, and the picks of its rows that are left.
    page: Option<&'a Page>,
    picks: std::vec::IntoIter<u32>,
    /// Its block and the bounds of its values, unless it has a dictionary.
    plain: (Vec<u8>, Vec<u32>),
    /// These stand for the bounds in a page with a delta encoding.
    entries: Option<Vec<Entry>>,
    scratch: Scratch,
}

impl<'a> Reader<'a> {
    pub fn new(pages: &'a Pages, rows: Range<usize>) -> Self {
        let (picks, plain, scratch) = Default::default();
        Self { pages, rest: rows, page: None, entries: None, picks, plain, scratch }
    }

    /// About how many bytes are left.
    pub fn size(&self) -> usize {
        self.pages.size(self.pages.covering(self.rest.clone()))
    }

    /// The next `rows`, or else as many as suit the cache. There must be that many left, or one.
    pub fn next(&mut self, rows: Option<usize>) -> Result<ArrayRef> {
        let mut packed = Packed::from_row(self.rest.start);
        let end = self.rest.end.min(self.rest.start + rows.unwrap_or(ARRAY_ROWS));
        let most_bytes = rows.map_or(ARRAY_BYTES, |_| usize::MAX);
        'pages: while self.rest.start < end {
            if self.picks.len() == 0 {
                self.open_page()?;
            }
            let dictionary = self.page.and_then(|page| page.dictionary.as_ref()?.decoded.get());
            let (decoded, bounds) = dictionary.unwrap_or(&self.plain);
            while let Some(&pick) = self.picks.as_slice().first().filter(|_| self.rest.start < end)
            {
                let entries = self.entries.as_deref().filter(|_| pick != NOTHING);
                let length = entries.map_or_else(
                    || place(bounds, pick).len(),
                    |entries| entries[pick as usize].length(),
                );
                let start = packed.data.len();
                if start + length > most_bytes && !packed.nulls.is_empty() {
                    break 'pages;
                }
                grow(&mut packed.data, length)?;
                match entries.map(|entries| (entries, entries[pick as usize])) {
                    None => packed.data.extend_from_slice(&decoded[place(bounds, pick)]),
                    Some((entries, Entry { start: suffix, prefix, parent, .. })) => {
                        packed.data.resize(start + prefix as usize, 0);
                        delta::write(entries, parent as usize, decoded, &mut packed.data[start..]);
                        packed.data.extend_from_slice(
                            &decoded[suffix as usize..][..length - prefix as usize],
                        );
                    }
                }
                packed.offsets.push(packed.data.len() as u64);
                packed.nulls.append(pick != NOTHING);
                self.picks.next();
                self.rest.start += 1;
            }
        }
        packed.finish(self.pages)
    }

    fn open_page(&mut self) -> Result<()> {
        let index = self.pages.covering(self.rest.clone()).start;
        let page = *self.page.insert(&self.pages.list[index]);
        page.block.decode_into(&mut self.scratch, &mut self.plain.0)?;
        let (values, mut picks) = page.picks_of_whole(&self.plain.0)?;
        picks.drain(..self.rest.start - self.pages.rows[index]);
        (self.picks, self.entries) = (picks.into_iter(), None);
        match (values, &page.dictionary) {
            (Values::Delta(entries), _) => self.entries = Some(entries),
            (Values::Plain(values), None) => split(values, &self.plain.0, &mut self.plain.1)?,
            (Values::Plain(values), Some(dictionary)) if dictionary.decoded.get().is_none() => {
                values.block.decode_into(&mut self.scratch, &mut self.plain.0)?;
                split(values, &self.plain.0, &mut self.plain.1)?;
                drop(dictionary.decoded.set(take(&mut self.plain)));
            }
            _ => {}
        }
        Ok(())
    }

    /// Reads all that is left, to find what is wrong with it.
    pub fn check(mut self) -> Result<()> {
        while !self.rest.is_empty() {
            self.next(None)?;
        }
        Ok(())
    }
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

    fn finish(mut self, pages: &Pages) -> Result<ArrayRef> {
        if let Some(error) = pages.is_text().then(|| self.bad_text(pages)).flatten() {
            return Err(error);
        }
        // A result may be a view of the array, and would keep all its room.
        if self.data.len() < self.data.capacity() / 2 {
            self.data.shrink_to_fit();
        }
        bytes_array(&pages.data_type, self.data, &self.offsets, self.nulls.finish())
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
