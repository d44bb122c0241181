//! Hands the morsels of a partition to threads, as many at once as it has cores to itself.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream, FuturesOrdered};
use futures::{FutureExt, Stream, StreamExt};

use super::morsel::{Morsel, Runner};

/// While the GPU works on one morsel of pages, the next is read.
const MIN_PAGED_MORSELS_AT_ONCE: usize = 2;

/// A partition's share of the cores, which grows as others end. One large row group or batch is a
/// single partition's work, and still keeps all cores busy.
pub(super) struct Share {
    pub cores: usize,
    pub partitions: usize,
    /// How many of them are expected to have rows.
    pub busy: usize,
    pub finished: Arc<AtomicUsize>,
}

impl Share {
    pub fn threads(&self) -> usize {
        let running = self.partitions - self.finished.load(Relaxed) % self.partitions;
        (self.cores / running.min(self.busy).max(1)).max(1)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.finished.fetch_add(1, Relaxed);
    }
}

/// The results of all morsels, in order.
pub(super) fn run(
    runner: Arc<Runner>,
    morsels: BoxStream<'static, Result<Morsel>>,
    share: Arc<Share>,
    is_paged: bool,
) -> impl Stream<Item = Result<RecordBatch>> {
    let least = if is_paged { MIN_PAGED_MORSELS_AT_ONCE } else { 1 };
    let (mut source, mut running) = (Some((morsels, share)), FuturesOrdered::new());
    let results = stream::poll_fn(move |context| {
        while let Some((morsels, share)) = &mut source
            && let at_once = share.threads().max(least)
            && running.len() < at_once
            && let Poll::Ready(next) = morsels.poll_next_unpin(context)
        {
            source = source.take().filter(|_| matches!(next, Some(Ok(_))));
            running.extend(next.map(|morsel| start(&runner, morsel, at_once > 1)));
        }
        match running.poll_next_unpin(context) {
            Poll::Ready(None) if source.is_some() => Poll::Pending,
            polled => polled,
        }
    });
    results.flat_map(stream::iter)
}

/// A morsel that has the partition to itself stays on its thread, whose cache has the batch.
fn start(
    runner: &Arc<Runner>,
    morsel: Result<Morsel>,
    is_shared: bool,
) -> BoxFuture<'static, Vec<Result<RecordBatch>>> {
    let (runner, morsel) = match morsel {
        Ok(morsel) => (Arc::clone(runner), morsel),
        Err(error) => return future::ready(vec![Err(error)]).boxed(),
    };
    if is_shared {
        let task = SpawnedTask::spawn_blocking(move || runner.run(&morsel));
        let lost = |error| vec![Err(DataFusionError::ExecutionJoin(Box::new(error)))];
        return task.join_unwind().map(move |joined| joined.unwrap_or_else(lost)).boxed();
    }
    let (pipeline, batches) = (&runner.pipeline, morsel.batches.iter());
    let bytes = batches.map(RecordBatch::get_array_memory_size).sum();
    future::ready(pipeline.session.patiently(pipeline.first_name(), bytes, || runner.run(&morsel)))
        .boxed()
}
