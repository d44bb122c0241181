//! Searches and clusters against the nested loop, by every method.

mod clusters;
mod hamming;
mod ranges;
mod sketches;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::Array;
use bytefusion_kernels::search::{
    Criterion, Effort, Host, Method, Metric, Search, Threads, Threshold, Want,
};
use bytefusion_kernels::{Executor, Result};

use crate::columns::Random;

fn host() -> Arc<dyn Host> {
    Arc::new(Threads(3))
}

/// One of each kind, with any of the indexes.
fn methods(random: &mut Random) -> [Method; 4] {
    [Method::Cheapest, Method::Index(random.below(6)), Method::Screening, Method::Deltas]
}

/// The ascending pairs of a query and a held row, and what it took to find them.
fn joined(
    executor: &mut Executor,
    [queries, held]: [&dyn Array; 2],
    criterion: Criterion,
) -> Result<(Vec<(u32, u32)>, Effort)> {
    let nulls = held.logical_nulls();
    let rows: Vec<_> = (0..held.len())
        .filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
        .collect();
    let search = Search::new(criterion, &[held], rows.iter().map(|&row| (0, row)), &host())?;
    let (mut ranges, mut pairs) = (vec![0..rows.len() as u32; queries.len()], Vec::new());
    let mut effort = Effort::default();
    while !ranges.iter().all(Range::is_empty) {
        let matches = search.find(executor, queries, &mut ranges, Want::All)?;
        effort += matches.effort;
        pairs.extend(matches.map(|pair| (pair.query, rows[pair.row as usize] as u32)));
    }
    pairs.sort_unstable();
    Ok((pairs, effort))
}

pub fn join(
    executor: &mut Executor,
    sides: [&dyn Array; 2],
    metric: Metric,
    threshold: Threshold,
    method: Method,
) -> Result<Vec<(u32, u32)>> {
    joined(executor, sides, Criterion { metric, threshold, method }).map(|(pairs, _)| pairs)
}
