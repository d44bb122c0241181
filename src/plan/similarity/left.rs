//! The left side, which is held in memory and shared by all partitions.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::JoinSide;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::MetricBuilder;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt};

use super::exec::SimilarityJoinExec;
use super::part::{Intake, MAX_PART_BYTES, Part, copied_bytes};
use crate::dictionaries::Dictionaries;

/// Each tile sends both its sides to the GPU, so large ones save the link. But a small join is cut
/// into several all the same, so that one block of the right side can keep several cores busy.
const CHUNK_ROWS: RangeInclusive<usize> = 512..=16_384;
const WANTED_CHUNKS: usize = 8;

pub(super) type Loading = Shared<BoxFuture<'static, Result<Arc<LeftSide>, Arc<DataFusionError>>>>;

#[derive(Debug)]
pub(super) struct LeftSide {
    pub chunks: Vec<Arc<Part>>,
    /// How many more tiles may be computed than one for each partition.
    pub spare_threads: AtomicUsize,
    unfinished_partitions: AtomicUsize,
    _reservation: MemoryReservation,
}

impl LeftSide {
    pub fn load(exec: &SimilarityJoinExec, context: Arc<TaskContext>) -> Loading {
        let (input, intake) = (Arc::clone(exec.join().left()), Intake::new(exec, JoinSide::Left));
        let partitions = exec.join().right().output_partitioning().partition_count();
        let metric = || MetricBuilder::new(&exec.metrics);
        let (left_rows, left_bytes) =
            (metric().global_counter("left_rows"), metric().global_gauge("left_bytes"));
        let load = async move {
            let reservation =
                MemoryConsumer::new("SimilarityJoinExec left side").register(context.memory_pool());
            let (mut batches, mut counter) = (Vec::new(), RecordBatchMemoryCounter::new());
            let mut input = input.execute(0, Arc::clone(&context))?;
            while let Some(batch) = input.try_next().await? {
                let batch = intake.trim(&batch)?;
                reservation.try_grow(counter.count_batch(&batch))?;
                left_rows.add(batch.num_rows());
                batches.push(batch);
            }

            let (mut chunks, mut counter, mut bytes) =
                (Vec::new(), RecordBatchMemoryCounter::new(), 0);
            for batches in chunked(batches) {
                let chunk = Part::new(&batches)?;
                bytes += chunk.count_bytes(&mut counter);
                chunks.push(Arc::new(chunk));
            }
            reservation.try_resize(bytes)?;
            left_bytes.set(reservation.size());
            Ok(Arc::new(Self {
                chunks,
                spare_threads: context.session_config().target_partitions().into(),
                unfinished_partitions: partitions.into(),
                _reservation: reservation,
            }))
        };
        load.map(|outcome: Result<_>| outcome.map_err(Arc::new)).boxed().shared()
    }

    /// Notes that a partition has marked all its matches. True for the last one to do so.
    pub fn finish_partition(&self) -> bool {
        self.unfinished_partitions.fetch_sub(1, Ordering::AcqRel) == 1
    }
}

/// Cuts and gathers batches into lists of about the same number of rows.
fn chunked(batches: Vec<RecordBatch>) -> Vec<Vec<RecordBatch>> {
    let total: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let most_rows = total.div_ceil(WANTED_CHUNKS).clamp(*CHUNK_ROWS.start(), *CHUNK_ROWS.end());
    let (mut chunks, mut rows, mut bytes) = (Vec::<Vec<_>>::new(), most_rows, 0);
    let mut dictionaries = Dictionaries::default();
    for mut batch in batches {
        while batch.num_rows() > 0 {
            let is_full = rows == most_rows || bytes + copied_bytes(&batch) > MAX_PART_BYTES;
            if is_full || !dictionaries.admit(&batch) {
                chunks.push(Vec::new());
                (rows, bytes, dictionaries) = (0, 0, Dictionaries::default());
                dictionaries.admit(&batch);
            }
            let head = batch.slice(0, batch.num_rows().min(most_rows - rows));
            batch = batch.slice(head.num_rows(), batch.num_rows() - head.num_rows());
            (rows, bytes) = (rows + head.num_rows(), bytes + copied_bytes(&head));
            chunks.last_mut().expect("one was pushed").push(head);
        }
    }
    chunks
}
