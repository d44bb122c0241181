//! Shares a large batch among the cores that have no batch of their own.

use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::Result;

/// Less is not worth starting a thread for.
const MIN_PART_BYTES: u64 = 2 << 20;

/// Rows are uneven, so a thread that is done early finds more to take.
const PARTS_PER_THREAD: u64 = 4;

/// How many threads of the process are at work on batches that may be shared.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// The calling thread and its helpers, as part of [`BUSY`].
struct Crew(usize);

impl Crew {
    fn hire(wanted: usize, limit: usize) -> Self {
        let size = |busy: usize| wanted.min(limit.saturating_sub(busy)).max(1);
        let busy = BUSY.fetch_update(Relaxed, Relaxed, |busy| Some(busy + size(busy)));
        Self(size(busy.unwrap_or_else(|busy| busy)))
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        BUSY.fetch_sub(self.0, Relaxed);
    }
}

/// Cuts `rows` after each that takes a part to `bytes`, given the running total of their sizes.
pub(super) fn cut(
    sizes: &[u64],
    mut rows: Range<usize>,
    bytes: u64,
) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = rows.clone().next()?;
        let within = sizes[start..rows.end].partition_point(|&size| size - sizes[start] < bytes);
        rows.start += within.max(1);
        Some(start..rows.start)
    })
}

/// Like [`cut`] for all rows, but before each that would take a part past `bytes`.
pub(super) fn cut_within(sizes: &[u64], bytes: u64) -> impl Iterator<Item = Range<usize>> {
    let mut rows = 0..sizes.len() - 1;
    std::iter::from_fn(move || {
        let start = rows.clone().next()?;
        let within = sizes[start + 1..].partition_point(|&size| size - sizes[start] <= bytes);
        rows.start += within.max(1);
        Some(start..rows.start)
    })
}

/// What `work` gives for each part of the rows, in order.
pub(super) fn in_parts<T: Send>(
    sizes: &[u64],
    threads: usize,
    work: impl Fn(Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (rows, bytes) = (sizes.len() - 1, sizes[sizes.len() - 1]);
    let wanted = rows.min((bytes / MIN_PART_BYTES) as usize).min(threads);
    let crew = (wanted > 1).then(|| Crew::hire(wanted, threads));
    let Some(&Crew(size @ 2..)) = crew.as_ref() else { return Ok(vec![work(0..rows)?]) };

    let part_bytes = MIN_PART_BYTES.max(bytes / (size as u64 * PARTS_PER_THREAD));
    let (parts, next): (Vec<_>, _) =
        (cut(sizes, 0..rows, part_bytes).collect(), AtomicUsize::new(0));
    let take_parts = || {
        let mut done = Vec::new();
        while let Some(rows) = parts.get(next.fetch_add(1, Relaxed)) {
            let result = work(rows.clone());
            if result.is_err() {
                next.store(parts.len(), Relaxed);
            }
            done.push((rows.start, result));
        }
        done
    };
    let mut done = thread::scope(|scope| {
        // The others do the share of a thread that cannot start.
        let start = |_| {
            thread::Builder::new()
                .name("bytefusion-helper".into())
                .spawn_scoped(scope, take_parts)
                .ok()
        };
        let helpers: Vec<_> = (1..size).filter_map(start).collect();
        let mut done = take_parts();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(start, _)| *start);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn parts_cover_the_rows_and_end_at_the_size() {
        let parts: Vec<_> = cut(&[0, 1, 2, 50, 50, 53, 59, 70, 70], 1..8, 10).collect();
        assert_eq!(parts, [1..3, 3..7, 7..8]);
        let parts: Vec<_> = cut_within(&[0, 1, 2, 50, 50, 53, 60, 70, 70], 10).collect();
        assert_eq!(parts, [0..2, 2..3, 3..6, 6..8]);
    }

    #[test]
    fn a_large_batch_is_worked_on_by_several_threads_at_once_and_stays_in_order() {
        let (sizes, all_at_work): (Vec<_>, _) =
            ((0..=6).map(|row| row << 30).collect(), Barrier::new(3));
        let work = |rows: Range<usize>| {
            all_at_work.wait();
            Ok((rows.start, thread::current().id()))
        };
        let (starts, threads): (Vec<_>, HashSet<_>) =
            in_parts(&sizes, 3, work).unwrap().into_iter().unzip();
        assert_eq!((starts, threads.len()), (vec![0, 1, 2, 3, 4, 5], 3));
    }
}
