//! DataFusion writes a NULL in a partition column as 0 or as empty text. This refuses it instead.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{exec_err, plan_err};
use datafusion::datasource::file_format::csv::CsvSink;
use datafusion::datasource::file_format::json::JsonSink;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::physical_plan::FileSink;
use datafusion::datasource::sink::DataSink;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, future};

/// The sink for Arrow files does not tell its partition columns, so there the type must rule NULL out.
pub(crate) fn check_plan(plan: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Copy(copy) = plan else { return Ok(()) };
    let mut fields = copy.input.schema().fields().iter();
    match fields.find(|field| field.is_nullable() && copy.partition_by.contains(field.name())) {
        Some(field) if copy.file_type.get_ext() == "arrow" => plan_err!(
            "the partition column '{}' of Arrow files must be one that cannot be NULL; use coalesce",
            field.name()
        ),
        _ => Ok(()),
    }
}

pub(super) fn checked(
    sink: &dyn DataSink,
    rows: SendableRecordBatchStream,
) -> SendableRecordBatchStream {
    let config = (sink.downcast_ref::<ParquetSink>().map(FileSink::config))
        .or(sink.downcast_ref::<CsvSink>().map(FileSink::config))
        .or(sink.downcast_ref::<JsonSink>().map(FileSink::config));
    let columns = config.map(|config| config.table_partition_cols.clone()).unwrap_or_default();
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
