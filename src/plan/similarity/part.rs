//! The rows of one side, as the join keeps them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytefusion_kernels::pipeline::Column;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::JoinSide;
use datafusion::error::Result;
use datafusion::physical_expr::expressions;
use futures::stream::{BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt, future};

use super::census::Census;
use super::join::Join;
use crate::dictionaries::Dictionaries;

/// Rows are gathered into a part only up to this size, which keeps 32-bit offsets from overflowing.
const MAX_PART_BYTES: usize = 128 << 20;

/// For a held row's places in the directory and the search.
const HELD_BYTES_PER_ROW: usize = 64;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The batches of one side, but for empty ones. They have blanks for the columns that no match reads,
/// then the metric's values, and then the keys. With a census, a value is computed only for a right row
/// that has a partner.
pub(super) fn trimmed(
    join: &Join,
    side: JoinSide,
    input: Batches,
    census: Option<Arc<Census>>,
) -> Batches {
    let (condition, gathered) = (Arc::clone(&join.condition), join.gathered_columns(side));
    let trim = move |batch: RecordBatch| {
        let blank: ArrayRef = Arc::new(NullArray::new(batch.num_rows()));
        let kept = |index| {
            Arc::clone(if gathered.contains(&index) { batch.column(index) } else { &blank })
        };
        let mut columns: Vec<_> = (0..batch.num_columns()).map(kept).collect();
        let value = &condition.values[side];
        let values =
            match census.as_ref().filter(|_| value.downcast_ref::<expressions::Column>().is_none())
            {
                Some(census) => value.evaluate_selection(&batch, &census.partnered(&batch)?),
                None => value.evaluate(&batch),
            };
        for column in [values]
            .into_iter()
            .chain(condition.keys.expressions(side).map(|key| key.evaluate(&batch)))
        {
            columns.push(column?.into_array(batch.num_rows())?);
        }
        Ok(RecordBatch::try_from_iter_with_nullable(
            columns.into_iter().map(|column| ("", column, true)),
        )?)
    };
    input
        .try_filter(|batch| future::ready(batch.num_rows() > 0))
        .map(move |batch| trim(batch?))
        .boxed()
}

/// The metric's values and the keys in a trimmed batch.
pub(super) fn values_and_keys<'a>(
    join: &Join,
    side: JoinSide,
    batch: &'a RecordBatch,
) -> (&'a ArrayRef, &'a [ArrayRef]) {
    let place = batch.num_columns() - 1 - join.condition.keys.expressions(side).count();
    (batch.column(place), &batch.columns()[place + 1..])
}

/// What it takes to hold a trimmed batch besides the batch itself: a copy of the values, and an index.
pub(super) fn held_bytes(join: &Join, side: JoinSide, batch: &RecordBatch) -> usize {
    let (values, rows) = (values_and_keys(join, side, batch).0, batch.num_rows());
    let bytes = Column::from(Arc::clone(values))
        .offsets()
        .map_or(8 * rows, |offsets| offsets[rows] as usize);
    2 * bytes + rows * HELD_BYTES_PER_ROW
}

/// Which rows have been in a pair.
#[derive(Clone)]
pub(super) struct Marks {
    all: Arc<[AtomicBool]>,
    first: usize,
}

impl Marks {
    pub fn new(rows: usize) -> Self {
        Self { all: (0..rows).map(|_| AtomicBool::default()).collect(), first: 0 }
    }

    /// Its next `rows`, which it then no longer has.
    pub fn take(&mut self, rows: usize) -> Self {
        self.first += rows;
        Self { all: Arc::clone(&self.all), first: self.first - rows }
    }

    pub fn get(&self, row: usize) -> bool {
        self.all[self.first + row].load(Relaxed)
    }

    pub fn set(&self, row: usize) {
        // Reading leaves the cache line with the other cores.
        if !self.get(row) {
            self.all[self.first + row].store(true, Relaxed);
        }
    }
}

pub(super) struct Part {
    pub side: JoinSide,
    /// Batches, and without the values and keys if they are held.
    pub rows: RecordBatch,
    /// How many bytes it takes to gather each row, of the columns in which rows differ much.
    lengths: Vec<usize>,
    other_bytes: usize,
    pub marks: Marks,
}

impl Part {
    /// `batches` is not empty.
    pub fn new(join: &Join, side: JoinSide, batches: &[RecordBatch], marks: Marks) -> Result<Self> {
        let rows = match batches {
            [only] => only.clone(),
            _ => concat_batches(batches[0].schema_ref(), batches)?,
        };
        let (mut lengths, mut other_bytes) = (Vec::new(), 0);
        for column in &rows.columns()[..join.inputs[side].schema().fields().len()] {
            let own: Vec<_> = match column.data_type() {
                DataType::Binary => column.as_binary::<i32>().offsets().lengths().collect(),
                DataType::LargeBinary => column.as_binary::<i64>().offsets().lengths().collect(),
                DataType::Utf8 => column.as_string::<i32>().offsets().lengths().collect(),
                DataType::LargeUtf8 => column.as_string::<i64>().offsets().lengths().collect(),
                _ => {
                    other_bytes += copied_column_bytes(column) / column.len();
                    continue;
                }
            };
            lengths.resize(own.len(), 0);
            lengths.iter_mut().zip(own).for_each(|(sum, length)| *sum += length);
        }
        Ok(Self { side, rows, lengths, other_bytes, marks })
    }

    pub fn len(&self) -> usize {
        self.rows.num_rows()
    }

    /// How many bytes it takes to gather a row.
    pub fn weight(&self, row: usize) -> usize {
        self.other_bytes + self.lengths.get(row).unwrap_or(&0)
    }

    /// The memory that it holds besides its batch.
    pub fn own_bytes(&self) -> usize {
        size_of_val(&self.lengths[..]) + self.len()
    }
}

/// Counts the batches that are to become one part.
#[derive(Default)]
pub(super) struct Filling {
    pub rows: usize,
    bytes: usize,
    dictionaries: Dictionaries,
}

impl Filling {
    /// Counts a batch in, unless it cannot be joined to those before it. The first always can.
    pub fn admit(&mut self, batch: &RecordBatch) -> bool {
        let bytes = self.bytes + copied_bytes(batch);
        let fits = (self.rows == 0 || bytes <= MAX_PART_BYTES) && self.dictionaries.admit(batch);
        if fits {
            (self.rows, self.bytes) = (self.rows + batch.num_rows(), bytes);
        }
        fits
    }
}

/// Batches batches, of which the reader can put some rows back.
pub(super) struct Reader {
    input: Fuse<Batches>,
    unread: Option<RecordBatch>,
}

impl Reader {
    pub fn new(input: Batches) -> Self {
        Self { input: input.fuse(), unread: None }
    }

    /// Takes as many rows of each batch as `wanted` says, until that is fewer than all or enough.
    pub async fn take(
        &mut self,
        mut wanted: impl FnMut(&RecordBatch) -> (usize, bool),
    ) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        loop {
            let next = match self.unread.take() {
                None => self.input.try_next().await?,
                unread => unread,
            };
            let Some(batch) = next else { return Ok(batches) };
            let (rows, is_enough) = wanted(&batch);
            batches.extend((rows > 0).then(|| batch.slice(0, rows)));
            self.unread =
                (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            if is_enough || self.unread.is_some() {
                return Ok(batches);
            }
        }
    }
}

/// What joining a batch to others would copy.
fn copied_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(copied_column_bytes).sum()
}

/// The bytes behind views stay where they are.
fn copied_column_bytes(column: &ArrayRef) -> usize {
    match column.data_type() {
        DataType::BinaryView | DataType::Utf8View => size_of::<u128>() * column.len(),
        _ => column.to_data().get_slice_memory_size().unwrap_or(0),
    }
}
