//! An inverted index: for each band, the ascending list of the rows that have each value there.
//!
//! A match shares a known number of the query's bands, so it is in that many of the query's lists.
//! Counting those gives every match and few other rows, and the metric then compares them. A query
//! passes over its longest lists, such as those of boilerplate, and asks for that many fewer.
//!
//! A band's hash gives a *slot*, and a *tag* that stands above the row in each entry. Bands with equal
//! hashes share a list, which can only add candidates.

mod build;
mod cpu;
mod gpu;
mod probe;

use bytemuck::{Pod, Zeroable};

pub(super) use cpu::Lists;
pub(super) use gpu::{MODULE, WINDOW_ROWS};
pub(super) use probe::Probe;

use crate::device::cuda_constant;
use crate::join::Banding;

const SOURCE: &str = include_str!("search.cu");

/// A counter is a byte, so no more lists than this are asked for.
const MAX_NEEDED: u32 = cuda_constant(SOURCE, "MAX_NEEDED") as u32;

/// With no more bands than this, the lists are mostly not worth counting.
const FEW_BANDS: u32 = cuda_constant(SOURCE, "FEW_BANDS") as u32;

/// The CPU reads this many entries of a slot at once, so the table has as many to spare.
const SHORT_ENTRIES: usize = 8;

/// Mirrored in search.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    banding: Banding,
    rows: u32,
    row_bits: u32,
    slot_bits: u32,
    tag_bits: u32,
}

impl Shape {
    fn new(banding: Banding, rows: usize) -> Self {
        // The end of a range of rows must fit as well. A slot has two to four rows, or half as many
        // if it then needs no tags.
        let row_bits = rows.ilog2() + 1;
        let slot_bits =
            if banding.bits < row_bits { banding.bits } else { row_bits.saturating_sub(2).max(1) };
        let tag_bits = (banding.bits.min(31) - slot_bits).min(31 - row_bits);
        Self { banding, rows: rows as u32, row_bits, slot_bits, tag_bits }
    }

    /// The slot, above the tag.
    #[inline(always)]
    fn key(&self, value: &[u8], band: u32) -> Option<u32> {
        self.banding
            .hash(value, band)
            .map(|hash| (hash >> (64 - self.slot_bits - self.tag_bits)) as u32)
    }

    #[inline(always)]
    fn entry(&self, key: u32, row: u32) -> u32 {
        (key & ((1 << self.tag_bits) - 1)) << self.row_bits | row
    }

    /// Where each slot starts, and where the last ends.
    fn start_words(&self) -> usize {
        (1 << self.slot_bits) + 1
    }

    fn band_words(&self) -> usize {
        self.start_words() + self.rows as usize
    }
}

pub(super) struct Index {
    shape: Shape,
    /// For each band its starts, and then its entries.
    table: Vec<u32>,
}

impl Index {
    pub fn banding(&self) -> &Banding {
        &self.shape.banding
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.table)
    }
}
