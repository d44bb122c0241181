//! One column of a scan, as the cache sees it.
//!
//! A row's *address* is the place of its array or file in the scan, above its number there.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytefusion_kernels::pipeline::{Cached, Filler, Hit, Segment, overlaps};

use super::{Cache, Entry, Owner, Run};
use crate::session::SessionOptions;

pub(crate) const ROW_BITS: u32 = 40;

/// The place of an address's file or array, and its row there.
pub(crate) fn split(address: u64) -> (usize, u64) {
    ((address >> ROW_BITS) as usize, address % (1 << ROW_BITS))
}

pub(crate) struct CachedColumn {
    pub name: String,
    cache: Arc<Cache>,
    parts: Vec<Part>,
    filler: Filler,
}

struct Part {
    entry: Arc<Entry>,
    /// As this scan has found it. `None` if it cannot be told from others, and so is not kept.
    version: OnceLock<Option<String>>,
    has_hit: AtomicBool,
}

impl Part {
    /// `None` unless the entry is about the version that this scan reads.
    fn with_runs<T>(
        &self,
        work: impl FnOnce(&mut super::runs::Runs<Arc<Segment>>) -> Option<T>,
    ) -> Option<T> {
        let (version, mut contents) = (self.version.get()?.as_ref()?, self.entry.contents.lock());
        (contents.version == *version).then(|| work(&mut contents.runs))?
    }
}

impl CachedColumn {
    /// `None` if the session keeps nothing.
    pub fn new<'a>(
        session: &SessionOptions,
        name: &str,
        owners: impl Iterator<Item = Owner<'a>>,
    ) -> Option<Arc<Self>> {
        let cache = session.settings.caches().then(|| Arc::clone(&session.cache))?;
        let part = |entry: Arc<Entry>| {
            let version =
                if entry.array.is_some() { Some(String::new()).into() } else { OnceLock::new() };
            Part { entry, version, has_hit: false.into() }
        };
        let parts = cache
            .entries(session.settings.kernels.gpu_index, name, owners)
            .into_iter()
            .map(part)
            .collect();
        let granting = Arc::clone(&cache);
        let filler = Filler::new(Box::new(move |sizes, limit| granting.grant(sizes, limit)));
        Some(Arc::new(Self { name: name.into(), cache, parts, filler }))
    }

    /// Finds out, once, which version of this row's file the scan reads. Rows of any other are dropped.
    #[cfg(feature = "parquet")]
    pub async fn identify(&self, address: u64, version: impl Future<Output = Option<String>>) {
        let part = &self.parts[split(address).0];
        if part.version.get().is_none() {
            let found = version.await;
            let mut contents = part.entry.contents.lock();
            if let Some(version) =
                part.version.get_or_init(|| found).as_ref().filter(|&it| *it != contents.version)
            {
                *contents = super::Contents { version: version.clone(), runs: Default::default() };
            }
        }
    }

    /// The run that has the first of these rows, and the addresses that it is good for.
    pub fn find(&self, addresses: &[u64]) -> Option<(Range<u64>, Run)> {
        let (place, row) = split(addresses[0]);
        let (part, first) = (&self.parts[place], addresses[0] - row);
        let next = addresses[1..].iter().map_while(|address| address.checked_sub(first));
        let (run, end) = part.with_runs(|runs| runs.find(row, next))?;
        if !part.has_hit.swap(true, Relaxed) {
            part.entry.hits.fetch_add(1, Relaxed);
        }
        Some((addresses[0]..first + end, run))
    }

    /// The origin of a morsel with these rows, each range within one array.
    pub fn look_up(self: &Arc<Self>, addresses: Vec<Range<u64>>) -> Origin {
        let (mut hits, mut start) = (Vec::new(), 0);
        for mut rest in addresses.iter().cloned() {
            while !rest.is_empty() {
                let (place, row) = split(rest.start);
                let found = self.find(&[rest.start]);
                let gap = || {
                    self.parts[place]
                        .with_runs(|runs| runs.next_start(row))
                        .map(|next| rest.start + (next - row))
                };
                let end = found
                    .as_ref()
                    .map(|(good, _)| good.end)
                    .or_else(gap)
                    .map_or(rest.end, |end| end.min(rest.end));
                if let Some((_, run)) = found {
                    add_hit(&mut hits, start, &run, rest.start..end);
                }
                (start, rest.start) = (start + (end - rest.start) as usize, end);
            }
        }
        Origin { column: Arc::clone(self), addresses, hits }
    }
}

/// Adds the rows at these addresses, which the run has, and the first of which is `start` in its morsel.
/// Returns their size.
pub(crate) fn add_hit(
    hits: &mut Vec<Hit>,
    start: usize,
    run: &Run,
    addresses: Range<u64>,
) -> usize {
    let first = split(addresses.start).1;
    let rows = run.places(first..first + (addresses.end - addresses.start));
    let goes_on = |last: &&mut Hit| {
        Arc::ptr_eq(&last.segment, &run.segment)
            && (last.end(), last.rows.end) == (start, rows.start)
    };
    match hits.last_mut().filter(goes_on) {
        Some(last) => last.rows.end = rows.end,
        None => hits.push(Hit { start, segment: Arc::clone(&run.segment), rows: rows.clone() }),
    }
    run.segment.bytes(rows)
}

impl fmt::Debug for CachedColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Where the rows of one source of a morsel are from.
pub(crate) struct Origin {
    pub column: Arc<CachedColumn>,
    /// Of all of them, in order.
    pub addresses: Vec<Range<u64>>,
    pub hits: Vec<Hit>,
}

impl Origin {
    pub fn for_kernels(&self) -> Cached<'_> {
        Cached { hits: &self.hits, filler: &self.column.filler }
    }

    /// Whether the morsel gains from the GPU, now or in the next query.
    pub fn wants_gpu(&self) -> bool {
        !self.hits.is_empty() || self.column.filler.is_open()
    }

    /// After a fault, which may have reached any of the GPU's memory.
    pub fn forget(&self) {
        self.column.filler.close();
        self.column.cache.clear();
    }

    /// Enters the segment that has these rows of the morsel.
    pub fn keep(&self, rows: Range<usize>, segment: &Arc<Segment>) {
        let CachedColumn { cache, parts, .. } = &*self.column;
        let length = |range: &Range<u64>| (range.end - range.start) as usize;
        let own = |(range, own): (&Range<u64>, Range<usize>)| {
            range.start + own.start as u64..range.start + own.end as u64
        };
        let addresses: Vec<_> = overlaps(&self.addresses, length, rows).map(own).collect();
        // The cache may have shrunk since the segment was made.
        let state = cache.state.lock();
        if cache.held_bytes.load(Relaxed) > state.capacity {
            return;
        }
        let mut first = 0;
        for ranges in
            addresses.chunk_by(|a, b| split(a.start).0 == split(b.start).0 && a.end <= b.start)
        {
            let (place, row) = split(ranges[0].start);
            let base = ranges[0].start - row;
            let numbers: Vec<_> =
                ranges.iter().map(|range| range.start - base..range.end - base).collect();
            let run = Run::new(Arc::clone(segment), first, &numbers);
            parts[place].with_runs(|runs| {
                runs.insert(run);
                Some(())
            });
            first += ranges.iter().map(length).sum::<usize>();
        }
    }
}
