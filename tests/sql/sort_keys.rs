//! Calls in the keys of sorts and windows.

use bytefusion::Settings;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::{lines, query, session};

const TABLE: &str = "CREATE TABLE t AS SELECT value AS id, repeat(value::TEXT, 1 + value % 3) AS b FROM range(20000)";

async fn assert_sorts_by(ctx: &SessionContext, key: &str) {
    query(ctx, &format!("CREATE OR REPLACE TABLE keyed AS SELECT id, {key} AS key FROM t")).await;
    for shape in [
        "SELECT id FROM $t ORDER BY $k, id",
        "SELECT id FROM $t ORDER BY $k DESC, id LIMIT 5",
        "SELECT rank() OVER (PARTITION BY $k ORDER BY id) FROM $t ORDER BY id",
        "SELECT count(*) OVER (ORDER BY $k), sum(id) OVER (PARTITION BY $k, id % 2) FROM $t ORDER BY id",
        "SELECT DISTINCT ON (id % 3) id FROM $t ORDER BY id % 3, $k, id",
        "SELECT array_agg(id ORDER BY $k, id) FROM $t",
    ] {
        let sql = shape.replace("$t", "t").replace("$k", key);
        let wanted = lines(ctx, &shape.replace("$t", "keyed").replace("$k", "key")).await;
        assert!(lines(ctx, &sql).await == wanted, "{sql}");
    }
}

#[tokio::test]
async fn any_expression_of_a_call_can_be_a_key() {
    let ctx = session();
    query(&ctx, TABLE).await;
    for key in [
        "entropy(b) > 1",
        "entropy(b) * 2 - 1 <= 2",
        "byte_stats(b)['entropy'] > 1 AND byte_length(b) < 9",
        "round(entropy(b)) > 1",
        "encoding_name(b) > 'a'",
        "-byte_length(b)",
    ] {
        assert_sorts_by(&ctx, key).await;
    }
}

#[tokio::test]
async fn a_comparison_can_be_one_without_the_rules() {
    let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(4));
    bytefusion::register(&ctx, Settings::from_env().unwrap().without_optimizer_rules()).unwrap();
    query(&ctx, TABLE).await;
    assert_sorts_by(&ctx, "entropy(b) > 1").await;
}
