//! Screens pairs by comparing the bytes of their summaries, a vector at a time.

use std::ops::Range;

use multiversion::multiversion;

use super::Rule;
use super::lines::{LINE_BYTES, Line, fastest_bounds};
use crate::column::Values;
use crate::join::Run;
use crate::sketch::cpu::compare;
use crate::sketch::format::registers;

/// The summaries of this many left rows stay in the core's cache while the right rows pass.
const LEFT_CHUNK_ROWS: usize = 64;

/// With fewer rows on either side, making the summaries costs more than they save.
const MIN_SUMMARIZED_ROWS: usize = 8;

/// The right rows that are screened together, and stay in the first-level cache meanwhile.
const GROUP_ROWS: usize = 8;

/// The lines of each row in turn.
pub(super) struct Summaries(Vec<Line>);

pub(super) struct Pairs<'a> {
    pub rule: &'a Rule,
    pub left: &'a Values<'a>,
    pub rows: Range<usize>,
    pub right: &'a Values<'a>,
    pub block: Range<usize>,
}

impl Pairs<'_> {
    pub fn find(&self, summaries: &mut Option<Summaries>, runs: &mut Vec<Run>) {
        let buckets = self.rule.buckets;
        let bytes_per_row = self.block.len().div_ceil(32) * 4;
        let mut suspects = Vec::new();
        for start in self.rows.clone().step_by(LEFT_CHUNK_ROWS) {
            let rows = start..self.rows.end.min(start + LEFT_CHUNK_ROWS);
            suspects.clear();
            suspects.resize(rows.len() * bytes_per_row, u8::MAX);
            if rows.len().min(self.block.len()) >= MIN_SUMMARIZED_ROWS {
                let right = summaries
                    .get_or_insert_with(|| summarize(self.right, self.block.clone(), buckets, 0));
                let left = summarize(self.left, rows.clone(), buckets, 1);
                for (group, right) in
                    right.0.chunks(GROUP_ROWS * line_counts(buckets).1).enumerate()
                {
                    screen(
                        self.rule,
                        &left.0,
                        right,
                        suspects[group..].iter_mut().step_by(bytes_per_row),
                    );
                }
            }
            for (row, suspects) in rows.zip(suspects.chunks(bytes_per_row)) {
                self.settle(row, suspects, runs);
            }
        }
    }

    /// Compares a left row in full with the right rows that may be near it.
    fn settle(&self, row: usize, suspects: &[u8], runs: &mut Vec<Run>) {
        let sketch = self.left.get(row);
        if sketch.is_empty() {
            return;
        }
        for (first, &suspects) in self.block.clone().step_by(32).zip(suspects.as_chunks().0) {
            let suspects = u32::from_le_bytes(suspects);
            let present = u32::MAX >> (32 - (self.block.end - first).min(32));
            let mut open = present & if self.rule.wants_far { present } else { suspects };
            let mut mask = 0;
            while open != 0 {
                let (bit, other) = (
                    open & open.wrapping_neg(),
                    self.right.get(first + open.trailing_zeros() as usize),
                );
                let is_near = || suspects & bit != 0 && self.rule.is_near(compare(sketch, other));
                mask |= if !other.is_empty() && is_near() != self.rule.wants_far { bit } else { 0 };
                open ^= bit;
            }
            runs.extend((mask != 0).then_some(Run {
                left: row as u32,
                first_right: first as u32,
                mask,
            }));
        }
    }
}

/// The lines of low bytes in a summary, and all its lines.
fn line_counts(buckets: usize) -> (usize, usize) {
    let low = buckets.div_ceil(LINE_BYTES);
    (low, low + low.div_ceil(4))
}

/// An empty or missing bucket gets the low byte `blank`, which no other register has, so that those
/// of the two sides never agree.
#[multiversion(targets("x86_64+avx2"))]
fn summarize(sketches: &Values, rows: Range<usize>, buckets: usize, blank: u8) -> Summaries {
    let (low_lines, lines) = line_counts(buckets);
    let mut all = vec![Line([blank as i8; LINE_BYTES]); rows.len() * lines];
    for (own, sketch) in all.chunks_mut(lines).zip(sketches.iter(rows)) {
        let registers = if sketch.is_empty() { &[] } else { registers(sketch) };
        let (low, high) = own.split_at_mut(low_lines);
        for (line, registers) in low.iter_mut().zip(registers.chunks(LINE_BYTES)) {
            for (byte, &register) in line.0.iter_mut().zip(registers) {
                let register = u16::from_le_bytes(register);
                *byte = if register == 0 { blank } else { (register as u8).max(2) } as i8;
            }
        }
        high.fill(Line([0; LINE_BYTES]));
        for (line, registers) in high.iter_mut().zip(registers.chunks(LINE_BYTES)) {
            for (byte, &register) in line.0.iter_mut().zip(registers) {
                *byte = (u16::from_le_bytes(register) >> 8) as i8 ^ i8::MIN;
            }
        }
    }
    Summaries(all)
}

/// For each left summary, writes which of a group of right rows may be near it.
fn screen<'a>(
    rule: &Rule,
    left: &[Line],
    right: &[Line],
    verdicts: impl Iterator<Item = &'a mut u8>,
) {
    let (low_lines, lines) = line_counts(rule.buckets);
    let bounds = fastest_bounds();
    for (left, verdict) in left.chunks(lines).zip(verdicts) {
        let groups = right.chunks(lines).enumerate();
        *verdict = groups.fold(0, |verdict, (bit, right)| {
            verdict | u8::from(rule.is_near(bounds(left, right, low_lines))) << bit
        });
    }
}
