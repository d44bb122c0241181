//! DataFusion writes a NULL in a partition column as 0 or as empty text. This refuses it instead.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::exec_err;
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, future};

pub(super) fn checked(
    config: &FileSinkConfig,
    rows: SendableRecordBatchStream,
) -> SendableRecordBatchStream {
    let columns = config.table_partition_cols.clone();
    let check = move |batch: RecordBatch| {
        let has_nulls = |name: &&String| {
            batch.column_by_name(name).is_some_and(|column| column.logical_null_count() > 0)
        };
        future::ready(match columns.iter().map(|(name, _)| name).find(has_nulls) {
            Some(name) => exec_err!(
                "the partition column '{name}' is NULL, which a folder's name cannot say; use coalesce"
            ),
            None => Ok(batch),
        })
    };
    Box::pin(RecordBatchStreamAdapter::new(rows.schema(), rows.and_then(check)))
}
