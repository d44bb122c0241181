//! Searches the held rows for a block of the other side, and makes the rows of each type of join. It
//! can take a core for seconds, so it runs outside the runtime's own threads.

use std::ops::Range;
use std::sync::Arc;

use bytefusion_kernels::search::{Matches, Pair, Report, Want};
use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::take;
use datafusion::common::{JoinSide, JoinType, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::{Count, MetricBuilder, Time};
use futures::TryStreamExt;
use tokio::sync::mpsc::Sender;

use super::condition::{Layout, Source};
use super::held::Held;
use super::join::Join;
use super::keys::presence;
use super::part::{Part, values_and_keys};
use crate::readers::matches;
use crate::session::{SessionOptions, execution_error};

/// A batch ends with the pair that takes it past this.
const BATCH_BYTES: usize = 16 << 20;

/// This many matches at a time are sorted by their held parts.
const SORTED_PAIRS: usize = 1 << 16;

/// A row that needs one match asks for this many times more each time that none passes the rest.
const PERSISTENCE: usize = 4;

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

pub(super) fn gives_singles(join_type: JoinType, side: JoinSide) -> bool {
    gives_single(join_type, side, true) || gives_single(join_type, side, false)
}

/// Whether a join only asks if each row of `side` has a match.
pub(super) fn wants_one_match(join_type: JoinType, side: JoinSide) -> bool {
    !gives_pairs(join_type) && gives_singles(join_type, side)
}

/// Makes the output of one partition.
pub(super) struct Joiner {
    pub join: Arc<Join>,
    session: SessionOptions,
    batch_rows: usize,
    output: Sender<Result<RecordBatch>>,
    time: Time,
    /// `lookups`, `candidates`, `pairs` and `matches`.
    counts: [Count; 4],
}

/// Some rows of a block, and the places that they search at most.
pub(super) struct Meeting {
    pub block: Arc<Part>,
    pub rows: Range<usize>,
    pub held: Arc<Held>,
    pub places: Range<u32>,
}

impl Joiner {
    pub fn new(
        join: Arc<Join>,
        session: SessionOptions,
        (partition, batch_rows): (usize, usize),
        time: Time,
        output: Sender<Result<RecordBatch>>,
    ) -> Self {
        let count = |name| MetricBuilder::new(&join.metrics).counter(name, partition);
        let counts = ["lookups", "candidates", "pairs", "matches"].map(count);
        Self { join, session, batch_rows, output, time, counts }
    }

    pub fn meet(&self, meeting: &Meeting) -> Result<()> {
        let (Join { join_type, condition, .. }, Meeting { block, rows, held, places }) =
            (&*self.join, meeting);
        let own = block.rows.slice(rows.start, rows.len());
        let (values, keys) = values_and_keys(&self.join, block.side, &own);
        let can_match = presence(condition.keys.nulls(keys));
        let mut ranges = held.directory.ranges(keys, rows.len())?;
        for (row, range) in ranges.iter_mut().enumerate() {
            *range = range.start.max(places.start)..if can_match(row) {
                range.end.min(places.end)
            } else {
                0
            };
        }

        let stops = wants_one_match(*join_type, block.side);
        let mut wanted = if condition.rest.is_some() { PERSISTENCE } else { 1 };
        loop {
            for (row, range) in rows.clone().zip(&mut ranges) {
                range.end = if stops && block.marks.get(row) { 0 } else { range.end };
            }
            let is_settled = wants_one_match(*join_type, held.side) && held.are_all_marked();
            if is_settled || ranges.iter().all(Range::is_empty) {
                return Ok(());
            }
            let (timer, want) =
                (self.time.timer(), if stops { Want::First(wanted) } else { Want::All });
            let found = self.session.call(condition.function, 0, |executor| {
                held.search.find(executor, values, &mut ranges, want)
            })?;
            timer.done();
            let effort = [found.effort.lookups, found.effort.candidates, found.effort.scanned];
            self.counts.iter().zip(effort).for_each(|(count, amount)| count.add(amount as usize));
            self.take(meeting, values, found)?;
            wanted = (wanted * PERSISTENCE).min(SORTED_PAIRS);
        }
    }

    /// Cuts matches into batches, each with one held part.
    fn take(&self, meeting: &Meeting, values: &dyn Array, mut found: Matches) -> Result<()> {
        let (Meeting { block, rows, held, .. }, mut located) = (meeting, Vec::new());
        loop {
            located.extend(
                found.by_ref().take(SORTED_PAIRS).map(|pair| (held.locate(pair.row), pair)),
            );
            if located.is_empty() {
                return Ok(());
            }
            self.counts[3].add(located.len());
            located.sort_by_key(|&((part, _), _)| part);
            for mut rest in located.chunk_by(|a, b| a.0.0 == b.0.0) {
                let part = &held.parts[rest[0].0.0];
                while !rest.is_empty() {
                    let mut bytes = 0;
                    let has_room = |&&((_, row), pair): &&((usize, usize), Pair)| {
                        let weight =
                            part.weight(row) + block.weight(rows.start + pair.query as usize);
                        bytes += weight;
                        bytes - weight < BATCH_BYTES
                    };
                    let batch = rest.iter().take(self.batch_rows).take_while(has_room);
                    let (pairs, part_rows): (Vec<_>, _) =
                        batch.map(|&((_, row), pair)| (pair, row as u32)).unzip();
                    rest = &rest[pairs.len()..];
                    self.send(self.pair_rows(Pairs {
                        meeting,
                        values,
                        part,
                        pairs,
                        part_rows,
                    })?)?;
                }
            }
            located.clear();
        }
    }

    /// Marks the rows of the pairs that pass the rest of the condition.
    fn pair_rows(&self, mut all: Pairs) -> Result<Option<RecordBatch>> {
        let (_timer, Join { join_type, condition, output, .. }) = (self.time.timer(), &*self.join);
        if let Some((rest, layout)) = &condition.rest {
            let verdicts = matches(rest, &all.gather(layout, condition.function)?)?;
            let [mut first, mut second] = [(); 2].map(|()| verdicts.iter());
            all.pairs.retain(|_| first.next() == Some(Some(true)));
            all.part_rows.retain(|_| second.next() == Some(Some(true)));
        }
        let Meeting { block, rows, .. } = all.meeting;
        if gives_singles(*join_type, block.side) {
            all.pairs.iter().for_each(|pair| block.marks.set(rows.start + pair.query as usize));
        }
        if gives_singles(*join_type, all.part.side) {
            all.part_rows.iter().for_each(|&row| all.part.marks.set(row as usize));
        }
        gives_pairs(*join_type).then(|| all.gather(output, condition.function)).transpose()
    }

    /// Gives the rows that a part has by itself, once it has met all of the other side.
    pub fn settle(&self, part: &Part) -> Result<()> {
        let is_given =
            |&row: &usize| gives_single(self.join.join_type, part.side, part.marks.get(row));
        let mut rows = (0..part.len()).filter(is_given).map(|row| row as u32).peekable();
        while rows.peek().is_some() {
            let rows = UInt32Array::from(Vec::from_iter(rows.by_ref().take(self.batch_rows)));
            self.send(Some(gather(&self.join.output, &[(part, rows)], Vec::new())?))?;
        }
        Ok(())
    }

    /// Gives the batches of another join as they are.
    pub async fn pass_on(&self, mut batches: SendableRecordBatchStream) -> Result<()> {
        while let Some(batch) = batches.try_next().await?
            && self.output.send(Ok(batch)).await.is_ok()
        {}
        Ok(())
    }

    fn send(&self, batch: Option<RecordBatch>) -> Result<()> {
        let sent = match batch.filter(|batch| batch.num_rows() > 0) {
            Some(batch) => self.output.blocking_send(Ok(batch)).is_ok(),
            None => !self.output.is_closed(),
        };
        sent.then_some(()).ok_or_else(|| exec_datafusion_err!("nobody reads the join any more"))
    }
}

/// The matches for one batch.
struct Pairs<'a> {
    meeting: &'a Meeting,
    /// Those of the meeting's rows.
    values: &'a dyn Array,
    part: &'a Part,
    pairs: Vec<Pair>,
    part_rows: Vec<u32>,
}

impl Pairs<'_> {
    fn gather(&self, layout: &Layout, function: &str) -> Result<RecordBatch> {
        let Meeting { block, rows, held, .. } = self.meeting;
        let report = |source: &Source| match *source {
            Source::Report(report) => {
                Some(if held.side == JoinSide::Left { report.swapped() } else { report })
            }
            _ => None,
        };
        let reports: Vec<Report> = layout.sources.iter().filter_map(report).collect();
        let reports = held
            .search
            .report(self.values, &self.pairs, &reports)
            .map_err(|error| execution_error(function, error))?;
        let block_rows = UInt32Array::from_iter_values(
            self.pairs.iter().map(|pair| rows.start as u32 + pair.query),
        );
        gather(layout, &[(block, block_rows), (self.part, self.part_rows.clone().into())], reports)
    }
}

/// The columns of the chosen rows. Those of a side that is not given are NULL, as are missing reports.
fn gather(
    layout: &Layout,
    chosen: &[(&Part, UInt32Array)],
    reports: Vec<ArrayRef>,
) -> Result<RecordBatch> {
    let ((first_part, first_rows), mut reports) = (&chosen[0], reports.into_iter());
    let mut columns = Vec::new();
    for (source, field) in layout.sources.iter().zip(layout.schema.fields()) {
        let column = match *source {
            Source::Column(side, index) => {
                let own = chosen.iter().find(|(part, _)| part.side == side);
                own.map(|(part, rows)| take(part.rows.column(index), rows, None)).transpose()?
            }
            Source::Mark => {
                let mark = |&row: &u32| Some(first_part.marks.get(row as usize));
                Some(Arc::new(first_rows.values().iter().map(mark).collect::<BooleanArray>()) as _)
            }
            Source::Report(_) => reports.next(),
        };
        columns.push(column.unwrap_or_else(|| new_null_array(field.data_type(), first_rows.len())));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(first_rows.len()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(&layout.schema), columns, &options)?)
}
