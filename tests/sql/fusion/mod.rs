//! Queries with fusion against the same queries without it, and the work that it saves.

mod generated;
mod savings;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;

use crate::lines;

fn compress(value: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(value).unwrap()
}

/// The columns `id`, `b` and `z`.
fn batch(b: ArrayRef, z: ArrayRef) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..b.len() as i64));
    RecordBatch::try_from_iter_with_nullable([("id", ids, false), ("b", b, true), ("z", z, true)])
        .unwrap()
}

fn register(ctx: &SessionContext, batch: &RecordBatch) {
    let table = MemTable::try_new(batch.schema(), vec![vec![batch.clone()]]).unwrap();
    ctx.register_table("t", Arc::new(table)).unwrap();
}

async fn plan(ctx: &SessionContext, sql: &str) -> String {
    lines(ctx, &format!("EXPLAIN {sql}")).await.pop().unwrap()
}
