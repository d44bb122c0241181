//! Parquet's hybrid of repeated and bit-packed runs, in which levels and indices are written.

use super::numbers::{packed, varint};
use crate::fields::little_endian;

/// A run's header is a varint of at most 32 bits.
const MAX_HEADER_BYTES: usize = 5;

/// The runs end before the values that are asked for, or a header is malformed.
pub(super) struct Exhausted;

pub(super) struct Runs<'a> {
    /// What follows the current run.
    rest: &'a [u8],
    bits: usize,
    run: Run<'a>,
    /// How many values the current run still has.
    left: usize,
}

enum Run<'a> {
    Repeated(u32),
    Packed { bytes: &'a [u8], next_bit: usize },
}

impl<'a> Runs<'a> {
    /// For values of `bits` bits, at most 32.
    pub fn new(bytes: &'a [u8], bits: usize) -> Self {
        Self { rest: bytes, bits, run: Run::Repeated(0), left: 0 }
    }

    /// Calls `visit(value, repeats)` for the next `count` values.
    pub fn take(
        &mut self,
        mut count: usize,
        mut visit: impl FnMut(u32, usize),
    ) -> Result<(), Exhausted> {
        while count > 0 {
            if self.left == 0 {
                self.open_run().ok_or(Exhausted)?;
                continue;
            }
            let taken = count.min(self.left);
            match &mut self.run {
                Run::Repeated(value) => visit(*value, taken),
                Run::Packed { bytes, next_bit } => (0..taken).for_each(|_| {
                    visit(packed(bytes, *next_bit, self.bits), 1);
                    *next_bit += self.bits;
                }),
            }
            (count, self.left) = (count - taken, self.left - taken);
        }
        Ok(())
    }

    fn open_run(&mut self) -> Option<()> {
        let mut rest = self.rest;
        let header = varint(&mut rest)
            .filter(|_| self.rest.len() - rest.len() <= MAX_HEADER_BYTES)?
            as usize;
        let (is_packed, length, bytes);
        (is_packed, length) = (header & 1 == 1, header >> 1);
        if !is_packed {
            (bytes, self.rest) = rest.split_at_checked(self.bits.div_ceil(8))?;
            (self.run, self.left) = (Run::Repeated(little_endian(bytes) as u32), length);
        } else if self.bits == 0 {
            (self.rest, self.run, self.left) = (rest, Run::Repeated(0), 8 * length);
        } else {
            // Some writers leave out the padding of the last group of eight.
            (bytes, self.rest) = rest.split_at(rest.len().min(length * self.bits));
            (self.run, self.left) =
                (Run::Packed { bytes, next_bit: 0 }, 8 * bytes.len() / self.bits);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(runs: &mut Runs, count: usize) -> Option<Vec<u32>> {
        let mut values = Vec::new();
        let taken = runs.take(count, |value, repeats| values.extend(vec![value; repeats]));
        taken.ok().map(|()| values)
    }

    #[test]
    fn runs_of_both_kinds_are_read_in_any_steps() {
        // The packed bytes are the example in Parquet's description of the encoding.
        let mut runs = Runs::new(&[3, 0b1000_1000, 0b1100_0110, 0b1111_1010, 0x90, 3, 5], 3);
        assert_eq!(values(&mut runs, 3), Some(vec![0, 1, 2]));
        assert_eq!(values(&mut runs, 7), Some(vec![3, 4, 5, 6, 7, 5, 5]));
        assert_eq!(values(&mut runs, 198), Some(vec![5; 198]));
        assert_eq!(values(&mut runs, 1), None);
    }

    #[test]
    fn the_widths_at_both_ends_are_read() {
        assert_eq!(values(&mut Runs::new(&[4, 3], 0), 10), Some(vec![0; 10]));
        let widest = [2, 1, 2, 3, 0xff, 3, 0xff, 0xff, 0xff, 0xff];
        assert_eq!(values(&mut Runs::new(&widest, 32), 2), Some(vec![0xff03_0201, u32::MAX]));
    }

    #[test]
    fn a_last_group_may_lack_its_padding_but_no_value() {
        assert_eq!(values(&mut Runs::new(&[3, 0x21], 4), 2), Some(vec![1, 2]));
        assert_eq!(values(&mut Runs::new(&[3, 0x21], 4), 3), None);
    }
}
