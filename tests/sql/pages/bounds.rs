//! Files and queries on which pages would cost more than the scan.

use std::sync::Arc;

use datafusion::arrow::array::{BinaryArray, RecordBatch};
use datafusion::parquet::basic::Encoding::DELTA_BYTE_ARRAY;
use tempfile::TempDir;

use super::{Run, compared, from_pages, in_order, snappy, table, write};
use crate::{lines, query};

fn numbers(rows: usize, width: usize) -> RecordBatch {
    let values = (0..rows).map(|row| format!("{row:0width$}"));
    table(Arc::new(BinaryArray::from_iter_values(values)))
}

#[tokio::test]
async fn large_results_come_in_windows_of_two_batches_and_under_their_limit() {
    let folder = TempDir::new().unwrap();
    let file = write(folder.path().join("t.parquet"), &numbers(3000, 9), snappy());
    let (ctx, sql) = (in_order(), format!("SELECT byte_histogram(b) FROM {file}"));
    query(&ctx, "SET datafusion.execution.batch_size = 100").await;
    Run::of(&ctx, &sql, true).await.unwrap();
    assert_eq!(lines(&ctx, "SELECT sum(calls) FROM bytefusion_stats()").await, ["15"]);

    query(&ctx, "SET bytefusion.max_output_bytes = '300k'").await;
    assert_eq!(compared(&ctx, &sql).await.count("redone_morsels"), 15);
}

#[tokio::test]
async fn a_large_page_is_not_decompressed_for_each_small_window() {
    let folder = TempDir::new().unwrap();
    let one_page = snappy().set_dictionary_enabled(false).set_data_page_size_limit(1 << 30);
    let (ctx, file) =
        (in_order(), write(folder.path().join("t.parquet"), &numbers(5000, 1000), one_page));
    query(&ctx, "SET datafusion.execution.batch_size = 100").await;
    from_pages(&ctx, &format!("SELECT entropy(b) FROM {file}")).await;
    let run = compared(&ctx, &format!("SELECT snappy_encode(b) FROM {file}")).await;
    assert_eq!([run.count("ordinary_row_groups"), run.count("pages")], [1, 0]);
}

#[tokio::test]
async fn a_file_of_many_tiny_row_groups_takes_the_scan() {
    let folder = TempDir::new().unwrap();
    let properties = snappy().set_max_row_group_row_count(Some(1));
    let file = write(folder.path().join("t.parquet"), &numbers(300, 9), properties);
    assert_eq!(
        compared(&in_order(), &format!("SELECT entropy(b) FROM {file}")).await.paged_columns(),
        0
    );
}

#[tokio::test]
async fn a_table_that_promises_more_than_its_file_gets_the_outcome_of_the_scan() {
    let folder = TempDir::new().unwrap();
    let values = BinaryArray::from_iter([Some(b"\xff\xfe"), None]);
    let file = write(folder.path().join("t.parquet"), &table(Arc::new(values)), snappy());
    for column in ["VARCHAR", "BYTEA NOT NULL"] {
        let ctx = in_order();
        query(
            &ctx,
            &format!("CREATE EXTERNAL TABLE t (b {column}) STORED AS PARQUET LOCATION {file}"),
        )
        .await;
        let outcome = async |pages| {
            Run::of(&ctx, "SELECT entropy(b) FROM t", pages).await.ok().map(|run| run.rows)
        };
        assert_eq!(outcome(true).await, outcome(false).await, "{column}");
    }
}

#[tokio::test]
async fn values_that_share_prefixes_come_in_windows_of_two_batches() {
    let folder = TempDir::new().unwrap();
    let properties =
        snappy().set_dictionary_enabled(false).set_column_encoding("b".into(), DELTA_BYTE_ARRAY);
    let (ctx, file) =
        (in_order(), write(folder.path().join("t.parquet"), &numbers(3000, 1000), properties));
    query(&ctx, "SET datafusion.execution.batch_size = 100").await;
    let run = from_pages(&ctx, &format!("SELECT b FROM {file} WHERE entropy(b) > 0")).await;
    assert_eq!(run.count("pages"), 15);
}

#[tokio::test]
async fn the_pages_of_one_large_dictionary_are_in_one_window() {
    let folder = TempDir::new().unwrap();
    let properties = snappy().set_dictionary_page_size_limit(1 << 30);
    let file = write(folder.path().join("t.parquet"), &numbers(150_000, 64), properties);
    let ctx = in_order();
    Run::of(&ctx, &format!("SELECT entropy(b) FROM {file}"), true).await.unwrap();
    assert_eq!(lines(&ctx, "SELECT sum(calls) FROM bytefusion_stats()").await, ["1"]);
}
