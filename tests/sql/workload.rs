//! Queries that between them take every way to the GPU, with the CPU's answers.

use std::sync::Arc;

use bytefusion::{Device, Settings};
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{SessionConfig, SessionContext};
use tempfile::TempDir;

use crate::columns::{Random, binary};
use crate::plain::{relatives, stored};
use crate::reference::SketchParameters;
use crate::{query, try_query};

const ROWS: usize = 200;

/// Each has one order of rows in one partition.
const QUERIES: &[&str] = &[
    "SELECT entropy(b) FROM t",
    "SELECT byte_histogram(b) FROM t",
    "SELECT byte_stats(b) FROM t",
    "SELECT entropy_profile(b, 500) FROM t",
    "SELECT bit_plane(b, 1) FROM t",
    "SELECT find_signatures(b, ['of a', 'Z0']) FROM t",
    "SELECT encoding_id(b) FROM t",
    "SELECT snappy_decode(z) FROM t",
    "SELECT snappy_error(f) FROM t",
    "SELECT sketch_bytes(b) FROM t",
    "SELECT sketch_registers(s) FROM t",
    "SELECT sketch_compare(s, r) FROM t",
    "SELECT sketch_patch(s, sketch_delta(s, r)['patch']) FROM t",
    "SELECT entropy_agg(b) FROM t",
    "SELECT byte_histogram_agg(b) FROM t GROUP BY id % 7",
    "SELECT sketch_dna_agg(b) FROM t GROUP BY id % 3",
    "SELECT sketch_merge_agg(s) FROM t GROUP BY id % 3",
    "SELECT sketch_delta_agg(id, s) FROM t",
    "SELECT xor_solve_agg(id, h, 2) FROM hashes",
    "SELECT entropy(snappy_decode(z)), encoding_id(snappy_decode(z)), snappy_decode(z) FROM t",
    "SELECT entropy_agg(snappy_decode(z)) FROM t GROUP BY id % 7",
    "SELECT sketch_text(b) FROM t",
    "SELECT find_files(b), find_files(snappy_decode(z)) FROM t",
    "SELECT sketch_reads_agg(b, 2, 9, 16) FROM t WHERE id <> 100 GROUP BY id % 3",
    "SELECT cluster_jaccard(s, 0.3) OVER (ORDER BY id) FROM t",
    "SELECT a.id, b.id FROM t a JOIN t b ON sketch_jaccard(a.s, b.r) > 0.9 ORDER BY 1, 2",
    "SELECT count(*), sum(a.id * b.id) FROM t a JOIN t b ON hamming(a.s, b.r) < 1000",
    "SELECT entropy(b), sketch_bytes(b) FROM pages",
    "SELECT entropy(note) FROM pages",
    "SELECT entropy(coalesce(try_snappy_decode(b), b)), file_type(snappy_decode(f)) FROM t",
    "SELECT entropy(to_utf8(b, 'latin1')), to_utf8(byte_slice(b, 1, 99)) FROM t",
    "SELECT entropy(decompress(c)), compression_format(c), try_decompress(byte_slice(c, 0, 99)) FROM t",
    "SELECT b, note FROM pages WHERE entropy(b) > 7 AND entropy(note) > 2",
    "SELECT note FROM pages ORDER BY entropy(note), byte_length(note) LIMIT 3",
];

pub struct Workload {
    tables: [(&'static str, RecordBatch); 2],
    folder: TempDir,
    pub queries: Vec<(&'static str, RecordBatch)>,
}

fn with_ids(columns: Vec<(&str, Vec<Vec<u8>>)>) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..columns[0].1.len() as i64));
    let columns = columns.into_iter().map(|(name, rows)| (name, Arc::new(binary(rows)) as _));
    RecordBatch::try_from_iter([("id", ids)].into_iter().chain(columns)).unwrap()
}

fn lz4_frame(value: &[u8]) -> Vec<u8> {
    let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
    std::io::Write::write_all(&mut encoder, value).unwrap();
    encoder.finish().unwrap()
}

fn rows(random: &mut Random, longest: usize) -> RecordBatch {
    let value = |row| {
        let length = if row == ROWS / 2 { longest } else { random.below(3000) };
        if row % 2 == 0 { random.words(length) } else { random.value(length) }
    };
    let values: Vec<_> = (0..ROWS).map(value).collect();
    let raw = |value: &Vec<u8>| snap::raw::Encoder::new().compress_vec(value).unwrap();
    let framed = |value: &Vec<u8>| {
        let mut encoder = snap::write::FrameEncoder::new(Vec::new());
        std::io::Write::write_all(&mut encoder, value).unwrap();
        encoder.into_inner().unwrap()
    };
    let of = SketchParameters { k: 8, buckets: 256, exponent_bits: 6, seed: 1 };
    let sketches: Vec<_> =
        relatives(random, of, ROWS).iter().map(|registers| stored(2, of, registers)).collect();
    let mixed = |(row, value): (usize, &Vec<u8>)| match row % 3 {
        0 => zstd::bulk::compress(value, 1).unwrap(),
        1 => lz4_frame(value),
        _ => raw(value),
    };
    with_ids(vec![
        ("c", values.iter().enumerate().map(mixed).collect()),
        ("z", values.iter().map(raw).collect()),
        ("f", values.iter().map(framed).collect()),
        ("b", values),
        ("r", sketches.iter().rev().cloned().collect()),
        ("s", sketches),
    ])
}

impl Workload {
    /// One row has `longest` bytes, and the others up to 3,000.
    pub async fn new(longest: usize) -> Self {
        let mut random = Random(10);
        let rows = rows(&mut random, longest);
        let hashes = with_ids(vec![("h", (0..1000).map(|_| random.bytes(3)).collect())]);

        let folder = TempDir::new().unwrap();
        let file = std::fs::File::create(folder.path().join("pages.parquet")).unwrap();
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(50_000)
            .set_data_page_size_limit(50_000)
            .set_write_batch_size(10);
        let notes = (0..ROWS).map(|row| format!("café {row} ").repeat(row));
        let notes: ArrayRef = Arc::new(StringArray::from_iter_values(notes));
        let values = Arc::clone(rows.column_by_name("b").unwrap());
        let pages = RecordBatch::try_from_iter([("b", values), ("note", notes)]).unwrap();
        let mut writer =
            ArrowWriter::try_new(file, pages.schema(), Some(properties.build())).unwrap();
        writer.write(&pages).and_then(|()| writer.close()).unwrap();

        let mut workload =
            Self { tables: [("t", rows), ("hashes", hashes)], folder, queries: Vec::new() };
        let cpu = workload.session(Settings::default().with_device(Device::Cpu)).await;
        for sql in QUERIES {
            workload.queries.push((sql, query(&cpu, sql).await));
        }
        workload
    }

    pub async fn session(&self, settings: Settings) -> SessionContext {
        let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        bytefusion::register(&ctx, settings).unwrap();
        for (name, rows) in &self.tables {
            let table = MemTable::try_new(rows.schema(), vec![vec![rows.clone()]]).unwrap();
            ctx.register_table(*name, Arc::new(table)).unwrap();
        }
        let folder = self.folder.path().to_str().unwrap();
        ctx.register_parquet("pages", folder, Default::default()).await.unwrap();
        ctx
    }

    /// Runs a query, counting round the list. If it gives rows, they must be the right ones.
    pub async fn run(&self, ctx: &SessionContext, index: usize) -> Result<()> {
        let (sql, wanted) = &self.queries[index % self.queries.len()];
        try_query(ctx, sql).await.map(|found| assert!(found == *wanted, "{sql}"))
    }

    /// Runs each query, and gives those that fail, with their errors.
    pub async fn failures(&self, ctx: &SessionContext) -> Vec<(&str, String)> {
        let mut failures = Vec::new();
        for (index, (sql, _)) in self.queries.iter().enumerate() {
            failures
                .extend(self.run(ctx, index).await.err().map(|error| (*sql, error.to_string())));
        }
        failures
    }
}

/// Whether this process runs the named test alone. If not, this starts one that does, and checks
/// that it passes.
#[cfg(feature = "faults")]
pub fn is_alone(test: &str) -> bool {
    const MARK: &str = "BYTEFUSION_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut own = std::process::Command::new(std::env::current_exe().unwrap());
    let output = own.args([test, "--exact", "--include-ignored", "--nocapture"]).env(MARK, "1");
    let output = output.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains("test result: ok. 1 passed"), "{text}");
    println!("{text}");
    false
}
