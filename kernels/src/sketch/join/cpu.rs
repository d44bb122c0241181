//! Finds the near pairs of some queries and a window of held rows. Rows in a family take their counts
//! from its base, and the others are screened.

use std::ops::Range;

use multiversion::multiversion;

use super::Rule;
use super::deltas::{Family, LANES, Transposed};
use super::lines::{LINE_BYTES, Line, Lines, WAYS, fastest_bounds};
use crate::Result;
use crate::join::{Rows, Run, Window};
use crate::sketch::cpu::compare;
use crate::sketch::format::registers;

/// With fewer rows on either side, making summaries costs more than they save.
const MIN_SUMMARIZED_ROWS: usize = 8;

/// Held rows, ready for any number of queries.
pub(super) struct Block<'a> {
    rule: &'a Rule,
    sketches: Rows<'a>,
    families: Vec<&'a Family>,
    /// The rows in no family, and their summaries unless those do not pay.
    singles: Vec<u32>,
    summaries: Option<Vec<Lines>>,
}

impl<'a> Block<'a> {
    pub fn new(rule: &'a Rule, window: Window<'a>) -> Result<Self> {
        let ((families, singles), sketches) = (rule.kinship.split(&window, false)?, window.rows);
        let summaries = (window.queries.min(singles.len()) >= MIN_SUMMARIZED_ROWS).then(|| {
            let singles: Vec<_> = singles.iter().map(|&row| sketches.get(row as usize)).collect();
            summarize(&singles, rule.buckets, 0)
        });
        Ok(Self { rule, sketches, families, singles, summaries })
    }

    pub fn find(&self, queries: &[&[u8]], rows: Range<usize>, runs: &mut Vec<Run>) {
        let words = self.sketches.len().div_ceil(32);
        let flip = if self.rule.wants_far { u32::MAX } else { 0 };
        for (first_query, chunk) in (0..).step_by(LANES).zip(queries.chunks(LANES)) {
            let mut near = vec![0u32; chunk.len() * words];
            let mut note =
                |lane: usize, row: u32| near[lane * words + row as usize / 32] |= 1 << (row % 32);
            self.screen(chunk, &rows, &mut note);
            if !self.families.is_empty() {
                let transposed = Transposed::new(chunk, self.rule.buckets);
                for family in &self.families {
                    family.find(self.rule, &transposed, self.sketches, &mut note);
                }
            }
            for (query, near) in (first_query..).zip(near.chunks(words)) {
                let all = (0..).step_by(32).zip(near);
                let all = all.map(|(first_row, near)| Run { query, first_row, mask: near ^ flip });
                runs.extend(all.filter(|run| run.mask != 0));
            }
        }
    }

    /// Calls `note` with the place in `chunk` and the single row of each near pair.
    fn screen(&self, chunk: &[&[u8]], rows: &Range<usize>, mut note: impl FnMut(usize, u32)) {
        let (rule, bounds) = (self.rule, fastest_bounds());
        let (low_lines, lines) = line_counts(rule.buckets);
        let summaries =
            self.summaries.as_ref().map(|held| (summarize::<1>(chunk, rule.buckets, 1), held));
        let place = |bound: usize| self.singles.partition_point(|&row| (row as usize) < bound);
        let groups = self.singles.chunks(WAYS).enumerate().take(place(rows.end).div_ceil(WAYS));
        for (index, group) in groups.skip(place(rows.start) / WAYS) {
            for (lane, query) in chunk.iter().enumerate() {
                let may_be_near = summaries.as_ref().map_or([true; WAYS], |(ours, theirs)| {
                    let (ours, theirs) =
                        (&ours[lane * lines..][..lines], &theirs[index * lines..][..lines]);
                    bounds(ours.as_flattened(), theirs, low_lines)
                        .map(|bounds| rule.is_near(bounds))
                });
                for (&row, may_be_near) in group.iter().zip(may_be_near) {
                    if may_be_near && rule.is_near(compare(query, self.sketches.get(row as usize)))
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
fn summarize<const N: usize>(sketches: &[&[u8]], buckets: usize, blank: u8) -> Vec<[Line; N]> {
    let (low_lines, lines) = line_counts(buckets);
    let mut all = vec![[Line([blank as i8; LINE_BYTES]); N]; sketches.len().div_ceil(N) * lines];
    for (index, sketch) in sketches.iter().enumerate() {
        let registers = registers(sketch);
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
