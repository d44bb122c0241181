//! The left side, which is read first, and once for all partitions that share it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::JoinSide;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::metrics::{MetricBuilder, SpillMetrics};
use datafusion::physical_plan::{ExecutionPlanProperties, SpillManager};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::Plan;
use super::census::Census;
use super::held::Held;
use super::join::Join;
use super::meeting::wants_one_match;
use super::part::{Batches, Marks, held_bytes, trimmed};
use crate::blocking::on_a_thread;
use crate::search_host::SearchHost;

/// A row's search can stop at its first match only if the other side is held. For up to this many
/// rows, that is not worth holding a side of unknown size.
const FEW_ROWS: usize = 1024;

pub(super) type Loading = Shared<BoxFuture<'static, Result<Arc<LeftSide>, Arc<DataFusionError>>>>;

pub(super) enum Kept {
    Held(Arc<Held>),
    /// These two search portions of the right side.
    Batches(Vec<RecordBatch>, MemoryReservation),
    Spilled(SpillManager, Option<Arc<dyn SpillFile>>),
    /// DataFusion's own join, over the rows that have been read.
    InOriginal(Plan),
}

pub(super) struct LeftSide {
    pub kept: Kept,
    pub marks: Marks,
    /// If the join has equalities, and all rows fitted the memory.
    pub census: Option<Arc<Census>>,
    /// The partitions that share it and have yet to finish.
    unfinished: AtomicUsize,
}

struct Loader {
    join: Arc<Join>,
    partition: usize,
    context: Arc<TaskContext>,
    alive: Weak<()>,
    reservation: MemoryReservation,
}

impl LeftSide {
    pub fn load(
        join: &Arc<Join>,
        partition: usize,
        users: usize,
        context: &Arc<TaskContext>,
        alive: &Arc<()>,
    ) -> Loading {
        let reservation =
            MemoryConsumer::new("SimilarityJoinExec left side").register(context.memory_pool());
        let (join, context, alive) = (Arc::clone(join), Arc::clone(context), Arc::downgrade(alive));
        let side = move |(kept, marks, census)| {
            Arc::new(Self { kept, marks, census, unfinished: users.into() })
        };
        let loaded = Loader { join, partition, context, alive, reservation }.load();
        loaded.map(move |outcome| outcome.map(side).map_err(Arc::new)).boxed().shared()
    }

    /// Its trimmed rows from the start, if they search the right side.
    pub fn replay(&self) -> Result<Batches> {
        Ok(match &self.kept {
            Kept::Batches(batches, _) => stream::iter(batches.clone()).map(Ok).boxed(),
            Kept::Spilled(manager, Some(file)) => {
                manager.read_spill_as_stream(Arc::clone(file), None)?.boxed()
            }
            _ => stream::empty().boxed(),
        })
    }

    /// Notes that a partition has marked all its matches. True for the last one to do so.
    pub fn finish_partition(&self) -> bool {
        self.unfinished.fetch_sub(1, Ordering::AcqRel) == 1
    }
}

impl Loader {
    async fn load(self) -> Result<(Kept, Marks, Option<Arc<Census>>)> {
        let join = Arc::clone(&self.join);
        let mut input =
            join.inputs.left.execute(self.partition, Arc::clone(&self.context))?.fuse().boxed();
        if join.condition.keys.equalities().len() == 0 {
            let (kept, marks) = self.keep(trimmed(&join, JoinSide::Left, input, None)).await?;
            return Ok((kept, marks, None));
        }

        let (whole, refusal) = self.fill(&mut input, |_| 0).await?;
        self.reservation.free();
        let again = trimmed(
            &join,
            JoinSide::Left,
            stream::iter(whole.clone()).map(Ok).chain(input).boxed(),
            None,
        );
        if refusal.is_some() {
            drop(whole);
            return self.keep(again).await.map(|(kept, marks)| (kept, marks, None));
        }
        // A value may fail in a row that has no partner, which the original would never compute.
        let census = Census::of(&join.condition, &whole)?;
        if !census.is_selective()
            && let Ok(batches) = again.try_collect::<Vec<_>>().await
        {
            drop(whole);
            let (kept, marks) = self.keep(stream::iter(batches).map(Ok).boxed()).await?;
            return Ok((kept, marks, Some(Arc::new(census))));
        }
        let rows = whole.iter().map(RecordBatch::num_rows).sum();
        MetricBuilder::new(&join.metrics).counter("rows_joined_by_keys", self.partition).add(rows);
        Ok((Kept::InOriginal(join.original_over(whole, self.partition)?), Marks::new(0), None))
    }

    /// Reads to the end, or up to the batch for which the pool has no room.
    async fn fill(
        &self,
        input: &mut Batches,
        more_bytes: impl Fn(&RecordBatch) -> usize,
    ) -> Result<(Vec<RecordBatch>, Option<DataFusionError>)> {
        let (mut batches, mut counter) = (Vec::new(), RecordBatchMemoryCounter::new());
        while let Some(batch) = input.try_next().await? {
            let grown = self.reservation.try_grow(counter.count_batch(&batch) + more_bytes(&batch));
            batches.push(batch);
            if grown.is_err() {
                return Ok((batches, grown.err()));
            }
        }
        Ok((batches, None))
    }

    async fn keep(self, mut input: Batches) -> Result<(Kept, Marks)> {
        let (batches, refusal) =
            self.fill(&mut input, |batch| held_bytes(&self.join, JoinSide::Left, batch)).await?;
        let Self { join, partition, context, alive, reservation } = self;
        let (metric, mut rows) =
            (|| MetricBuilder::new(&join.metrics), batches.iter().map(RecordBatch::num_rows).sum());
        let (left_rows, left_bytes) =
            (metric().counter("left_rows", partition), metric().gauge("left_bytes", partition));
        left_rows.add(rows);
        if let Some(refusal) = refusal {
            if !context.runtime_env().disk_manager.tmp_files_enabled() {
                return Err(refusal);
            }
            let manager = SpillManager::new(
                context.runtime_env(),
                SpillMetrics::new(&join.metrics, partition),
                batches[0].schema(),
            )
            .with_compression_type(context.session_config().spill_compression());
            let mut file = manager.create_in_progress_file("the left side of a similarity join")?;
            batches.into_iter().try_for_each(|batch| file.append_batch(&batch).map(drop))?;
            reservation.free();
            while let Some(batch) = input.try_next().await? {
                left_rows.add(batch.num_rows());
                rows += batch.num_rows();
                file.append_batch(&batch)?;
            }
            return Ok((Kept::Spilled(manager, file.finish()?), Marks::new(rows)));
        }

        let (marks, is_endless) =
            (Marks::new(rows), join.inputs.right.boundedness().is_unbounded());
        if rows > FEW_ROWS && wants_one_match(join.join_type, JoinSide::Left) && !is_endless {
            let mut counter = RecordBatchMemoryCounter::new();
            reservation.resize(batches.iter().map(|batch| counter.count_batch(batch)).sum());
            left_bytes.set(reservation.size());
            return Ok((Kept::Batches(batches, reservation), marks));
        }
        let (host, own_marks) = (SearchHost::new(&context, &reservation, alive), marks.clone());
        let held = on_a_thread(move || {
            Held::new(&join, JoinSide::Left, batches, own_marks, host, reservation)
        })
        .await?;
        left_bytes.set(held.reservation.size() + held.search.value_bytes());
        Ok((Kept::Held(Arc::new(held)), marks))
    }
}
