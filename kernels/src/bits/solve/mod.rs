//! Sets of 2^k rows whose values XOR to zero, by Wagner's algorithm.
//!
//! An *item* is a tree of rows with the XOR of its leaves. Each round pairs all items that agree in
//! their next bits, and keeps only the two parents of each new item.
//!
//! A tree that holds a row twice is no solution, nor part of one. Finding all such trees would take
//! several times as long as the rest, and among random values only those that cancel out multiply.
//! So the leaves have to be looked at only where the XOR is zero, as it is in every solution. If the
//! pairs pass their limit even so, the rounds are run again and look at all leaves. The result and
//! the count in an error are thus those of dropping such trees in every round.

mod cpu;
mod gpu;
mod search;

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::{Array, ArrayRef, Int64Array};

use super::operands::unequal;
use crate::column::{Values, grow, list_array, reserved};
use crate::device::cuda_constant;
use crate::{Error, Executor, Result};
use search::Problem;

/// The items of a round are then fewer than 2^32.
const MAX_ROWS: usize = 250_000_000;

/// The kernels have room for the leaves of so many.
const MAX_ROUNDS: usize =
    cuda_constant(include_str!("xor_solve.cu"), "MAX_LEAVES").ilog2() as usize;

/// For each group, every set of 2^`k` rows that Wagner's algorithm can find, as a List of Lists of
/// ids. The groups are consecutive, with `group_rows` rows each.
///
/// The values of a group have one length, of `k + 1` steps of 1 to 32 bits. A solution is a binary
/// tree of distinct rows whose XOR is zero, and in which that of each subtree of height `h` starts
/// with `h` steps of zeros. At each node the side with the smaller first id comes first, and the
/// solutions are in ascending order.
///
/// Rows with a NULL are skipped, and a group with no other gives NULL. A round with more pairs than
/// 2^20 and 16 for each row is an error.
pub fn xor_solve(
    executor: &mut Executor,
    ids: &Int64Array,
    values: &dyn Array,
    group_rows: &[usize],
    k: i64,
) -> Result<ArrayRef> {
    let k @ 1..=MAX_ROUNDS = usize::try_from(k).unwrap_or(0) else {
        return Err(Error::Argument(format!("k must be from 1 to {MAX_ROUNDS}, got {k}")));
    };
    let grouped = group_rows.iter().try_fold(0usize, |sum, &rows| sum.checked_add(rows));
    if grouped != Some(ids.len()) || ids.len() != values.len() {
        return Err(Error::Argument("each row needs an id, a value and a group".into()));
    }
    let values = Values::new(values)?.masked(ids.nulls());

    let (mut found, mut counts, mut start) = (Vec::new(), Vec::new(), 0);
    for &rows in group_rows {
        counts.push(solve_group(executor, ids, &values, start..start + rows, k, &mut found)?);
        start += rows;
    }
    let lengths = std::iter::repeat_n(1 << k, found.len() >> k);
    let solutions = list_array(Int64Array::from(found), lengths, None)?;
    let nulls = counts.iter().map(Option::is_some).collect();
    list_array(solutions, counts.iter().map(|count| count.unwrap_or(0)), Some(nulls))
}

/// Appends the ids of the solutions to `found`, and returns the number of solutions.
fn solve_group(
    executor: &mut Executor,
    ids: &Int64Array,
    values: &Values,
    rows: Range<usize>,
    k: usize,
    found: &mut Vec<i64>,
) -> Result<Option<usize>> {
    let present = rows.clone().filter(|&row| values.is_valid(row));
    let ids = match values.nulls() {
        None => Cow::Borrowed(&ids.values()[rows.clone()]),
        Some(_) => present.clone().map(|row| ids.value(row)).collect(),
    };
    let Some(first) = present.clone().next().map(|row| values.get(row)) else { return Ok(None) };
    if ids.len() > MAX_ROWS {
        let rows = ids.len();
        return Err(Error::TooLarge(format!(
            "a group has {rows} rows, and the most is {MAX_ROWS}"
        )));
    }
    if let Some(row) = present.clone().find(|&row| values.bytes(row..row + 1) != first.len()) {
        return Err(unequal(values.get(row), first));
    }
    let problem = Problem::new(first, ids.len(), k, executor.options(), found.len())?;
    check_distinct(&ids)?;

    let leaves = problem.solve(executor, &joined(values, rows)?)?;
    let mut trees = reserved(leaves.len())?;
    trees.extend(leaves.into_iter().map(|leaf| ids[leaf as usize]));
    for half in (0..k).map(|height| 1 << height) {
        for tree in trees.chunks_exact_mut(2 * half).filter(|tree| tree[0] > tree[half]) {
            tree.rotate_left(half);
        }
    }
    let mut solutions: Vec<_> = trees.chunks_exact(1 << k).collect();
    solutions.sort_unstable();
    grow(found, trees.len())?;
    solutions.iter().for_each(|solution| found.extend_from_slice(solution));
    Ok(Some(solutions.len()))
}

fn check_distinct(ids: &[i64]) -> Result<()> {
    if ids.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    let mut sorted = reserved(ids.len())?;
    sorted.extend_from_slice(ids);
    // Ids tend to come in long ascending runs, which the stable sort merges.
    sorted.sort();
    match sorted.chunk_by(i64::eq).find(|run| run.len() > 1) {
        None => Ok(()),
        Some(run) => Err(Error::Argument(format!(
            "ids must be distinct, but {} occurs {} times",
            run[0],
            run.len()
        ))),
    }
}

/// The bytes of `rows` end to end.
fn joined<'a>(values: &Values<'a>, rows: Range<usize>) -> Result<Cow<'a, [u8]>> {
    let bytes = values.bytes(rows.clone());
    if let Some(all) = values.runs(rows.clone()).next().filter(|run| run.len() == bytes) {
        return Ok(all.into());
    }
    let mut all = reserved(bytes)?;
    values.runs(rows).for_each(|run| all.extend_from_slice(run));
    Ok(all.into())
}
