//! `device_cache`: the same answers as a session without one, whatever happens to the data.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytefusion::{Device, Settings};
use datafusion::arrow::array::{
    ArrayRef, BinaryArray, BinaryViewArray, Int64Array, RecordBatch, StringArray,
};
use datafusion::datasource::MemTable;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::memory::InMemory;
use object_store::{ObjectStoreExt, PutPayload};
use tempfile::TempDir;

use crate::columns::Random;
use crate::{error, lines, query};

/// Over a table `{}`. `z` is `b` in Snappy, but for each seventh row.
const QUERIES: [&str; 12] = [
    "SELECT id, entropy(b) FROM {}",
    "SELECT entropy_agg(b), count(b) FROM {} GROUP BY id % 3",
    "SELECT id, md5(b) FROM {} WHERE entropy(b) > 7",
    "SELECT id, byte_stats(b)['mean'] FROM {} WHERE id % 2 = 0",
    "SELECT id, entropy(b) FROM {} WHERE id % 3 > 0",
    "SELECT id, entropy(b) FROM {} WHERE id BETWEEN 500 AND 900",
    "SELECT id, md5(b) FROM {} ORDER BY entropy(b) DESC, id, md5(b) LIMIT 5",
    "SELECT id, encoding_id(coalesce(try_snappy_decode(z), z)), file_type(z) FROM {}",
    "SELECT id, entropy(b) > entropy(z), md5(sketch_bytes(note)) FROM {}",
    "SELECT id, md5(to_utf8(byte_slice(b, 3), 'latin1')), entropy(note), note FROM {}",
    "SELECT id, md5(try_decompress(z)), find_signatures(z), md5(z) FROM {} WHERE id > 100",
    "SELECT count(*) FROM (SELECT id FROM {} WHERE entropy(b) >= 0 LIMIT 70)",
];

fn batch(seed: u64, first_id: usize, rows: usize) -> RecordBatch {
    let mut random = Random(seed);
    let mut value = |_| {
        let length = if random.below(300) == 0 { 40_000 } else { random.below(2000) };
        (random.below(20) > 0).then(|| random.value(length))
    };
    let values: Vec<_> = (0..rows).map(&mut value).collect();
    let packed = |(row, value): (usize, &Option<Vec<u8>>)| {
        value.as_ref().map(|value| {
            if row % 7 == 0 {
                value.clone()
            } else {
                snap::raw::Encoder::new().compress_vec(value).unwrap()
            }
        })
    };
    let columns: [(_, ArrayRef, _); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values((first_id as i64..).take(rows))), false),
        ("b", Arc::new(BinaryArray::from_iter(&values)), true),
        ("z", Arc::new(BinaryViewArray::from_iter(values.iter().enumerate().map(packed))), true),
        (
            "note",
            Arc::new(StringArray::from_iter_values(
                (0..rows).map(|row| format!("é{seed} ").repeat(row % 50)),
            )),
            true,
        ),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn table(seed: u64) -> Arc<MemTable> {
    let partitions = [&[700, 0, 30][..], &[], &[1300]];
    let mut id = 0;
    let mut next = |&rows: &usize| {
        id += rows;
        batch(seed + id as u64, id - rows, rows)
    };
    let partitions = partitions.iter().map(|sizes| sizes.iter().map(&mut next).collect()).collect();
    Arc::new(MemTable::try_new(batch(0, 0, 0).schema(), partitions).unwrap())
}

fn parquet(rows: &RecordBatch, codec: Compression) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_row_count(Some(800))
        .set_dictionary_page_size_limit(60_000)
        .set_data_page_size_limit(60_000)
        .set_write_batch_size(20);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

/// A file that has only just changed is not kept.
fn save(path: &Path, bytes: &[u8]) {
    std::fs::write(path, bytes).unwrap();
    std::thread::sleep(Duration::from_millis(50));
}

/// A session with a cache, and one on the CPU with the same tables: `t` in memory, and `p` over two files.
struct Pair {
    ours: SessionContext,
    plain: SessionContext,
    folder: TempDir,
}

impl Pair {
    async fn new(settings: Settings, partitions: usize) -> Self {
        let session = |settings| {
            let config =
                SessionConfig::new().with_target_partitions(partitions).with_batch_size(512);
            let ctx = SessionContext::new_with_config(
                config.set_bool("datafusion.execution.collect_statistics", false),
            );
            bytefusion::register(&ctx, settings).unwrap();
            ctx
        };
        let plain = session(Settings::default().with_device(Device::Cpu));
        let pair = Self {
            ours: session(settings.with_device_cache(1 << 30)),
            plain,
            folder: TempDir::new().unwrap(),
        };
        pair.replace_table(1);
        for file in 0..2 {
            pair.replace_file(file, 2 + file as u64).await;
        }
        pair
    }

    fn replace_table(&self, seed: u64) {
        let table = table(seed);
        for ctx in [&self.ours, &self.plain] {
            ctx.deregister_table("t").unwrap();
            ctx.register_table("t", Arc::clone(&table) as _).unwrap();
        }
    }

    async fn replace_file(&self, file: usize, seed: u64) {
        let codec = [Compression::ZSTD(Default::default()), Compression::SNAPPY][file];
        save(
            &self.folder.path().join(format!("{file}.parquet")),
            &parquet(&batch(seed, 1500 * file, 1500), codec),
        );
        for ctx in [&self.ours, &self.plain] {
            ctx.runtime_env()
                .cache_manager
                .get_list_files_cache()
                .inspect(|listings| listings.clear());
            ctx.deregister_table("p").unwrap();
            ctx.register_parquet("p", self.folder.path().to_str().unwrap(), Default::default())
                .await
                .unwrap();
        }
    }

    async fn check(&self, sql: &str) {
        let (mut found, mut wanted) = (lines(&self.ours, sql).await, lines(&self.plain, sql).await);
        found.sort();
        wanted.sort();
        assert!(found == wanted, "{sql}");
    }

    async fn number(&self, sql: &str) -> u64 {
        lines(&self.ours, sql).await[0].parse().unwrap()
    }

    async fn kept_bytes(&self) -> u64 {
        self.number("SELECT coalesce(sum(bytes), 0) FROM bytefusion_cache()").await
    }

    /// The bytes that the query sends to the GPU.
    async fn sent_by(&self, sql: &str) -> u64 {
        let total = "SELECT coalesce(sum(bytes_to_device), 0) FROM bytefusion_stats()";
        let before = self.number(total).await;
        self.check(sql).await;
        self.number(total).await - before
    }

    /// Queries, several at once, between changes to the data and to the cache.
    async fn shuffle(&self, seed: u64, rounds: usize, mut before_queries: impl FnMut(&mut Random)) {
        let mut random = Random(seed);
        for round in 0..rounds as u64 {
            match random.below(9) {
                0 => self.replace_table(seed + round),
                1 => self.replace_file(random.below(2), seed + round).await,
                2 => drop(query(&self.ours, &format!("INSERT INTO t SELECT id + 10000 * {round}, b, z, note FROM t WHERE id < 40")).await),
                3 => {
                    let size = ["0", "700k", "3m", "1g", "1g"][random.below(5)];
                    query(&self.ours, &format!("SET bytefusion.device_cache = '{size}'")).await;
                }
                _ => {}
            }
            before_queries(&mut random);
            let pick = |random: &mut Random| {
                QUERIES[random.below(QUERIES.len())].replace("{}", ["t", "p"][random.below(2)])
            };
            let queries: Vec<_> = (0..1 + random.below(3)).map(|_| pick(&mut random)).collect();
            futures::future::join_all(queries.iter().map(|sql| self.check(sql))).await;
        }
    }
}

fn on_gpu() -> Settings {
    Settings::default().with_device(Device::Gpu)
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_follow_each_change_of_the_data_and_the_cache() {
    for partitions in [1, 4] {
        Pair::new(Settings::from_env().unwrap(), partitions)
            .await
            .shuffle(partitions as u64, 50, |_| {})
            .await;
    }
}

#[tokio::test]
async fn a_dropped_table_is_freed_and_a_plan_names_what_it_may_keep() {
    let pair = Pair::new(Settings::from_env().unwrap(), 2).await;
    let rows = batch(1, 0, 500);
    let array = Arc::downgrade(rows.column(1));
    pair.ours.register_batch("own", rows).unwrap();
    let shows_cache = async |table: &str| {
        lines(&pair.ours, &format!("EXPLAIN SELECT entropy(b) FROM {table}"))
            .await
            .concat()
            .contains("cache=[b]")
    };
    let may_cache = std::env::var("BYTEFUSION_DEVICE").as_deref() != Ok("cpu");
    assert_eq!([shows_cache("own").await, shows_cache("p").await], [may_cache; 2]);
    query(&pair.ours, "SELECT entropy(b) FROM own").await;
    query(&pair.ours, "DROP TABLE own").await;
    assert_eq!((array.strong_count(), pair.kept_bytes().await), (0, 0));
    query(&pair.ours, "SET bytefusion.device_cache = 0").await;
    assert!(!shows_cache("t").await);
    assert!(
        error(&pair.ours, "SET bytefusion.device_cache = 'much'").await.contains("is not a size")
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn a_hit_reads_no_page_and_sends_nothing() {
    let pair = Pair::new(on_gpu(), 4).await;
    for table in ["t", "p"] {
        let sql = format!("SELECT id, entropy(b) FROM {table}");
        let [first, second] = [pair.sent_by(&sql).await, pair.sent_by(&sql).await];
        // Small hits are gathered, which takes their addresses.
        assert!(first > 500_000 && second < 100_000, "{table}: {first}, {second}");
        for sql in QUERIES.repeat(2) {
            pair.check(&sql.replace("{}", table)).await;
        }
    }
    let plan = lines(&pair.ours, "EXPLAIN ANALYZE SELECT entropy(b) FROM p WHERE id % 2 = 0")
        .await
        .concat();
    assert!(plan.contains("cached_rows=1.50 K") && plan.contains(" pages=0"), "{plan}");
    let listed = "SELECT regexp_replace(source, '.*/', ''), rows, hits > 10 FROM bytefusion_cache() WHERE \"column\" = 'b' ORDER BY 1";
    assert_eq!(
        lines(&pair.ours, listed).await,
        ["0.parquet 1500 true", "1.parquet 1500 true", "t 2030 true"]
    );
    let bytes = pair
        .number("SELECT bytes FROM bytefusion_cache() WHERE source = 't' AND \"column\" = 'b'")
        .await;
    assert_eq!(bytes, pair.number("SELECT sum(byte_length(b)) FROM t").await);

    // The error shows the value, which only the file has.
    let failing = "SELECT snappy_decode(z) FROM p WHERE id = 14";
    assert_eq!(error(&pair.ours, failing).await, error(&pair.plain, failing).await);
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn a_file_that_only_looks_the_same_is_read_anew() {
    let pair = Pair::new(on_gpu(), 1).await;
    let file = |text: &str| {
        let values: ArrayRef = Arc::new(BinaryArray::from_iter_values([text]));
        parquet(&RecordBatch::try_from_iter([("b", values)]).unwrap(), Compression::UNCOMPRESSED)
    };
    let entropy = async |url: &str| {
        pair.ours.deregister_table("one").unwrap();
        pair.ours.register_parquet("one", url, Default::default()).await.unwrap();
        lines(&pair.ours, "SELECT entropy(b) FROM one").await.remove(0)
    };
    let (path, stores) =
        (pair.folder.path().join("one.parquet"), [(); 2].map(|()| Arc::new(InMemory::new())));
    for (text, wanted) in [("aaaa", "0.0"), ("abcd", "2.0")] {
        save(&path, &file(text));
        File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        std::thread::sleep(Duration::from_millis(50));
        for (bucket, store, text, wanted) in
            [("a", &stores[0], text, wanted), ("b", &stores[1], "abab", "1.0")]
        {
            store.put(&"one.parquet".into(), PutPayload::from(file(text))).await.unwrap();
            pair.ours.register_object_store(
                &format!("s3://{bucket}").parse().unwrap(),
                Arc::clone(store) as _,
            );
            for _ in 0..2 {
                assert_eq!(entropy(&format!("s3://{bucket}/one.parquet")).await, wanted);
            }
        }
        for _ in 0..2 {
            assert_eq!(entropy(path.to_str().unwrap()).await, wanted);
        }
    }
    assert_eq!(lines(&pair.ours, "SELECT rows, hits FROM bytefusion_cache()").await, ["1 2"; 3]);
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn a_scan_keeps_the_part_that_fits_and_gives_way_to_the_next() {
    let pair = Pair::new(on_gpu(), 1).await;
    query(&pair.ours, "SET bytefusion.device_cache = '2m'").await;
    // So that a piece is a part of a file.
    query(&pair.ours, "SET bytefusion.device_memory = '16m'").await;
    // What a filter has left is of no use to a whole scan, and goes.
    pair.check("SELECT id, entropy(b) FROM p WHERE id % 5 > 0").await;
    pair.check("SELECT id, entropy(b) FROM p").await;
    pair.check("SELECT id, entropy(b) FROM p").await;
    let plan = lines(&pair.ours, "EXPLAIN ANALYZE SELECT entropy(b) FROM p").await.concat();
    assert!(plan.contains("cached_rows=") && !plan.contains("cached_rows=0"), "{plan}");
    for table in ["t", "p"] {
        let sql = format!("SELECT id, entropy(b) FROM {table}");
        let sent = [pair.sent_by(&sql).await, pair.sent_by(&sql).await, pair.sent_by(&sql).await];
        assert!(sent[1] < sent[0] * 3 / 4 && sent[2] < sent[0] * 3 / 4, "{table}: {sent:?}");
        assert!((1 << 19..2 << 20).contains(&pair.kept_bytes().await));
    }
}

#[cfg(feature = "faults")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn auto_outlives_faults_and_the_memory_comes_back() {
    use bytefusion_kernels::faults::{self, Fault};

    if !crate::workload::is_alone("cache::auto_outlives_faults_and_the_memory_comes_back") {
        return;
    }
    let held = || {
        faults::empty_pool().unwrap();
        faults::held().device_bytes
    };
    let pair = Pair::new(on_gpu(), 2).await;
    let fill = async || {
        query(&pair.ours, "SET bytefusion.device_cache = '1g'").await;
        for sql in QUERIES.iter().flat_map(|sql| ["t", "p"].map(|table| sql.replace("{}", table))) {
            pair.check(&sql).await;
        }
        let all =
            "SELECT (SELECT sum(byte_length(b)) FROM t) + (SELECT sum(byte_length(b)) FROM p)";
        let kept = "SELECT sum(bytes) FROM bytefusion_cache() WHERE \"column\" = 'b'";
        assert_eq!(lines(&pair.ours, kept).await, lines(&pair.plain, all).await);
    };
    fill().await;
    let full = held();
    query(&pair.ours, "SET bytefusion.device_cache = '3m'").await;
    let some = held();
    query(&pair.ours, "SET bytefusion.device_cache = 0").await;
    let none = held();
    assert!(full > none + (6 << 20) && some <= none + (3 << 20) && pair.kept_bytes().await == 0);

    query(&pair.ours, "SET bytefusion.device = auto").await;
    fill().await;
    pair.shuffle(7, 80, |random| {
        faults::arm([Fault::Passing, Fault::Lasting][random.below(2)], random.below(120))
    })
    .await;
    faults::disarm();
    assert!(pair.number("SELECT sum(fallbacks) FROM bytefusion_stats()").await > 10);
    query(&pair.ours, "SET bytefusion.device_cache = 0").await;
    assert_eq!(held(), none);

    fill().await;
    faults::arm(Fault::Poisoning, 1);
    for table in ["p", "t", "p"] {
        pair.check(&format!("SELECT id, entropy(b) FROM {table}")).await;
    }
    assert!(faults::disarm());
    assert_eq!(pair.kept_bytes().await, 0);
}
