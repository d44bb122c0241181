//! Builds a Utf8View array whose rows may lie in the buffers of the input.

use std::mem::take;
use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{Array, ArrayRef, StringViewArray};
use arrow_buffer::{Buffer, NullBufferBuilder};

use crate::column::{INLINE_BYTES, MAX_BLOCK_BYTES, Sources, grow};
use crate::{Error, Options, Result};

/// New text moves on to another block after this much, which keeps reallocations small.
const FULL_BLOCK_BYTES: usize = 1 << 20;

/// A row can start anywhere in a block that is not full.
const MAX_ROW_BYTES: usize = MAX_BLOCK_BYTES - FULL_BLOCK_BYTES;

pub(super) fn check_row_length(bytes: usize) -> Result<()> {
    if bytes > MAX_ROW_BYTES {
        return Err(Error::TooLarge(format!(
            "text of {bytes} bytes or more does not fit Utf8View, which holds {MAX_ROW_BYTES}"
        )));
    }
    Ok(())
}

pub(super) struct TextBuilder {
    options: Options,
    sources: Sources,
    views: Vec<u128>,
    nulls: NullBufferBuilder,
    blocks: Vec<Buffer>,
    /// New text, and its place among the blocks once a view refers to it.
    open: Vec<u8>,
    open_index: Option<usize>,
    /// Where the unfinished row starts in `open`.
    row_start: usize,
    /// Of the finished rows.
    total_bytes: u64,
}

impl TextBuilder {
    pub fn new(input: &dyn Array, rows: usize, options: Options) -> Self {
        Self {
            options,
            sources: Sources::new(input),
            views: Vec::with_capacity(rows),
            nulls: NullBufferBuilder::new(rows),
            blocks: Vec::new(),
            open: Vec::new(),
            open_index: None,
            row_start: 0,
            total_bytes: 0,
        }
    }

    fn check(&self, row_bytes: usize) -> Result<()> {
        check_row_length(row_bytes)?;
        self.options.check_output(self.total_bytes + row_bytes as u64)
    }

    /// Adds a row, without a copy if it lies in the input.
    pub fn share(&mut self, text: &str) -> Result<()> {
        self.check(text.len())?;
        match self.sources.view(text.as_bytes(), &mut self.blocks) {
            Some(view) => self.push(view),
            None => self.extend(text).map(|()| self.end())?,
        }
        Ok(())
    }

    /// Adds to the unfinished row.
    pub fn extend(&mut self, text: &str) -> Result<()> {
        let row_bytes = self.open.len() - self.row_start + text.len();
        self.check(row_bytes)?;
        grow(&mut self.open, text.len())?;
        self.open.extend_from_slice(text.as_bytes());
        Ok(())
    }

    pub fn end(&mut self) {
        let row = &self.open[self.row_start..];
        if row.len() <= INLINE_BYTES {
            self.push(make_view(row, 0, 0));
            return self.open.truncate(self.row_start);
        }
        let block = *self.open_index.get_or_insert_with(|| {
            self.blocks.push(Buffer::default());
            self.blocks.len() - 1
        });
        self.push(make_view(row, block as u32, self.row_start as u32));
        self.row_start = self.open.len();
        if self.row_start >= FULL_BLOCK_BYTES {
            self.close_block();
        }
    }

    /// Drops what the unfinished row has so far.
    pub fn end_as_null(&mut self) {
        self.open.truncate(self.row_start);
        self.views.push(0);
        self.nulls.append_null();
    }

    fn push(&mut self, view: u128) {
        self.total_bytes += u64::from(view as u32);
        self.views.push(view);
        self.nulls.append_non_null();
    }

    fn close_block(&mut self) {
        if let Some(index) = self.open_index.take() {
            self.open.shrink_to_fit();
            self.blocks[index] = Buffer::from_vec(take(&mut self.open));
            self.row_start = 0;
        }
    }

    pub fn finish(mut self) -> ArrayRef {
        self.close_block();
        let (views, nulls) = (self.views.into(), self.nulls.finish());
        // SAFETY: each view was made from a `str` and the place in `blocks` where that lies.
        Arc::new(unsafe { StringViewArray::new_unchecked(views, self.blocks, nulls) })
    }
}
