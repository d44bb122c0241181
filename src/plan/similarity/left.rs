//! The left side, which is read first, and once for all partitions that share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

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

use super::exec::Join;
use super::held::Held;
use super::meeting::wants_one_match;
use super::part::{Marks, Trimmed, held_bytes, trimmed};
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
}

pub(super) struct LeftSide {
    pub kept: Kept,
    pub marks: Marks,
    /// The partitions that share it and have yet to finish.
    unfinished: AtomicUsize,
}

impl LeftSide {
    pub fn load(
        join: &Arc<Join>,
        partition: usize,
        users: usize,
        context: &Arc<TaskContext>,
        alive: &Arc<()>,
    ) -> Loading {
        let consumer = MemoryConsumer::new("SimilarityJoinExec left side");
        let (join, context, alive) = (Arc::clone(join), Arc::clone(context), Arc::downgrade(alive));
        let load = async move {
            let reservation = consumer.register(context.memory_pool());
            let host = SearchHost::new(&context, &reservation, alive);
            let mut input = trimmed(
                &join,
                JoinSide::Left,
                join.inputs.left.execute(partition, Arc::clone(&context))?,
            );
            let (mut batches, mut counter, mut rows) =
                (Vec::new(), RecordBatchMemoryCounter::new(), 0);
            let mut spilled = None;
            while let Some(batch) = input.try_next().await? {
                let grown = reservation.try_grow(
                    counter.count_batch(&batch) + held_bytes(&join, JoinSide::Left, &batch),
                );
                rows += batch.num_rows();
                batches.push(batch);
                if let Err(refusal) = grown {
                    if !context.runtime_env().disk_manager.tmp_files_enabled() {
                        return Err(refusal);
                    }
                    let metrics = SpillMetrics::new(&join.metrics, partition);
                    let manager =
                        SpillManager::new(context.runtime_env(), metrics, batches[0].schema())
                            .with_compression_type(context.session_config().spill_compression());
                    let mut file =
                        manager.create_in_progress_file("the left side of a similarity join")?;
                    batches.drain(..).try_for_each(|batch| file.append_batch(&batch).map(drop))?;
                    reservation.free();
                    while let Some(batch) = input.try_next().await? {
                        rows += batch.num_rows();
                        file.append_batch(&batch)?;
                    }
                    spilled = Some(Kept::Spilled(manager, file.finish()?));
                    break;
                }
            }

            let (marks, metric) = (Marks::new(rows), || MetricBuilder::new(&join.metrics));
            metric().counter("left_rows", partition).add(rows);
            let left_bytes = metric().gauge("left_bytes", partition);
            let is_endless = join.inputs.right.boundedness().is_unbounded();
            let kept = match spilled {
                Some(spilled) => spilled,
                None if rows > FEW_ROWS
                    && wants_one_match(join.join_type, JoinSide::Left)
                    && !is_endless =>
                {
                    let mut counter = RecordBatchMemoryCounter::new();
                    reservation
                        .resize(batches.iter().map(|batch| counter.count_batch(batch)).sum());
                    left_bytes.set(reservation.size());
                    Kept::Batches(batches, reservation)
                }
                None => {
                    let (join, marks) = (Arc::clone(&join), marks.clone());
                    let held = on_a_thread(move || {
                        Held::new(&join, JoinSide::Left, batches, marks, host, reservation)
                    })
                    .await?;
                    left_bytes.set(held.reservation.size() + held.search.value_bytes());
                    Kept::Held(Arc::new(held))
                }
            };
            Ok(Arc::new(Self { kept, marks, unfinished: users.into() }))
        };
        load.map(|outcome: Result<_>| outcome.map_err(Arc::new)).boxed().shared()
    }

    /// Its rows from the start, unless they are held.
    pub fn replay(&self) -> Result<Trimmed> {
        Ok(match &self.kept {
            Kept::Batches(batches, _) => stream::iter(batches.clone()).map(Ok).boxed(),
            Kept::Spilled(manager, Some(file)) => {
                manager.read_spill_as_stream(Arc::clone(file), None)?.boxed()
            }
            Kept::Spilled(_, None) | Kept::Held(_) => stream::empty().boxed(),
        })
    }

    /// Notes that a partition has marked all its matches. True for the last one to do so.
    pub fn finish_partition(&self) -> bool {
        self.unfinished.fetch_sub(1, Ordering::AcqRel) == 1
    }
}
