//! Which rows of a piece a step is computed for.

use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::buffer::BooleanBuffer;

#[derive(Clone, PartialEq)]
pub(super) struct Selection {
    count: usize,
    /// A bit for each row of the piece.
    mask: BooleanBuffer,
}

impl From<BooleanBuffer> for Selection {
    fn from(mask: BooleanBuffer) -> Self {
        Self { count: mask.count_set_bits(), mask }
    }
}

impl Selection {
    pub fn all(rows: usize) -> Self {
        Self { count: rows, mask: BooleanBuffer::new_set(rows) }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn mask(&self) -> &BooleanBuffer {
        &self.mask
    }

    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.mask.set_indices()
    }

    /// Those of its rows that `kept`, which has a bit for each, keeps.
    pub fn narrowed(&self, kept: &BooleanBuffer) -> Self {
        if self.count == self.mask.len() {
            return kept.clone().into();
        }
        let mut mask = BooleanBufferBuilder::new(self.mask.len());
        mask.append_n(self.mask.len(), false);
        self.rows().zip(kept).for_each(|(row, is_kept)| mask.set_bit(row, is_kept));
        mask.finish().into()
    }

    pub fn without(&self, other: &Self) -> Self {
        (&self.mask & &!&other.mask).into()
    }

    pub fn with(&self, other: &Self) -> Self {
        (&self.mask | &other.mask).into()
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.count == self.mask.len()
            || (self.count >= other.count && other.without(self).count == 0)
    }

    /// Where the rows of `part` are among its own.
    pub fn places_of(&self, part: &Self) -> Vec<u32> {
        let places = self.rows().zip(0..);
        places.filter_map(|(row, place)| part.mask.value(row).then_some(place)).collect()
    }
}
