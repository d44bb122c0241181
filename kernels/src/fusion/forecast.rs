use std::ops::Range;

use crate::snappy::Format;
use crate::snappy::decoded::forecast;
use crate::{Choice, Input, Result};

/// What headers tell about the intermediates of a batch, before it is cut into pieces.
#[derive(Default)]
pub struct Forecast {
    /// For each call, where each row lies in its result.
    offsets: Vec<Vec<u64>>,
    /// The rows that a GPU would be slow on.
    serial_rows: Vec<usize>,
}

impl Forecast {
    /// Adds a call that decodes the batch.
    pub fn add_snappy(&mut self, input: Input, format: Choice<Format>) -> Result<()> {
        let (offsets, serial_rows) = forecast(input, format)?;
        self.offsets.push(offsets);
        self.serial_rows.extend(serial_rows);
        Ok(())
    }

    #[inline]
    pub(super) fn bytes(&self, row: usize) -> u64 {
        self.offsets.iter().map(|offsets| offsets[row + 1] - offsets[row]).sum()
    }

    pub(super) fn suits_gpu(&self, rows: Range<usize>) -> bool {
        !self.serial_rows.iter().any(|row| rows.contains(row))
    }
}
