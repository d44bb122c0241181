//! Which rows of an array or a file are kept, and where.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Neighbouring rows of a segment, with their numbers.
#[derive(Clone)]
pub(crate) struct Run<S> {
    pub segment: S,
    /// The first one's place in the segment.
    first: usize,
    /// From the first number to after the last.
    pub span: Range<u64>,
    /// All of them, if a filter has left gaps.
    numbers: Option<Arc<[u64]>>,
}

impl<S> Run<S> {
    /// `numbers` ascend, and there is at least one.
    pub fn new(segment: S, first: usize, numbers: &[Range<u64>]) -> Self {
        let span = numbers[0].start..numbers[numbers.len() - 1].end;
        let has_gaps = numbers.windows(2).any(|pair| pair[0].end != pair[1].start);
        Self {
            segment,
            first,
            span,
            numbers: has_gaps.then(|| numbers.iter().cloned().flatten().collect()),
        }
    }

    /// Where the rows that it has of these are in the segment.
    pub fn places(&self, rows: Range<u64>) -> Range<usize> {
        let place = |row: u64| match &self.numbers {
            None => (row.clamp(self.span.start, self.span.end) - self.span.start) as usize,
            Some(numbers) => numbers.partition_point(|&number| number < row),
        };
        self.first + place(rows.start)..self.first + place(rows.end)
    }
}

/// By their first numbers. They overlap only where a page was read again for a few missing rows.
pub(super) struct Runs<S>(BTreeMap<u64, Run<S>>);

impl<S> Default for Runs<S> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<S: Clone> Runs<S> {
    pub fn iter(&self) -> impl Iterator<Item = &Run<S>> {
        self.0.values()
    }

    pub fn retain(&mut self, keep: impl Fn(&Run<S>) -> bool) {
        self.0.retain(|_, run| keep(run));
    }

    /// The run that has `row`, and the end of the rows that it is good for. One with gaps must also have
    /// all rows in its span that come `next`, or each gap would end a morsel. Otherwise it is dropped, to make
    /// room for what this scan reads.
    pub fn find(&mut self, row: u64, next: impl Iterator<Item = u64>) -> Option<(Run<S>, u64)> {
        let run = self
            .0
            .range(..=row)
            .next_back()
            .map(|(_, run)| run)
            .filter(|run| row < run.span.end)?;
        let Some(numbers) = &run.numbers else { return Some((run.clone(), run.span.end)) };
        let mut end = row;
        for wanted in [row].into_iter().chain(next) {
            if !(end..run.span.end).contains(&wanted) {
                break;
            }
            if numbers.binary_search(&wanted).is_err() {
                let start = run.span.start;
                self.0.remove(&start);
                return None;
            }
            end = wanted + 1;
        }
        Some((run.clone(), end))
    }

    /// The first number of the first run after `row`.
    pub fn next_start(&self, row: u64) -> Option<u64> {
        self.0.range(row + 1..).next().map(|(&start, _)| start)
    }

    /// No run ever lies within another, so that the one which starts last before a row has it if any does.
    pub fn insert(&mut self, new: Run<S>) {
        let before = self.0.range(..new.span.start).next_back();
        let overlapping =
            before.into_iter().chain(self.0.range(new.span.clone())).map(|(_, run)| run);
        let mut replaced = Vec::new();
        for old in overlapping.filter(|old| old.span.end > new.span.start) {
            let holds = |outer: &Run<S>, inner: &Run<S>| {
                outer.span.start <= inner.span.start && inner.span.end <= outer.span.end
            };
            match (old.numbers.is_some(), new.numbers.is_some()) {
                (false, _) if holds(old, &new) => return,
                (false, true) if holds(&new, old) => return,
                (false, _) if !holds(&new, old) => {}
                _ => replaced.push(old.span.start),
            }
        }
        replaced.iter().for_each(|start| _ = self.0.remove(start));
        self.0.insert(new.span.start, new);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// A segment here is the numbers of its rows.
        #[test]
        fn a_row_is_found_at_its_own_place(scans in prop::collection::vec((0..60u64, 1..30u64, 1..4usize), 1..12)) {
            let (mut runs, mut whole) = (Runs::<Vec<u64>>::default(), Vec::new());
            for (start, length, step) in scans {
                let rows: Vec<_> = (start..start + length).step_by(step).collect();
                for (place, &row) in rows.iter().enumerate() {
                    let Some((run, end)) = runs.find(row, rows[place + 1..].iter().copied()) else { continue };
                    assert!(row < end);
                    for &row in rows[place..].iter().take_while(|&&row| row < end) {
                        assert_eq!(run.segment[run.places(row..row + 1)], [row]);
                    }
                }
                let numbers: Vec<_> = rows.iter().map(|&row| row..row + 1).collect();
                runs.insert(Run::new([&[0; 3], &rows[..]].concat(), 3, &numbers));
                whole.extend(rows.iter().filter(|_| step == 1).copied());
                // Only a run with gaps can hide what a whole scan has left.
                let is_kept = |row: &u64| runs.iter().any(|run| run.numbers.is_none() && run.span.contains(row));
                assert!(whole.iter().all(is_kept));
            }
        }
    }
}
