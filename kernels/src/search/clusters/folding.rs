//! Finds the rows whose value an earlier row has.

use twox_hash::XxHash64;

use crate::Result;
use crate::column::Values;
use crate::join::Rows;
use crate::search::Criterion;
use crate::search::host::{Host, ROWS_PER_TASK, for_each, in_parallel};
use crate::search::metric::padded;

/// The hash of a row that is NULL, or matches not even itself, as an empty sketch does.
const ALONE: u64 = 0;

/// For each row the first with its value, and the ascending rows that may match a different value. It
/// fails if the metric would on any two rows.
pub(super) fn fold(
    values: &Values,
    criterion: Criterion,
    host: &dyn Host,
) -> Result<(Vec<u32>, Vec<u32>)> {
    let mut firsts: Vec<_> = (0..values.len() as u32).collect();
    let Some(model) =
        (0..values.len()).find(|&row| values.is_valid(row)).map(|row| values.get(row))
    else {
        return Ok((firsts, Vec::new()));
    };
    let (comparison, mut hashes) = (criterion.comparison(model, 1)?, vec![ALONE; values.len()]);
    for_each(host, hashes.chunks_mut(ROWS_PER_TASK).enumerate(), |(task, hashes)| {
        let mut pairs = Vec::new();
        for (row, hash) in
            (task * ROWS_PER_TASK..).zip(hashes).filter(|(row, _)| values.is_valid(*row))
        {
            let value = values.get(row);
            if !criterion.metric.are_alike(value, model) {
                criterion.metric.check(value, model)?;
            }
            let value = padded(value);
            comparison.verify(
                (0, value),
                Rows { bytes: value, row_bytes: value.len() },
                &[0],
                &mut pairs,
            );
            *hash = pairs.pop().map_or(ALONE, |_| XxHash64::oneshot(0, value).max(ALONE + 1));
        }
        Ok(())
    })?;

    // Values that only share a hash stay apart, and the search finds them if they match.
    let shards = values.len().div_ceil(ROWS_PER_TASK).min(host.threads()).next_power_of_two();
    let copies = in_parallel(host, 0..shards, Vec::new, |copies, shard| {
        let is_own =
            |&(hash, _): &(u64, u32)| hash != ALONE && hash as usize & (shards - 1) == shard;
        let mut own: Vec<_> = hashes.iter().copied().zip(0..).filter(is_own).collect();
        own.sort_unstable();
        for same in own.chunk_by(|a, b| a.0 == b.0) {
            let (first, others) = (same[0].1, same[1..].iter().map(|&(_, row)| row));
            let equal =
                others.filter(|&row| values.get(row as usize) == values.get(first as usize));
            copies.extend(equal.map(|row| (row, first)));
        }
        Ok(())
    })?;
    copies.into_iter().flatten().for_each(|(row, first)| firsts[row as usize] = first);
    let is_distinct = |&row: &u32| firsts[row as usize] == row && hashes[row as usize] != ALONE;
    let distinct = (0..values.len() as u32).filter(is_distinct).collect();
    Ok((firsts, distinct))
}
