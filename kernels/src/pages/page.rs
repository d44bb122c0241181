//! Reads a page's levels and indices, which say what value each row has.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Block;
use super::runs::{Exhausted, Runs};
use crate::device::cuda_constant;
use crate::{Error, Result};

/// The length that stands before a value, or before the levels of a page of version 1.
pub(super) const LENGTH_BYTES: usize = cuda_constant(include_str!("pages.cu"), "LENGTH_BYTES");

/// What a NULL row picks.
pub(super) const NOTHING: u32 = u32::MAX;

/// Where a page says which of its rows are NULL.
pub enum Levels {
    /// The column is required.
    Absent,
    /// Version 1: at the start of its block, after their length.
    Leading,
    /// Version 2: in a block of their own.
    Apart(Block),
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
    pub fn new(block: Block, entries: usize) -> Self {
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
    /// Its PLAIN values, or its indices into the dictionary.
    pub block: Block,
    /// Its definition levels.
    pub levels: Levels,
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

    pub(super) fn value_block(&self) -> &Block {
        self.dictionary.as_ref().map_or(&self.block, |dictionary| &dictionary.block)
    }

    /// The most that [`PlainValues::count`] can be.
    pub(super) fn most_values(&self) -> usize {
        let rows = self.wanted.last().map_or(0, |rows| rows.end);
        let declared = self.dictionary.as_ref().map_or(rows, |dictionary| dictionary.entries);
        declared.min(self.value_block().decoded_bytes() / LENGTH_BYTES)
    }

    /// The values that the wanted rows need, and for each row the number of its own or [`NOTHING`].
    pub(super) fn picks(&self) -> Result<(PlainValues<'_>, Vec<u32>)> {
        let (levels, start) = self.level_bytes()?;
        let (mut picks, present) = self.present(levels.as_deref())?;
        let values = match &self.dictionary {
            None => PlainValues { block: &self.block, start, count: present },
            Some(dictionary) => {
                self.look_up(&self.block.decode()?[start..], dictionary.entries, &mut picks)?;
                PlainValues { block: &dictionary.block, start: 0, count: dictionary.entries }
            }
        };
        match values.start + values.count * LENGTH_BYTES <= values.block.decoded_bytes() {
            true => Ok((values, picks)),
            false => Err(values.overrun()),
        }
    }

    /// The levels, and where the rest of the block starts.
    fn level_bytes(&self) -> Result<(Option<Vec<u8>>, usize)> {
        Ok(match &self.levels {
            Levels::Absent => (None, 0),
            Levels::Apart(block) => (Some(block.decode()?), 0),
            Levels::Leading => {
                let length: u32 = bytemuck::pod_read_unaligned(&self.block.first(LENGTH_BYTES)?);
                let end = LENGTH_BYTES + u32::from_le(length) as usize;
                (Some(self.block.first(end)?.split_off(LENGTH_BYTES)), end)
            }
        })
    }

    /// Numbers the rows that are not NULL. Returns the number of each wanted row, and how many
    /// there are up to the last of those.
    fn present(&self, levels: Option<&[u8]>) -> Result<(Vec<u32>, usize)> {
        let mut picks = Vec::with_capacity(self.wanted_rows());
        let mut levels = levels.map(|levels| Runs::new(levels, 1));
        let (mut row, mut present, mut highest) = (0, 0, 0);
        for rows in &self.wanted {
            for (count, is_wanted) in [(rows.start - row, false), (rows.len(), true)] {
                let mut visit = |level: u32, repeats: usize| {
                    match (is_wanted, level) {
                        (false, _) => {}
                        (true, 0) => picks.extend(repeat_n(NOTHING, repeats)),
                        (true, _) => picks.extend(present as u32..(present + repeats) as u32),
                    }
                    present += repeats * usize::from(level > 0);
                    highest = highest.max(level);
                };
                match &mut levels {
                    None => visit(1, count),
                    Some(levels) => levels
                        .take(count, visit)
                        .map_err(|Exhausted| self.block.corrupt("it has fewer levels than rows"))?,
                }
            }
            row = rows.end;
        }
        match highest {
            0 | 1 => Ok((picks, present)),
            _ => {
                Err(self.block.corrupt(format_args!("a row of a flat column has level {highest}")))
            }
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
