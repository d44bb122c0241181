//! Representatives in order. Each claims the later rows that it matches and that none has claimed.
//!
//! Whether a row is one depends on all before it. So the next unclaimed rows search at once, each for
//! only a few matches, and only those that turn out to be representatives go on to the end.

use std::ops::Range;

use super::{Crew, PATIENCE, Seeker};
use crate::Result;
use crate::join::BLOCK_ROWS;
use crate::search::{Search, Want};

const UNCLAIMED: u32 = u32::MAX;

/// A representative goes on together with up to this many later rows that are likely to be ones.
const MAX_AHEAD: usize = 4096;

/// What one row has found, and the rows that it has yet to search.
struct Findings {
    row: u32,
    matches: Vec<u32>,
    rest: Range<u32>,
}

/// Each row's representative.
pub(super) fn heads(crew: &mut Crew) -> Result<Vec<u32>> {
    let count = crew.values.len() as u32;
    let search = crew.hold(&Vec::from_iter(0..count))?;
    let (mut heads, mut rest, mut ahead) = (vec![UNCLAIMED; count as usize], 0..count, 0);
    while !rest.is_empty() {
        let unclaimed = rest.by_ref().filter(|&row| heads[row as usize] == UNCLAIMED);
        let rows: Vec<_> = unclaimed.take(4 * crew.host.threads() * BLOCK_ROWS).collect();
        let mut batch = find(crew, &search, &rows, Want::First(PATIENCE), &heads)?;

        // A row that no earlier one has matched is nearly always a representative.
        let mut is_matched = vec![false; rows.len()];
        let places =
            batch.iter().flat_map(|own| &own.matches).flat_map(|row| rows.binary_search(row));
        places.for_each(|place| is_matched[place] = true);
        let unfinished = (0..rows.len()).filter(|&place| !batch[place].rest.is_empty());
        let likely: Vec<_> = unfinished.filter(|&place| !is_matched[place]).collect();

        for place in 0..rows.len() {
            if heads[rows[place] as usize] != UNCLAIMED {
                continue;
            }
            if !batch[place].rest.is_empty() {
                let later =
                    likely[likely.partition_point(|&other| other <= place)..].iter().take(ahead);
                let places: Vec<_> = later
                    .copied()
                    .filter(|&other| !batch[other].rest.is_empty())
                    .chain([place])
                    .collect();
                let own: Vec<_> = places.iter().map(|&place| rows[place]).collect();
                let found = find(crew, &search, &own, Want::All, &heads)?;
                // Many may match the same family, which the first of them then claims.
                let matches: usize = found.iter().map(|own| own.matches.len()).sum();
                ahead = if matches > heads.len() {
                    ahead / 2
                } else {
                    (2 * own.len()).max(ahead).min(MAX_AHEAD)
                };
                for whole in found {
                    let place = rows.partition_point(|&row| row < whole.row);
                    batch[place] = whole;
                }
            }
            for row in std::mem::take(&mut batch[place].matches).into_iter().chain([rows[place]]) {
                heads[row as usize] = heads[row as usize].min(rows[place]);
            }
        }
    }
    Ok(heads)
}

/// The matches among the rows after each, by ascending row. If all are wanted, claimed ones are left out.
fn find(
    crew: &mut Crew,
    search: &Search,
    rows: &[u32],
    want: Want,
    heads: &[u32],
) -> Result<Vec<Findings>> {
    let count = crew.values.len() as u32;
    let of_block = |seeker: &mut Seeker, rows: &[u32]| {
        let start = |&row: &u32| Findings { row, matches: Vec::new(), rest: row + 1..count };
        let mut all: Vec<_> = rows.iter().map(start).collect();
        let mut ranges: Vec<_> = all.iter().map(|own| own.rest.clone()).collect();
        while !ranges.iter().all(Range::is_empty) {
            let matches = seeker.find(rows, &mut ranges, want)?;
            let matches =
                matches.filter(|pair| want != Want::All || heads[pair.row as usize] == UNCLAIMED);
            matches.for_each(|pair| all[pair.query as usize].matches.push(pair.row));
            for (own, range) in all.iter_mut().zip(&mut ranges).filter(|(_, range)| range.end > 0) {
                own.rest = range.clone();
                if want != Want::All && own.matches.len() >= PATIENCE {
                    *range = 0..0;
                }
            }
        }
        Ok(all)
    };
    let mut all = crew.in_blocks(search, rows, of_block)?;
    all.sort_unstable_by_key(|own| own.row);
    Ok(all)
}
