//! What crosses the link to the GPU, and how much of its memory that takes.

use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::SessionConfig;

use super::{SHOWCASE, over, register, table, unfused};
use crate::{lines, query, session_with};

/// The bytes sent to the GPU and fetched from it for `sql`, which must run there alone.
async fn traffic(table: &RecordBatch, sql: &str) -> [usize; 2] {
    let ctx = over(table);
    query(&ctx, "SET bytefusion.device = gpu").await;
    query(&ctx, sql).await;
    let totals = "SELECT sum(bytes_to_device), sum(bytes_from_device) FROM bytefusion_stats()";
    let totals = lines(&ctx, totals).await.remove(0);
    let (sent, fetched) = totals.split_once(' ').unwrap();
    [sent.parse().unwrap(), fetched.parse().unwrap()]
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn a_column_is_uploaded_once_and_only_results_come_back() {
    const ROWS: usize = 300;
    let table = table(ROWS, 20_000);
    let size = lines(&over(&table), "SELECT sum(byte_length(z)) FROM t").await[0]
        .parse::<usize>()
        .unwrap();
    for sql in [
        SHOWCASE,
        "SELECT encoding_name(coalesce(try_snappy_decode(z), z)), count(*) FROM t GROUP BY 1",
        "SELECT CASE WHEN snappy_format(z) IS NULL THEN entropy(z) ELSE entropy(snappy_decode(z)) END FROM t",
        "SELECT entropy(byte_slice(nullif(snappy_decode(z), x'00'), 5)) FROM t WHERE snappy_decode(z) IS NOT NULL",
        "SELECT sha256(snappy_decode(z)) FROM t WHERE entropy(snappy_decode(z)) < 0 OR id = 1",
        "SELECT entropy(to_utf8(snappy_decode(z), 'cp037')), count(snappy_decode(z)) FROM t GROUP BY 1",
        "SELECT entropy(z), byte_stats(z), encoding_name(z), find_signatures(z), byte_length(try_snappy_decode(z)) FROM t",
        "SELECT entropy_agg(snappy_decode(z)), max(byte_score(bit_plane(snappy_decode(z), 0))) FROM t GROUP BY id % 2",
        "SELECT sketch_bytes_agg(snappy_decode(z)) FILTER (WHERE id + 1 > 0) FROM t",
    ] {
        let [sent, fetched] = traffic(&table, sql).await;
        assert!((size..size + 300 * ROWS).contains(&sent), "{sent} of {size} for {sql}");
        assert!(fetched < 200 * ROWS, "{fetched} for {sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn chains_fit_a_small_device_memory() {
    let table = table(400, 20_000);
    let sql = "SELECT byte_histogram(snappy_decode(z)), sketch_bytes(snappy_decode(z), 8, 65536),
                      sketch_compare(sketch_bytes(snappy_decode(z)), sketch_bytes(b)), to_utf8(snappy_decode(z))
               FROM t ORDER BY id";
    let wanted = query(&unfused(over(&table)).await, sql).await;
    for memory in ["300k", "1m", "8m", "1g"] {
        let ctx = session_with(SessionConfig::new().with_target_partitions(8).with_batch_size(50));
        register(&ctx, &table);
        query(&ctx, "SET bytefusion.device = gpu").await;
        query(&ctx, &format!("SET bytefusion.device_memory = '{memory}'")).await;
        assert!(query(&ctx, sql).await == wanted, "{memory}");
    }
}
