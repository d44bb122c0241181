//! What the similarity join plans, reports and holds in memory, one query at a time.

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;

use super::{Kind, limited, plan, sessions};
use crate::columns::Random;
use crate::{error, lines, query, session, session_with};

/// The join's line in `EXPLAIN ANALYZE`.
async fn analyzed(ctx: &SessionContext, sql: &str) -> String {
    let plan = plan(ctx, &format!("ANALYZE {sql}")).await;
    plan.lines().find(|line| line.contains("SimilarityJoinExec")).expect(&plan).to_owned()
}

fn metric(line: &str, name: &str) -> f64 {
    let text =
        line.split(&format!(" {name}=")).nth(1).expect(line).split([',', ']']).next().unwrap();
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    number.parse::<f64>().unwrap()
        * [("", 1.0), ("K", 1e3), ("M", 1e6), ("B", 1e9)]
            .iter()
            .find(|known| known.0 == unit)
            .unwrap()
            .1
}

#[tokio::test]
async fn keys_and_orders_save_their_share_of_the_pairs() {
    let ctx = session();
    query(&ctx, "CREATE TABLE t AS SELECT value AS id, value % 10 AS lang FROM range(3000)").await;
    for (rest, share) in [
        ("true", 1.0),
        ("a.id < b.id", 0.5),
        ("a.lang = b.lang", 0.1),
        ("a.lang = b.lang AND a.id > b.id", 0.05),
    ] {
        let line = analyzed(
            &ctx,
            &format!("SELECT a.id FROM t a JOIN t b ON hamming(a.id, b.id) > 20 AND {rest}"),
        )
        .await;
        assert!((metric(&line, "pairs") / 9e6 - share).abs() < 0.005, "{line}");
    }
}

#[tokio::test]
async fn each_key_may_have_sketches_of_its_own_kind() {
    let ctx = session();
    let table = "CREATE TABLE t AS SELECT value AS id, value % 2 AS kind,
        CASE WHEN value % 2 = 0 THEN sketch_bytes('same') ELSE sketch_text('same', 2, 64) END AS s FROM range(40)
        UNION ALL SELECT 10, NULL, sketch_dna('')";
    query(&ctx, table).await;
    let sql = "SELECT count(*), sum(sketch_compare(a.s, b.s)['both_empty'])
               FROM t a JOIN t b ON a.kind = b.kind AND sketch_jaccard(a.s, b.s) > 0.5";
    assert!(plan(&ctx, sql).await.contains("keys=[kind = kind]"));
    assert_eq!(lines(&ctx, sql).await, [format!("800 {}", 400 * (255 + 63))]);
}

#[tokio::test]
async fn the_order_and_the_limit_that_a_hash_join_promised_are_kept() {
    let [searched, nested] = sessions(&mut Random(5), Kind::Sketches, [60, 300], 8, None);
    let from = "FROM a JOIN (SELECT row_number() OVER (ORDER BY id DESC) AS n, k, s FROM b) b
                ON a.k = b.k AND sketch_jaccard(a.s, b.s) < 0.9";
    for ctx in [&searched, &nested] {
        query(ctx, "SET datafusion.execution.target_partitions = 1").await;
    }
    for sql in [
        format!("SELECT n {from} ORDER BY n"),
        format!("SELECT count(*) FROM (SELECT n {from} LIMIT 7)"),
    ] {
        assert!(plan(&searched, &sql).await.contains("SimilarityJoinExec"));
        assert_eq!(lines(&searched, &sql).await, lines(&nested, &sql).await);
    }
}

/// Nothing reads all of the right side, as a sort would.
#[tokio::test]
async fn a_limit_stops_a_join_of_an_ordered_side() {
    let ctx = session_with(SessionConfig::new().with_target_partitions(1));
    let sql = "SELECT a.value, b.value FROM range(1000) a JOIN range(1000000000000) b
               ON a.value % 10 = b.value % 10 AND hamming(a.value, b.value) < 9 LIMIT 3";
    assert!(!plan(&ctx, sql).await.contains("SortExec"));
    assert_eq!(lines(&ctx, sql).await.len(), 3);
}

#[tokio::test]
async fn selective_keys_and_values_that_fail_without_a_partner_are_left_to_the_hash_join() {
    let ctx = session();
    let table = "CREATE TABLE t AS SELECT value AS id, value % 4 AS k,
                 CASE WHEN value % 4 = 3 THEN 'junk' ELSE CAST(value AS VARCHAR) END AS h FROM range(400)";
    query(&ctx, table).await;
    query(&ctx, "CREATE TABLE few AS SELECT * FROM t WHERE k < 3").await;
    query(&ctx, "SET datafusion.optimizer.join_reordering = false").await;
    for (key, is_searched) in [("k", true), ("id", false)] {
        let sql = format!(
            "SELECT count(*) FROM few a JOIN t b ON a.{key} = b.{key} AND hamming(a.h::INT, b.h::INT) = 0"
        );
        assert_eq!(lines(&ctx, &sql).await, ["300"]);
        assert_eq!(
            analyzed(&ctx, &sql).await.contains("rows_joined_by_keys"),
            !is_searched,
            "{sql}"
        );
    }
    let sql =
        "SELECT count(*) FROM t a JOIN few b ON a.k = b.k AND hamming(a.h::INT, b.h::INT) = 0";
    assert_eq!(lines(&ctx, sql).await, ["300"]);
}

#[tokio::test]
async fn a_threshold_may_be_a_decimal() {
    let ctx = session();
    query(&ctx, NUMBERS).await;
    query(&ctx, "SET datafusion.sql_parser.parse_float_as_decimal = true").await;
    let sql = "SELECT count(*) FROM t a JOIN t b ON sketch_jaccard(a.s, b.s) >= 0.8";
    assert!(plan(&ctx, sql).await.contains("SimilarityJoinExec"), "{}", plan(&ctx, sql).await);
    assert_eq!(lines(&ctx, sql).await, ["10000"]);
}

#[tokio::test]
async fn wide_views_spill_too() {
    let ctx = limited(SessionConfig::new().with_target_partitions(2), Some(4 << 20));
    query(&ctx, "CREATE TABLE t AS SELECT value AS id, arrow_cast(repeat('wide' || (value % 10), 1000), 'Utf8View') AS b FROM range(4000)").await;
    let sql = "SELECT count(*), sum(octet_length(x.b || y.b)) FROM t x JOIN t y ON hamming(x.id, y.id) <= 0";
    assert_eq!(lines(&ctx, sql).await, ["4000 40000000"]);
}

/// The nested loop would list five billion pairs.
#[tokio::test(flavor = "multi_thread")]
async fn an_anti_join_of_one_value_100_000_times_stops_at_first_matches() {
    let ctx = session();
    query(&ctx, "CREATE TABLE t AS SELECT value AS id, value % 3 AS size, sketch_text('one page') AS s FROM range(100000)").await;
    let sql = "SELECT id FROM t WHERE NOT EXISTS (SELECT 1 FROM t better WHERE sketch_jaccard(t.s, better.s) >= 0.8
               AND (better.size > t.size OR better.size = t.size AND better.id > t.id))";
    assert_eq!(lines(&ctx, sql).await, ["99998"]);
    assert!(metric(&analyzed(&ctx, sql).await, "matches") <= 32.0 * 100_000.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_join_shows_its_index_and_counts_a_selected_measure_itself() {
    let ctx = session();
    query(&ctx, "SET bytefusion.device = 'cpu'").await;
    query(&ctx, "CREATE TABLE t AS SELECT value AS id, sketch_text('page ' || (value / 2)) AS s FROM range(20000)").await;
    let sql = "SELECT b.id, round(sketch_jaccard(b.s, a.s), 2) FROM t a JOIN t b ON sketch_jaccard(a.s, b.s) BETWEEN 0.8 AND 1";
    let line = analyzed(&ctx, sql).await;
    assert!(
        line.contains("projection=[id, sketch_jaccard(s, s)]")
            && metric(&line, "index_bands") > 0.0,
        "{line}"
    );
    assert!(metric(&line, "pairs") + metric(&line, "candidates") < 4e6, "{line}");
}

const NUMBERS: &str = "CREATE TABLE t AS SELECT value AS id, sketch_bytes(CAST(value % 100 AS VARCHAR)) AS s FROM range(1000)";

#[tokio::test]
async fn other_joins_keep_their_plans() {
    let ctx = session();
    query(&ctx, NUMBERS).await;
    for (on, node) in [
        ("a.id = b.id AND sqrt(sketch_jaccard(a.s, b.s)) > 0.5", "HashJoinExec"),
        ("hamming(a.id, b.id) / 2 <= 1", "NestedLoopJoinExec"),
        ("a.id < b.id OR sketch_jaccard(a.s, b.s) > 0.5", "NestedLoopJoinExec"),
        ("sketch_jaccard(a.s, b.s) > a.id", "NestedLoopJoinExec"),
        ("sketch_jaccard(a.s, b.s) < CAST('NaN' AS DOUBLE)", "NestedLoopJoinExec"),
    ] {
        let plan = plan(&ctx, &format!("SELECT a.id FROM t a JOIN t b ON {on}")).await;
        assert!(plan.contains(node) && !plan.contains("SimilarityJoinExec"), "{plan}");
    }
}

#[tokio::test]
async fn explain_analyze_counts_pairs_and_matches() {
    let ctx = session();
    query(&ctx, NUMBERS).await;
    let sql =
        "ANALYZE SELECT a.id FROM t a JOIN t b ON sketch_jaccard(a.s, b.s) >= 1 AND a.id < b.id";
    let plan = plan(&ctx, sql).await;
    let join = plan.lines().find(|line| line.contains("SimilarityJoinExec")).unwrap();
    for part in [
        "on=sketch_jaccard(",
        "filter=id < id",
        "left_rows=1.00 K",
        "matches=4.50 K",
        "output_rows=4.50 K",
    ] {
        assert!(join.contains(part), "{part} is not in {join}");
    }
}

#[tokio::test]
async fn a_bad_sketch_is_named() {
    let ctx = session();
    query(&ctx, NUMBERS).await;
    let join =
        |other: &str| format!("SELECT a.id FROM t a JOIN t b ON sketch_ani(a.s, {other}) > 0.9");
    let message = error(&ctx, &join("sketch_bytes(b.s, 7)")).await;
    assert!(message.contains("sketch_ani: the sketches differ in k"), "{message}");
    let message = error(&ctx, &join("CAST(b.id AS VARCHAR)")).await;
    assert!(message.contains("sketch_ani: not a sketch"), "{message}");
}

#[tokio::test]
async fn a_range_of_distances_is_searched_by_its_upper_end() {
    let ctx = session();
    query(&ctx, NUMBERS).await;
    let sql = "SELECT a.id FROM t a JOIN t b ON hamming(a.id, b.id) BETWEEN 1 AND 3";
    let plan = plan(&ctx, sql).await;
    assert!(plan.contains("on=hamming(id, id) <= 3, filter=hamming(id, id) >= 1"), "{plan}");
}

#[tokio::test]
async fn ranking_by_distance_carries_no_hashes() {
    let [tiled, nested] = sessions(&mut Random(3), Kind::Hashes { bytes: 32 }, [20, 25], 8, None);
    let sql = "SELECT a.id, b.id AS hit, hamming(b.s, a.s) AS bits FROM a JOIN b ON hamming(a.s, b.s) <= 31
               QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY bits, hit) <= 3
               ORDER BY a.id, hit";
    assert_eq!(query(&tiled, sql).await, query(&nested, sql).await);
    let plan = plan(&tiled, sql).await;
    let sorts: Vec<_> = plan.lines().filter(|line| line.contains("SortExec")).collect();
    assert!(!sorts.is_empty() && sorts.iter().all(|sort| !sort.contains("hamming(")), "{plan}");
}

#[tokio::test]
async fn memory_is_charged_for_the_inputs_and_not_for_the_pairs() {
    let limited = async |bytes, disk| {
        let disk = DiskManagerBuilder::default().with_mode(disk);
        let runtime =
            RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).with_disk_manager_builder(disk);
        let config = SessionConfig::new().with_target_partitions(2);
        let ctx = SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap());
        bytefusion::register_all(&ctx).unwrap();
        query(&ctx, &NUMBERS.replace("1000", "4000")).await;
        ctx
    };
    let sql = "SELECT a.id, b.id FROM t a JOIN t b ON sketch_jaccard(a.s, b.s) < 0.5";
    let message = error(&limited(1 << 20, DiskManagerMode::Disabled).await, sql).await;
    assert!(
        message.contains("Resources exhausted") && message.contains("SimilarityJoinExec"),
        "{message}"
    );
    let line =
        analyzed(&limited(1 << 20, DiskManagerMode::OsTmpDirectory).await, &sql.replace('<', ">"))
            .await;
    assert!(line.contains("output_rows=160.0 K") && metric(&line, "spill_count") > 0.0, "{line}");

    // The rows themselves would take 250 MB.
    let ctx = limited(16 << 20, DiskManagerMode::Disabled).await;
    let batches = ctx.sql(sql).await.unwrap().execute_stream().await.unwrap();
    let rows = batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await.unwrap();
    assert_eq!(rows, 4000 * 3960);
}

#[tokio::test]
async fn ranking_hits_carries_their_measures_and_not_their_sketches() {
    let [tiled, nested] = sessions(&mut Random(2), Kind::Sketches, [20, 25], 8, None);
    for from in ["a JOIN b ON", "a LEFT JOIN b ON", "a, b WHERE"] {
        let sql = format!(
            "SELECT a.id, b.id AS hit, sketch_ani(a.s, b.s) AS ani, sketch_compare(b.s, a.s)['equal'],
                    max(sketch_jaccard(a.s, b.s)) OVER (PARTITION BY b.id)
             FROM {from} sketch_ani(a.s, b.s) >= 0.8
             QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY ani DESC, hit) <= 3
             ORDER BY a.id, hit"
        );
        assert_eq!(query(&tiled, &sql).await, query(&nested, &sql).await);
        let plan = plan(&tiled, &sql).await;
        let sorts: Vec<_> = plan.lines().filter(|line| line.contains("SortExec")).collect();
        assert!(
            !sorts.is_empty() && sorts.iter().all(|sort| !sort.contains("sketch_ani(")),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn wide_rows_are_held_and_copied_only_where_they_are_read() {
    let ctx = session();
    query(&ctx, "CREATE TABLE t AS SELECT value AS id, arrow_cast(repeat('wide row', 25000), 'Utf8') AS b FROM range(20)").await;
    let join = "FROM t x JOIN t y ON sketch_jaccard(sketch_bytes(x.b), sketch_bytes(y.b)) > 0.5";
    let plan = plan(&ctx, &format!("ANALYZE SELECT x.id, y.id {join}")).await;
    let node = plan.lines().find(|line| line.contains("SimilarityJoinExec")).unwrap();
    assert!(node.contains("projection=[id, id]") && !node.contains(" M,"), "{node}");

    let batches =
        ctx.sql(&format!("SELECT x.b, y.b {join}")).await.unwrap().collect().await.unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 400);
    assert!(batches.iter().all(|batch| batch.num_rows() * 400_000 < 17 << 20));
}
