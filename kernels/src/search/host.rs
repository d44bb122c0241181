//! The cores and the memory that a search may use.

use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use crate::{Error, Result};

/// Less work than reading this many scattered rows is not worth a thread.
pub(super) const ROWS_PER_TASK: usize = 1 << 14;

/// What a search asks of the program that it runs in.
pub trait Host: Send + Sync {
    /// How many it may start for work that all its users wait for.
    fn threads(&self) -> usize;

    /// Grants memory until the result is dropped, or says why not.
    fn reserve(&self, bytes: usize) -> Result<Box<dyn Send + Sync>, String>;

    /// Whether nobody waits for the result any more.
    fn is_cancelled(&self) -> bool;
}

/// A host with this many threads and no other limit.
pub struct Threads(pub usize);

impl Host for Threads {
    fn threads(&self) -> usize {
        self.0
    }

    fn reserve(&self, _: usize) -> Result<Box<dyn Send + Sync>, String> {
        Ok(Box::new(()))
    }

    fn is_cancelled(&self) -> bool {
        false
    }
}

pub(super) type Grant = Box<dyn Send + Sync>;

pub(super) fn reserve(host: &Arc<dyn Host>, bytes: usize) -> Result<Grant> {
    host.reserve(bytes).map_err(Error::TooLarge)
}

pub(super) fn go_on(host: &dyn Host) -> Result<()> {
    if host.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

/// Does the tasks in about their order, on this thread and others. Each thread has a state of its own,
/// and those are returned. After an error no task is started.
pub(super) fn in_parallel<T: Send, S: Send>(
    host: &dyn Host,
    tasks: impl ExactSizeIterator<Item = T> + Send,
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, T) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let (threads, tasks) = (host.threads().min(tasks.len()), Mutex::new(Some(tasks)));
    let next = || tasks.lock().as_mut()?.next();
    let serve = || {
        let mut state = new_state();
        let outcome = std::iter::from_fn(next)
            .try_for_each(|task| go_on(host).and_then(|()| work(&mut state, task)));
        outcome.inspect_err(|_| *tasks.lock() = None).map(|()| state)
    };
    thread::scope(|scope| {
        // If the system has no more threads, the others do the work.
        let start = |_| {
            thread::Builder::new().name("bytefusion-search".into()).spawn_scoped(scope, serve).ok()
        };
        let others: Vec<_> = (1..threads).filter_map(start).collect();
        let own = serve();
        let joined = others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.chain([own]).collect()
    })
}

/// The same without a state.
pub(super) fn for_each<T: Send>(
    host: &dyn Host,
    tasks: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    in_parallel(host, tasks, || (), |(), task| work(task)).map(drop)
}

/// Like `chunk_by`, for values that are each far from the cache.
pub(super) fn runs_of<'a, 'v>(
    host: &dyn Host,
    values: &'a [&'v [u8]],
    are_alike: impl Fn(&[u8], &[u8]) -> bool + Sync,
) -> Result<Vec<&'a [&'v [u8]]>> {
    let find = |ends: &mut Vec<usize>, first: usize| {
        let differs =
            |&end: &usize| values.get(end).is_none_or(|next| !are_alike(values[end - 1], next));
        ends.extend((first + 1..=values.len().min(first + ROWS_PER_TASK)).filter(differs));
        Ok(())
    };
    let mut ends =
        in_parallel(host, (0..values.len()).step_by(ROWS_PER_TASK), Vec::new, find)?.concat();
    ends.sort_unstable();
    let starts = [0].into_iter().chain(ends.iter().copied());
    Ok(starts.zip(&ends).map(|(start, &end)| &values[start..end]).collect())
}
