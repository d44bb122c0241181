//! Queries over Parquet files, through the ordinary scan and from their pages.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use std::{fs, thread};

use bytefusion::Device;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::SessionContext;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use crate::KIB;
use crate::measure::{RUNS, Session, median};
use crate::tables::{Corpus, Rows, Stored, label, partition_bytes};

/// How the files differ from the parquet crate's defaults.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Usual,
    /// As DuckDB writes them.
    LargePages,
    /// All values in one page, as pyarrow writes a dictionary array.
    HugeDictionary,
    /// With the two delta encodings.
    Lengths,
    Prefixes,
    /// In an object store in memory, from which ranges are fetched.
    Fetched,
}

/// A codec, as SQL names it, and a shape.
#[derive(Clone, Copy)]
struct Files(&'static str, Shape);

const QUERIES: &[&str] = &["avg(entropy(b))", "encoding_id(b)", "sketch_bytes(b)"];
const ENTROPY: &[&str] = QUERIES.split_at(1).0;
const ROWS: Rows = Rows::Each(4 * KIB);

const TABLES: &[(Rows, Files, &[&str])] = &[
    (ROWS, Files("snappy", Shape::Usual), QUERIES),
    (ROWS, Files("zstd(1)", Shape::Usual), ENTROPY),
    (ROWS, Files("gzip(6)", Shape::Usual), ENTROPY),
    (ROWS, Files("lz4_raw", Shape::Usual), ENTROPY),
    (ROWS, Files("uncompressed", Shape::Usual), ENTROPY),
    (Rows::Each(32), Files("snappy", Shape::Usual), ENTROPY),
    (Rows::Each(256), Files("snappy", Shape::Usual), ENTROPY),
    (Rows::Skewed, Files("snappy", Shape::Usual), ENTROPY),
    (ROWS, Files("snappy", Shape::LargePages), ENTROPY),
    (ROWS, Files("zstd(1)", Shape::LargePages), ENTROPY),
    (ROWS, Files("zstd(1)", Shape::HugeDictionary), ENTROPY),
    (ROWS, Files("zstd(1)", Shape::Lengths), ENTROPY),
    (ROWS, Files("zstd(1)", Shape::Prefixes), ENTROPY),
    (ROWS, Files("snappy", Shape::Fetched), ENTROPY),
];

impl Files {
    fn label(self) -> String {
        let shape = match self.1 {
            Shape::Usual => "",
            Shape::LargePages => ", 100 MB pages",
            Shape::HugeDictionary => ", one dictionary page",
            Shape::Lengths => ", delta lengths",
            Shape::Prefixes => ", delta prefixes",
            Shape::Fetched => ", object store",
        };
        format!("{}{shape}", self.0)
    }

    fn write(self, batches: &[RecordBatch]) -> Result<Vec<u8>> {
        let usual = WriterProperties::builder().set_compression(self.0.parse()?);
        let direct = usual.clone().set_dictionary_enabled(false);
        let properties = match self.1 {
            Shape::Usual | Shape::Fetched => usual,
            Shape::LargePages => direct
                .set_data_page_size_limit(100_000_000)
                .set_data_page_row_count_limit(usize::MAX),
            Shape::HugeDictionary => usual.set_dictionary_page_size_limit(1 << 30),
            Shape::Lengths => {
                direct.set_column_encoding("b".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY)
            }
            Shape::Prefixes => direct.set_column_encoding("b".into(), Encoding::DELTA_BYTE_ARRAY),
        };
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batches[0].schema(), Some(properties.build()))?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        Ok(writer.into_inner()?)
    }
}

pub async fn report(corpus: &Corpus, wanted: impl Fn(&str) -> bool, has_gpu: bool) -> Result<()> {
    let mut contenders = vec![(Device::Cpu, false), (Device::Cpu, true), (Device::Auto, true)];
    let mut header =
        "| Query | Rows | Pages | Size / stored | Scan, CPU | Pages, CPU | Pages, auto |";
    if has_gpu {
        contenders.extend([(Device::Gpu, false), (Device::Gpu, true)]);
        header = "| Query | Rows | Pages | Size / stored | Scan, CPU | Pages, CPU | Pages, auto \
                  | Scan, GPU | Pages, GPU | Over scan, CPU | Over pages, CPU | Reading alone |";
    }
    let mut header = Some(header);
    for &(rows, files, queries) in TABLES {
        let (size, kind) = (label(rows, Stored::Plain), files.label());
        let is_wanted = |query: &&&str| wanted(&format!("parquet {query}/{size}/{kind};"));
        let queries: Vec<_> = queries.iter().filter(is_wanted).collect();
        if queries.is_empty() {
            continue;
        }
        if let Some(header) = header.take() {
            let numbers = "--:|".repeat(header.matches('|').count() - 4);
            println!("\nParquet files.\n\n{header}\n|---|---|---|{numbers}");
        }
        let folder = tempfile::tempdir()?;
        let (mut session, bytes, stored_bytes) = store(corpus, rows, files, &folder).await?;
        for query in queries {
            let seconds =
                compare(&mut session, &format!("SELECT {query} FROM t"), &contenders).await?;
            let speeds: Vec<_> = seconds.iter().map(|seconds| bytes / seconds / 1e9).collect();
            print!("| `{query}` | {size} | {kind} | {:.2} |", bytes / stored_bytes);
            speeds.iter().for_each(|speed| print!(" {speed:.1} |"));
            if let [scan, pages, _, _, gpu] = speeds[..] {
                print!(" {:.1} | {:.1} |", gpu / scan, gpu / pages);
                let seconds = (0..RUNS).map(|_| reading_seconds(folder.path())).collect();
                match files.1 {
                    Shape::Fetched => print!(" |"),
                    _ => print!(" {:.1} |", bytes / median(seconds) / 1e9),
                }
            }
            println!();
        }
    }
    Ok(())
}

/// How long a core for each file takes to read it into a small buffer, and do nothing with it.
fn reading_seconds(folder: &Path) -> f64 {
    let start = Instant::now();
    thread::scope(|scope| {
        for entry in fs::read_dir(folder).unwrap() {
            scope.spawn(|| {
                let mut file = fs::File::open(entry.unwrap().path()).unwrap();
                let mut buffer = vec![0; KIB * KIB];
                while file.read(&mut buffer).unwrap() > 0 {}
            });
        }
    });
    start.elapsed().as_secs_f64()
}

/// A session whose table `t` has a file for each core, the size of its values, and that of the files.
async fn store(
    corpus: &Corpus,
    rows: Rows,
    files: Files,
    folder: &tempfile::TempDir,
) -> Result<(Session, f64, f64)> {
    let table = corpus.table(rows, Stored::Views, partition_bytes(rows))?;
    let written: Vec<_> = thread::scope(|scope| {
        let write = |(number, batches): (usize, Vec<_>)| {
            scope.spawn(move || {
                let (name, bytes) = (format!("{number}.parquet"), files.write(&batches)?);
                if files.1 != Shape::Fetched {
                    fs::write(folder.path().join(&name), &bytes)?;
                }
                Ok((name, bytes))
            })
        };
        let writers: Vec<_> = table.partitions.into_iter().enumerate().map(write).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect::<Result<_>>()
    })?;
    let stored_bytes: usize = written.iter().map(|(_, bytes)| bytes.len()).sum();

    let (ctx, mut url) = (SessionContext::new(), format!("{}/", folder.path().display()));
    if files.1 == Shape::Fetched {
        let store = InMemory::new();
        for (name, bytes) in written {
            store.put(&name.into(), bytes.into()).await?;
        }
        url = "memory://files/".into();
        ctx.register_object_store(ObjectStoreUrl::parse(&url)?.as_ref(), Arc::new(store));
    }
    ctx.register_parquet("t", url, Default::default()).await?;
    Ok((Session::over(ctx), table.bytes as f64, stored_bytes as f64))
}

/// The seconds of each contender. All must give the first's result, up to the rounding of `avg`.
async fn compare(
    session: &mut Session,
    sql: &str,
    contenders: &[(Device, bool)],
) -> Result<Vec<f64>> {
    let mut first = None;
    for &(device, reads_pages) in contenders {
        session.reads_pages = reads_pages;
        let found = session.digest(device, sql).await?;
        assert!(first.as_ref().is_none_or(|first| found.is_near(first)), "{sql} on {device}");
        first.get_or_insert(found);
    }
    let mut seconds = vec![Vec::new(); contenders.len()];
    for _ in 0..RUNS {
        for (seconds, &(device, reads_pages)) in seconds.iter_mut().zip(contenders) {
            session.reads_pages = reads_pages;
            seconds.push(session.time(device, sql).await?);
        }
    }
    Ok(seconds.into_iter().map(median).collect())
}
