//! Runs one partition. Usually the left side is held, and blocks of the partition's right rows search it.
//! Otherwise portions of the right rows are held in turn, and the left side searches each.

use std::sync::{Arc, Weak};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::JoinSide;
use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, MetricBuilder, RecordOutput};
use datafusion::physical_plan::stream::{
    RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter,
};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::held::Held;
use super::join::Join;
use super::left::{Kept, LeftSide, Loading};
use super::meeting::{Joiner, Meeting, gives_singles, wants_one_match};
use super::part::{Batches, Filling, Marks, Part, Reader, held_bytes, trimmed};
use crate::batch_bytes::batch_bytes;
use crate::blocking::{joined, on_a_thread};
use crate::search_host::SearchHost;
use crate::session::SessionOptions;

/// Small batches are gathered until a block has this many rows.
const MIN_BLOCK_ROWS: usize = 4096;

/// The matches of one search are held at once, so a block is bounded whatever the batch size.
const MAX_BLOCK_ROWS: usize = 8192;

/// Idle threads share a block in parts of at least this many rows, and then the held rows.
const MIN_MEETING_ROWS: usize = 512;
const MIN_MEETING_PLACES: usize = 8192;

/// A portion of the right side may take this much, or this many times the left side.
const PORTION_BYTES: usize = 256 << 20;
const PORTION_PER_LEFT: usize = 4;

/// Each portion has the whole left side read again, so it takes this much even from a full pool.
const MIN_PORTION_BYTES: usize = 4 << 20;

/// What the partitions with one left side have in common.
#[derive(Debug, Clone)]
pub(super) struct Shared {
    pub left: Loading,
    /// Held by each stream, for as long as its rows are wanted.
    pub alive: Arc<()>,
    /// How many more meetings may run than one for each partition.
    pub spare_threads: Arc<Semaphore>,
}

pub(super) fn join_partition(
    join: &Arc<Join>,
    shared: Shared,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let Shared { left, alive, spare_threads } = shared;
    let (schema, baseline) =
        (Arc::clone(&join.output.schema), BaselineMetrics::new(&join.metrics, partition));
    let (config, mut builder) =
        (context.session_config(), RecordBatchReceiverStreamBuilder::new(Arc::clone(&schema), 2));
    let (session, time) =
        (SessionOptions::of(config.options())?, baseline.elapsed_compute().clone());
    let joiner = Joiner::new(
        Arc::clone(join),
        session,
        (partition, config.batch_size()),
        time,
        builder.tx(),
    );
    let run = Run {
        joiner: Arc::new(joiner),
        partition,
        context,
        spare_threads,
        alive: Arc::downgrade(&alive),
    };
    let started = stream::once(async move {
        builder.spawn(async move { run.all(&*left.await.map_err(DataFusionError::Shared)?).await });
        builder.build()
    });
    let batches = started.flatten().map_ok(move |batch| {
        let _ = &alive;
        batch.record_output(&baseline)
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
}

struct Run {
    joiner: Arc<Joiner>,
    partition: usize,
    context: Arc<TaskContext>,
    spare_threads: Arc<Semaphore>,
    alive: Weak<()>,
}

impl Run {
    async fn all(&self, left: &LeftSide) -> Result<()> {
        let (join, context) = (&self.joiner.join, || Arc::clone(&self.context));
        let right = &join.inputs.right;
        let rows_of = |plan: &dyn ExecutionPlan, partition| -> Result<_> {
            Ok(trimmed(
                join,
                JoinSide::Right,
                plan.execute(partition, context())?.boxed(),
                left.census.clone(),
            ))
        };
        // Each holder has all left rows search its portions, so one is best if the output allows it.
        let has_one_holder =
            wants_one_match(join.join_type, JoinSide::Left) && !join.is_partitioned;
        match &left.kept {
            Kept::InOriginal(plan) => {
                return self.joiner.pass_on(plan.execute(self.partition, context())?).await;
            }
            Kept::Held(held) => {
                self.meet(held, rows_of(right.as_ref(), self.partition)?, None).await?
            }
            _ if !has_one_holder => {
                let holders = right.output_partitioning().partition_count();
                self.in_portions(left, rows_of(right.as_ref(), self.partition)?, holders).await?;
            }
            _ if self.partition == 0 => {
                self.in_portions(
                    left,
                    rows_of(&CoalescePartitionsExec::new(Arc::clone(right)), 0)?,
                    1,
                )
                .await?;
            }
            _ => {}
        }
        if !left.finish_partition() {
            return Ok(());
        }
        if let Kept::Held(held) = &left.kept {
            return self.finish(held).await;
        }
        let (mut reader, mut marks) = (Reader::new(left.replay()?), left.marks.clone());
        while gives_singles(join.join_type, JoinSide::Left)
            && let Some(block) =
                self.next_block(&mut reader, JoinSide::Left, Some(&mut marks)).await?
        {
            let joiner = Arc::clone(&self.joiner);
            on_a_thread(move || joiner.settle(&block)).await?;
        }
        Ok(())
    }

    /// Once the held rows have met all of the other side.
    async fn finish(&self, held: &Arc<Held>) -> Result<()> {
        let (joiner, held) = (Arc::clone(&self.joiner), Arc::clone(held));
        let metric = || MetricBuilder::new(&joiner.join.metrics);
        if held.search.refusal().is_some() {
            metric().counter("indexes_without_room", self.partition).add(1);
        }
        for (bands, bytes) in held.search.indexes() {
            metric().counter("index_bands", self.partition).add(bands);
            metric().gauge("index_bytes", self.partition).set(bytes);
        }
        match gives_singles(joiner.join.join_type, held.side) {
            true => {
                on_a_thread(move || held.parts.iter().try_for_each(|part| joiner.settle(part)))
                    .await
            }
            false => Ok(()),
        }
    }

    async fn in_portions(&self, left: &LeftSide, right: Batches, holders: usize) -> Result<()> {
        let (pool, mut reader) = (self.context.memory_pool(), Reader::new(right));
        let memory =
            MemoryConsumer::new(format!("SimilarityJoinExec[{}]", self.partition)).register(pool);
        let left_bytes =
            if let Kept::Batches(_, reservation) = &left.kept { reservation.size() } else { 0 };
        let most = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit.saturating_sub(left_bytes) / (2 * holders),
            _ => PORTION_BYTES.max(PORTION_PER_LEFT * left_bytes),
        };
        loop {
            let reservation = memory.new_empty();
            let batches =
                reader.take(|batch| (self.fitting_rows(batch, &reservation, most), false)).await?;
            if batches.is_empty() {
                return Ok(());
            }
            let host = SearchHost::new(&self.context, &reservation, self.alive.clone());
            let (join, marks) = (
                Arc::clone(&self.joiner.join),
                Marks::new(batches.iter().map(RecordBatch::num_rows).sum()),
            );
            let held = on_a_thread(move || {
                Held::new(&join, JoinSide::Right, batches, marks, host, reservation)
            });
            let held = Arc::new(held.await?);
            self.meet(&held, left.replay()?, Some(left.marks.clone())).await?;
            self.finish(&held).await?;
        }
    }

    /// How many rows of a batch a portion of up to `most` bytes has room for.
    fn fitting_rows(
        &self,
        batch: &RecordBatch,
        reservation: &MemoryReservation,
        most: usize,
    ) -> usize {
        let held = held_bytes(&self.joiner.join, JoinSide::Right, batch);
        let (each, size) =
            ((batch_bytes(batch) + held).div_ceil(batch.num_rows()), reservation.size());
        let fitting = |bytes: usize| batch.num_rows().min(bytes.saturating_sub(size) / each);
        let least = fitting(most.min(MIN_PORTION_BYTES)).max(usize::from(size == 0));
        if fitting(most) > least && reservation.try_grow(fitting(most) * each).is_ok() {
            return fitting(most);
        }
        reservation.grow(least * each);
        least
    }

    /// Has each row of `queries` meet the held rows. With `marks`, they will come again.
    async fn meet(
        &self,
        held: &Arc<Held>,
        queries: Batches,
        mut marks: Option<Marks>,
    ) -> Result<()> {
        let (mut reader, side, mut running) =
            (Reader::new(queries), held.side.negate(), JoinSet::new());
        let settles = marks.is_none() && gives_singles(self.joiner.join.join_type, side);
        while let Some(block) = self.next_block(&mut reader, side, marks.as_mut()).await? {
            for meeting in self.meetings(held, block) {
                // A partition's first meeting needs no spare thread, so one that waits holds up no other.
                let spare = loop {
                    match Arc::clone(&self.spare_threads).try_acquire_owned() {
                        Ok(spare) => break Some(spare),
                        Err(_) => match running.join_next().await {
                            Some(ended) => joined(ended)?,
                            None => break None,
                        },
                    }
                };
                let joiner = Arc::clone(&self.joiner);
                running.spawn_blocking(move || {
                    let _spare = spare;
                    joiner.meet(&meeting)?;
                    Arc::into_inner(meeting.block)
                        .filter(|_| settles)
                        .map_or(Ok(()), |block| joiner.settle(&block))
                });
            }
            std::iter::from_fn(|| running.try_join_next()).try_for_each(joined)?;
        }
        while let Some(ended) = running.join_next().await {
            joined(ended)?;
        }
        Ok(())
    }

    /// One, or one for each idle thread.
    fn meetings(&self, held: &Arc<Held>, block: Part) -> Vec<Meeting> {
        let (idle, rows, places) =
            (self.spare_threads.available_permits().max(1), block.len(), held.places());
        let by_rows = idle.min(rows / MIN_MEETING_ROWS).max(1);
        let by_places = if by_rows > 1 { 1 } else { idle.min(places / MIN_MEETING_PLACES).max(1) };
        let (block, share) = (Arc::new(block), |all: usize, index: usize, of: usize| {
            all * index / of..all * (index + 1) / of
        });
        let meeting = |index| {
            let own = share(places, index % by_places, by_places);
            Meeting {
                block: Arc::clone(&block),
                rows: share(rows, index / by_places, by_rows),
                held: Arc::clone(held),
                places: own.start as u32..own.end as u32,
            }
        };
        (0..by_rows * by_places).map(meeting).collect()
    }

    async fn next_block(
        &self,
        reader: &mut Reader,
        side: JoinSide,
        marks: Option<&mut Marks>,
    ) -> Result<Option<Part>> {
        let mut filling = Filling::default();
        let wanted = |batch: &RecordBatch| {
            let rows = batch.num_rows().min(MAX_BLOCK_ROWS - filling.rows);
            (
                if filling.admit(&batch.slice(0, rows)) { rows } else { 0 },
                filling.rows >= MIN_BLOCK_ROWS,
            )
        };
        let batches = reader.take(wanted).await?;
        let marks =
            marks.map_or_else(|| Marks::new(filling.rows), |marks| marks.take(filling.rows));
        (filling.rows > 0).then(|| Part::new(&self.joiner.join, side, &batches, marks)).transpose()
    }
}
