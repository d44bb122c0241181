//! Streams, pinned slots and device memory, kept from one piece of work to the next.
//!
//! A piece takes all the device memory it will need at once, as one arena. So it never waits
//! while it holds some, and any number of threads share a budget without deadlock. Those that wait
//! are served in order, so that small pieces cannot keep a large one out.
//!
//! Up to half of the budget can be *kept* for longer than a piece. Nothing waits for that to come
//! back, so a single row that needs more than the rest runs alone and oversteps the budget.

use std::collections::VecDeque;
use std::thread::{self, ThreadId};

use parking_lot::{Condvar, Mutex};

use super::driver::Allocation;
use super::staging::Staging;
use crate::Result;

/// Arenas are rounded up to this, so that batches of slightly different sizes reuse them.
const ARENA_STEP_BYTES: usize = 8 << 20;

/// All that one worker needs.
pub(super) struct Station {
    pub staging: Staging,
    pub arena: Allocation,
}

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with the thread that used it last, whose cache may still hold its slots.
    idle: Vec<(Station, ThreadId)>,
    /// Stagings whose arenas were freed to make room.
    spare: Vec<Staging>,
    lent_bytes: usize,
    kept_bytes: usize,
    /// How many threads are making a station. The driver serves them one after another.
    builders: usize,
    waiting: VecDeque<ThreadId>,
}

impl State {
    fn idle_bytes(&self) -> usize {
        self.idle.iter().map(|(idle, _)| idle.arena.bytes).sum()
    }

    fn take_idle(&mut self, bytes: usize, budget: usize) -> Option<Station> {
        if self.lent_bytes + self.idle_bytes() > budget {
            return None;
        }
        let me = thread::current().id();
        let (index, _) = (self.idle.iter().enumerate())
            .filter(|(_, (idle, _))| idle.arena.bytes >= bytes)
            .min_by_key(|(_, (idle, user))| (*user != me, idle.arena.bytes))?;
        let (station, _) = self.idle.swap_remove(index);
        self.lent_bytes += station.arena.bytes;
        Some(station)
    }

    /// Gives up one idle arena, since the new one replaces it, and more if the budget demands.
    fn make_room(&mut self, budget: usize) -> Vec<Allocation> {
        let mut stale = Vec::new();
        while let Some((station, _)) = self.idle.pop() {
            self.spare.push(station.staging);
            stale.push(station.arena);
            if self.lent_bytes + self.idle_bytes() <= budget {
                break;
            }
        }
        stale
    }
}

impl Pool {
    /// A station whose arena has at least `bytes`, which is at most `budget`. If others hold too
    /// much of the budget or are busy allocating, this waits for them, or gives `None` if it may not.
    pub fn take(&self, bytes: usize, budget: usize, may_wait: bool) -> Result<Option<Station>> {
        let step = ARENA_STEP_BYTES.min(bytes.next_power_of_two());
        let mut state = self.state.lock();
        let (me, mut is_queued) = (thread::current().id(), false);
        let (idle, arena_bytes, budget) = loop {
            let budget = budget.saturating_sub(state.kept_bytes).max(bytes);
            let arena_bytes = bytes.next_multiple_of(step).min(budget);
            if state.waiting.front().is_none_or(|first| *first == me) {
                let idle = state.take_idle(bytes, budget);
                let may_build = may_wait || state.builders == 0;
                if idle.is_some() || (may_build && state.lent_bytes + arena_bytes <= budget) {
                    break (idle, arena_bytes, budget);
                }
            }
            if !may_wait {
                return Ok(None);
            }
            if !std::mem::replace(&mut is_queued, true) {
                state.waiting.push_back(me);
            }
            self.returned.wait(&mut state);
        };
        if is_queued {
            state.waiting.pop_front();
            self.returned.notify_all();
        }
        if idle.is_some() {
            return Ok(idle);
        }
        state.lent_bytes += arena_bytes;
        state.builders += 1;
        let stale = state.make_room(budget);
        let stale_bytes: usize = stale.iter().map(|arena| arena.bytes).sum();
        state.lent_bytes += stale_bytes;
        drop(state);

        // Freeing waits for the GPU, so it happens outside the lock. Until then the bytes count.
        drop(stale);
        let station = Allocation::new(arena_bytes).and_then(|arena| {
            let spare = self.state.lock().spare.pop();
            Ok(Station { staging: spare.map_or_else(Staging::new, Ok)?, arena })
        });

        let mut state = self.state.lock();
        state.builders -= 1;
        state.lent_bytes -= stale_bytes + if station.is_err() { arena_bytes } else { 0 };
        self.returned.notify_all();
        station.map(Some)
    }

    /// Sets `bytes` of the budget aside, if that leaves half of it. This never waits.
    pub fn keep(&self, bytes: usize, budget: usize) -> bool {
        let mut state = self.state.lock();
        let fits = state.kept_bytes + bytes <= budget / 2;
        state.kept_bytes += if fits { bytes } else { 0 };
        fits
    }

    pub fn release(&self, kept_bytes: usize) {
        self.state.lock().kept_bytes -= kept_bytes;
        self.returned.notify_all();
    }

    /// Takes back a station whose stream has no work left.
    pub fn give_back(&self, station: Station) {
        let mut state = self.state.lock();
        state.lent_bytes -= station.arena.bytes;
        state.idle.push((station, thread::current().id()));
        drop(state);
        self.returned.notify_all();
    }
}

#[cfg(feature = "faults")]
impl Pool {
    pub fn lent_bytes(&self) -> usize {
        let state = self.state.lock();
        state.lent_bytes + state.kept_bytes
    }

    pub fn free_idle(&self) {
        let mut state = self.state.lock();
        (state.idle, state.spare) = Default::default();
    }
}
