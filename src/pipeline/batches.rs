//! Makes morsels of batches: small ones go together, and a large one is cut for idle threads.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytefusion_kernels::pipeline::Column;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt, future};

use super::morsel::{Morsel, Pipeline};
use super::scheduler::Share;
use crate::batch_bytes::batch_bytes;
use crate::dictionaries::Dictionaries;

/// A batch is not cut into smaller morsels than this, and on the CPU more gains nothing.
const MIN_MORSEL_BYTES: usize = 2 << 20;

/// Each piece costs the GPU's driver a dozen calls, which all threads make one after another.
const GPU_MORSEL_BYTES: usize = 32 << 20;

/// A morsel may have this many times the bytes that its thread has had.
const GROWTH: usize = 4;

/// All its results are held at once.
const MORSEL_ROWS: usize = 128 << 10;

/// Rows are uneven, so a thread that is done early finds more to take.
const MORSELS_PER_THREAD: usize = 4;

pub(super) fn morsels(
    input: SendableRecordBatchStream,
    pipeline: Arc<Pipeline>,
    share: Arc<Share>,
) -> BoxStream<'static, Result<Morsel>> {
    let gathers = pipeline.gains_from_large_morsels;
    let sized = move |batch| {
        let bytes = if gathers { batch_bytes(&batch) } else { 0 };
        (batch, bytes)
    };
    let input = input.try_filter(|batch| future::ready(batch.num_rows() > 0));
    let input = input.map_ok(sized).boxed().fuse();
    let mut gatherer = Gatherer { input, rest: None, done_bytes: 0 };
    let next = move |context: &mut Context| {
        let threads = share.threads();
        // Morsels start small, so that a limit reads little and each thread gets some of any input.
        let most_bytes = most_bytes(&pipeline).min(GROWTH * gatherer.done_bytes / threads);
        gatherer.poll_next(context, most_bytes).map_ok(|batches| {
            let lists = match &batches[..] {
                [batch] if threads > 1 => cut(batch, &pipeline.sources, threads)
                    .into_iter()
                    .map(|one| vec![one])
                    .collect(),
                _ => vec![batches],
            };
            stream::iter(lists)
                .map(|batches| Ok(Morsel { batches, paged: Vec::new(), origins: Vec::new() }))
        })
    };
    stream::poll_fn(next).try_flatten().boxed()
}

fn most_bytes(pipeline: &Pipeline) -> usize {
    match pipeline.gains_from_large_morsels {
        true if pipeline.session.settings.kernels.uses_gpu() => GPU_MORSEL_BYTES,
        true => MIN_MORSEL_BYTES,
        false => 0,
    }
}

struct Gatherer {
    input: Fuse<BoxStream<'static, Result<(RecordBatch, usize)>>>,
    /// The batch that did not fit the last morsel with its size, or the error that ended it.
    rest: Option<Result<(RecordBatch, usize)>>,
    done_bytes: usize,
}

impl Gatherer {
    /// The next batch, with those after it that are ready and fit. It never waits for more.
    fn poll_next(
        &mut self,
        context: &mut Context,
        most_bytes: usize,
    ) -> Poll<Option<Result<Vec<RecordBatch>>>> {
        let first = match self.rest.take() {
            Some(rest) => Some(rest),
            None => ready!(self.input.poll_next_unpin(context)),
        };
        let Some((first, mut bytes)) = first.transpose()? else { return Poll::Ready(None) };
        let (mut rows, mut dictionaries) = (first.num_rows(), Dictionaries::default());
        let mut batches = vec![first];
        while bytes + bytes / batches.len() < most_bytes
            && let Poll::Ready(Some(next)) = self.input.poll_next_unpin(context)
        {
            match next {
                Ok((batch, own_bytes))
                    if bytes + own_bytes <= most_bytes
                        && rows + batch.num_rows() <= MORSEL_ROWS
                        && (batches.len() > 1 || dictionaries.admit(&batches[0]))
                        && dictionaries.admit(&batch) =>
                {
                    (bytes, rows) = (bytes + own_bytes, rows + batch.num_rows());
                    batches.push(batch);
                }
                _ => {
                    self.rest = Some(next);
                    break;
                }
            }
        }
        self.done_bytes += bytes;
        Poll::Ready(Some(Ok(batches)))
    }
}

fn cut(batch: &RecordBatch, sources: &[usize], threads: usize) -> Vec<RecordBatch> {
    let offsets = |&source: &usize| {
        Some(Column::from(Arc::clone(batch.column(source))).offsets().ok()?.into_owned())
    };
    let offsets: Vec<_> = sources.iter().filter_map(offsets).collect();
    let before = |row: usize| offsets.iter().map(|offsets| offsets[row] as usize).sum::<usize>();
    let rows = batch.num_rows();
    let most = MIN_MORSEL_BYTES.max(before(rows) / (threads * MORSELS_PER_THREAD));
    let (mut parts, mut start) = (Vec::new(), 0);
    if before(rows) >= 2 * MIN_MORSEL_BYTES {
        for end in 1..rows {
            if before(end) - before(start) >= most {
                parts.push(batch.slice(start, end - start));
                start = end;
            }
        }
    }
    parts.push(batch.slice(start, rows - start));
    parts
}
