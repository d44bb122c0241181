use std::sync::Arc;

use datafusion::prelude::SessionContext;
use tempfile::TempDir;

use super::{SHOWCASE, compress, over, plan, table, unfused};
use crate::columns::Random;
use crate::{error, lines, query};

/// How many rows each function has computed.
async fn counted(ctx: &SessionContext) -> String {
    let sql = "SELECT function, sum(rows) FROM bytefusion_stats() GROUP BY 1 ORDER BY 1";
    lines(ctx, sql).await.join(", ")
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
async fn a_call_gets_only_the_rows_that_reach_it() {
    let cases = [
        (
            "SELECT sketch_bytes(b) FROM t WHERE entropy(b) > 1 AND id % 10 = 0",
            "entropy 10, sketch_bytes 10",
        ),
        (
            "SELECT id FROM t WHERE id < 70 OR entropy(snappy_decode(z)) > 1",
            "entropy 30, snappy_decode 30",
        ),
        (
            "SELECT CASE WHEN id < 25 THEN entropy(snappy_decode(z)) ELSE byte_score(z) END FROM t",
            "byte_score 75, entropy 25, snappy_decode 25",
        ),
        (
            "SELECT encoding_id(coalesce(try_snappy_decode(z), bit_plane(z, 0))) FROM t",
            "encoding_id 100, try_snappy_decode 100",
        ),
        (
            "SELECT b, sketch_bytes(b) FROM t ORDER BY entropy(b), id LIMIT 7",
            "entropy 100, sketch_bytes 7",
        ),
    ];
    for (sql, wanted) in cases {
        let folder = TempDir::new().unwrap();
        for ctx in [over(&table(100, 500)), over_files(&folder, true).await] {
            query(&ctx, sql).await;
            assert_eq!(counted(&ctx).await, wanted, "{}", plan(&ctx, sql).await);
        }
    }
}

#[tokio::test]
async fn explain_shows_what_was_fused() {
    let ctx = over(&table(10, 100));
    for (sql, shown) in [
        (
            SHOWCASE,
            "steps=[#1 = snappy_decode(z); #2 = entropy(#1); keep #2 > 1; #3 = encoding_id(#1)]",
        ),
        (
            "SELECT entropy(b), byte_stats(b), entropy_profile(b, 16) FROM t",
            "steps=[#1 = entropy(b); #2 = byte_stats(b); #3 = entropy_profile(b, 16)]",
        ),
        (
            "SELECT entropy_agg(snappy_decode(z)) FROM t",
            "steps=[#1 = snappy_decode(z); #2 = entropy_agg(#1)]",
        ),
        (
            "SELECT CASE WHEN id > 3 THEN entropy(snappy_decode(z)) END FROM t",
            "#2 = entropy(#1); #3 = CASE WHEN id > 3 THEN #2 END]",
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
        "SELECT entropy_agg(b) FROM t GROUP BY id",
    ] {
        assert_eq!(plan(&fused, sql).await, plan(&plain, sql).await);
    }
}

#[tokio::test]
async fn a_window_still_knows_the_keys_that_a_filter_makes_constant() {
    let ctx = over(&table(5, 100));
    let sql = "SELECT id, row_number() OVER (PARTITION BY id ORDER BY md5(b)) FROM t
               WHERE id = 2 AND entropy(b) > 1 AND encoding_id(b) = 0";
    assert_eq!(lines(&ctx, sql).await, ["2 1"]);
    assert!(plan(&ctx, sql).await.contains("PipelineExec"));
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
        assert!(plan(&over(&table), &sql).await.contains("= sketch_bytes_agg(#1"), "{sql}");
        assert!(
            query(&over(&table), &sql).await == query(&unfused(over(&table)).await, &sql).await
        );
    }
}

#[tokio::test]
async fn steps_that_only_look_alike_stay_apart() {
    let table = table(40, 5000);
    for sql in [
        "SELECT entropy_agg(b), entropy_agg(b) FILTER (WHERE id % 2 = 1), entropy_agg(b) FILTER (WHERE id > 9) FROM t",
        "SELECT entropy(snappy_decode(z)), TIMESTAMP '2020-01-01' AS a, TIMESTAMP '2020-01-01' AT TIME ZONE 'UTC' AS b FROM t",
        "SELECT CASE -(entropy(snappy_decode(z)) * 0) WHEN 0.0 THEN 'plus' ELSE 'minus' END FROM t",
    ] {
        assert!(
            query(&over(&table), sql).await == query(&unfused(over(&table)).await, sql).await,
            "{sql}"
        );
    }
    let sql = "SELECT min(entropy(b) + random()) OVER () = max(entropy(b) + random()) OVER () FROM t WHERE id = 0";
    assert_eq!(lines(&over(&table), sql).await, ["false"]);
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
        assert!(plan(&fused, sql).await.contains("PipelineExec"), "{sql}");
        assert!(query(&fused, sql).await == query(&plain, sql).await, "{sql}");
    }
    let morsels = "SELECT sum(calls) >= 4 FROM bytefusion_stats() WHERE function = 'entropy'";
    assert_eq!([lines(&fused, morsels).await, lines(&plain, morsels).await], [["true"], ["false"]]);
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
                !["ProjectionExec", "FilterExec", "PipelineExec", "CoalescePartitionsExec"]
                    .contains(&node.name());
            pending.extend(node.children().into_iter().map(|child| (Arc::clone(child), gathers)));
        }
    }
}
