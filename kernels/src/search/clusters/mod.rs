//! Clusters of similar values. Time and memory follow the rows, however large the families are: equal
//! values are folded first, and no row lists more than a few of its matches unless it has to.

mod folding;
mod greedy;
mod single;

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array};

use super::host::{Host, in_parallel, reserve};
use super::{Criterion, Matches, Search, Want};
use crate::join::BLOCK_ROWS;
use crate::names::choose;
use crate::{Error, Executor, Result};

/// What is held for each row besides its value and an index, at most.
const BYTES_PER_ROW: usize = 64;

/// How many matches a row looks for, before it counts as one of a large family.
const PATIENCE: usize = 16;

const MIN_BLOCK_ROWS: usize = 256;

/// What makes a cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    /// Rows that a chain of matches connects.
    Single,
    /// A row joins the first earlier representative that it matches, or else becomes one.
    Greedy,
}

impl FromStr for Linkage {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("linkage", name, &[("single", Self::Single), ("greedy", Self::Greedy)])
    }
}

/// For each row, the number of its cluster's first row as Int64, counted from 1. NULL is in no cluster.
/// The metric is symmetric, and the threshold asks for similar values.
pub fn clusters(
    executor: &mut Executor,
    values: &dyn Array,
    criterion: Criterion,
    linkage: Linkage,
    host: &Arc<dyn Host>,
) -> Result<ArrayRef> {
    if i32::try_from(values.len()).is_err() {
        return Err(Error::TooLarge("a partition has fewer than 2^31 rows".into()));
    }
    let _grant = reserve(host, values.len() * BYTES_PER_ROW)?;
    let operand = criterion.metric.operand(values);
    let values = operand.values()?;
    let (firsts, distinct) = folding::fold(&values, criterion, host.as_ref())?;

    let own: Vec<_> = distinct.iter().map(|&row| values.get(row as usize)).collect();
    let mut crew = Crew { executor, criterion, host, values: &own };
    let heads = match linkage {
        Linkage::Single => single::heads(&mut crew)?,
        Linkage::Greedy => greedy::heads(&mut crew)?,
    };
    // A head comes before the other rows of its cluster, as a first row does before its copies.
    let mut numbers: Vec<_> = (1..=values.len() as i64).collect();
    for (&row, head) in distinct.iter().zip(heads) {
        numbers[row as usize] = numbers[distinct[head as usize] as usize];
    }
    for (row, first) in firsts.into_iter().enumerate() {
        numbers[row] = numbers[first as usize];
    }
    Ok(Arc::new(Int64Array::new(numbers.into(), values.nulls().cloned())))
}

/// All that searches among the distinct values.
struct Crew<'a> {
    executor: &'a mut Executor,
    criterion: Criterion,
    host: &'a Arc<dyn Host>,
    values: &'a [&'a [u8]],
}

/// Searches a block of rows, on one thread.
struct Seeker<'a> {
    search: &'a Search,
    values: &'a [&'a [u8]],
    executor: &'a mut Executor,
}

impl Seeker<'_> {
    fn find(&mut self, rows: &[u32], ranges: &mut [Range<u32>], want: Want) -> Result<Matches> {
        let value = |query: usize| self.values[rows[query] as usize];
        let matches = self.search.find_each(self.executor, value, ranges, want)?;
        // Without its index it might never end.
        match self.search.refusal() {
            Some(refusal) => Err(Error::TooLarge(refusal)),
            None => Ok(matches),
        }
    }
}

impl Crew<'_> {
    fn hold(&self, rows: &[u32]) -> Result<Search> {
        let values: Vec<_> = rows.iter().map(|&row| self.values[row as usize]).collect();
        Search::of(self.criterion, &values, self.host)
    }

    /// Has `work` take blocks of the rows on all threads, and joins what it gives, in no order.
    fn in_blocks<T: Send>(
        &mut self,
        search: &Search,
        rows: &[u32],
        work: impl Fn(&mut Seeker, &[u32]) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        let size = (rows.len() / (4 * self.host.threads())).clamp(MIN_BLOCK_ROWS, BLOCK_ROWS);
        let (options, values) = (self.executor.options(), self.values);
        let start = || (Executor::new(options), Vec::new());
        let states =
            in_parallel(self.host.as_ref(), rows.chunks(size), start, |(executor, all), block| {
                work(&mut Seeker { search, values, executor }, block).map(|own| all.extend(own))
            })?;
        let mut all = Vec::new();
        for (executor, own) in states {
            self.executor.absorb(executor);
            all.extend(own);
        }
        Ok(all)
    }
}
