//! Held values of one shape, and the choice of how to search them.
//!
//! Nobody knows how many queries will come. So all pairs are tested until an index would save its own
//! cost on those that have come, which at worst doubles the time.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::costs::{Costs, Forecast, Price};
use super::host::{Grant, Host, ROWS_PER_TASK, for_each, reserve};
use super::index::{self, Index};
use super::metric::padded;
use super::{Criterion, Matches, Want, scan};
use crate::device::{Gpu, Kept};
use crate::join::{Banding, Comparison, DeviceRows, Method, Rows};
use crate::{Device, Error, Executor, Result};

/// Fewer bytes are sent with each piece, instead of being kept on the GPU.
const MIN_KEPT_BYTES: usize = 256 << 10;

/// What it costs a core to send a byte, in nanoseconds.
const UPLOAD_COST: f32 = 0.2;

/// An index must promise this many times the speed of all pairs, since the estimates are rough.
const LEAST_GAIN: f32 = 1.5;

/// While the GPU starts, a search takes this many queries. All of them can keep a core for seconds.
const QUERIES_BEFORE_GPU: usize = 512;

/// The GPU counts a value's bits in 31 of its own.
const MAX_GPU_VALUE_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub(super) struct Query<'a> {
    pub number: u32,
    pub value: &'a [u8],
    pub range: Range<u32>,
}

pub(super) struct Shelf {
    criterion: Criterion,
    pub host: Arc<dyn Host>,
    values: Vec<u8>,
    /// Of a value as it was given.
    value_bytes: usize,
    kept: Kept,
    comparison: OnceLock<Box<dyn Comparison>>,
    history: Mutex<History>,
    /// Set while `planning` is held, so that all users wait for one.
    indexed: OnceLock<Indexed>,
    planning: Mutex<Planning>,
    _grant: Grant,
}

#[derive(Default, Clone, Copy)]
struct History {
    /// The queries that were scanned or are being searched for now, and their pairs.
    queries: u64,
    pairs: u64,
    /// What all searches would have cost one core.
    load: f32,
}

#[derive(Default)]
struct Planning {
    forecasts: Option<Vec<Forecast>>,
    /// Why the host gave no memory for an index.
    refusal: Option<String>,
}

struct Indexed {
    index: Index,
    /// On the CPU and on the GPU. `None` if the index was not chosen by cost.
    prices: Option<[Price; 2]>,
    kept: Kept,
    _grant: Grant,
}

/// One search of a shelf.
pub(super) struct Visit<'a> {
    pub shelf: &'a Shelf,
    pub comparison: &'a dyn Comparison,
    /// Of the CPU and of the GPU.
    pub costs: [Costs; 2],
    pub want: Want,
    /// Whether a GPU can take part, and the values if they are kept there.
    pub has_gpu: bool,
    pub on_gpu: Option<DeviceRows>,
}

impl Shelf {
    /// There is at least one value, and all are alike.
    pub fn new(criterion: Criterion, given: &[&[u8]], host: &Arc<dyn Host>) -> Result<Self> {
        let (value_bytes, row_bytes) = (given[0].len(), padded(given[0]).len());
        let grant = reserve(host, given.len() * row_bytes)?;
        let mut values = vec![0; given.len() * row_bytes];
        let tasks = values.chunks_mut(ROWS_PER_TASK * row_bytes).zip(given.chunks(ROWS_PER_TASK));
        for_each(host.as_ref(), tasks, |(rows, given)| {
            let rows = rows.chunks_exact_mut(row_bytes).zip(given);
            rows.for_each(|(row, value)| row.copy_from_slice(padded(value)));
            Ok(())
        })?;
        Ok(Self {
            criterion,
            host: Arc::clone(host),
            values,
            value_bytes,
            kept: Kept::default(),
            comparison: OnceLock::new(),
            history: Mutex::default(),
            indexed: OnceLock::new(),
            planning: Mutex::default(),
            _grant: grant,
        })
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows { bytes: &self.values, row_bytes: self.value_bytes.max(1) }
    }

    pub fn len(&self) -> u32 {
        self.rows().len() as u32
    }

    pub fn check(&self, query: &[u8]) -> Result<()> {
        self.criterion.metric.check(query, &self.values[..self.value_bytes])
    }

    pub fn count(&self, query: &[u8], row: u32) -> Result<[u32; 3]> {
        Ok(self.comparison()?.count(padded(query), self.rows().get(row as usize)))
    }

    pub fn index_size(&self) -> Option<(usize, usize)> {
        let index = &self.indexed.get()?.index;
        Some((index.banding().count as usize, index.bytes().len()))
    }

    /// Why it has no index although one would pay.
    pub fn refusal(&self) -> Option<String> {
        self.planning.lock().refusal.clone()
    }

    fn comparison(&self) -> Result<&dyn Comparison> {
        if let Some(known) = self.comparison.get() {
            return Ok(known.as_ref());
        }
        let new = self.criterion.comparison(&self.values[..self.value_bytes], self.rows().len())?;
        Ok(self.comparison.get_or_init(|| new).as_ref())
    }

    /// The queries are checked and sorted by their ranges, of which none is empty.
    pub fn find(
        &self,
        executor: &mut Executor,
        queries: &mut [Query],
        want: Want,
    ) -> Result<Matches> {
        queries.iter_mut().for_each(|query| query.value = padded(query.value));
        let pairs: u64 = queries.iter().map(|query| query.range.len() as u64).sum();
        let count = |change: fn(u64, u64) -> u64, queries: usize| {
            let mut history = self.history.lock();
            history.queries = change(history.queries, queries as u64);
            history.pairs = change(history.pairs, pairs);
        };
        count(u64::wrapping_add, queries.len());
        let matches = self.visit(executor, queries, want);
        count(u64::wrapping_sub, queries.len());
        matches
    }

    fn visit(&self, executor: &mut Executor, queries: &mut [Query], want: Want) -> Result<Matches> {
        let comparison = self.comparison()?;
        let costs = [false, true].map(|is_gpu| Costs::new(comparison, is_gpu, self.host.threads()));
        let mut visit =
            Visit { shelf: self, comparison, costs, want, has_gpu: false, on_gpu: None };
        let device = usize::from(executor.options().uses_gpu());
        let indexed = self.indexed_for(&visit, executor, device, queries)?;

        let (mut looked_up, mut scanned, mut loads) = (Vec::new(), Vec::new(), [0.0; 2]);
        for query in queries {
            let rows = query.range.len() as f32;
            let is_cheaper =
                |prices: [Price; 2]| prices[device].of(1.0, rows) < rows * costs[device].scanned;
            match indexed.map(|indexed| indexed.prices) {
                Some(prices) if prices.is_none_or(is_cheaper) => {
                    loads[0] += prices.map_or(0.0, |prices| prices[0].of(1.0, rows));
                    looked_up.push(query);
                }
                _ => {
                    loads[1] += rows * costs[0].scanned;
                    scanned.push(query);
                }
            }
        }
        let load = self.history.lock().load + loads[0] + loads[1];
        let gpu = self.gpu(executor, comparison, load)?;
        visit.has_gpu = gpu.is_some();
        if !visit.has_gpu && executor.awaits_gpu() {
            loads[0] *= (QUERIES_BEFORE_GPU as f32 / looked_up.len() as f32).min(1.0);
            looked_up.truncate(QUERIES_BEFORE_GPU);
            scanned.truncate(QUERIES_BEFORE_GPU);
        }
        if let Some(gpu) =
            gpu.filter(|_| self.values.len() >= MIN_KEPT_BYTES || !looked_up.is_empty())
        {
            let (row_bytes, count) = (self.rows().row_bytes as u32, self.len());
            let kept = executor.keep(gpu, &self.kept, &self.values)?;
            visit.on_gpu = kept.map(|data| DeviceRows { data, row_bytes, count });
        }

        let mut matches = Matches::default();
        if let Some(Indexed { index, kept, prices, .. }) = indexed.filter(|_| !looked_up.is_empty())
        {
            let gpu = gpu.filter(|_| visit.on_gpu.is_some());
            let table =
                gpu.map(|gpu| executor.keep(gpu, kept, index.bytes())).transpose()?.flatten();
            let probe = index::Probe { visit: &visit, index, table, may_decline: prices.is_some() };
            scanned.extend(probe.run(executor, looked_up, loads[0], &mut matches)?);
            scanned.sort_unstable_by_key(|query| (query.range.start, query.range.end));
        }
        scan::run(&visit, executor, &mut scanned, &mut matches)?;

        let (mut history, pairs) = (self.history.lock(), matches.effort.scanned);
        history.queries += scanned.iter().filter(|query| query.range.is_empty()).count() as u64;
        history.pairs += pairs;
        history.load += loads[0] + pairs as f32 * costs[0].scanned;
        Ok(matches)
    }

    fn gpu(
        &self,
        executor: &Executor,
        comparison: &dyn Comparison,
        load: f32,
    ) -> Result<Option<&'static Gpu>> {
        let is_too_long = self.value_bytes >= MAX_GPU_VALUE_BYTES;
        match executor.options().device {
            Device::Gpu if is_too_long => {
                Err(Error::Gpu("a join there takes values of less than 256 MiB".into()))
            }
            Device::Auto if is_too_long || load < UPLOAD_COST * self.values.len() as f32 => {
                Ok(None)
            }
            _ => executor.gpu_for(&index::MODULE, |gpu| comparison.modules(gpu), load as usize),
        }
    }

    /// The index, which is built now if it is due.
    fn indexed_for(
        &self,
        visit: &Visit,
        executor: &Executor,
        device: usize,
        queries: &[Query],
    ) -> Result<Option<&Indexed>> {
        if let Some(indexed) = self.indexed.get() {
            return Ok(Some(indexed));
        }
        let (bandings, costs, rows) =
            (visit.comparison.bandings(), &visit.costs[device], self.rows());
        let history = *self.history.lock();
        let (count, pairs) = (history.queries as f32, history.pairs as f32);
        let scanning = pairs * costs.scanned;
        let is_due = match self.criterion.method {
            Method::Cheapest => scanning > costs.of_forecasts(&bandings, rows.len()),
            Method::Index(_) => true,
            Method::Screening | Method::Deltas => false,
        };
        if bandings.is_empty() || !is_due {
            return Ok(None);
        }
        let planning = &mut *self.planning.lock();
        if self.indexed.get().is_some() || planning.refusal.is_some() {
            return Ok(self.indexed.get());
        }
        if let Method::Index(number) = self.criterion.method {
            return self.build(bandings[number % bandings.len()], None).map(Some);
        }
        let forecasts = match &mut planning.forecasts {
            Some(known) => known,
            unknown => {
                let values: Vec<_> = queries.iter().map(|query| query.value).collect();
                unknown.insert(Forecast::all(
                    visit.comparison,
                    &bandings,
                    rows,
                    &values,
                    &*self.host,
                )?)
            }
        };

        // The best index is that for as many queries as there are rows, if not more have come.
        let total = |forecast: &Forecast, scale: f32| {
            let building = costs.of_building(forecast.banding.count, rows.len());
            building + scale * LEAST_GAIN * forecast.price(costs).of(count, pairs)
        };
        let scale = (rows.len() as f32 / count).max(1.0);
        forecasts.sort_by(|a, b| total(a, scale).total_cmp(&total(b, scale)));
        for forecast in forecasts.iter().take_while(|forecast| total(forecast, 1.0) < scanning) {
            // A long build is reason and time enough to start the GPU.
            let load = visit.costs[0].of_building(forecast.banding.count, rows.len());
            self.gpu(executor, visit.comparison, load)?;
            match self
                .build(forecast.banding, Some(visit.costs.map(|costs| forecast.price(&costs))))
            {
                Err(Error::TooLarge(refusal)) => planning.refusal = Some(refusal),
                built => {
                    planning.refusal = None;
                    return built.map(Some);
                }
            }
        }
        Ok(None)
    }

    fn build(&self, banding: Banding, prices: Option<[Price; 2]>) -> Result<&Indexed> {
        let (rows, host) = (self.rows(), &self.host);
        let [bytes, scratch_bytes] = Index::footprint(banding, rows.len(), host.threads());
        let (grant, _scratch) = (reserve(host, bytes)?, reserve(host, scratch_bytes)?);
        let index = Index::build(banding, rows.len(), &|row| rows.get(row), host.as_ref())?;
        Ok(self.indexed.get_or_init(|| Indexed {
            index,
            prices,
            kept: Kept::default(),
            _grant: grant,
        }))
    }
}
