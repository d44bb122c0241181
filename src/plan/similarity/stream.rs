//! Turns the matches of a partition's tiles into the rows of each type of join.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count, MetricBuilder, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;

use super::condition::Condition;
use super::exec::SimilarityJoinExec;
use super::left::{LeftSide, Loading};
use super::part::{Intake, Part};
use super::tiles::{Step, Tile, Tiles, Work};
use crate::readers::matches;
use crate::session::SessionOptions;

/// A batch ends with the pair that takes it past this.
const BATCH_BYTES: usize = 16 << 20;

pub(super) fn join_partition(
    exec: &SimilarityJoinExec,
    left: Loading,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let (join, metric) = (exec.join(), || MetricBuilder::new(&exec.metrics));
    let baseline = BaselineMetrics::new(&exec.metrics, partition);
    let work = Work {
        condition: Arc::clone(&exec.condition),
        intake: Intake::new(exec, JoinSide::Right),
        session: SessionOptions::of(context.session_config().options())?,
        pairs: metric().counter("pairs", partition),
        time: baseline.elapsed_compute().clone(),
    };
    let reservation = MemoryConsumer::new(format!("SimilarityJoinExec[{partition}]"))
        .register(context.memory_pool());
    let joiner = Joiner {
        condition: Arc::clone(&exec.condition),
        join_type: *join.join_type(),
        schema: exec.schema(),
        columns: exec.output_columns(),
        batch_rows: context.session_config().batch_size(),
        tiles: Some(Tiles::new(work, join.right().execute(partition, context)?, reservation)),
        left,
        tile: None,
        singles: VecDeque::new(),
        matches: metric().counter("matches", partition),
        baseline,
    };
    let batches = futures::stream::try_unfold(joiner, |mut joiner| async move {
        let batch = joiner.next().await?;
        Ok(batch.map(|batch| (batch.record_output(&joiner.baseline), joiner)))
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(exec.schema(), batches)))
}

/// Whether a join gives a row for each pair.
fn gives_pairs(join_type: JoinType) -> bool {
    join_type == JoinType::Inner || join_type.is_outer()
}

/// Whether a join gives a row of its own for a row of `side` that was, or was not, in a pair.
fn gives_single(join_type: JoinType, side: JoinSide, matched: bool) -> bool {
    match if side == JoinSide::Left { join_type } else { join_type.swap() } {
        JoinType::Left | JoinType::Full | JoinType::LeftAnti => !matched,
        JoinType::LeftSemi => matched,
        JoinType::LeftMark => true,
        _ => false,
    }
}

/// Some rows of a part, on the side that it is from.
type Chosen<'a> = (JoinSide, &'a Part, UInt32Array);

struct Joiner {
    condition: Arc<Condition>,
    join_type: JoinType,
    schema: SchemaRef,
    columns: Vec<ColumnIndex>,
    batch_rows: usize,
    left: Loading,
    /// `None` after the last.
    tiles: Option<Tiles>,
    /// The tile whose matches are being read.
    tile: Option<Tile>,
    /// Rows that have met all of the other side.
    singles: VecDeque<(JoinSide, Arc<Part>, Range<usize>)>,
    matches: Count,
    baseline: BaselineMetrics,
}

impl Joiner {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let left: Arc<LeftSide> = self.left.clone().await.map_err(DataFusionError::Shared)?;
        loop {
            let batch = if let Some(mut tile) = self.tile.take() {
                let pairs = self.next_pairs(&mut tile);
                let batch = self.pair_rows(&tile, pairs)?;
                self.tile = tile.matches.peek().is_some().then_some(tile);
                batch
            } else if let Some((side, part, rows)) = self.singles.pop_front() {
                Some(self.single_rows(side, &part, rows)?)
            } else {
                let Some(tiles) = &mut self.tiles else { return Ok(None) };
                match tiles.next(&left).await? {
                    Some(Step::Tile(tile)) => self.tile = Some(tile),
                    Some(Step::EndOfBlock(block)) => self.settle(JoinSide::Right, &block),
                    None => {
                        self.tiles = None;
                        if left.finish_partition() {
                            left.chunks.iter().for_each(|chunk| self.settle(JoinSide::Left, chunk));
                        }
                    }
                }
                continue;
            };
            match batch.filter(|batch| batch.num_rows() > 0) {
                Some(batch) => return Ok(Some(batch)),
                // A tile can have millions of matches that give no row.
                None => tokio::task::coop::consume_budget().await,
            }
        }
    }

    /// The matches for one batch.
    fn next_pairs(&self, tile: &mut Tile) -> Vec<(u32, u32)> {
        let (mut pairs, mut bytes) = (Vec::new(), 0);
        while pairs.len() < self.batch_rows
            && bytes < BATCH_BYTES
            && let Some((left, right)) = tile.matches.next()
        {
            bytes += tile.left.weights[left as usize] + tile.right.weights[right as usize];
            pairs.push((left, right));
        }
        pairs
    }

    fn settle(&mut self, side: JoinSide, part: &Arc<Part>) {
        if [true, false].into_iter().any(|matched| gives_single(self.join_type, side, matched)) {
            let rows = part.rows.num_rows();
            let batch =
                |start: usize| (side, Arc::clone(part), start..rows.min(start + self.batch_rows));
            self.singles.extend((0..rows).step_by(self.batch_rows).map(batch));
        }
    }

    /// Marks the rows of the pairs that pass the rest of the condition.
    fn pair_rows(&self, tile: &Tile, mut pairs: Vec<(u32, u32)>) -> Result<Option<RecordBatch>> {
        let _timer = self.baseline.elapsed_compute().timer();
        self.matches.add(pairs.len());
        let sides = |pairs: &[(u32, u32)]| {
            let (left, right): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
            [
                (JoinSide::Left, &*tile.left, left.into()),
                (JoinSide::Right, &*tile.right, right.into()),
            ]
        };
        if let Some(rest) = self.condition.rest.as_ref().filter(|_| !pairs.is_empty()) {
            let batch = gather(rest.schema(), rest.column_indices(), &sides(&pairs))?;
            let verdicts = matches(rest.expression(), &batch)?;
            let mut verdicts = verdicts.iter();
            pairs.retain(|_| verdicts.next() == Some(Some(true)));
        }
        if self.join_type != JoinType::Inner {
            for &(left, right) in &pairs {
                tile.left.matched[left as usize].store(true, Relaxed);
                tile.right.matched[right as usize].store(true, Relaxed);
            }
        }
        gives_pairs(self.join_type)
            .then(|| gather(&self.schema, &self.columns, &sides(&pairs)))
            .transpose()
    }

    fn single_rows(&self, side: JoinSide, part: &Part, rows: Range<usize>) -> Result<RecordBatch> {
        let _timer = self.baseline.elapsed_compute().timer();
        let wanted =
            rows.filter(|&row| gives_single(self.join_type, side, part.matched[row].load(Relaxed)));
        let rows = UInt32Array::from_iter_values(wanted.map(|row| row as u32));
        gather(&self.schema, &self.columns, &[(side, part, rows)])
    }
}

/// The `columns` of the chosen rows. Those of a side that is not given are NULL.
fn gather(schema: &SchemaRef, columns: &[ColumnIndex], chosen: &[Chosen]) -> Result<RecordBatch> {
    let (_, first_part, first_rows) = &chosen[0];
    let column = |(index, source): (usize, &ColumnIndex)| -> Result<ArrayRef> {
        Ok(match chosen.iter().find(|(side, ..)| *side == source.side) {
            Some((_, part, rows)) => take(part.rows.column(source.index), rows, None)?,
            None if source.side == JoinSide::None => {
                let mark = |&row: &u32| Some(first_part.matched[row as usize].load(Relaxed));
                Arc::new(first_rows.values().iter().map(mark).collect::<BooleanArray>())
            }
            None => new_null_array(schema.field(index).data_type(), first_rows.len()),
        })
    };
    let arrays = columns.iter().enumerate().map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(first_rows.len()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options)?)
}
