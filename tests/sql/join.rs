//! The similarity join against the nested loop that it replaces.

mod plans;

use std::sync::Arc;

use bytefusion::Settings;
use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use proptest::prelude::*;

use crate::columns::{Random, Rows, layouts, seeded};
use crate::plain::{relatives, stored};
use crate::reference::SketchParameters;
use crate::{lines, session_with};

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
