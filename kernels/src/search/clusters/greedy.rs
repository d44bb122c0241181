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
    let (mut heads, mut rest) = (vec![UNCLAIMED; count as usize], 0..count);
    while !rest.is_empty() {
        let unclaimed = rest.by_ref().filter(|&row| heads[row as usize] == UNCLAIMED);
        let rows: Vec<_> = unclaimed.take(4 * crew.host.threads() * BLOCK_ROWS).collect();
        let mut batch = find(crew, &search, &rows, Want::First(PATIENCE))?;

        // A row that no earlier one has matched is nearly always a representative.
        let mut is_matched = vec![false; rows.len()];
        let places =
            batch.iter().flat_map(|own| &own.matches).flat_map(|row| rows.binary_search(row));
        places.for_each(|place| is_matched[place] = true);
        let likely = batch
            .iter()
            .zip(is_matched)
            .filter(|(own, is_matched)| !own.rest.is_empty() && !is_matched);
        let likely: Vec<_> = likely.map(|(own, _)| own.row).collect();
        for whole in find(crew, &search, &likely, Want::All)? {
            let place = rows.partition_point(|&row| row < whole.row);
            batch[place] = whole;
        }

        for mut own in batch {
            if heads[own.row as usize] != UNCLAIMED {
                continue;
            }
            if !own.rest.is_empty() {
                own = find(crew, &search, &[own.row], Want::All)?.remove(0);
            }
            for row in own.matches.into_iter().chain([own.row]) {
                heads[row as usize] = heads[row as usize].min(own.row);
            }
        }
    }
    Ok(heads)
}

/// The matches among the rows after each, in the order of `rows`.
fn find(crew: &mut Crew, search: &Search, rows: &[u32], want: Want) -> Result<Vec<Findings>> {
    let count = crew.values.len() as u32;
    let of_block = |seeker: &mut Seeker, rows: &[u32]| {
        let start = |&row: &u32| Findings { row, matches: Vec::new(), rest: row + 1..count };
        let mut all: Vec<_> = rows.iter().map(start).collect();
        let mut ranges: Vec<_> = all.iter().map(|own| own.rest.clone()).collect();
        while !ranges.iter().all(Range::is_empty) {
            let matches = seeker.find(rows, &mut ranges, want)?;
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
