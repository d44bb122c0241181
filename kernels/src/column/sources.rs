//! Views of bytes that lie in the buffers of an input, so that a result need not copy them.

use arrow_array::Array;
use arrow_array::builder::make_view;
use arrow_buffer::Buffer;

/// A view holds a value up to this long itself.
pub(crate) const INLINE_BYTES: usize = 12;

pub(crate) const MAX_BLOCK_BYTES: usize = super::output::MAX_OFFSET as usize;

/// An array's buffers by address, each with the block that was last cut from it.
pub(crate) struct Sources(Vec<(Buffer, Option<usize>)>);

/// Where `part` starts in `buffer`, if it lies there.
fn offset_in(buffer: &Buffer, part: &[u8]) -> Option<usize> {
    let offset = part.as_ptr().addr().checked_sub(buffer.as_ptr().addr())?;
    (offset + part.len() <= buffer.len()).then_some(offset)
}

impl Sources {
    pub fn new(input: &dyn Array) -> Self {
        let (mut buffers, mut pending) = (Vec::new(), vec![input.to_data()]);
        while let Some(data) = pending.pop() {
            buffers.extend_from_slice(data.buffers());
            pending.extend_from_slice(data.child_data());
        }
        Self::of_buffers(buffers)
    }

    pub fn of_buffers(mut buffers: Vec<Buffer>) -> Self {
        buffers.sort_by_key(Buffer::as_ptr);
        Self(buffers.into_iter().map(|buffer| (buffer, None)).collect())
    }

    /// A view of `part`, which has at most [`MAX_BLOCK_BYTES`], unless it would need a copy. It
    /// refers to one of `blocks`, which are the same in every call.
    #[inline]
    pub fn view(&mut self, part: &[u8], blocks: &mut Vec<Buffer>) -> Option<u128> {
        let is_inline = part.len() <= INLINE_BYTES;
        let (block, offset) = if is_inline { (0, 0) } else { self.locate(part, blocks)? };
        Some(make_view(part, block as u32, offset as u32))
    }

    fn locate(&mut self, part: &[u8], blocks: &mut Vec<Buffer>) -> Option<(usize, usize)> {
        let before = self.0.partition_point(|(buffer, _)| buffer.as_ptr() <= part.as_ptr());
        let mut nearest = self.0[..before].iter_mut().rev();
        let ((source, block), offset) =
            nearest.find_map(|source| offset_in(&source.0, part).map(|at| (source, at)))?;
        if let Some(index) = *block
            && let Some(offset) = offset_in(&blocks[index], part)
        {
            return Some((index, offset));
        }
        let start = if offset + part.len() <= MAX_BLOCK_BYTES { 0 } else { offset };
        let length = MAX_BLOCK_BYTES.min(source.len() - start);
        blocks.push(source.slice_with_length(start, length));
        Some((*block.insert(blocks.len() - 1), offset - start))
    }
}
