//! Reads a page's levels and indices, which say what value each row has.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Block;
use super::delta::{self, Entry, Flaw};
use super::runs::{Exhausted, Runs};
use crate::device::cuda_constant;
use crate::{Error, Result};

/// The length that stands before a value, or before the levels of a page of version 1.
pub(super) const LENGTH_BYTES: usize = cuda_constant(include_str!("pages.cu"), "LENGTH_BYTES");

/// What a NULL row picks.
pub(super) const NOTHING: u32 = u32::MAX;

/// Where a page says which of its rows are NULL, if any can be.
pub(super) enum Levels {
    /// Version 1: at the start of its block, after their length.
    Leading,
    /// Version 2: before its block.
    Apart(Vec<u8>),
}

/// How a page without indices holds its values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Plain,
    /// DELTA_LENGTH_BYTE_ARRAY.
    Lengths,
    /// DELTA_BYTE_ARRAY.
    Prefixes,
}

/// The dictionary page of a column chunk.
pub struct Dictionary {
    pub(super) block: Block,
    pub(super) entries: usize,
    /// Its bytes and the bounds of its entries, once the CPU has needed them.
    pub(super) decoded: OnceLock<(Vec<u8>, Vec<u32>)>,
}

impl Dictionary {
    /// One whose header declares this many entries.
    pub(super) fn new(block: Block, entries: usize) -> Self {
        Self { block, entries, decoded: OnceLock::new() }
    }

    /// Its size once it is decompressed.
    pub fn bytes(&self) -> usize {
        self.block.decoded_bytes()
    }

    /// The mean size of an entry with its length.
    pub fn entry_bytes(&self) -> usize {
        (self.bytes() / self.entries.max(1)).max(LENGTH_BYTES)
    }
}

/// A data page.
pub struct Page {
    /// Its values, or its indices into the dictionary.
    pub block: Block,
    pub(super) levels: Levels,
    /// The level of a row that is not NULL.
    pub(super) max_level: u8,
    pub(super) encoding: Encoding,
    /// The dictionary, if the page has indices.
    pub dictionary: Option<Arc<Dictionary>>,
    /// The rows to read, ascending and counted from its first.
    pub wanted: Vec<Range<usize>>,
}

/// The first `count` values of a block, which begin at byte `start`.
#[derive(Clone, Copy)]
pub(super) struct PlainValues<'a> {
    pub block: &'a Block,
    pub start: usize,
    pub count: usize,
}

/// The values that some rows of a page need.
pub(super) enum Values<'a> {
    Plain(PlainValues<'a>),
    Delta(Vec<Entry>),
}

impl PlainValues<'_> {
    #[cold]
    pub fn overrun(&self) -> Error {
        let (count, bytes) = (self.count, self.block.decoded_bytes());
        self.block.corrupt(format_args!("its first {count} values do not fit its {bytes} bytes"))
    }
}

impl Page {
    pub(super) fn wanted_rows(&self) -> usize {
        self.wanted.iter().map(Range::len).sum()
    }

    /// About how many bytes of values it stands for.
    pub fn size(&self) -> usize {
        match &self.dictionary {
            Some(dictionary) => self.wanted_rows() * dictionary.entry_bytes(),
            None => self.block.decoded_bytes(),
        }
    }

    /// Whether its values repeat the start of those before, and so can be far larger than it.
    pub fn has_prefixes(&self) -> bool {
        self.encoding == Encoding::Prefixes
    }

    pub(super) fn value_block(&self) -> &Block {
        self.dictionary.as_ref().map_or(&self.block, |dictionary| &dictionary.block)
    }

    fn rows_to_read(&self) -> usize {
        self.wanted.last().map_or(0, |rows| rows.end)
    }

    /// The most device memory that the places of its values take.
    pub(super) fn places_bytes(&self) -> usize {
        let declared =
            self.dictionary.as_ref().map_or(self.rows_to_read(), |dictionary| dictionary.entries);
        match self.encoding {
            Encoding::Plain => {
                (declared.min(self.value_block().decoded_bytes() / LENGTH_BYTES) + 1)
                    * size_of::<u32>()
            }
            Encoding::Lengths => 0,
            Encoding::Prefixes => declared * size_of::<Entry>(),
        }
    }

    /// How much of its block [`Self::picks`] is likely to need, if it has no indices.
    pub(super) fn head_bytes(&self) -> usize {
        let rows = self.rows_to_read();
        let levels = if matches!(self.levels, Levels::Leading) && self.max_level > 0 {
            256 + rows / 4
        } else {
            0
        };
        levels + if self.encoding == Encoding::Plain { 0 } else { 1024 + 3 * rows }
    }

    /// The values that the wanted rows need, and for each row the number of its own or [`NOTHING`].
    /// `head` is the start of its decompressed block, and all of that if it has indices. It is `None`
    /// if it needs more of the block.
    pub(super) fn picks(&self, head: &[u8]) -> Result<Option<(Values<'_>, Vec<u32>)>> {
        let (block, bytes) = (&self.block, self.block.decoded_bytes());
        let (levels, start) = match &self.levels {
            _ if self.max_level == 0 => (None, 0),
            Levels::Apart(levels) => (Some(&levels[..]), 0),
            Levels::Leading => {
                let end = LENGTH_BYTES
                    + head.first_chunk().map_or(0, |&length| u32::from_le_bytes(length) as usize);
                if end > bytes {
                    return Err(
                        block.corrupt(format_args!("its levels need {end} bytes of its {bytes}"))
                    );
                }
                let Some(levels) = head.get(LENGTH_BYTES..end) else { return Ok(None) };
                (Some(levels), end)
            }
        };
        let (mut picks, count) = self.present(levels)?;
        let values = match (&self.dictionary, self.encoding) {
            (Some(dictionary), _) => {
                self.look_up(&head[start..], dictionary.entries, &mut picks)?;
                PlainValues { block: &dictionary.block, start: 0, count: dictionary.entries }
            }
            (None, Encoding::Plain) => PlainValues { block, start, count },
            (None, encoding) => {
                return match delta::entries(
                    head,
                    start,
                    bytes,
                    count,
                    encoding == Encoding::Prefixes,
                ) {
                    Ok(entries) => Ok(Some((Values::Delta(entries), picks))),
                    Err(Flaw::CutOff) if head.len() < bytes => Ok(None),
                    Err(Flaw::CutOff) => Err(block.corrupt("its lengths are cut off")),
                    Err(Flaw::Invalid(cause)) => Err(block.corrupt(cause)),
                };
            }
        };
        match values.start + values.count * LENGTH_BYTES <= values.block.decoded_bytes() {
            true => Ok(Some((Values::Plain(values), picks))),
            false => Err(values.overrun()),
        }
    }

    /// The same from all of its block.
    pub(super) fn picks_of_whole(&self, block: &[u8]) -> Result<(Values<'_>, Vec<u32>)> {
        Ok(self.picks(block)?.expect("there is no more of the block"))
    }

    /// Numbers the rows that are not NULL. Returns the number of each wanted row, and how many
    /// there are up to the last of those.
    fn present(&self, levels: Option<&[u8]>) -> Result<(Vec<u32>, usize)> {
        let mut picks = Vec::with_capacity(self.wanted_rows());
        let full = u32::from(self.max_level);
        let mut levels = levels.map(|levels| Runs::new(levels, full.ilog2() as usize + 1));
        let (mut row, mut present, mut highest) = (0, 0, 0);
        for rows in &self.wanted {
            for (count, is_wanted) in [(rows.start - row, false), (rows.len(), true)] {
                let mut visit = |level: u32, repeats: usize| {
                    match (is_wanted, level == full) {
                        (false, _) => {}
                        (true, false) => picks.extend(repeat_n(NOTHING, repeats)),
                        (true, true) => picks.extend(present as u32..(present + repeats) as u32),
                    }
                    present += repeats * usize::from(level == full);
                    highest = highest.max(level);
                };
                match &mut levels {
                    None => visit(full, count),
                    Some(levels) => levels
                        .take(count, visit)
                        .map_err(|Exhausted| self.block.corrupt("it has fewer levels than rows"))?,
                }
            }
            row = rows.end;
        }
        match highest <= full {
            true => Ok((picks, present)),
            false => Err(self
                .block
                .corrupt(format_args!("a row has level {highest}, but the most is {full}"))),
        }
    }

    /// Turns the number of each row's index into that index.
    fn look_up(&self, indices: &[u8], entries: usize, picks: &mut [u32]) -> Result<()> {
        let (&bits, indices) = indices.split_first().unwrap_or((&0, &[]));
        if bits > 32 {
            return Err(self.block.corrupt(format_args!("its indices have {bits} bits")));
        }
        let (mut indices, mut next) = (Runs::new(indices, bits.into()), 0);
        for pick in picks.iter_mut().filter(|pick| **pick != NOTHING) {
            let count = (*pick + 1 - next) as usize;
            next = *pick + 1;
            (indices.take(count, |index, _| *pick = index))
                .map_err(|Exhausted| self.block.corrupt("it has fewer indices than values"))?;
            if *pick as usize >= entries {
                let cause = format_args!("it uses entry {pick} of a dictionary of {entries}");
                return Err(self.block.corrupt(cause));
            }
        }
        Ok(())
    }
}
