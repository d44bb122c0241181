//! The pages of a BYTE_ARRAY column of a Parquet file that is not repeated, read as a column on either
//! device.
//!
//! The device that runs the calls decompresses the [`Block`]s in which the values lie. Levels, indices
//! and delta lengths are small, so the host reads them for both devices, and learns which value each
//! wanted row *picks*. The device then makes a column of the picked values.

mod block;
mod blocks_on_gpu;
pub(crate) mod cpu;
mod delta;
pub(crate) mod gpu;
mod header;
mod numbers;
mod page;
mod runs;

use std::ops::Range;

use arrow_schema::DataType;

pub use block::{Block, Codec, Storage, corrupt};
pub use header::{Header, Leaf};
pub use page::{Dictionary, Page};
use page::{Encoding, Levels};

use crate::column::running_total;

/// Consecutive pages, of any number of column chunks. Their wanted rows make up one column.
pub struct Pages {
    list: Vec<Page>,
    data_type: DataType,
    /// The wanted rows before each page, and last all of them.
    rows: Vec<usize>,
    /// The same for [`Page::size`].
    sizes: Vec<usize>,
}

impl Pages {
    /// The type is binary or text, with offsets or views. Text must be valid UTF-8.
    pub fn new(list: Vec<Page>, data_type: DataType) -> Self {
        let rows = running_total(list.iter().map(Page::wanted_rows));
        let sizes = running_total(list.iter().map(Page::size));
        Self { list, data_type, rows, sizes }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// The pages that have these rows.
    pub(crate) fn covering(&self, rows: Range<usize>) -> Range<usize> {
        let page = |row: usize| self.rows.partition_point(|&first| first <= row) - 1;
        if rows.is_empty() { 0..0 } else { page(rows.start)..page(rows.end - 1) + 1 }
    }

    /// Where the wanted rows of some pages are in the column.
    pub(crate) fn rows(&self, pages: Range<usize>) -> Range<usize> {
        self.rows[pages.start]..self.rows[pages.end]
    }

    /// About how many bytes of values some pages stand for.
    pub(crate) fn size(&self, pages: Range<usize>) -> usize {
        self.sizes[pages.end] - self.sizes[pages.start]
    }

    fn is_text(&self) -> bool {
        matches!(self.data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
    }

    /// The block that has the value of a row.
    fn block_of(&self, row: usize) -> &Block {
        self.list[self.covering(row..row + 1).start].value_block()
    }
}
