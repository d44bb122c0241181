//! Whole queries against the plain references, for every input type, batch size and partition count.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use proptest::prelude::*;

use crate::columns::*;
use crate::reference::{self, SketchParameters};
use crate::{encoding_reference, lines, query, session, session_with};

/// A session whose table `t` has `id` and the column `b`.
fn session_over(array: ArrayRef, batch_rows: usize, partitions: usize) -> SessionContext {
    let ctx = session_with(
        SessionConfig::new().with_batch_size(batch_rows).with_target_partitions(partitions),
    );
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..array.len() as i64));
    let batch =
        RecordBatch::try_from_iter_with_nullable([("id", ids, false), ("b", array, true)]).unwrap();
    let cut = |part| batch.num_rows() * part / partitions;
    let parts = (0..partitions).map(|part| vec![batch.slice(cut(part), cut(part + 1) - cut(part))]);
    ctx.register_table("t", Arc::new(MemTable::try_new(batch.schema(), parts.collect()).unwrap()))
        .unwrap();
    ctx
}

fn run(ctx: &SessionContext, sql: &str) -> RecordBatch {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(query(ctx, sql))
}

fn names(array: &ArrayRef) -> Vec<Option<&str>> {
    array.as_string::<i32>().iter().collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn scalar_functions(rows in rows(), batch_rows in 1..50usize, partitions in 1..4usize) {
        let sql = "SELECT byte_length(b), entropy(b), byte_histogram(b), encoding_name(b),
                          encoding_name(encoding_id(b, CASE id % 2 WHEN 0 THEN 'Histogram' ELSE 'auto' END)),
                          try_snappy_decode(b, 'raw'), sketch_registers(sketch_bytes(b, 5, 32))
                   FROM t ORDER BY id";
        let by_method = |(id, row): (usize, &Option<Vec<u8>>)| {
            row.as_deref().map([encoding_reference::by_histogram, encoding_reference::auto][id % 2])
        };
        let parameters = SketchParameters { k: 5, buckets: 32, exponent_bits: 6, seed: 12_345 };
        let decoded: Rows = expected(&rows, reference::snappy_decode).into_iter().map(Option::flatten).collect();

        for array in layouts(&rows) {
            let found = run(&session_over(array, batch_rows, partitions), sql);
            let found = found.columns();
            assert_eq!(numbers::<Int64Type>(&found[0]), expected(&rows, |row| row.len() as i64));
            assert_close(&numbers::<Float64Type>(&found[1]), &expected(&rows, reference::entropy));
            assert_eq!(histograms(&found[2]), expected(&rows, reference::histogram));
            assert_eq!(names(&found[3]), expected(&rows, encoding_reference::auto));
            assert_eq!(names(&found[4]), rows.iter().enumerate().map(by_method).collect::<Vec<_>>());
            assert_eq!(byte_rows(&found[5]), decoded);
            assert_eq!(lists::<Int32Type>(&found[6]), expected(&rows, |row| reference::sketch_registers(row, parameters)));
        }
    }

    #[test]
    fn aggregates(rows in rows(), batch_rows in 1..50usize, partitions in 1..4usize) {
        let joined = |keep: &dyn Fn(usize) -> bool| {
            let kept = rows.iter().enumerate().filter(|(id, _)| keep(*id));
            kept.filter_map(|(_, row)| row.clone()).reduce(|a, b| [a, b].concat())
        };
        let groups = 0..rows.len().min(3);
        let each: Rows = groups.clone().map(|group| joined(&|id| id % 3 == group)).collect();
        let even: Rows = groups.map(|group| joined(&|id| id % 3 == group && id % 2 == 0)).collect();
        let windows: Rows = (0..rows.len()).map(|last| joined(&|id| id <= last && last <= id + 2)).collect();

        for array in layouts(&rows) {
            let ctx = session_over(array, batch_rows, partitions);
            let whole = run(&ctx, "SELECT byte_histogram_agg(b) FROM t");
            assert_eq!(histograms(whole.column(0)), expected(&[joined(&|_| true)], reference::histogram));

            let grouped = run(&ctx, "SELECT entropy_agg(b), byte_histogram_agg(b) FILTER (WHERE nullif(id % 2, 1) = 0)
                                     FROM t GROUP BY id % 3 ORDER BY id % 3");
            assert_close(&numbers::<Float64Type>(grouped.column(0)), &expected(&each, reference::entropy));
            assert_eq!(histograms(grouped.column(1)), expected(&even, reference::histogram));

            let sliding = run(&ctx, "SELECT entropy_agg(b) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t ORDER BY id");
            assert_close(&numbers::<Float64Type>(sliding.column(0)), &expected(&windows, reference::entropy));
        }
    }
}

/// With so many groups, DataFusion gives up partial aggregation and passes each row on as a state.
#[tokio::test]
async fn a_group_for_each_row_gives_the_scalar_result() {
    let ctx = session();
    query(&ctx, "SET datafusion.execution.skip_partial_aggregation_probe_rows_threshold = 100")
        .await;
    query(&ctx, "SET datafusion.execution.batch_size = 500").await;
    let sql = "SELECT count(*) FROM (
                   SELECT b, entropy_agg(b) AS together
                   FROM (SELECT CAST(value * 7919 AS VARCHAR) AS b FROM range(10000)) GROUP BY b
               ) WHERE together = entropy(b)";
    assert_eq!(lines(&ctx, sql).await, ["10000"]);
}

#[tokio::test]
async fn group_by_makes_one_call_for_each_batch() {
    let ctx = session_with(SessionConfig::new().with_target_partitions(1));
    query(
        &ctx,
        "SELECT entropy_agg(CAST(value AS VARCHAR)) FROM range(5000) GROUP BY value % 1000",
    )
    .await;
    assert_eq!(
        lines(&ctx, "SELECT function, calls, rows FROM bytefusion_stats()").await,
        ["entropy_agg 1 5000"]
    );
}
