//! Connected components, in rounds.
//!
//! In a round the held rows are sorted by component. A row searches those before its own component, and
//! jumps over each component that it has matched. It gives up after [`PATIENCE`] of them. So any link
//! that is still unknown touches a component in which a row gave up, and the next round holds just
//! those. Each has swallowed that many of the last round's, so the rounds are few.

use std::ops::Range;

use parking_lot::Mutex;

use super::{Crew, PATIENCE, Seeker};
use crate::Result;
use crate::search::Want;

/// A forest in which each row points to an earlier one of its component, or to itself.
struct Components(Vec<u32>);

impl Components {
    fn head(&mut self, mut row: u32) -> u32 {
        while self.0[row as usize] != row {
            let grandparent = self.0[self.0[row as usize] as usize];
            (self.0[row as usize], row) = (grandparent, grandparent);
        }
        row
    }

    fn link(&mut self, a: u32, b: u32) {
        let (a, b) = (self.head(a), self.head(b));
        self.0[a.max(b) as usize] = a.min(b);
    }

    /// Points each row to its head.
    fn flatten(&mut self) {
        for row in 0..self.0.len() {
            self.0[row] = self.0[self.0[row] as usize];
        }
    }
}

/// The first row of each row's component.
pub(super) fn heads(crew: &mut Crew) -> Result<Vec<u32>> {
    let all: Vec<_> = (0..crew.values.len() as u32).collect();
    let (mut components, mut held) = (Components(all.clone()), all.clone());
    while !held.is_empty() {
        let round = Round::new(&held, &components.0);
        let (search, shared) = (crew.hold(&held)?, Mutex::new(components));
        let given_up =
            crew.in_blocks(&search, &all, |seeker, rows| round.link(seeker, rows, &shared))?;

        components = shared.into_inner();
        components.flatten();
        let (heads, mut is_open) = (&components.0, vec![false; all.len()]);
        given_up.into_iter().for_each(|row| is_open[heads[row as usize] as usize] = true);
        held = all.iter().copied().filter(|&row| is_open[heads[row as usize] as usize]).collect();
        held.sort_by_key(|&row| heads[row as usize]);
    }
    Ok(components.0)
}

struct Round<'a> {
    held: &'a [u32],
    /// For each held place, where its component ends.
    component_ends: Vec<u32>,
    /// For each row, where its search ends.
    search_ends: Vec<u32>,
}

impl<'a> Round<'a> {
    fn new(held: &'a [u32], heads: &[u32]) -> Self {
        let (mut component_ends, mut search_ends) =
            (Vec::new(), vec![held.len() as u32; heads.len()]);
        for component in held.chunk_by(|&a, &b| heads[a as usize] == heads[b as usize]) {
            let (start, end) = (component_ends.len(), component_ends.len() + component.len());
            component.iter().for_each(|&row| search_ends[row as usize] = start as u32);
            component_ends.resize(end, end as u32);
        }
        Self { held, component_ends, search_ends }
    }

    /// Links the rows to what they match, and returns those that give up.
    fn link(
        &self,
        seeker: &mut Seeker,
        rows: &[u32],
        components: &Mutex<Components>,
    ) -> Result<Vec<u32>> {
        let mut ranges: Vec<_> =
            rows.iter().map(|&row| 0..self.search_ends[row as usize]).collect();
        let (mut met, mut given_up, mut wanted) = (vec![0; rows.len()], Vec::new(), PATIENCE);
        while !ranges.iter().all(Range::is_empty) {
            let matches = seeker.find(rows, &mut ranges, Want::First(wanted))?;
            let mut links: Vec<_> = matches
                .map(|pair| (pair.query as usize, self.component_ends[pair.row as usize]))
                .collect();
            links.sort_unstable();
            links.dedup();
            let mut components = components.lock();
            for (query, end) in links {
                components.link(rows[query], self.held[end as usize - 1]);
                let range = &mut ranges[query];
                (range.start, met[query]) = (range.start.max(end), met[query] + 1);
                if met[query] >= PATIENCE && !Range::is_empty(range) {
                    given_up.push(rows[query]);
                    range.start = range.end;
                }
            }
            // Where many candidates are no matches, a row needs more of them.
            wanted = (2 * wanted).min(16 * PATIENCE);
        }
        Ok(given_up)
    }
}
