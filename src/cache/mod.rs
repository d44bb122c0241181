//! Columns that a session keeps on the GPU between queries.
//!
//! An [`Entry`] stands for one array of a table in memory, or one column of a file. A plan holds the
//! entries of all that it scans, and what a plan holds is never evicted. So a scan that is larger than
//! the cache keeps the part that came first, where evicting the oldest rows would leave it no hit.

mod column;
mod listing;
mod runs;
mod tables;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use bytefusion_kernels::pipeline::{Grant, Segment};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;
use parking_lot::Mutex;

#[cfg(feature = "parquet")]
pub(crate) use column::add_hit;
pub(crate) use column::{CachedColumn, Origin, ROW_BITS, split};
pub(crate) use listing::listing;
pub(crate) use tables::{CachedTable, memory_source};

pub(crate) type Run = runs::Run<Arc<Segment>>;

#[derive(Default)]
pub(crate) struct Cache {
    state: Mutex<State>,
    /// The size of all slabs, also of those that only a running piece still has.
    held_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct State {
    capacity: usize,
    /// With the index of the GPU.
    entries: HashMap<(usize, Key), Arc<Entry>>,
    /// Counts the scans that have been planned.
    clock: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// Its address, which no other array can have while the entry refers to it.
    Array(usize),
    File {
        url: String,
        column: Vec<String>,
        data_type: DataType,
    },
}

/// What has rows that may be kept.
pub(crate) enum Owner<'a> {
    Array(&'a ArrayRef),
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    File {
        url: String,
        column: Vec<String>,
        data_type: DataType,
    },
}

struct Entry {
    /// It does not keep the array's buffers alive, and while it exists they cannot be changed.
    array: Option<Weak<dyn Array>>,
    column: String,
    last_planned: AtomicU64,
    /// How many scans have found rows here.
    hits: AtomicU64,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    /// Which state of a file the rows are from.
    version: String,
    runs: runs::Runs<Arc<Segment>>,
}

fn address_of(array: &ArrayRef) -> usize {
    Arc::as_ptr(array).cast::<()>().addr()
}

fn is_in_use(entry: &Arc<Entry>) -> bool {
    Arc::strong_count(entry) > 1
}

impl Cache {
    /// Frees what no longer fits, even if a plan holds it. A piece that is running keeps its own rows.
    pub fn resize(&self, capacity: u64) {
        let mut state = self.state.lock();
        state.capacity = capacity.try_into().unwrap_or(usize::MAX);
        state.sweep();
        state.evict(self.held_bytes.load(Relaxed).saturating_sub(state.capacity), true);
    }

    /// Forgets the tables that are gone, and the entries without rows.
    pub fn sweep(&self) {
        self.state.lock().sweep();
    }

    pub fn clear(&self) {
        self.state
            .lock()
            .entries
            .values()
            .for_each(|entry| entry.contents.lock().runs.retain(|_| false));
    }

    fn entries<'a>(
        &self,
        gpu_index: usize,
        name: &str,
        owners: impl Iterator<Item = Owner<'a>>,
    ) -> Vec<Arc<Entry>> {
        let mut state = self.state.lock();
        state.clock += 1;
        let entry = |owner| {
            let (key, array) = match owner {
                Owner::Array(array) => (Key::Array(address_of(array)), Some(Arc::downgrade(array))),
                Owner::File { url, column, data_type } => {
                    (Key::File { url, column, data_type }, None)
                }
            };
            let (now, (last_planned, hits, contents)) = (state.clock, Default::default());
            let new =
                || Arc::new(Entry { array, column: name.into(), last_planned, hits, contents });
            let entry = state.entries.entry((gpu_index, key)).or_insert_with(new);
            entry.last_planned.store(now, Relaxed);
            Arc::clone(entry)
        };
        owners.map(entry).collect()
    }

    fn grant(&self, sizes: RangeInclusive<usize>, limit: usize) -> Option<Grant> {
        let (state, (least, wanted)) = (self.state.lock(), sizes.into_inner());
        let room = || state.capacity.min(limit).saturating_sub(self.held_bytes.load(Relaxed));
        state.evict(least.saturating_sub(room()), false);
        (room() >= least).then(|| Grant::new(wanted.min(room()), &self.held_bytes))
    }
}

impl State {
    fn sweep(&mut self) {
        self.entries.retain(|_, entry| {
            let is_gone = entry.array.as_ref().is_some_and(|array| array.strong_count() == 0);
            is_in_use(entry) || !(is_gone || entry.contents.lock().runs.iter().next().is_none())
        });
    }

    /// Frees the slabs whose scans were planned longest ago, until they add up to `bytes`. Unless it
    /// `must`, it leaves those that are in use, and frees none if the others are too few.
    fn evict(&self, bytes: usize, must: bool) {
        if bytes == 0 {
            return;
        }
        let mut uses = HashMap::new();
        for entry in self.entries.values() {
            let own = (is_in_use(entry), entry.last_planned.load(Relaxed));
            for run in entry.contents.lock().runs.iter() {
                let latest = uses.entry(run.segment.slab()).or_insert(own);
                *latest = own.max(*latest);
            }
        }
        let mut slabs: Vec<_> =
            uses.into_iter().filter(|(_, (is_used, _))| must || !is_used).collect();
        slabs.sort_unstable_by_key(|&(slab, last_use)| (last_use, slab));
        let (mut chosen, mut freed) = (HashSet::new(), 0);
        for (slab, _) in slabs {
            if freed < bytes {
                chosen.insert(slab);
                freed += slab.1;
            }
        }
        for entry in self.entries.values().filter(|_| must || freed >= bytes) {
            entry.contents.lock().runs.retain(|run| !chosen.contains(&run.segment.slab()));
        }
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cache({} bytes)", self.held_bytes.load(Relaxed))
    }
}
