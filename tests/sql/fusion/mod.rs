//! Queries with fusion against the same queries without it, and the work that it saves.

mod batches;
mod generated;
mod guards;
mod savings;
mod traffic;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryViewArray, Int64Array, RecordBatch};
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;

use crate::columns::Random;
use crate::{lines, query, session};

const SHOWCASE: &str = "SELECT entropy(snappy_decode(z)), encoding_id(snappy_decode(z)) FROM t
                        WHERE entropy(snappy_decode(z)) > 1";

fn table(rows: usize, length: usize) -> RecordBatch {
    let mut random = Random(1);
    let plain: Vec<_> = (0..rows).map(|_| random.words(length)).collect();
    let compressed = BinaryViewArray::from_iter_values(plain.iter().map(|row| compress(row)));
    batch(Arc::new(BinaryViewArray::from_iter_values(plain)), Arc::new(compressed))
}

fn over(table: &RecordBatch) -> SessionContext {
    let ctx = session();
    register(&ctx, table);
    ctx
}

async fn unfused(ctx: SessionContext) -> SessionContext {
    query(&ctx, "SET bytefusion.fusion = false").await;
    ctx
}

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
