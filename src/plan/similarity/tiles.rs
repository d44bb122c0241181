//! Computes the tiles of one partition: each block of its right rows against each left chunk.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytefusion_kernels::Matches;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{Count, Time};
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};

use super::condition::Condition;
use super::left::LeftSide;
use super::part::{Intake, MAX_PART_BYTES, Part, copied_bytes};
use crate::dictionaries::Dictionaries;
use crate::session::SessionOptions;

/// Small batches are gathered until a block has this many rows.
const MIN_BLOCK_ROWS: usize = 4096;

/// A tile's matches take up to three bits a pair, so its sides are bounded whatever the batch size.
const MAX_BLOCK_ROWS: usize = 8192;

pub(super) struct Tile {
    pub left: Arc<Part>,
    pub right: Arc<Part>,
    pub matches: Peekable<Matches>,
    _reservation: MemoryReservation,
    _thread: Option<SpareThread>,
}

pub(super) enum Step {
    Tile(Tile),
    /// All tiles of this block have been handed out.
    EndOfBlock(Arc<Part>),
}

struct SpareThread(Arc<LeftSide>);

impl SpareThread {
    fn take(side: &Arc<LeftSide>) -> Option<Self> {
        let taken = side.spare_threads.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(1));
        taken.is_ok().then(|| Self(Arc::clone(side)))
    }
}

impl Drop for SpareThread {
    fn drop(&mut self) {
        self.0.spare_threads.fetch_add(1, Relaxed);
    }
}

/// All that the tiles of a partition share.
pub(super) struct Work {
    pub condition: Arc<Condition>,
    pub intake: Intake,
    pub session: SessionOptions,
    pub pairs: Count,
    pub time: Time,
}

pub(super) struct Tiles {
    work: Arc<Work>,
    right: Fuse<SendableRecordBatchStream>,
    /// The rest of a batch that was too large for a block.
    unread: Option<RecordBatch>,
    /// The current block, and the left chunks that it has been started on.
    block: Option<(Arc<Part>, usize)>,
    running: VecDeque<SpawnedTask<Result<Tile>>>,
    /// For the block.
    reservation: MemoryReservation,
}

impl Tiles {
    pub fn new(
        work: Work,
        right: SendableRecordBatchStream,
        reservation: MemoryReservation,
    ) -> Self {
        let right = right.fuse();
        Self {
            work: Arc::new(work),
            right,
            unread: None,
            block: None,
            running: VecDeque::new(),
            reservation,
        }
    }

    pub async fn next(&mut self, left: &Arc<LeftSide>) -> Result<Option<Step>> {
        let (block, mut started) = match self.block.take() {
            Some(current) => current,
            None => match self.read_block().await? {
                Some(block) => (block, 0),
                None => return Ok(None),
            },
        };
        // A partition's first tile needs no spare thread, so one that waits holds up no other.
        while let Some(chunk) = left.chunks.get(started) {
            let thread = SpareThread::take(left);
            if thread.is_none() && !self.running.is_empty() {
                break;
            }
            self.running.push_back(self.start(Arc::clone(chunk), Arc::clone(&block), thread));
            started += 1;
        }
        let Some(task) = self.running.pop_front() else { return Ok(Some(Step::EndOfBlock(block))) };
        self.block = Some((block, started));
        let tile = task
            .join_unwind()
            .await
            .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?;
        tile.map(|tile| Some(Step::Tile(tile)))
    }

    /// A tile can take a core for seconds, so it runs outside the runtime's own threads.
    fn start(
        &self,
        left: Arc<Part>,
        right: Arc<Part>,
        thread: Option<SpareThread>,
    ) -> SpawnedTask<Result<Tile>> {
        let (work, reservation) = (Arc::clone(&self.work), self.reservation.new_empty());
        SpawnedTask::spawn_blocking(move || {
            let _timer = work.time.timer();
            let bytes = left.values().get_buffer_memory_size();
            let matches = work.session.call(work.condition.function, bytes, |executor| {
                work.condition.join(executor, left.values(), right.values())
            })?;
            work.pairs.add(left.rows.num_rows() * right.rows.num_rows());
            reservation.try_grow(matches.allocated_bytes())?;
            Ok(Tile {
                left,
                right,
                matches: matches.peekable(),
                _reservation: reservation,
                _thread: thread,
            })
        })
    }

    async fn read_block(&mut self) -> Result<Option<Arc<Part>>> {
        self.reservation.free();
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        let (mut counter, mut dictionaries) =
            (RecordBatchMemoryCounter::new(), Dictionaries::default());
        while rows < MIN_BLOCK_ROWS && bytes < MAX_PART_BYTES {
            let batch = match self.unread.take() {
                Some(batch) => batch,
                None => match self.right.try_next().await? {
                    Some(batch) if batch.num_rows() == 0 => continue,
                    Some(batch) => self.work.intake.trim(&batch)?,
                    None => break,
                },
            };
            if !dictionaries.admit(&batch) {
                self.unread = Some(batch);
                break;
            }
            let head = batch.slice(0, batch.num_rows().min(MAX_BLOCK_ROWS - rows));
            let rest = batch.slice(head.num_rows(), batch.num_rows() - head.num_rows());
            self.unread = (rest.num_rows() > 0).then_some(rest);
            self.reservation.try_grow(counter.count_batch(&head))?;
            (rows, bytes) = (rows + head.num_rows(), bytes + copied_bytes(&head));
            batches.push(head);
        }
        if rows == 0 {
            return Ok(None);
        }
        let block = Part::new(&batches)?;
        self.reservation.try_resize(block.count_bytes(&mut RecordBatchMemoryCounter::new()))?;
        Ok(Some(Arc::new(block)))
    }
}
