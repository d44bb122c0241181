//! The similarity join against the nested loop that it replaces.

use std::sync::Arc;

use bytefusion::Settings;
use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation,
};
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
const JOINS: [&str; 12] = [
    "SELECT a.id, b.id, {m}, 1 + {m} FROM a JOIN b ON {on}",
    "SELECT b.id, {m} FROM a FULL JOIN b ON {on}",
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
                "(1 - sketch_jaccard(a.s, b.s))",
                "(sketch_ani(a.s, b.s) * 100 - 3)",
                "round(sketch_jaccard(a.s, b.s), 1)",
                "sketch_compare(a.s, b.s)['jaccard']",
                "sketch_compare(b.s, a.s)['containment_ab']",
                "sketch_compare(b.s, a.s)['containment_ba']",
                "sketch_compare(a.s, b.s)['wkid']",
                "sketch_compare(a.s, b.s)['ani']",
                "sketch_compare(a.s, b.s)['equal']",
            ],
            Self::Hashes { .. } => &[
                "hamming(a.s, b.s)",
                "hamming(b.s, a.s)",
                "(1 - hamming(a.s, b.s) / 64.0)",
                "(64 - 2 * hamming(a.s, b.s))",
                "hamming(a.id - 9, CAST(b.id AS INT UNSIGNED))",
            ],
        }
    }
}

/// `{m}` stands for the measure and `{t}` for the threshold.
const CONDITIONS: [&str; 19] = [
    "a.k = b.k AND {m} >= {t}",
    "a.k = b.k AND a.x = b.x AND {m} <= {t} AND a.id >= b.id",
    "(a.k IS NOT DISTINCT FROM b.k) AND {m} >= {t} AND b.x < a.x",
    "a.id = b.id AND {m} >= {t}",
    "{m} <= {t} AND a.x <= b.x",
    "{m} >= {t} AND a.k > b.k",
    "{m} >= {t} AND (b.x > a.x OR b.x = a.x AND b.k < a.k)",
    "{m} <= {t} AND (a.k < b.k OR a.k = b.k AND (a.id + b.id) % 2 = 0)",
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
    let names = [
        None,
        Some("a long name that only its end tells: de"),
        Some("a long name that only its end tells: en"),
    ];
    let keys: StringArray = rows.iter().map(|_| names[random.below(3)]).collect();
    let numbers = [None, Some(-0.0), Some(0.0), Some(1.5), Some(f64::NAN)];
    let numbers: Float64Array = rows.iter().map(|_| numbers[random.below(5)]).collect();
    let columns = [
        ("id", ids, false),
        ("s", sketches, true),
        ("k", Arc::new(keys), true),
        ("x", Arc::new(numbers), true),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let mut parts = vec![Vec::new(); partitions];
    let mut start = 0;
    while start < rows.len() {
        let length = random.below(rows.len() - start + 1);
        parts[random.below(partitions)].push(batch.slice(start, length));
        start += length;
    }
    Arc::new(MemTable::try_new(batch.schema(), parts).unwrap())
}

/// Only the join is short of memory, so that all else runs as without a limit.
#[derive(Debug)]
struct JoinPool(GreedyMemoryPool);

impl JoinPool {
    fn limits(reservation: &MemoryReservation) -> bool {
        reservation.consumer().name().starts_with("SimilarityJoinExec")
    }
}

impl std::fmt::Display for JoinPool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl MemoryPool for JoinPool {
    fn name(&self) -> &str {
        "join"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.grow(reservation, if Self::limits(reservation) { bytes } else { 0 });
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, if Self::limits(reservation) { bytes } else { 0 });
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        if Self::limits(reservation) { self.0.try_grow(reservation, bytes) } else { Ok(()) }
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}

fn limited(config: SessionConfig, memory: Option<usize>) -> SessionContext {
    let Some(bytes) = memory else { return session_with(config) };
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(JoinPool(GreedyMemoryPool::new(bytes))));
    let ctx = SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap());
    bytefusion::register_all(&ctx).unwrap();
    ctx
}

/// A session with the rule and one without, over the same two tables.
fn sessions(
    random: &mut Random,
    kind: Kind,
    sizes: [usize; 2],
    batch_size: usize,
    memory: Option<usize>,
) -> [SessionContext; 2] {
    let values = kind.values(random, sizes[0] + sizes[1]);
    let mut a: Rows =
        values.into_iter().map(|value| (random.below(9) > 0).then_some(value)).collect();
    let b = a.split_off(sizes[0]);
    let partitions = 1 + random.below(3);
    let tables = [("a", table(random, &a, partitions)), ("b", table(random, &b, partitions))];
    let mut config =
        SessionConfig::new().with_target_partitions(partitions).with_batch_size(batch_size);
    if random.below(2) == 0 {
        let optimizer = &mut config.options_mut().optimizer;
        (
            optimizer.hash_join_single_partition_threshold,
            optimizer.hash_join_single_partition_threshold_rows,
        ) = (0, 0);
    }
    let own = config.clone().set_bool("datafusion.optimizer.prefer_hash_join", random.below(5) > 0);
    let sessions = [limited(own, memory), session_with(config)];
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
        let sql = join.replace("{on}", &on).replace("{m}", measure);
        let (ours, theirs) = (plan(tiled, &sql).await, plan(nested, &sql).await);
        assert!(ours.contains("SimilarityJoinExec") && !ours.contains("UnorderedExec"), "{ours}");
        assert!(!theirs.contains("SimilarityJoinExec"), "{sql}");
        assert!(sorted(tiled, &sql).await == sorted(nested, &sql).await, "{sql}");
        assert_eq!(tiled.runtime_env().memory_pool.reserved(), 0, "{sql}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn every_join_gives_the_rows_of_the_nested_loop(seed: u64, a in 0..60usize, b in 0..60usize, batch_size in 1..40usize) {
        let random = &mut Random(seed);
        for kind in [Kind::Sketches, Kind::Hashes { bytes: 1 + random.below(40) }] {
            let memory = (random.below(3) == 0).then_some(6000);
            let sessions = sessions(random, kind, [a, b], batch_size, memory);
            tokio::runtime::Runtime::new().unwrap().block_on(assert_every_join_agrees(random, kind, &sessions));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sides_of_several_chunks_and_blocks() {
    let [tiled, nested] = sessions(&mut Random(1), Kind::Sketches, [520, 8300], 10_000, None);
    let sql = "SELECT count(*), count(a.id), count(b.id), sum(a.id * b.id)
               FROM a FULL JOIN b ON sketch_jaccard(a.s, b.s) >= 0.9 AND a.id % 2 < b.id % 3";
    assert_eq!(lines(&tiled, sql).await, lines(&nested, sql).await);
}

/// Then a semi or anti join holds the right side, and searches it only for first matches.
#[tokio::test(flavor = "multi_thread")]
async fn a_left_side_of_many_rows() {
    for (seed, memory) in [(1, None), (2, None), (3, Some(100_000))] {
        let (random, kind) = (&mut Random(seed), Kind::Hashes { bytes: 2 });
        let [searched, nested] = sessions(random, kind, [1100, 1200], 500, memory);
        for (join, rest) in JOINS[3..]
            .iter()
            .zip(["a.id < b.id", "a.id % 97 = b.id % 89 + 0 * a.id", "a.k = b.k"].iter().cycle())
        {
            let sql = join.replace("{on}", &format!("hamming(a.s, b.s) <= 1 AND {rest}"));
            assert!(sorted(&searched, &sql).await == sorted(&nested, &sql).await, "{sql}");
        }
    }
}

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
