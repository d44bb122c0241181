//! The rows of one side, as the join holds them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::JoinSide;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;

use super::exec::SimilarityJoinExec;

/// Rows are gathered into a part only up to this size, which keeps 32-bit offsets from overflowing.
pub(super) const MAX_PART_BYTES: usize = 128 << 20;

/// What the join needs of one side's batches.
pub(super) struct Intake {
    values: Arc<dyn PhysicalExpr>,
    gathered: Vec<usize>,
}

impl Intake {
    pub fn new(exec: &SimilarityJoinExec, side: JoinSide) -> Self {
        let values =
            if side == JoinSide::Left { &exec.condition.left } else { &exec.condition.right };
        Self { values: Arc::clone(values), gathered: exec.gathered_columns(side) }
    }

    /// The batch with blanks for the columns that no match reads, and then the metric's values.
    pub fn trim(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let blank: ArrayRef = Arc::new(NullArray::new(batch.num_rows()));
        let kept = |index| {
            Arc::clone(if self.gathered.contains(&index) { batch.column(index) } else { &blank })
        };
        let values = self.values.evaluate(batch)?.into_array(batch.num_rows())?;
        let columns = (0..batch.num_columns()).map(kept).chain([values]);
        Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|column| ("", column, true)))?)
    }
}

#[derive(Debug)]
pub(super) struct Part {
    /// As [`Intake::trim`] leaves them.
    pub rows: RecordBatch,
    /// How many bytes it takes to gather each row.
    pub weights: Vec<usize>,
    /// Which rows have been in a pair.
    pub matched: Vec<AtomicBool>,
}

impl Part {
    /// `batches` is not empty.
    pub fn new(batches: &[RecordBatch]) -> Result<Self> {
        let rows = match batches {
            [only] => only.clone(),
            _ => concat_batches(batches[0].schema_ref(), batches)?,
        };
        let mut weights = vec![0; rows.num_rows()];
        for column in &rows.columns()[..rows.num_columns() - 1] {
            let lengths: Vec<_> = match column.data_type() {
                DataType::Binary => column.as_binary::<i32>().offsets().lengths().collect(),
                DataType::LargeBinary => column.as_binary::<i64>().offsets().lengths().collect(),
                DataType::Utf8 => column.as_string::<i32>().offsets().lengths().collect(),
                DataType::LargeUtf8 => column.as_string::<i64>().offsets().lengths().collect(),
                _ => vec![copied_column_bytes(column) / column.len(); column.len()],
            };
            weights.iter_mut().zip(lengths).for_each(|(weight, length)| *weight += length);
        }
        let matched = (0..rows.num_rows()).map(|_| AtomicBool::default()).collect();
        Ok(Self { rows, weights, matched })
    }

    /// What the metric compares.
    pub fn values(&self) -> &dyn Array {
        self.rows.column(self.rows.num_columns() - 1)
    }

    /// The memory that it holds and `counter` has not seen.
    pub fn count_bytes(&self, counter: &mut RecordBatchMemoryCounter) -> usize {
        counter.count_batch(&self.rows) + size_of_val(&self.weights[..]) + self.matched.len()
    }
}

/// What joining a batch to others would copy.
pub(super) fn copied_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(copied_column_bytes).sum()
}

/// The bytes behind views stay where they are.
fn copied_column_bytes(column: &ArrayRef) -> usize {
    match column.data_type() {
        DataType::BinaryView | DataType::Utf8View => size_of::<u128>() * column.len(),
        _ => column.to_data().get_slice_memory_size().unwrap_or(0),
    }
}
