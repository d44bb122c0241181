//! Has DataFusion's scan read a column chunk whose pages the kernels do not take.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::exec_datafusion_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, ParquetRowSelection};
use datafusion::datasource::source::DataSource;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::projection::ProjectionExprs;
use futures::{FutureExt, TryStreamExt};

use super::{PagedColumn, checksums};

pub(super) struct Ordinary {
    batches: SendableRecordBatchStream,
    /// The last batch, and the addresses of its rows.
    current: Option<ArrayRef>,
    pub rows: Range<u64>,
}

impl Ordinary {
    /// Starts on the one row group in `plan`, whose first row has this address.
    pub fn open(
        column: &PagedColumn,
        file: &PartitionedFile,
        plan: ParquetAccessPlan,
        first: u64,
        context: &Arc<TaskContext>,
    ) -> Result<Self> {
        let PagedColumn { scan, index, .. } = column;
        let mut whole = PartitionedFile::new_from_meta(file.object_meta.clone());
        whole.partition_values = file.partition_values.clone();
        whole.arrow_schema = file.arrow_schema.clone();
        // The scan refuses a file that has both a selection and a plan.
        if file.extensions.get::<ParquetRowSelection>().is_none() {
            whole.extensions = file.extensions.clone();
        }
        let whole = whole.with_extension(plan);

        let source = scan.source.with_predicate(lit(true)).with_pushdown_filters(false);
        let source = checksums::verifying(source, &scan.config.object_store_url);
        let only = ProjectionExprs::from_indices(&[*index], &*scan.config.projected_schema()?);
        let mut config = scan.projected(&source, &only)?;
        (config.file_groups, config.limit) = (vec![FileGroup::new(vec![whole])], None);
        Ok(Self {
            batches: config.open(0, Arc::clone(context))?,
            current: None,
            rows: first..first,
        })
    }

    /// The batch that has this row, which is in the last one or after it.
    pub async fn seek(&mut self, address: u64) -> Result<(Range<u64>, ArrayRef)> {
        loop {
            if let Some(current) = self.current.as_ref().filter(|_| address < self.rows.end) {
                return Ok((self.rows.clone(), Arc::clone(current)));
            }
            // A damaged header sends its chunk here too, and the parquet crate panics on some.
            let batch = AssertUnwindSafe(self.batches.try_next()).catch_unwind().await;
            let batch = batch
                .map_err(|_| exec_datafusion_err!("a page is corrupt: its decoder gave up"))??
                .ok_or_else(|| exec_datafusion_err!("it has fewer rows than the footer says"))?;
            self.rows = self.rows.end..self.rows.end + batch.num_rows() as u64;
            self.current = Some(Arc::clone(batch.column(0)));
        }
    }
}
