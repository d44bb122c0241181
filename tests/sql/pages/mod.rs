//! Queries that read Parquet pages, against the same queries through the ordinary scan.

mod bounds;
mod checksums;
mod damage;
mod dictionaries;
mod generated;
mod plans;
mod structs;
mod writers;

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::{query, session_with};

/// One partition, so that rows keep their order.
fn in_order() -> SessionContext {
    session_with(SessionConfig::new().with_target_partitions(1))
}

fn snappy() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::SNAPPY)
}

/// Those that pages are read in.
fn codecs() -> Vec<Compression> {
    let names = ["uncompressed", "snappy", "zstd(1)", "zstd(9)", "gzip(6)", "lz4", "lz4_raw"];
    names.map(|name| name.parse().unwrap()).into()
}

const ENCODINGS: &[Encoding] =
    &[Encoding::PLAIN, Encoding::DELTA_LENGTH_BYTE_ARRAY, Encoding::DELTA_BYTE_ARRAY];

/// The columns `id` and `b`. That is required unless it has a NULL.
fn table(b: ArrayRef) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..b.len() as i64));
    RecordBatch::try_from_iter([("id", ids), ("b", b)]).unwrap()
}

fn encode(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// Writes a file, and returns its name in SQL.
fn write(
    path: impl AsRef<Path>,
    batch: &RecordBatch,
    properties: WriterPropertiesBuilder,
) -> String {
    std::fs::write(&path, encode(batch, properties)).unwrap();
    format!("'{}'", path.as_ref().display())
}

/// A query that has run.
struct Run {
    rows: RecordBatch,
    plan: Arc<dyn ExecutionPlan>,
}

impl Run {
    async fn of(ctx: &SessionContext, sql: &str, pages: bool) -> Result<Self> {
        query(ctx, &format!("SET bytefusion.parquet_pages = {pages}")).await;
        let plan = ctx.sql(sql).await?.create_physical_plan().await?;
        let batches = collect(Arc::clone(&plan), ctx.task_ctx()).await?;
        Ok(Self { rows: concat_batches(&plan.schema(), &batches)?, plan })
    }

    fn text(&self) -> String {
        displayable(self.plan.as_ref()).indent(false).to_string()
    }

    fn paged_columns(&self) -> usize {
        let lists = self.text();
        let lists = lists.split("PipelineExec: pages=[").skip(1);
        lists.map(|rest| rest[..rest.find(']').unwrap()].split("; ").count()).sum()
    }

    /// A metric's sum over the plan.
    fn count(&self, metric: &str) -> usize {
        let mut sum = 0;
        let add = |node: &Arc<dyn ExecutionPlan>| {
            let found = node.metrics().and_then(|metrics| metrics.sum_by_name(metric));
            sum += found.map_or(0, |found| found.as_usize());
            Ok(TreeNodeRecursion::Continue)
        };
        self.plan.apply(add).unwrap();
        sum
    }
}

/// Runs a query with the setting on, and checks that it gives the rows that it does with it off.
async fn compared(ctx: &SessionContext, sql: &str) -> Run {
    let run = async |pages| Run::of(ctx, sql, pages).await.unwrap_or_else(|e| panic!("{sql}: {e}"));
    let (ordinary, paged) = (run(false).await, run(true).await);
    assert_eq!(ordinary.paged_columns(), 0);
    assert!(paged.rows == ordinary.rows, "{sql}\n{}", paged.text());
    paged
}

/// The same for a query that must compute everything on pages, at the first attempt.
async fn from_pages(ctx: &SessionContext, sql: &str) -> Run {
    let run = compared(ctx, sql).await;
    assert!(run.paged_columns() > 0, "{sql}\n{}", run.text());
    assert_eq!([run.count("ordinary_row_groups"), run.count("redone_morsels")], [0, 0], "{sql}");
    run
}
