//! Finds the near pairs of a chunk of left rows and a block of right rows. Right rows in a family
//! take their counts from its base, and the others are screened.

use std::ops::Range;

use multiversion::multiversion;

use super::Rule;
use super::deltas::{Family, LANES, Transposed, families};
use super::lines::{LINE_BYTES, Line, Lines, WAYS, fastest_bounds};
use crate::Result;
use crate::column::Values;
use crate::join::Run;
use crate::sketch::cpu::compare;
use crate::sketch::format::registers;

/// With fewer rows on either side, making summaries costs more than they save.
const MIN_SUMMARIZED_ROWS: usize = 8;

/// With fewer left rows, so does looking for families.
const MIN_ROWS_FOR_FAMILIES: usize = 512;

/// A block of right rows, ready for any number of left rows.
pub(super) struct Block<'a> {
    rule: &'a Rule,
    sketches: &'a Values<'a>,
    rows: Range<usize>,
    families: Vec<Family>,
    /// The rows in no family, and their summaries unless those do not pay.
    singles: Vec<usize>,
    summaries: Option<Vec<Lines>>,
}

impl<'a> Block<'a> {
    pub fn new(
        rule: &'a Rule,
        sketches: &'a Values<'a>,
        rows: Range<usize>,
        left_rows: usize,
    ) -> Result<Self> {
        let mut singles: Vec<_> = rows.clone().filter(|&row| sketches.is_valid(row)).collect();
        let families = match left_rows >= MIN_ROWS_FOR_FAMILIES {
            true => families(sketches, &mut singles)?,
            false => Vec::new(),
        };
        let summaries = (left_rows.min(singles.len()) >= MIN_SUMMARIZED_ROWS)
            .then(|| summarize(sketches, &singles, rule.buckets, 0));
        Ok(Self { rule, sketches, rows, families, singles, summaries })
    }

    pub fn find(&self, left: &Values, rows: Range<usize>, runs: &mut Vec<Run>) {
        let words = self.rows.len().div_ceil(32);
        let mut present = vec![0; words];
        for row in self.rows.clone().filter(|&row| self.sketches.is_valid(row)) {
            self.mark(&mut present, row);
        }
        let flip = if self.rule.wants_far { u32::MAX } else { 0 };
        let rows: Vec<_> = rows.filter(|&row| left.is_valid(row)).collect();
        for chunk in rows.chunks(LANES) {
            let mut near = vec![0; chunk.len() * words];
            let mut note = |lane: usize, row: usize| self.mark(&mut near[lane * words..], row);
            self.screen(left, chunk, &mut note);
            if !self.families.is_empty() {
                let transposed = Transposed::new(left, chunk, self.rule.buckets);
                self.families.iter().for_each(|family| {
                    family.find(self.rule, &transposed, self.sketches, &mut note)
                });
            }
            for (&row, near) in chunk.iter().zip(near.chunks(words)) {
                for ((first, near), present) in
                    self.rows.clone().step_by(32).zip(near).zip(&present)
                {
                    let mask = (near ^ flip) & present;
                    runs.extend((mask != 0).then_some(Run {
                        left: row as u32,
                        first_right: first as u32,
                        mask,
                    }));
                }
            }
        }
    }

    fn mark(&self, bits: &mut [u32], row: usize) {
        bits[(row - self.rows.start) / 32] |= 1 << ((row - self.rows.start) % 32);
    }

    /// Calls `note` with the place in `chunk` and the single row of each near pair.
    fn screen(&self, left: &Values, chunk: &[usize], mut note: impl FnMut(usize, usize)) {
        let (rule, bounds) = (self.rule, fastest_bounds());
        let (low_lines, lines) = line_counts(rule.buckets);
        let summaries = (self.summaries.as_ref())
            .map(|right| (summarize::<1>(left, chunk, rule.buckets, 1), right));
        for (index, group) in self.singles.chunks(WAYS).enumerate() {
            for (lane, &ours) in chunk.iter().enumerate() {
                let may_be_near = summaries.as_ref().map_or([true; WAYS], |(left, right)| {
                    let (left, right) =
                        (&left[lane * lines..][..lines], &right[index * lines..][..lines]);
                    bounds(left.as_flattened(), right, low_lines).map(|bounds| rule.is_near(bounds))
                });
                for (&row, may_be_near) in group.iter().zip(may_be_near) {
                    if may_be_near && rule.is_near(compare(left.get(ours), self.sketches.get(row)))
                    {
                        note(lane, row);
                    }
                }
            }
        }
    }
}

/// The lines of low bytes in a summary, and all its lines.
fn line_counts(buckets: usize) -> (usize, usize) {
    let low = buckets.div_ceil(LINE_BYTES);
    (low, low + low.div_ceil(4))
}

/// The lines of each `N` rows in turn. An empty or missing bucket gets the low byte `blank`, which
/// no other register has, so that those of the two sides never agree.
#[multiversion(targets("x86_64+avx2"))]
fn summarize<const N: usize>(
    sketches: &Values,
    rows: &[usize],
    buckets: usize,
    blank: u8,
) -> Vec<[Line; N]> {
    let (low_lines, lines) = line_counts(buckets);
    let mut all = vec![[Line([blank as i8; LINE_BYTES]); N]; rows.len().div_ceil(N) * lines];
    for (index, &row) in rows.iter().enumerate() {
        let registers = registers(sketches.get(row));
        let (low, high) = all[index / N * lines..][..lines].split_at_mut(low_lines);
        for (line, registers) in low.iter_mut().zip(registers.chunks(LINE_BYTES)) {
            for (byte, &register) in line[index % N].0.iter_mut().zip(registers) {
                let register = u16::from_le_bytes(register);
                *byte = if register == 0 { blank } else { (register as u8).max(2) } as i8;
            }
        }
        for (line, registers) in high.iter_mut().zip(registers.chunks(LINE_BYTES)) {
            line[index % N] = Line([0; LINE_BYTES]);
            for (byte, &register) in line[index % N].0.iter_mut().zip(registers) {
                *byte = (u16::from_le_bytes(register) >> 8) as i8 ^ i8::MIN;
            }
        }
    }
    all
}
