//! What the cluster functions need of a session. tests/slt/clusters.slt has their results.

use bytefusion::Settings;
use bytefusion::functions::cluster_hamming;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::ExprFunctionExt;
use datafusion::prelude::{SessionConfig, SessionContext, col, lit};

use crate::{cells, error, lines, query, session};

/// Every ten rows in turn are near copies.
const PAGES: &str = "CREATE TABLE t AS SELECT value AS id, value % 3 AS lang, sketch_text(
    array_to_string(range(value / 10 * 100, value / 10 * 100 + 40 + value % 10), ' ')) AS s FROM range(20000)";

#[tokio::test(flavor = "multi_thread")]
async fn partitions_have_the_same_clusters_with_and_without_the_rules() {
    let (ctx, plain) = (session(), SessionContext::new());
    bytefusion::register(&plain, Settings::default().without_optimizer_rules()).unwrap();
    let over = "OVER (PARTITION BY lang ORDER BY id DESC)";
    let sql = format!(
        "SELECT count(*), sum(id) FROM (SELECT id FROM t
         QUALIFY cluster_jaccard(s, 0.5) {over} = row_number() {over})"
    );
    let kept = (0..20_000).filter(|id| id % 10 >= 7);
    for (ctx, node) in [(&ctx, "ClusterExec"), (&plain, "WindowAggExec")] {
        query(ctx, PAGES).await;
        assert!(lines(ctx, &format!("EXPLAIN {sql}")).await.concat().contains(node));
        assert_eq!(lines(ctx, &sql).await, [format!("6000 {}", kept.clone().sum::<i64>())]);
    }
    let counted = "SELECT sum(rows) > 0 FROM bytefusion_stats() WHERE function = 'cluster_jaccard'";
    assert_eq!(lines(&ctx, counted).await, ["true"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rows_and_their_copy_are_charged_to_the_pool() {
    let sql = "SELECT count(DISTINCT c) FROM (SELECT cluster_jaccard(s, 0.5) OVER () AS c FROM t)";
    for megabytes in [4, 16, 200] {
        let runtime =
            RuntimeEnvBuilder::new().with_memory_limit(megabytes << 20, 1.0).build_arc().unwrap();
        let ctx = SessionContext::new_with_config_rt(
            SessionConfig::new().with_target_partitions(1),
            runtime,
        );
        bytefusion::register_all(&ctx).unwrap();
        query(&ctx, PAGES).await;
        if megabytes == 200 {
            assert_eq!(lines(&ctx, sql).await, ["2000"]);
        } else {
            let message = error(&ctx, sql).await;
            assert!(
                message.contains("Resources exhausted") && message.contains("ClusterExec"),
                "{message}"
            );
        }
        assert_eq!(ctx.runtime_env().memory_pool.reserved(), 0);
    }
}

#[tokio::test]
async fn a_builder_takes_a_window() {
    let frame = session().sql("SELECT * FROM (VALUES (12), (1), (0)) AS t(h)").await.unwrap();
    let cluster = cluster_hamming(col("h"), lit(1))
        .order_by(vec![col("h").sort(true, false)])
        .build()
        .unwrap();
    let batches = frame.select([cluster]).unwrap().collect().await.unwrap();
    assert_eq!(cells(&batches[0]).concat(), ["1", "1", "3"]);
}
