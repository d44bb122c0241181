//! The product through SQL and its Rust API, on the device that `BYTEFUSION_DEVICE` names.

#[allow(dead_code, reason = "shared with the kernels' tests")]
#[path = "../../kernels/tests/kernels/columns.rs"]
mod columns;
#[path = "../../kernels/tests/kernels/encoding/reference.rs"]
mod encoding_reference;
#[path = "../../kernels/tests/kernels/bits/equihash.rs"]
mod equihash;
#[allow(dead_code, reason = "shared with the kernels' tests")]
#[path = "../../kernels/tests/kernels/sketch/plain.rs"]
mod plain;
#[path = "../../kernels/tests/kernels/reference.rs"]
mod reference;
#[allow(dead_code, reason = "shared with the kernels' tests")]
#[path = "../../kernels/tests/kernels/encoding/texts.rs"]
mod texts;

mod byte_types;
#[cfg(feature = "parquet")]
mod cache;
mod clusters;
mod devices;
mod embedding;
#[cfg(all(feature = "faults", feature = "parquet"))]
mod faults;
mod fusion;
mod join;
#[cfg(feature = "parquet")]
mod load;
mod manual;
mod outside;
#[cfg(feature = "parquet")]
mod pages;
mod promises;
mod properties;
#[cfg(feature = "archives")]
mod read_archive;
mod read_blob;
mod read_records;
mod released_api;
mod runtime;
mod slt;
mod sort_keys;
#[cfg(feature = "parquet")]
mod workload;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};

fn session_with(config: SessionConfig) -> SessionContext {
    let ctx =
        SessionContext::new_with_config(config.with_information_schema(true)).enable_url_table();
    bytefusion::register_all(&ctx).unwrap();
    ctx
}

fn session() -> SessionContext {
    session_with(SessionConfig::new().with_target_partitions(4))
}

async fn try_query(ctx: &SessionContext, sql: &str) -> Result<RecordBatch> {
    let frame = ctx.sql(sql).await?;
    let schema = frame.schema().inner().clone();
    let batches = frame.collect().await?;
    Ok(concat_batches(&batches.first().map_or(schema, RecordBatch::schema), &batches)?)
}

async fn query(ctx: &SessionContext, sql: &str) -> RecordBatch {
    try_query(ctx, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> = batch
        .columns()
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
        .collect();
    let row = |row| columns.iter().map(|column| column.value(row).to_string()).collect();
    (0..batch.num_rows()).map(row).collect()
}

/// Each row as its cells with spaces between them.
async fn lines(ctx: &SessionContext, sql: &str) -> Vec<String> {
    cells(&query(ctx, sql).await).iter().map(|row| row.join(" ")).collect()
}

async fn error(ctx: &SessionContext, sql: &str) -> String {
    try_query(ctx, sql).await.expect_err(sql).strip_backtrace()
}
