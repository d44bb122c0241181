//! Sorts sketches into bases and their near copies, by the rules of cuDDL's reference deltas.

use std::collections::HashMap;

use arrow_array::Array;

use super::Parameters;
use super::compare::count_pairs;
use super::format::registers;
use crate::column::Values;
use crate::{Error, Executor, Result};

const SIGNATURES: usize = 8;
const BUCKETS_PER_SIGNATURE: usize = 8;
pub(super) const MIN_BUCKETS: usize = SIGNATURES * BUCKETS_PER_SIGNATURE;

/// How many of the rows that share a signature are candidates.
const CANDIDATES_PER_SIGNATURE: usize = 4;

/// The base of a sketch that is a near copy of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Base {
    /// A later row, which has no base itself.
    pub row: usize,
    /// In how many buckets the two differ.
    pub changed: usize,
}

/// The base of each row, or `None` for a row that is a base itself or NULL. A child differs from
/// its base in at most `change_limit` buckets.
///
/// Rows are compared only if they agree in eight sampled buckets, so a near copy can be missed.
pub fn bases(
    executor: &mut Executor,
    sketches: &dyn Array,
    change_limit: usize,
) -> Result<Vec<Option<Base>>> {
    find_bases(executor, &Values::new(sketches)?, change_limit)
}

pub(super) fn find_bases(
    executor: &mut Executor,
    sketches: &Values,
    change_limit: usize,
) -> Result<Vec<Option<Base>>> {
    let rows: Vec<_> = (0..sketches.len()).filter(|&row| sketches.is_valid(row)).collect();
    let parameters = Parameters::shared(rows.iter().map(|&row| sketches.get(row)))?;
    if let Some(buckets @ ..MIN_BUCKETS) = parameters.map(|parameters| parameters.buckets()) {
        let cause = format!("the sketches need at least {MIN_BUCKETS} buckets, not {buckets}");
        return Err(Error::Argument(cause));
    }
    let candidates = candidates(sketches, &rows);
    let mut compare = |pairs: Vec<(usize, usize)>| -> Result<Vec<(usize, Base)>> {
        let children =
            Values::scattered(pairs.iter().map(|pair| sketches.get(pair.0)).collect(), None);
        let bases =
            Values::scattered(pairs.iter().map(|pair| sketches.get(pair.1)).collect(), None);
        // SAFETY: all rows that are not NULL share their parameters.
        let counts = unsafe { count_pairs(executor, &children, &bases) }?;
        let changes = counts.into_iter().map(|counts| (counts.lower + counts.higher) as usize);
        Ok(pairs
            .into_iter()
            .zip(changes)
            .map(|((child, row), changed)| (child, Base { row, changed }))
            .collect())
    };

    // Each row takes its first candidate that is near enough.
    let mut found: Vec<Option<Base>> = vec![None; sketches.len()];
    for turn in 0..SIGNATURES * CANDIDATES_PER_SIGNATURE {
        let open = rows.iter().filter(|&&row| found[row].is_none());
        let pairs = open.filter_map(|&row| Some((row, *candidates[row].get(turn)?))).collect();
        for (child, base) in compare(pairs)? {
            found[child] = Some(base).filter(|base| base.changed <= change_limit);
        }
    }

    // A row that another one took is a base, whatever it took itself.
    let taken: Vec<_> = found.iter().flatten().map(|base| base.row).collect();
    taken.into_iter().for_each(|row| found[row] = None);

    // Each child moves to the nearest of its candidates that are bases.
    let children = rows.iter().filter(|&&row| found[row].is_some());
    let pairs = children.flat_map(|&child| candidates[child].iter().map(move |&row| (child, row)));
    for (child, base) in compare(pairs.filter(|&(_, row)| found[row].is_none()).collect())? {
        found[child] = found[child].map(|old| if base.changed < old.changed { base } else { old });
    }
    Ok(found)
}

/// For each row, the last few later rows with which it shares a signature, from the last down.
fn candidates(sketches: &Values, rows: &[usize]) -> Vec<Vec<usize>> {
    let mut candidates = vec![Vec::new(); sketches.len()];
    for index in 0..SIGNATURES {
        let mut groups = HashMap::<u64, ([usize; CANDIDATES_PER_SIGNATURE], usize)>::new();
        for &row in rows.iter().rev() {
            let (last, count) = groups.entry(signature(sketches.get(row), index)).or_default();
            candidates[row].extend_from_slice(&last[..*count]);
            if *count < last.len() {
                last[*count] = row;
                *count += 1;
            }
        }
    }
    for rows in &mut candidates {
        rows.sort_unstable_by(|a, b| b.cmp(a));
        rows.dedup();
    }
    candidates
}

fn signature(sketch: &[u8], index: usize) -> u64 {
    let registers = registers(sketch);
    let sampled = registers.iter().step_by(registers.len() / MIN_BUCKETS);
    let own = sampled.skip(index * BUCKETS_PER_SIGNATURE).take(BUCKETS_PER_SIGNATURE);
    own.fold(index as u64 + 1, |signature, &register| {
        let mixed = (signature ^ u64::from(u16::from_le_bytes(register)))
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 29
    })
}
