//! Queries as people write them, over Parquet files as pyarrow saves them.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use bytefusion::Device;
use datafusion::arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StructArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::error::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::SessionContext;
use tempfile::TempDir;

use crate::measure::{RUNS, Session, median};
use crate::tables::{Corpus, Rows, partition_bytes, random};
use crate::{KIB, cache, cores, legacy};

const MEAN_ROW_BYTES: usize = 4 * KIB;

/// pyarrow looks at the size of a page or a dictionary after this many rows.
const PAGE_ROWS: usize = 1024;

/// Each with a name, and how many columns of bytes it reads.
const QUERIES: [(&str, usize, &str); 10] = [
    ("group by type", 1, "SELECT file_type(body), count(*), avg(entropy(body)) FROM t GROUP BY 1"),
    ("select the random rows", 1, "SELECT id, body FROM t WHERE entropy(body) > 7.2"),
    (
        "hash the unprintable rows",
        1,
        "SELECT id, sha256(body) FROM t WHERE body IS NOT NULL AND byte_stats(body)['printable_ratio'] < 0.5",
    ),
    ("top 20", 1, "SELECT id, body FROM t ORDER BY byte_score(body) LIMIT 20"),
    (
        "coalesce",
        1,
        "SELECT encoding_name(coalesce(try_snappy_decode(v), v)), count(*) FROM t GROUP BY 1",
    ),
    (
        "CASE",
        1,
        "SELECT avg(CASE WHEN snappy_format(v) IS NULL THEN entropy(v) ELSE entropy(snappy_decode(v)) END) FROM t",
    ),
    ("slice", 1, "SELECT avg(entropy(byte_slice(body, 5))) FROM t"),
    (
        "sketch of text",
        1,
        "SELECT sketch_bytes_agg(to_utf8(legacy)) FROM t WHERE encoding_name(legacy) <> 'binary'",
    ),
    ("two columns", 2, "SELECT count(*) FROM t WHERE entropy(body) > entropy(v)"),
    ("struct field", 1, "SELECT avg(entropy(response['body'])) FROM t"),
];

/// Writes one file, and returns the size of its `body`. `v` decodes to as many bytes, and `legacy`
/// has as many.
fn write(
    path: &Path,
    number: usize,
    codec: Compression,
    corpus: &Corpus,
    texts: &[Vec<u8>],
) -> Result<usize> {
    let (mut below, mut encoder) = (random(number as u64), snap::raw::Encoder::new());
    let mut page = |first_id: usize| {
        let (mut body, mut v, mut legacy) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..PAGE_ROWS {
            let length = MEAN_ROW_BYTES / 8 + below(MEAN_ROW_BYTES * 7 / 4);
            let value = match below(100) {
                0 => (0..length).map(|_| below(256) as u8).collect(),
                _ => corpus.row(length, &mut below),
            };
            v.push(if below(10) == 0 {
                value.clone()
            } else {
                encoder.compress_vec(&value).unwrap()
            });
            legacy.push(legacy::row(texts, length, &mut below));
            body.push(value);
        }
        let bytes: usize = body.iter().map(Vec::len).sum();
        let [body, v, legacy] =
            [body, v, legacy].map(|rows| Arc::new(BinaryArray::from_iter_values(rows)) as ArrayRef);
        let ids: ArrayRef =
            Arc::new(Int64Array::from_iter_values((first_id as i64..).take(PAGE_ROWS)));
        let field = Field::new("body", DataType::Binary, true);
        let response = Arc::new(StructArray::from(vec![(Arc::new(field), Arc::clone(&body))]));
        let columns =
            [("id", ids), ("body", body), ("v", v), ("legacy", legacy), ("response", response)];
        let batch = RecordBatch::try_from_iter_with_nullable(
            columns.map(|(name, column)| (name, column, true)),
        )?;
        Result::<_>::Ok((batch, bytes))
    };

    let pages = partition_bytes(Rows::Each(MEAN_ROW_BYTES)).div_ceil(PAGE_ROWS * MEAN_ROW_BYTES);
    let (first, mut bytes) = page(number * pages * PAGE_ROWS)?;
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_data_page_size_limit(2 * PAGE_ROWS * MEAN_ROW_BYTES)
        .set_dictionary_page_size_limit(PAGE_ROWS * MEAN_ROW_BYTES * 9 / 10);
    let mut writer =
        ArrowWriter::try_new(File::create(path)?, first.schema(), Some(properties.build()))?;
    writer.write(&first)?;
    for place in 1..pages {
        let (batch, more) = page((number * pages + place) * PAGE_ROWS)?;
        writer.write(&batch)?;
        bytes += more;
    }
    writer.close()?;
    Ok(bytes)
}

/// A session over a file for each core, each under this many names, and the size of all `body`.
async fn table(codec: Compression, copies: usize) -> Result<(TempDir, Session, usize)> {
    let (folder, corpus, (texts, _)) = (tempfile::tempdir()?, Corpus::text()?, legacy::texts()?);
    let write = |number: usize| {
        let path = |copy: usize| folder.path().join(format!("{copy}-{number}.parquet"));
        let bytes = write(&path(0), number, codec, &corpus, &texts)?;
        (1..copies).try_for_each(|copy| std::fs::hard_link(path(0), path(copy)))?;
        Ok(copies * bytes)
    };
    let bytes = thread::scope(|scope| {
        let writers: Vec<_> =
            (0..cores()).map(|number| scope.spawn(move || write(number))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum::<Result<usize>>()
    })?;
    let ctx = SessionContext::new();
    ctx.register_parquet("t", format!("{}/", folder.path().display()), Default::default()).await?;
    Ok((folder, Session::over(ctx), bytes))
}

pub async fn report_cached() -> Result<()> {
    let (_folder, mut session, bytes) =
        table(Compression::ZSTD(Default::default()), cache::COPIES).await?;
    cache::print_header("Parquet with zstd");
    for (name, share) in [("`entropy`", 2.0), ("`entropy`, twice the cache", 0.5)] {
        cache::print_row(&mut session, name, "SELECT avg(entropy(body)) FROM t", bytes, share)
            .await?;
    }
    for (name, columns, sql) in QUERIES {
        cache::print_row(&mut session, name, sql, columns * bytes, 2.0).await?;
    }
    Ok(())
}

pub async fn report(wanted: impl Fn(&str) -> bool, has_gpu: bool) -> Result<()> {
    report_on("zstd", Compression::ZSTD(Default::default()), &wanted, has_gpu).await?;
    report_on("Snappy", Compression::SNAPPY, &wanted, has_gpu).await
}

async fn report_on(
    pages: &str,
    codec: Compression,
    wanted: impl Fn(&str) -> bool,
    has_gpu: bool,
) -> Result<()> {
    let queries: Vec<_> =
        QUERIES.iter().filter(|(name, ..)| wanted(&format!("everyday {pages} {name}"))).collect();
    if queries.is_empty() {
        return Ok(());
    }
    let (_folder, session, bytes) = table(codec, 1).await?;

    let devices = &[Device::Cpu, Device::Auto, Device::Gpu][..2 + usize::from(has_gpu)];
    let gpu_columns = if has_gpu { " GPU | GPU / CPU | Up | Down |" } else { "" };
    println!("\nEveryday queries.\n\n| Over {pages} pages | CPU | auto |{gpu_columns}");
    println!("|---|{}", "--:|".repeat(2 + 4 * usize::from(has_gpu)));
    for &(name, columns, sql) in queries {
        // Of rows with the same key, a limit may keep any.
        let (checked, bytes) = (sql.replace(" LIMIT", ", id LIMIT"), (columns * bytes) as f64);
        let wanted = session.digest(Device::Cpu, &checked).await?;
        for &device in devices[1..].iter().rev() {
            assert!(session.digest(device, &checked).await?.is_near(&wanted), "{sql} on {device}");
        }
        let (mut seconds, mut traffic) = (vec![Vec::new(); devices.len()], [0.0; 2]);
        for _ in 0..RUNS {
            for (seconds, &device) in seconds.iter_mut().zip(devices) {
                let before = session.traffic().await?;
                seconds.push(session.time(device, sql).await?);
                let after = session.traffic().await?;
                traffic = [0, 1].map(|way| (after[way] - before[way]) as f64 / bytes);
            }
        }
        let speeds: Vec<_> =
            seconds.into_iter().map(|seconds| bytes / median(seconds) / 1e9).collect();
        print!("| {name} |");
        speeds.iter().for_each(|speed| print!(" {speed:.1} |"));
        if let ([cpu, _, gpu], [up, down]) = (&speeds[..], traffic) {
            print!(" {:.1} | {up:.2} | {down:.3} |", gpu / cpu);
        }
        println!();
    }
    Ok(())
}
