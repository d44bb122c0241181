//! Tests all pairs, one window of held rows after another.

use std::ops::Range;

use super::host::go_on;
use super::shelf::{Query, Visit};
use super::{Matches, Want, index};
use crate::column::Values;
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::join::{BLOCK_ROWS, DeviceRows, Run, RunList, Window};
use crate::{Executor, Result};

/// No window is started once there are this many runs.
const MAX_RUNS: usize = 1 << 20;

/// One search takes about this long on a core and on the GPU, so that the device can change soon.
const NANOSECONDS: [f32; 2] = [250e6, 20e6];

/// The CPU narrows a window to the ranges of this many queries at a time.
const CPU_QUERIES: usize = 512;

/// A window on the GPU takes at most this much, and this share of a small `device_memory`.
const WINDOW_BYTES: usize = 34 << 20;
const WINDOWS_PER_BUDGET: u64 = 64;

/// Advances some of the queries, which are sorted by their ranges.
pub(super) fn run(
    visit: &Visit,
    executor: &mut Executor,
    queries: &mut [&mut Query],
    matches: &mut Matches,
) -> Result<()> {
    if queries.is_empty() {
        return Ok(());
    }
    let (device, held) = (usize::from(visit.has_gpu), visit.shelf.rows());
    let span = (NANOSECONDS[device] / visit.costs[device].scanned / queries.len() as f32) as usize;
    let clipped = |Range { start, end }: Range<u32>| {
        let most = (start as usize + 1 + span.min(held.len())).next_multiple_of(BLOCK_ROWS);
        start..most.min(end as usize) as u32
    };
    let ranges: Vec<_> = queries.iter().map(|query| clipped(query.range.clone())).collect();
    let pairs: f32 = ranges.iter().map(|range| range.len() as f32).sum();
    let weight = pairs * visit.costs[0].scanned / (queries.len() * held.row_bytes) as f32;

    let share =
        executor.options().device_memory.map_or(u64::MAX, |bytes| bytes / WINDOWS_PER_BUDGET);
    let fitting = (share.min(WINDOW_BYTES as u64) as usize / held.row_bytes).max(1);
    let window_rows = match fitting.min(visit.comparison.gpu_window_rows()) {
        few @ ..BLOCK_ROWS => few,
        many => many / BLOCK_ROWS * BLOCK_ROWS,
    };
    let values = Values::scattered(queries.iter().map(|query| query.value).collect(), None);
    let name = format!("scan of {} bytes", held.row_bytes);
    let mut job =
        Scan { visit, name, queries, ranges, window_rows, weight: 1 + weight as usize, matches };
    executor.run(&mut job, [&values])
}

struct Scan<'a, 'q, 'v> {
    visit: &'a Visit<'a>,
    name: String,
    queries: &'a mut [&'q mut Query<'v>],
    /// What is to be done of each query's range.
    ranges: Vec<Range<u32>>,
    window_rows: usize,
    weight: usize,
    matches: &'a mut Matches,
}

/// Some queries on their way over the held rows. Nothing else changes until it is committed.
struct Sweep {
    ranges: Vec<Range<u32>>,
    /// How many more matches each wants, unless all are.
    quotas: Option<Vec<usize>>,
    /// The queries that have been reached and are not done, and the first that has not been.
    active: Vec<usize>,
    waiting: usize,
    held_rows: usize,
    runs: Vec<Run>,
    room: usize,
    pairs: u64,
}

impl Sweep {
    /// The next rows that some query wants, up to `most`. It reaches over rows that none wants only
    /// if it `bridges`.
    fn next_window(&mut self, most: usize, bridges: bool) -> Option<Range<usize>> {
        let Self { ranges, quotas, active, .. } = self;
        active.retain(|&query| {
            !ranges[query].is_empty() && quotas.as_ref().is_none_or(|quotas| quotas[query] > 0)
        });
        let reached = || active.iter().map(|&query| &ranges[query]);
        let starts = reached().chain(ranges.get(self.waiting)).map(|range| range.start as usize);
        let start = starts.min().filter(|_| self.runs.len() < self.room)?;
        let block = start / BLOCK_ROWS * BLOCK_ROWS;
        let limit = if most < BLOCK_ROWS { start + most } else { block + most };
        let mut end = reached().map(|range| range.end as usize).max().unwrap_or(start + 1);
        while let Some(range) = ranges.get(self.waiting)
            && (range.start as usize) < if bridges { limit } else { limit.min(end) }
        {
            end = end.max(range.end as usize);
            active.push(self.waiting);
            self.waiting += 1;
        }
        // Only a whole block has families.
        let (rows, whole) = (start..end.min(limit), block..self.held_rows.min(block + BLOCK_ROWS));
        let is_most = most >= BLOCK_ROWS && rows.end <= whole.end && 2 * rows.len() > whole.len();
        Some(if is_most { whole } else { rows })
    }

    /// What a query wants of a window, counted from its start.
    fn within(&self, query: usize, window: &Range<usize>) -> Range<u32> {
        let place =
            |row: u32| ((row as usize).clamp(window.start, window.end) - window.start) as u32;
        place(self.ranges[query].start)..place(self.ranges[query].end)
    }

    /// Takes the runs of a window, which the active queries have then passed.
    fn pass(&mut self, window: &Range<usize>, mut runs: Vec<Run>) {
        self.pairs +=
            self.active.iter().map(|&query| self.within(query, window).len() as u64).sum::<u64>();
        if self.quotas.is_some() {
            runs.sort_unstable();
        }
        for run in runs {
            let query = run.query as usize;
            let mut run = Run { first_row: run.first_row + window.start as u32, ..run };
            let range = &mut self.ranges[query];
            run = run.within(&(range.start..range.end.min(window.end as u32)));
            if let Some(quota) = self.quotas.as_mut().map(|quotas| &mut quotas[query]) {
                if *quota == 0 {
                    continue;
                }
                *quota = quota.saturating_sub(run.mask.count_ones() as usize);
                if *quota == 0 {
                    range.start = run.first_row + (32 - run.mask.leading_zeros());
                }
            }
            self.runs.extend((run.mask != 0).then_some(run));
        }
        for &query in &self.active {
            if self.quotas.as_ref().is_none_or(|quotas| quotas[query] > 0) {
                let range = &mut self.ranges[query];
                range.start = (window.end as u32).clamp(range.start, range.end);
            }
        }
    }
}

impl<'a> Scan<'a, '_, '_> {
    fn sweep(&self, rows: Range<usize>) -> Sweep {
        Sweep {
            quotas: match self.visit.want {
                Want::All => None,
                Want::First(count) => Some(vec![count.max(1); rows.len()]),
            },
            ranges: self.ranges[rows].to_vec(),
            active: Vec::new(),
            waiting: 0,
            held_rows: self.visit.shelf.rows().len(),
            runs: Vec::new(),
            room: MAX_RUNS.saturating_sub(self.matches.runs.len()),
            pairs: 0,
        }
    }

    fn commit(&mut self, sweep: Sweep, rows: Range<usize>) {
        let queries = &mut self.queries[rows];
        let numbered = |run: &Run| Run { query: queries[run.query as usize].number, ..*run };
        self.matches.runs.extend(sweep.runs.iter().map(numbered));
        self.matches.effort.scanned += sweep.pairs;
        queries
            .iter_mut()
            .zip(sweep.ranges)
            .for_each(|(query, done)| query.range.start = done.start);
    }

    fn window(&self, rows: &Range<usize>, queries: usize) -> Window<'a> {
        let held = self.visit.shelf.rows();
        let is_block = rows.start.is_multiple_of(BLOCK_ROWS)
            && rows.end == held.len().min(rows.start + BLOCK_ROWS);
        Window {
            rows: held.slice(rows.clone()),
            block: is_block.then_some(rows.start / BLOCK_ROWS),
            queries,
        }
    }

    fn most_window_rows(&self) -> usize {
        self.window_rows.min(self.visit.shelf.rows().len())
    }

    /// Any window of up to a block fits this.
    fn run_capacity(&self, queries: usize) -> usize {
        queries * self.most_window_rows().min(BLOCK_ROWS).div_ceil(32)
    }

    /// The runs of the active queries, unless they are too many.
    fn window_on_gpu(
        &self,
        worker: &Worker,
        queries: DeviceRows,
        sweep: &Sweep,
        rows: &Range<usize>,
    ) -> Result<Option<Vec<Run>>> {
        let reached = sweep.active[0]..sweep.waiting;
        let mut ranges = vec![[0; 2]; reached.len()];
        for &query in &sweep.active {
            let Range { start, end } = sweep.within(query, rows);
            ranges[query - reached.start] = [start, end];
        }
        let window = self.window(rows, sweep.active.len());
        let held = match self.visit.on_gpu {
            Some(all) => all.slice(rows.clone()),
            None => {
                let ends = (0..=rows.len()).map(|row| (row * window.rows.row_bytes) as u64);
                let (offsets, bytes): (Vec<_>, _) =
                    (ends.collect(), [window.rows.bytes].into_iter());
                DeviceRows::of(&DeviceColumn::upload_runs(worker, &offsets, bytes)?)
            }
        };
        let (runs, count) =
            (worker.allocate::<Run>(self.run_capacity(queries.len()))?, worker.zeroed::<u32>(1)?);
        let list = RunList {
            runs: runs.address(),
            count: count.address(),
            ranges: worker.upload(&ranges)?.address(),
            capacity: runs.len() as u32,
            queries: reached.len() as u32,
        };
        self.visit.comparison.scan_on_gpu(
            worker,
            window,
            [queries.slice(reached.clone()), held],
            list,
        )?;
        worker.wait_for_slow_kernels()?;
        let count = worker.fetch(&count)?[0] as usize;
        if count > runs.len() {
            return Ok(None);
        }
        let mut runs = worker.fetch(&runs.first(count))?;
        runs.iter_mut().for_each(|run| run.query += reached.start as u32);
        Ok(Some(runs))
    }
}

impl Job<1> for Scan<'_, '_, '_> {
    const MODULE: &'static Module = &index::MODULE;

    fn name(&self) -> &str {
        &self.name
    }

    /// Each piece prepares the held rows again.
    fn piece_bytes(&self) -> usize {
        256 << 20
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let mut sweep = self.sweep(rows.clone());
        while let Some(window) = sweep.next_window(BLOCK_ROWS, false) {
            let scanner =
                self.visit.comparison.scanner(self.window(&window, sweep.active.len()))?;
            let mut runs = Vec::new();
            for chunk in sweep.active.chunks(CPU_QUERIES) {
                go_on(self.visit.shelf.host.as_ref())?;
                let wanted = chunk.iter().map(|&query| sweep.within(query, &window));
                let hull =
                    wanted.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
                let queries: Vec<_> =
                    chunk.iter().map(|query| values.get(rows.start + query)).collect();
                let first = runs.len();
                scanner(&queries, hull.start as usize..hull.end as usize, &mut runs);
                runs[first..]
                    .iter_mut()
                    .for_each(|run| run.query = chunk[run.query as usize] as u32);
            }
            sweep.pass(&window, runs);
        }
        self.commit(sweep, rows);
        Ok(())
    }

    fn device_bytes(&self, queries: Range<usize>, _: usize) -> usize {
        let (rows, row_bytes) = (self.most_window_rows(), self.visit.shelf.rows().row_bytes);
        self.visit.on_gpu.map_or(DeviceColumn::footprint(rows, rows * row_bytes), |_| 0)
            + self.visit.comparison.scratch_bytes(queries.len(), rows)
            + self.run_capacity(queries.len()) * size_of::<Run>()
            + (2 * queries.len() + 1) * size_of::<u32>()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [queries]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let (mut sweep, least) = (self.sweep(rows.clone()), self.window_rows.min(BLOCK_ROWS));
        // Windows grow while queries may still stop early, and stay small once one has been too full.
        let mut most = self.window_rows;
        let mut size = if self.visit.want == Want::All { most } else { least };
        while let Some(window) = sweep.next_window(size, true) {
            let queries = DeviceRows::of(queries);
            match worker.with_scratch(|| self.window_on_gpu(worker, queries, &sweep, &window))? {
                Some(runs) => sweep.pass(&window, runs),
                None => most = least,
            }
            size = most.min(4 * size);
        }
        self.commit(sweep, rows);
        Ok(())
    }

    fn gpu_can_win(&self, _: Range<usize>) -> bool {
        self.visit.has_gpu
    }

    fn weight(&self) -> usize {
        self.weight
    }
}
