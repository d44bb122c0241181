//! Starts the GPU for `auto` in the background, once the CPU has had enough to do.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::device::{Gpu, Module};

/// Starting a GPU takes up to a third of a second, slows the busy cores by a fifth meanwhile, and
/// delays the exit by a tenth of a second. Work that ends sooner than this would lose by it.
const BUSY_BEFORE_START: Duration = Duration::from_millis(350);

/// One call with this much to do will itself outlast the start, so it need not prove that first.
const HEAVY_LOAD: usize = 1 << 30;

/// A plan cannot tell whether it will be run, or ended by a limit. So even after one with much to do the
/// cores first work this long, and they must do so within the second time.
const BUSY_AFTER_PLAN: Duration = Duration::from_millis(4);
const PLAN_HOLDS: Duration = Duration::from_secs(1);

static STATE: Mutex<State> = Mutex::new(State {
    busy: Duration::ZERO,
    shifts: 0,
    since: None,
    plan: None,
    starts: BTreeMap::new(),
});

static STARTING: AtomicUsize = AtomicUsize::new(0);

struct State {
    /// For how long at least one shift was under way, up to `since`.
    busy: Duration,
    shifts: usize,
    since: Option<Instant>,
    /// When a query was planned that is worth the start, and how busy the CPU had been by then.
    plan: Option<(Instant, Duration)>,
    /// By GPU and module. `None` until it is ready, and for good if it cannot start.
    starts: BTreeMap<(usize, &'static str), Option<&'static Gpu>>,
}

impl State {
    fn change_shifts(&mut self, change: isize) {
        let now = Instant::now();
        self.busy += self.since.map_or(Duration::ZERO, |since| now - since);
        self.shifts = self.shifts.saturating_add_signed(change);
        self.since = (self.shifts > 0).then_some(now);
    }

    fn is_worth_starting(&self) -> bool {
        let is_under_way = |(at, busy): (Instant, _)| {
            at.elapsed() < PLAN_HOLDS && self.busy >= busy + BUSY_AFTER_PLAN
        };
        self.busy >= BUSY_BEFORE_START || self.plan.is_some_and(is_under_way)
    }
}

/// Tells `auto` that a query is about to keep the cores busy for this long. If that will earn the GPU's
/// start anyway, it comes as the query begins.
pub fn expect_work(time: Duration) {
    let mut state = STATE.lock();
    if state.busy.saturating_add(time) >= BUSY_BEFORE_START {
        state.plan = Some((Instant::now(), state.busy));
    }
}

/// The GPU, if it can run `module` without delay for a call with this `load`. This never waits.
pub(super) fn ready(index: usize, module: &'static Module, load: usize) -> Option<&'static Gpu> {
    let key = (index, module.name);
    let mut state = STATE.lock();
    if let Some(start) = state.starts.get(&key) {
        return start.filter(|gpu| !gpu.is_lost());
    }
    if !state.is_worth_starting() && load < HEAVY_LOAD && Gpu::opened(index).is_none() {
        return None;
    }
    state.starts.insert(key, None);
    STARTING.fetch_add(1, Relaxed);
    drop(state);

    let start = move || {
        match Gpu::open(index).and_then(|gpu| gpu.prepare(module).map(|()| gpu)) {
            Ok(gpu) => drop(STATE.lock().starts.insert(key, Some(gpu))),
            Err(error) => log::info!("{error}; staying on the CPU"),
        }
        STARTING.fetch_sub(1, Relaxed);
    };
    let starter = thread::Builder::new().name("bytefusion-gpu-start".into());
    if let Err(error) = starter.spawn(start) {
        STARTING.fetch_sub(1, Relaxed);
        log::info!("cannot start the GPU in the background: {error}");
    }
    None
}

/// Whether a module is being compiled. A pipeline that needs it would send its input in vain.
pub(super) fn is_starting() -> bool {
    STARTING.load(Relaxed) > 0
}

/// A stretch of work that the CPU does because the GPU is not ready.
pub(super) struct CpuShift(());

impl CpuShift {
    pub fn begin() -> Self {
        STATE.lock().change_shifts(1);
        Self(())
    }
}

impl Drop for CpuShift {
    fn drop(&mut self) {
        STATE.lock().change_shifts(-1);
    }
}
