//! Looks queries up in an index, as a job for either device.

use std::ops::Range;

use super::{FEW_BANDS, Index, Lists, MODULE, gpu};
use crate::column::Values;
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::join::{DeviceRows, Pair};
use crate::search::host::go_on;
use crate::search::shelf::{Query, Visit};
use crate::search::{Matches, Want};
use crate::{Device, Executor, Result};

/// No query is started once there are this many pairs.
const MAX_PAIRS: usize = 2 << 20;

/// On the GPU a query has room for its share of those, within these bounds.
const ROOM: (usize, usize) = (256, 1 << 16);

/// It has at least this much when few matches are wanted, since some candidates are none.
const LEAST_ROOM: usize = 16;

/// With few bands nearly every entry is a candidate, and all are found at once if they have room.
const FEW_BANDS_ROOM: usize = 1024;

/// A small `device_memory` has a byte for each candidate of this many.
const CANDIDATES_PER_BUDGET: u64 = 1024;

pub(in crate::search) struct Probe<'a> {
    pub visit: &'a Visit<'a>,
    pub index: &'a Index,
    /// Where it is on the GPU, if both it and the values are.
    pub table: Option<u64>,
    /// Whether a query whose lists cost more than all its pairs is left for those.
    pub may_decline: bool,
}

impl Probe<'_> {
    /// Advances some of the queries, which would cost a core `load`. Returns those that it declines.
    pub fn run<'q, 'v>(
        &self,
        executor: &mut Executor,
        mut queries: Vec<&'q mut Query<'v>>,
        load: f32,
        matches: &mut Matches,
    ) -> Result<Vec<&'q mut Query<'v>>> {
        let values = Values::scattered(queries.iter().map(|query| query.value).collect(), None);
        let share = executor
            .options()
            .device_memory
            .map_or(u64::MAX, |bytes| bytes / CANDIDATES_PER_BUDGET);
        let most =
            (MAX_PAIRS / queries.len()).clamp(ROOM.0, ROOM.1).min(self.index.shape.rows as usize);
        let room = match self.visit.want {
            _ if self.index.banding().count <= FEW_BANDS => most.max(FEW_BANDS_ROOM),
            Want::All => most,
            Want::First(count) => count.max(LEAST_ROOM).min(most),
        };
        let mut job = Lookups {
            probe: self,
            name: format!("lookup of {} bands", self.index.banding().count),
            declined: vec![false; queries.len()],
            queries: &mut queries,
            room: (room as u64).min(share).max(1) as usize,
            weight: 1 + load as usize / values.bytes(0..values.len()),
            matches,
        };
        // Even `gpu` cannot use an index that does not fit there.
        if self.table.is_none() && executor.options().device == Device::Gpu {
            let rows = 0..values.len();
            executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
                job.on_cpu([&values], rows)
            })?;
        } else {
            executor.run(&mut job, [&values])?;
        }
        let mut declined = job.declined.into_iter();
        queries.retain(|query| declined.next() == Some(true) && !query.range.is_empty());
        Ok(queries)
    }
}

struct Lookups<'a, 'q, 'v> {
    probe: &'a Probe<'a>,
    name: String,
    queries: &'a mut [&'q mut Query<'v>],
    declined: Vec<bool>,
    room: usize,
    weight: usize,
    matches: &'a mut Matches,
}

/// A query's lists, and the candidates and matches in one window of them.
type Scratch<'a> = (Lists<'a>, Vec<u32>, Vec<Pair>);

impl<'a> Lookups<'a, '_, '_> {
    /// False if the rest of the query's range is declined.
    fn look_up(&mut self, row: usize, (lists, candidates, found): &mut Scratch<'a>) -> bool {
        let (Probe { visit, index, may_decline, .. }, query) =
            (self.probe, &mut *self.queries[row]);
        let tolerance = visit.comparison.tolerance(index.banding(), query.value);
        let Some(needed) = lists.look_up(index, query.value, tolerance, &query.range) else {
            return false;
        };
        let (rows, costs) = (query.range.len() as f32, &visit.costs[0]);
        let is_costly = *may_decline
            && costs.of_lists(lists.steps() as f32, needed, rows) > rows * costs.scanned;
        // Long lists are mostly those of many matches, so the first few may be quick to find.
        let (wanted, mut quota) = match visit.want {
            Want::All if is_costly => return false,
            Want::All => (usize::MAX, usize::MAX),
            Want::First(count) => (count.max(1), count.max(1)),
        };
        let Matches { pairs, effort, .. } = &mut *self.matches;
        let before = pairs.len();
        effort.lookups += 1;
        while !query.range.is_empty() && pairs.len() - before < wanted {
            if is_costly && quota > 4 * wanted {
                return false;
            }
            candidates.clear();
            let end = lists.next_window(needed, quota, candidates).unwrap_or(u32::MAX);
            let held = visit.shelf.rows();
            visit.comparison.verify((query.number, query.value), held, candidates, found);
            if index.banding().count <= FEW_BANDS {
                found.sort_by_key(|pair| pair.row);
                found.dedup_by_key(|pair| pair.row);
            }
            pairs.append(found);
            effort.candidates += candidates.len() as u64;
            (query.range.start, quota) = (end.min(query.range.end), quota.saturating_mul(4));
        }
        true
    }
}

impl Job<1> for Lookups<'_, '_, '_> {
    const MODULE: &'static Module = &MODULE;

    fn name(&self) -> &str {
        &self.name
    }

    fn piece_bytes(&self) -> usize {
        256 << 20
    }

    fn on_cpu(&mut self, _: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let mut scratch = Scratch::default();
        for row in rows {
            if self.matches.pairs.len() >= MAX_PAIRS {
                break;
            }
            go_on(self.probe.visit.shelf.host.as_ref())?;
            self.declined[row] = !self.look_up(row, &mut scratch);
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        gpu::scratch_bytes(self.probe.index, rows.len(), self.room)
            + self.probe.visit.comparison.scratch_bytes(0, 0)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        if self.matches.pairs.len() >= MAX_PAIRS {
            return Ok(());
        }
        let queries = &mut self.queries[rows.clone()];
        let (outcomes, pairs) =
            gpu::look_up(worker, self.probe, DeviceRows::of(column), queries, self.room)?;
        let numbered = |pair: &Pair| Pair { query: queries[pair.query as usize].number, ..*pair };
        self.matches.pairs.extend(pairs.iter().map(numbered));
        for ((query, declined), outcome) in
            queries.iter_mut().zip(&mut self.declined[rows]).zip(outcomes)
        {
            (query.range.start, *declined) = (outcome.start, outcome.is_declined != 0);
            self.matches.effort.lookups += u64::from(!*declined);
            self.matches.effort.candidates += u64::from(outcome.candidates);
        }
        Ok(())
    }

    fn gpu_can_win(&self, _: Range<usize>) -> bool {
        self.probe.table.is_some()
    }

    fn weight(&self) -> usize {
        self.weight
    }
}
