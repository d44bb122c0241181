//! The similarity join against the nested loop that it replaces.

use std::sync::Arc;

use bytefusion::Settings;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::datasource::MemTable;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use proptest::prelude::*;

use crate::columns::{Random, Rows, layouts, seeded};
use crate::plain::{relatives, stored};
use crate::reference::SketchParameters;
use crate::{error, lines, query, session, session_with};

const OF: SketchParameters = SketchParameters { k: 8, buckets: 64, exponent_bits: 6, seed: 1 };

/// `{on}` stands for the condition.
const JOINS: [&str; 10] = [
    "SELECT a.id, b.id FROM a JOIN b ON {on}",
    "SELECT count(*) FROM a, b WHERE {on}",
    "SELECT b.id, a.s, a.id FROM a LEFT JOIN b ON {on}",
    "SELECT a.id, b.id FROM a RIGHT JOIN b ON {on}",
    "SELECT a.id, b.id FROM a FULL JOIN b ON {on}",
    "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE {on})",
    "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE {on})",
    "SELECT b.id FROM a RIGHT SEMI JOIN b ON {on}",
    "SELECT b.id FROM a RIGHT ANTI JOIN b ON {on}",
    "SELECT id FROM a WHERE id % 5 = 0 OR EXISTS (SELECT 1 FROM b WHERE {on})",
];

/// What the two tables hold.
#[derive(Clone, Copy)]
enum Kind {
    Sketches,
    Hashes { bytes: usize },
}

impl Kind {
    fn values(self, random: &mut Random, rows: usize) -> Vec<Vec<u8>> {
        let Self::Hashes { bytes } = self else {
            return relatives(random, OF, rows).iter().map(|list| stored(2, OF, list)).collect();
        };
        let mut hash = random.bytes(bytes);
        let mutant = |_| {
            hash[random.below(bytes)] ^= random.next() as u8 & random.next() as u8;
            hash.clone()
        };
        let mut hashes: Vec<_> = (0..rows).map(mutant).collect();
        hashes.sort_by_cached_key(|_| random.next());
        hashes
    }

    fn measures(self) -> &'static [&'static str] {
        match self {
            Self::Sketches => &[
                "sketch_jaccard(a.s, b.s)",
                "sketch_containment(a.s, b.s)",
                "sketch_containment(b.s, a.s)",
                "sketch_ani(b.s, a.s)",
                "sketch_ani(a.s, b.s, 1)",
            ],
            Self::Hashes { .. } => &[
                "hamming(a.s, b.s)",
                "hamming(b.s, a.s)",
                "hamming(a.id - 9, CAST(b.id AS INT UNSIGNED))",
            ],
        }
    }
}

/// `{m}` stands for the measure and `{t}` for the threshold.
const CONDITIONS: [&str; 11] = [
    "{m} >= {t}",
    "{m} > {t}",
    "{t} <= {m}",
    "{t} > {m}",
    "{m} <= {t}",
    "{m} = {t}",
    "{m} <= {t} + 0.5",
    "{m} BETWEEN {t} - 2 AND {t}",
    "a.id < b.id AND {m} >= {t}",
    "{m} < 1.0 AND {m} >= {t}",
    "{m} >= {t} AND nullif(a.id + b.id, 7) % 3 > 0",
];

fn table(random: &mut Random, rows: &Rows, partitions: usize) -> Arc<MemTable> {
    let mut arrays = layouts(rows);
    arrays.retain(|array| !array.data_type().to_string().contains("Utf8"));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows.len() as i64));
    let sketches = arrays.swap_remove(random.below(arrays.len()));
    let batch =
        RecordBatch::try_from_iter_with_nullable([("id", ids, false), ("s", sketches, true)])
            .unwrap();
    let mut parts = vec![Vec::new(); partitions];
    let mut start = 0;
    while start < rows.len() {
        let length = random.below(rows.len() - start + 1);
        parts[random.below(partitions)].push(batch.slice(start, length));
        start += length;
    }
    Arc::new(MemTable::try_new(batch.schema(), parts).unwrap())
}

/// A session with the rule and one without, over the same two tables.
fn sessions(
    random: &mut Random,
    kind: Kind,
    sizes: [usize; 2],
    batch_size: usize,
) -> [SessionContext; 2] {
    let values = kind.values(random, sizes[0] + sizes[1]);
    let mut a: Rows =
        values.into_iter().map(|value| (random.below(9) > 0).then_some(value)).collect();
    let b = a.split_off(sizes[0]);
    let partitions = 1 + random.below(3);
    let tables = [("a", table(random, &a, partitions)), ("b", table(random, &b, partitions))];
    let config =
        SessionConfig::new().with_target_partitions(partitions).with_batch_size(batch_size);
    let sessions = [session_with(config.clone()), session_with(config)];
    let plain = Settings::default().with_device(bytefusion::Device::Cpu).without_optimizer_rules();
    bytefusion::register(&sessions[1], plain).unwrap();
    for (ctx, (name, table)) in
        sessions.iter().flat_map(|ctx| tables.iter().map(move |table| (ctx, table)))
    {
        ctx.register_table(*name, Arc::clone(table) as _).unwrap();
    }
    sessions
}

async fn plan(ctx: &SessionContext, sql: &str) -> String {
    lines(ctx, &format!("EXPLAIN {sql}")).await.concat()
}

async fn sorted(ctx: &SessionContext, sql: &str) -> Vec<String> {
    let mut rows = lines(ctx, sql).await;
    rows.sort();
    rows
}

async fn assert_every_join_agrees(
    random: &mut Random,
    kind: Kind,
    [tiled, nested]: &[SessionContext; 2],
) {
    for join in JOINS {
        let measure = kind.measures()[random.below(kind.measures().len())];
        let values =
            sorted(nested, &format!("SELECT DISTINCT coalesce({measure}, 0) FROM a, b")).await;
        let threshold = values.get(random.below(values.len().max(1))).map_or("0.5", String::as_str);
        let on = CONDITIONS[random.below(CONDITIONS.len())]
            .replace("{m}", measure)
            .replace("{t}", threshold);
        let sql = join.replace("{on}", &on);
        assert!(
            plan(tiled, &sql).await.contains("SimilarityJoinExec"),
            "{}",
            plan(tiled, &sql).await
        );
        assert!(plan(nested, &sql).await.contains("NestedLoopJoinExec"), "{sql}");
        assert!(sorted(tiled, &sql).await == sorted(nested, &sql).await, "{sql}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn every_join_gives_the_rows_of_the_nested_loop(seed: u64, a in 0..30usize, b in 0..30usize, batch_size in 1..40usize) {
        let random = &mut Random(seed);
        for kind in [Kind::Sketches, Kind::Hashes { bytes: 1 + random.below(40) }] {
            let sessions = sessions(random, kind, [a, b], batch_size);
            tokio::runtime::Runtime::new().unwrap().block_on(assert_every_join_agrees(random, kind, &sessions));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sides_of_several_chunks_and_blocks() {
    let [tiled, nested] = sessions(&mut Random(1), Kind::Sketches, [520, 8300], 10_000);
    let sql = "SELECT count(*), count(a.id), count(b.id), sum(a.id * b.id)
               FROM a FULL JOIN b ON sketch_jaccard(a.s, b.s) >= 0.9 AND a.id % 2 < b.id % 3";
    assert_eq!(lines(&tiled, sql).await, lines(&nested, sql).await);
}

const NUMBERS: &str = "CREATE TABLE t AS SELECT value AS id, sketch_bytes(CAST(value % 100 AS VARCHAR)) AS s FROM range(1000)";

#[tokio::test]
async fn other_joins_keep_their_plans() {
    let ctx = session();
    query(&ctx, NUMBERS).await;
    for (on, node) in [
        ("a.id = b.id AND sketch_jaccard(a.s, b.s) > 0.5", "HashJoinExec"),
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
        "pairs=1.00 M",
        "matches=10.00 K",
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
    let [tiled, nested] = sessions(&mut Random(3), Kind::Hashes { bytes: 32 }, [20, 25], 8);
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
    let limited = async |bytes| {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).build_arc().unwrap();
        let ctx = SessionContext::new_with_config_rt(
            SessionConfig::new().with_target_partitions(2),
            runtime,
        );
        bytefusion::register_all(&ctx).unwrap();
        query(&ctx, &NUMBERS.replace("1000", "4000")).await;
        ctx
    };
    let sql = "SELECT a.id, b.id FROM t a JOIN t b ON sketch_jaccard(a.s, b.s) < 0.5";
    let message = error(&limited(1 << 20).await, sql).await;
    assert!(
        message.contains("Resources exhausted") && message.contains("SimilarityJoinExec"),
        "{message}"
    );

    // The rows themselves would take 250 MB.
    let ctx = limited(16 << 20).await;
    let batches = ctx.sql(sql).await.unwrap().execute_stream().await.unwrap();
    let rows = batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await.unwrap();
    assert_eq!(rows, 4000 * 3960);
}

#[tokio::test]
async fn ranking_hits_carries_their_measures_and_not_their_sketches() {
    let [tiled, nested] = sessions(&mut Random(2), Kind::Sketches, [20, 25], 8);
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
