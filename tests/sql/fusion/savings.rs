use std::sync::Arc;

use datafusion::arrow::array::{BinaryViewArray, RecordBatch};
use datafusion::prelude::{SessionConfig, SessionContext};
use tempfile::TempDir;

use super::{batch, compress, plan, register};
use crate::columns::Random;
use crate::{error, lines, query, session, session_with};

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

/// How many rows each function has computed.
async fn counted(ctx: &SessionContext) -> String {
    let sql = "SELECT function, sum(rows) FROM bytefusion_stats() GROUP BY 1 ORDER BY 1";
    lines(ctx, sql).await.join(", ")
}

async fn unfused(ctx: SessionContext) -> SessionContext {
    query(&ctx, "SET bytefusion.fusion = false").await;
    ctx
}

/// A session whose view `t` has 100 files, or their Parquet.
async fn over_files(folder: &TempDir, as_parquet: bool) -> SessionContext {
    let (ctx, path) = (over(&table(100, 500)), folder.path().display());
    let view = if as_parquet {
        query(&ctx, &format!("COPY t TO '{path}/t.parquet'")).await;
        query(&ctx, "SET datafusion.execution.target_partitions = 1").await;
        format!("SELECT * FROM '{path}/t.parquet'")
    } else {
        for id in 0..100 {
            std::fs::write(format!("{path}/{id}"), compress(&Random(id).words(500))).unwrap();
        }
        format!("SELECT size AS id, content AS b, content AS z FROM read_blob('{path}')")
    };
    query(&ctx, "DROP TABLE t").await;
    query(&ctx, &format!("CREATE VIEW t AS {view}")).await;
    ctx
}

#[tokio::test]
async fn a_repeated_call_is_evaluated_once() {
    let cases = [
        (SHOWCASE, "encoding_id 100, entropy 100, snappy_decode 100"),
        (
            "SELECT entropy(snappy_decode(z)), byte_length(snappy_decode(z)) FROM t",
            "byte_length 100, entropy 100, snappy_decode 100",
        ),
        (
            "SELECT s['mean'], s['score'], s['length'], s['entropy'] FROM (SELECT byte_stats(b) AS s FROM t) WHERE s['chi_square'] > 1",
            "byte_stats 100",
        ),
        (
            "SELECT sketch_bytes(snappy_decode(z)) FROM t WHERE id + 1 > 0 AND entropy(snappy_decode(z)) BETWEEN 1 AND 8",
            "entropy 100, sketch_bytes 100, snappy_decode 100",
        ),
        (
            "SELECT avg(entropy(snappy_decode(z))), entropy_agg(snappy_decode(z)) FROM t WHERE entropy(snappy_decode(z)) > 1 GROUP BY id % 3",
            "entropy 100, entropy_agg 100, snappy_decode 100",
        ),
    ];
    for (sql, wanted) in cases {
        let folders = [TempDir::new().unwrap(), TempDir::new().unwrap()];
        for ctx in [
            over(&table(100, 500)),
            over_files(&folders[0], true).await,
            over_files(&folders[1], false).await,
        ] {
            query(&ctx, sql).await;
            assert_eq!(counted(&ctx).await, wanted, "{}", plan(&ctx, sql).await);
        }
    }
    let ctx = unfused(over(&table(100, 500))).await;
    query(&ctx, SHOWCASE).await;
    assert_eq!(counted(&ctx).await, "encoding_id 100, entropy 200, snappy_decode 200");
}

#[tokio::test]
async fn explain_shows_what_was_fused() {
    let ctx = over(&table(10, 100));
    for (sql, shown) in [
        (SHOWCASE, "fused[snappy_decode -> (entropy, encoding_id)](z@0)"),
        (
            "SELECT entropy(b), byte_stats(b), entropy_profile(b, 16) FROM t",
            "fused[entropy, byte_stats, entropy_profile($2)](b@0, 16)",
        ),
        ("SELECT entropy_agg(snappy_decode(z)) FROM t", "fused[snappy_decode -> entropy_agg](z@0)"),
        (
            "SELECT CASE WHEN id > 3 THEN entropy(snappy_decode(z)) END FROM t",
            "THEN fused[snappy_decode -> entropy](z@1) END",
        ),
    ] {
        let plan = plan(&ctx, sql).await;
        assert!(plan.contains(shown), "{plan}");
    }
}

#[tokio::test]
async fn a_query_with_nothing_to_save_keeps_its_plan() {
    let (fused, plain) = (over(&table(10, 100)), unfused(over(&table(10, 100))).await);
    for sql in [
        "SELECT md5(b), id + 1 FROM t WHERE md5(b) > 'a'",
        "SELECT filename FROM read_blob('sql') WHERE random() < 2 ORDER BY md5(content)",
        "SELECT entropy(b), encoding_id(z) FROM t WHERE id > 3",
        "SELECT entropy(byte_slice(b, 0, 10)) FROM t",
        "SELECT entropy_agg(b) FROM t GROUP BY id",
    ] {
        assert_eq!(plan(&fused, sql).await, plan(&plain, sql).await);
    }
}

#[tokio::test]
async fn a_call_that_can_fail_sees_no_new_rows() {
    let ctx = session();
    query(&ctx, "CREATE TABLE t AS SELECT value AS id,
                     CASE WHEN value = 7 THEN arrow_cast(x'080c616263640100', 'BinaryView') ELSE snappy_encode('abcd') END AS z
                 FROM range(20)").await;
    for (sql, wanted) in [
        ("SELECT sum(entropy(snappy_decode(z))) FROM t WHERE snappy_error(z) IS NULL", "38.0"),
        (
            "SELECT sum(CASE WHEN id <> 7 THEN entropy(snappy_decode(z)) END), count(entropy(z)) FROM t",
            "38.0 20",
        ),
        (
            "SELECT entropy_agg(snappy_decode(z)) FILTER (WHERE id <> 7), count(entropy(z)) FROM t",
            "2.0 20",
        ),
        (
            "SELECT entropy(snappy_decode(z)) FROM t WHERE id = 3 AND entropy(snappy_decode(z)) > 1",
            "2.0",
        ),
        (
            "SELECT count(encoding_name(byte_find(try_snappy_decode(z), 'd') * id * id)) FROM t WHERE id < 2 AND entropy(try_snappy_decode(z)) > 1",
            "2",
        ),
    ] {
        assert_eq!(lines(&ctx, sql).await, [wanted], "{sql}");
    }
    let message = error(&ctx, SHOWCASE).await;
    assert!(message.contains("snappy_decode: bad_offset"), "{message}");
    assert_eq!(message, error(&unfused(ctx).await, SHOWCASE).await);
}

#[tokio::test]
async fn a_value_that_was_not_reached_sends_no_row_into_another_branch() {
    let ctx = session();
    query(&ctx, "CREATE TABLE t AS SELECT value AS id, CASE WHEN value <> 1 THEN 'hello ' || value END AS b FROM range(100)").await;
    let sql = "SELECT id FROM t WHERE id < 5 AND entropy(b) > 1
                   AND CASE WHEN entropy(b) > 0 THEN true ELSE byte_length(snappy_decode(b)) > 0 END";
    assert_eq!(lines(&ctx, sql).await, ["0", "2", "3", "4"]);
}

#[tokio::test]
async fn a_window_still_knows_the_keys_that_a_filter_makes_constant() {
    let ctx = over(&table(5, 100));
    let sql = "SELECT id, row_number() OVER (PARTITION BY id ORDER BY md5(b)) FROM t
               WHERE id = 2 AND entropy(b) > 1 AND encoding_id(b) = 0";
    assert_eq!(lines(&ctx, sql).await, ["2 1"]);
    assert!(plan(&ctx, sql).await.contains("fused["));
    let sql = "SELECT count(*) OVER (PARTITION BY encoding_id(b)) FROM t WHERE encoding_id(b) = 0 AND entropy(b) > 1";
    assert_eq!(lines(&ctx, sql).await, ["5"; 5]);
}

/// The first has too few bytes for a state of each group, and passes its values on instead.
#[tokio::test]
async fn an_aggregate_sees_each_row_once_whatever_the_size_of_its_groups() {
    let sql = "SELECT sketch_bytes_agg(snappy_decode(z)), entropy_agg(snappy_decode(z)) FROM t GROUP BY id % 50 ORDER BY id % 50";
    for table in [table(200, 20), table(200, 5000)] {
        let (fused, plain) = (over(&table), unfused(over(&table)).await);
        assert!(query(&fused, sql).await == query(&plain, sql).await);
        assert_eq!(
            counted(&fused).await,
            "entropy_agg 200, sketch_bytes_agg 200, snappy_decode 200"
        );
    }
}

#[tokio::test]
async fn a_constant_key_or_filter_is_no_argument_of_an_aggregate() {
    let table = table(40, 2000);
    for (filter, key) in [("FILTER (WHERE true)", "id % 2"), ("", "ROLLUP (3 + 0, id % 2)")] {
        let sql = format!(
            "SELECT sketch_bytes_agg(snappy_decode(z)) {filter} AS s FROM t GROUP BY {key} ORDER BY s"
        );
        assert!(plan(&over(&table), &sql).await.contains("-> sketch_bytes_agg"), "{sql}");
        assert!(
            query(&over(&table), &sql).await == query(&unfused(over(&table)).await, &sql).await
        );
    }
}

#[tokio::test]
async fn the_output_limit_holds_for_a_batch_of_intermediates() {
    let ctx = over(&table(30, 100_000));
    query(&ctx, "SET bytefusion.max_output_bytes = 3000000").await;
    assert_eq!(query(&ctx, SHOWCASE).await.num_rows(), 30);
    query(&ctx, "SET bytefusion.max_output_bytes = 2999999").await;
    let message = error(&ctx, SHOWCASE).await;
    assert!(message.contains("snappy_decode: one batch's result needs 3000000 bytes"), "{message}");
}

#[tokio::test]
async fn a_small_table_of_large_values_is_shared_by_threads() {
    let table = table(40, 300_000);
    let (fused, plain) = (over(&table), unfused(over(&table)).await);
    for sql in [
        "SELECT id, entropy(b) FROM t",
        "SELECT snappy_decode(z), entropy_profile(snappy_decode(z), 1 + id * 1000) FROM t",
        "SELECT entropy_agg(b), sketch_bytes_agg(snappy_decode(z)) FROM t GROUP BY id % 3 ORDER BY id % 3",
    ] {
        assert!(plan(&fused, sql).await.contains("; up to 4 threads]"), "{sql}");
        assert!(query(&fused, sql).await == query(&plain, sql).await, "{sql}");
    }
}

#[tokio::test]
async fn blobs_are_not_gathered_above_their_scan() {
    let folder = TempDir::new().unwrap();
    let ctx = over_files(&folder, false).await;
    query(&ctx, "SELECT sketch_bytes(b) FROM t WHERE random() < 2").await;
    let calls = lines(&ctx, "SELECT sum(calls) >= 16 FROM bytefusion_stats()").await;
    assert_eq!(calls, ["true"]);

    for sql in [
        "SELECT id FROM t ORDER BY entropy(b)",
        "SELECT byte_stats(b), rank() OVER (PARTITION BY id ORDER BY encoding_id(b)) FROM t",
        "SELECT id FROM t ORDER BY byte_score(bit_plane(b, 0))",
        "SELECT byte_stats(b) FROM t WHERE entropy(b) > 1 AND id NOT IN (SELECT value FROM range(5))",
        "SELECT entropy(b), rank() OVER (ORDER BY id) FROM (SELECT * FROM t LIMIT 1000)",
        "SELECT file_type(b), value FROM t JOIN range(1000) ON id = value",
    ] {
        let scan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
        let mut pending = vec![(scan, false)];
        while let Some((node, is_gathered)) = pending.pop() {
            let has_blobs =
                node.schema().fields().iter().any(|field| field.data_type().is_binary());
            assert!(!(has_blobs && is_gathered), "{}", plan(&ctx, sql).await);
            let gathers =
                !["ProjectionExec", "FilterExec", "CoalescePartitionsExec"].contains(&node.name());
            pending.extend(node.children().into_iter().map(|child| (Arc::clone(child), gathers)));
        }
    }
}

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
        "SELECT entropy(z), byte_stats(z), encoding_name(z), find_signatures(z), byte_length(try_snappy_decode(z)) FROM t",
        "SELECT entropy_agg(snappy_decode(z)), max(byte_score(bit_plane(snappy_decode(z), 0))) FROM t GROUP BY id % 2",
        "SELECT sketch_bytes_agg(snappy_decode(z)) FILTER (WHERE id + 1 > 0) FROM t",
    ] {
        let [sent, fetched] = traffic(&table, sql).await;
        assert!((size..size + 200 * ROWS).contains(&sent), "{sent} of {size} for {sql}");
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
