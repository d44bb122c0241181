use std::ops::AddAssign;

use crate::join::{Pair, Run};

/// What one search did.
#[derive(Debug, Default, Clone, Copy)]
pub struct Effort {
    /// The queries that an index took.
    pub lookups: u64,
    /// The pairs that an index left to compare.
    pub candidates: u64,
    /// The pairs that were tested without one.
    pub scanned: u64,
}

impl AddAssign for Effort {
    fn add_assign(&mut self, other: Self) {
        self.lookups += other.lookups;
        self.candidates += other.candidates;
        self.scanned += other.scanned;
    }
}

/// Matching pairs, in no order.
#[derive(Debug, Default)]
pub struct Matches {
    pub(super) pairs: Vec<Pair>,
    /// Where nearly all pairs match, these take three bits for each. None is empty.
    pub(super) runs: Vec<Run>,
    /// What it took to find them.
    pub effort: Effort,
}

impl Matches {
    /// Adds those among the held rows from `first_row` on.
    pub(super) fn append(&mut self, other: Self, first_row: u32) {
        // They are read from the end.
        let (pairs, runs) = (other.pairs.into_iter().rev(), other.runs.into_iter().rev());
        self.pairs.extend(pairs.map(|pair| Pair { row: first_row + pair.row, ..pair }));
        self.runs.extend(runs.map(|run| Run { first_row: first_row + run.first_row, ..run }));
        self.effort += other.effort;
    }
}

impl Iterator for Matches {
    type Item = Pair;

    #[inline]
    fn next(&mut self) -> Option<Pair> {
        let Some(run) = self.runs.last_mut() else { return self.pairs.pop() };
        let row = run.first_row + run.mask.trailing_zeros();
        let pair = Pair { query: run.query, row, counts: Pair::UNCOUNTED };
        run.mask &= run.mask - 1;
        if run.mask == 0 {
            self.runs.pop();
        }
        Some(pair)
    }
}
