//! Computes the windows of one partition, several at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_expr_common::utils::scatter;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count, RecordOutput};
use futures::{Stream, StreamExt, stream};

use super::chunk::page_error;
use super::windows::{Values, Window, Windows};
use crate::functions::PagedCall;

/// While the GPU works on one window of a partition, the next is read.
const MIN_WINDOWS_AT_ONCE: usize = 2;

/// A partition's share of the cores, which grows as others end. One large row group is a single
/// partition's work, and still keeps all cores busy.
pub(super) struct Share {
    pub cores: usize,
    pub partitions: usize,
    pub finished: Arc<AtomicUsize>,
}

impl Share {
    fn threads(&self) -> usize {
        self.cores.div_ceil(self.partitions - self.finished.load(Relaxed) % self.partitions)
    }

    fn windows(&self) -> usize {
        self.threads().max(MIN_WINDOWS_AT_ONCE)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.finished.fetch_add(1, Relaxed);
    }
}

/// What one partition does with each window.
pub(super) struct Work {
    pub call: PagedCall,
    pub place: usize,
    pub schema: SchemaRef,
    pub batch_rows: usize,
    pub baseline: BaselineMetrics,
    pub pages: Count,
    pub redone_windows: Count,
}

impl Work {
    /// The results of all windows, in order.
    pub fn batches(
        self: Arc<Self>,
        windows: Windows,
        share: Share,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        let state = (self, Some(windows), VecDeque::new(), share);
        let results = stream::unfold(state, |(work, mut windows, mut tasks, share)| async move {
            while let Some(source) = windows.as_mut().filter(|_| tasks.len() < share.windows()) {
                let window = source.next(share.threads()).await.transpose();
                windows = windows.filter(|_| matches!(window, Some(Ok(_))));
                tasks.extend(window.map(|window| Arc::clone(&work).start(window)));
            }
            let lost = |error| vec![Err(DataFusionError::ExecutionJoin(Box::new(error)))];
            let batches = tasks.pop_front()?.join_unwind().await.unwrap_or_else(lost);
            Some((stream::iter(batches), (work, windows, tasks, share)))
        });
        results.flatten()
    }

    /// A window reads its file and waits for the GPU, so it gets a thread that may block.
    fn start(self: Arc<Self>, window: Result<Window>) -> SpawnedTask<Vec<Result<RecordBatch>>> {
        SpawnedTask::spawn_blocking(move || {
            let mut batches = Vec::new();
            let failure = window.and_then(|window| self.compute(&window, &mut batches)).err();
            batches.into_iter().map(Ok).chain(failure.map(Err)).collect()
        })
    }

    /// Adds the window's rows to `batches`, as far as they are computed before any error.
    fn compute(&self, window: &Window, batches: &mut Vec<RecordBatch>) -> Result<()> {
        let _timer = self.baseline.elapsed_compute().timer();
        let seen = match &window.mask {
            Some(mask) => filter_record_batch(&window.batch, mask)?,
            None => window.batch.clone(),
        };
        let pages = match &window.values {
            Values::Paged(pages) if seen.num_rows() > 0 => pages,
            Values::Paged(_) => return self.emit(window, 0, self.call.no_results(), batches),
            Values::Decoded(array) => return self.compute_array(window, &seen, 0, array, batches),
        };
        self.pages.add(pages.count());
        if let Some(results) = self.call.on_pages(&seen, pages)? {
            return self.emit(window, 0, results, batches);
        }

        self.redone_windows.add(1);
        let mut failure = None;
        let read = pages.for_each_array(|rows, array| {
            failure = self.compute_array(window, &seen, rows.start, &array, batches).err();
            failure.is_none()
        });
        failure.map_or(read.map_err(page_error), Err)
    }

    /// The same for values of the `seen` rows, from `first` on. The limits of a call are for a batch.
    fn compute_array(
        &self,
        window: &Window,
        seen: &RecordBatch,
        first: usize,
        values: &ArrayRef,
        batches: &mut Vec<RecordBatch>,
    ) -> Result<()> {
        (0..values.len()).step_by(self.batch_rows).try_for_each(|start| {
            let rows = self.batch_rows.min(values.len() - start);
            let results =
                self.call.on_array(&seen.slice(first + start, rows), &values.slice(start, rows))?;
            self.emit(window, first + start, results, batches)
        })
    }

    /// Adds the rows up to the last of these results. The call has seen `before` rows ahead of them.
    fn emit(
        &self,
        Window { batch, mask, .. }: &Window,
        before: usize,
        mut results: ArrayRef,
        batches: &mut Vec<RecordBatch>,
    ) -> Result<()> {
        let start: usize = batches.iter().map(RecordBatch::num_rows).sum();
        if let Some(mask) = mask {
            let end = mask.values().set_indices().nth(before + results.len());
            results = scatter(&mask.slice(start, end.unwrap_or(mask.len()) - start), &results)?;
        }
        let mut columns = batch.slice(start, results.len()).columns().to_vec();
        columns[self.place] = results;
        let all = RecordBatch::try_new(Arc::clone(&self.schema), columns)?;
        for first in (0..all.num_rows()).step_by(self.batch_rows) {
            let rows = self.batch_rows.min(all.num_rows() - first);
            batches.push(all.slice(first, rows).record_output(&self.baseline));
        }
        Ok(())
    }
}
