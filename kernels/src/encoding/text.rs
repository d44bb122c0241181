//! Builds a Utf8View array whose rows may lie in the buffers of the input.

use std::mem::take;
use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{Array, ArrayRef, StringViewArray};
use arrow_buffer::{Buffer, NullBufferBuilder};

use crate::{Error, Options, Result};

/// A view holds text up to this long itself.
const INLINE_BYTES: usize = 12;

/// Arrow reads the lengths and offsets of views as signed 32-bit numbers.
const MAX_BLOCK_BYTES: usize = i32::MAX as usize;

/// New text moves on to another block after this much, which keeps reallocations small.
const FULL_BLOCK_BYTES: usize = 1 << 20;

pub(super) struct TextBuilder {
    options: Options,
    /// The input's buffers by address, each with the block that was last cut from it.
    sources: Vec<(Buffer, Option<usize>)>,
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

/// Where `text` starts in `buffer`, if it lies there.
fn offset_in(buffer: &Buffer, text: &str) -> Option<usize> {
    let offset = text.as_ptr().addr().checked_sub(buffer.as_ptr().addr())?;
    (offset + text.len() <= buffer.len()).then_some(offset)
}

impl TextBuilder {
    pub fn new(input: &dyn Array, rows: usize, options: Options) -> Self {
        let (mut sources, mut pending) = (Vec::new(), vec![input.to_data()]);
        while let Some(data) = pending.pop() {
            sources.extend(data.buffers().iter().map(|buffer| (buffer.clone(), None)));
            pending.extend_from_slice(data.child_data());
        }
        sources.sort_by_key(|(buffer, _)| buffer.as_ptr());
        Self {
            options,
            sources,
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
        if row_bytes > MAX_BLOCK_BYTES - FULL_BLOCK_BYTES {
            return Err(Error::TooLarge(format!(
                "text of {row_bytes} bytes or more does not fit Utf8View, which holds 2 GiB"
            )));
        }
        self.options.check_output(self.total_bytes + row_bytes as u64)
    }

    /// Adds a row, without a copy if it lies in the input.
    pub fn share(&mut self, text: &str) -> Result<()> {
        self.check(text.len())?;
        let place = if text.len() <= INLINE_BYTES { Some((0, 0)) } else { self.locate(text) };
        match place {
            Some((block, offset)) => {
                self.push(make_view(text.as_bytes(), block as u32, offset as u32));
            }
            None => self.extend(text).map(|()| self.end())?,
        }
        Ok(())
    }

    /// A block that holds `text`, and the offset there.
    fn locate(&mut self, text: &str) -> Option<(usize, usize)> {
        let before = self.sources.partition_point(|(buffer, _)| buffer.as_ptr() <= text.as_ptr());
        let mut nearest = self.sources[..before].iter_mut().rev();
        let ((source, block), offset) =
            nearest.find_map(|source| offset_in(&source.0, text).map(|at| (source, at)))?;
        if let Some(index) = *block
            && let Some(offset) = offset_in(&self.blocks[index], text)
        {
            return Some((index, offset));
        }
        let start = if offset + text.len() <= MAX_BLOCK_BYTES { 0 } else { offset };
        let length = MAX_BLOCK_BYTES.min(source.len() - start);
        self.blocks.push(source.slice_with_length(start, length));
        Some((*block.insert(self.blocks.len() - 1), offset - start))
    }

    /// Adds to the unfinished row.
    pub fn extend(&mut self, text: &str) -> Result<()> {
        let row_bytes = self.open.len() - self.row_start + text.len();
        self.check(row_bytes)?;
        self.open.try_reserve(text.len()).map_err(|_| {
            Error::TooLarge(format!("there is no memory for text of {row_bytes} bytes"))
        })?;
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
