//! Finds the held values that are similar to a query, exactly as a test of every pair would.
//!
//! Each query has a range of held rows. A caller that sorts those rows turns equalities and orders
//! into ranges, and a search that stops early moves the range's start.
//!
//! `shelf` holds values of one shape, and sends each query to an `index` or to a `scan` of all pairs
//! by the `costs`. `clusters` is built on searches.

mod clusters;
mod costs;
mod host;
mod index;
mod matches;
mod metric;
mod scan;
mod shelf;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array};

pub use clusters::{Linkage, clusters};
pub use host::{Host, Threads};
pub use matches::{Effort, Matches};
pub use metric::{Metric, Report};

pub use crate::join::{Method, Pair, Threshold};
use crate::sketch::Pairs;
use crate::{Error, Executor, Result, bits};
use shelf::{Query, Shelf};

/// What is searched for.
#[derive(Debug, Clone, Copy)]
pub struct Criterion {
    /// Of a query and a held value, in that order.
    pub metric: Metric,
    /// What a match passes.
    pub threshold: Threshold,
    /// How to find the matches.
    pub method: Method,
}

/// How many of a query's matches the caller needs at once.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Want {
    /// As many as fit.
    All,
    /// About this many, from the start of its range.
    First(usize),
}

/// The held values, with all that is built over them. Any number of threads can search it.
pub struct Search {
    criterion: Criterion,
    /// Each with its first row. Neighbours differ in shape, so no valid range spans two.
    shelves: Vec<(u32, Shelf)>,
}

impl Search {
    /// Holds a copy of some rows that are not NULL, each given by its array and its place there.
    pub fn new(
        criterion: Criterion,
        arrays: &[&dyn Array],
        rows: impl Iterator<Item = (usize, usize)>,
        host: &Arc<dyn Host>,
    ) -> Result<Self> {
        let arrays: Vec<_> = arrays.iter().map(|&array| criterion.metric.operand(array)).collect();
        let values: Vec<_> = arrays.iter().map(|array| array.values()).collect::<Result<_>>()?;
        let rows: Vec<_> = rows.map(|(array, row)| values[array].get(row)).collect();
        Self::of(criterion, &rows, host)
    }

    fn of(criterion: Criterion, values: &[&[u8]], host: &Arc<dyn Host>) -> Result<Self> {
        if i32::try_from(values.len()).is_err() {
            return Err(Error::TooLarge("a search holds fewer than 2^31 rows".into()));
        }
        let (mut shelves, mut first) = (Vec::new(), 0);
        for alike in host::runs_of(host.as_ref(), values, |a, b| criterion.metric.are_alike(a, b))?
        {
            shelves.push((first, Shelf::new(criterion, alike, host)?));
            first += alike.len() as u32;
        }
        Ok(Self { criterion, shelves })
    }

    /// Gives the matches in the first part of some of the `ranges`, and takes that part off them. A
    /// caller repeats it until they are empty. NULL matches nothing, and a query fails as the metric's
    /// function would on a row in its range.
    pub fn find(
        &self,
        executor: &mut Executor,
        queries: &dyn Array,
        ranges: &mut [Range<u32>],
        want: Want,
    ) -> Result<Matches> {
        let queries = self.criterion.metric.operand(queries);
        let values = queries.values()?;
        for (row, range) in ranges.iter_mut().enumerate() {
            if !values.is_valid(row) {
                range.start = range.end;
            }
        }
        self.find_each(executor, |row| values.get(row), ranges, want)
    }

    fn find_each<'a>(
        &self,
        executor: &mut Executor,
        value: impl Fn(usize) -> &'a [u8],
        ranges: &mut [Range<u32>],
        want: Want,
    ) -> Result<Matches> {
        let open = ranges.iter().zip(0..).filter(|(range, _)| !Range::is_empty(range));
        let query = |(range, number): (&Range<u32>, u32)| Query {
            number,
            value: value(number as usize),
            range: range.clone(),
        };
        let mut queries: Vec<_> = open.map(query).collect();
        queries.sort_unstable_by_key(|query| (query.range.start, query.range.end, query.number));

        let (mut matches, mut rest) = (Matches::default(), &mut queries[..]);
        while let Some(query) = rest.first() {
            let place = self.place_of(query.range.start);
            let (first, shelf) = &self.shelves[place];
            let end = first + shelf.len();
            let own;
            (own, rest) = rest.split_at_mut(rest.partition_point(|query| query.range.start < end));
            for query in own.iter_mut() {
                shelf.check(query.value)?;
                if query.range.end > end {
                    self.shelves[place + 1].1.check(query.value)?;
                }
                query.range = query.range.start - first..query.range.end - first;
            }
            matches.append(shelf.find(executor, own, want)?, *first);
            own.iter()
                .for_each(|query| ranges[query.number as usize].start = first + query.range.start);
        }
        Ok(matches)
    }

    /// The `reports` of some matches of these queries. Only pairs that the search has not counted yet
    /// are compared.
    pub fn report(
        &self,
        queries: &dyn Array,
        pairs: &[Pair],
        reports: &[Report],
    ) -> Result<Vec<ArrayRef>> {
        if reports.is_empty() {
            return Ok(Vec::new());
        }
        let queries = self.criterion.metric.operand(queries);
        let values = queries.values()?;
        let (mut sketches, mut distances, mut last) = (Pairs::default(), Vec::new(), None);
        for pair in pairs {
            let place = self.place_of(pair.row);
            let ((first, shelf), query) = (&self.shelves[place], values.get(pair.query as usize));
            let counts = match pair.counts {
                Pair::UNCOUNTED => shelf.count(query, pair.row - first)?,
                counts => counts,
            };
            match self.criterion.metric {
                Metric::Hamming => distances.push(bits::join::distance_of(counts)),
                Metric::Sketch(_) => {
                    sketches.push(counts, query, last.replace(place) == Some(place))?
                }
            }
        }
        let distances: ArrayRef = Arc::new(Int64Array::from(distances));
        let column = |report: &Report| match *report {
            Report::Metric(Metric::Hamming) => Ok(Arc::clone(&distances)),
            Report::Metric(Metric::Sketch(measure)) => Ok(sketches.measure(measure)),
            Report::Comparison { is_swapped: false } => sketches.comparison(),
            Report::Comparison { is_swapped: true } => sketches.clone().swapped().comparison(),
        };
        reports.iter().map(column).collect()
    }

    /// Why the host gave no memory for an index that would have paid.
    pub fn refusal(&self) -> Option<String> {
        self.shelves.iter().find_map(|(_, shelf)| shelf.refusal())
    }

    /// The size of its copy of the values.
    pub fn value_bytes(&self) -> usize {
        self.shelves.iter().map(|(_, shelf)| shelf.rows().bytes.len()).sum()
    }

    /// The bands and the size of the indexes that it has built.
    pub fn indexes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shelves.iter().filter_map(|(_, shelf)| shelf.index_size())
    }

    fn place_of(&self, row: u32) -> usize {
        self.shelves.partition_point(|(first, _)| *first <= row) - 1
    }
}
