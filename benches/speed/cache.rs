//! Queries that are repeated over a column in `device_cache`.

use bytefusion::Device;
use datafusion::arrow::array::{RecordBatch, make_array};
use datafusion::error::Result;

use crate::KIB;
use crate::measure::{RUNS, Session, median};
use crate::tables::{Corpus, Rows, Stored, partition_bytes};

/// A scan at these speeds needs more data than the others, or planning would be most of its time.
pub const COPIES: usize = 4;

pub fn print_header(title: &str) {
    println!("\n| {title} | No cache | First run | First / no cache | Repeated | Up |");
    println!("|---|--:|--:|--:|--:|--:|");
}

/// For a query that reads `bytes`, with a cache of `share` times that.
pub async fn print_row(
    session: &mut Session,
    name: &str,
    sql: &str,
    bytes: usize,
    share: f64,
) -> Result<()> {
    // Of rows with the same key, a limit may keep any.
    let checked = sql.replace(" LIMIT", ", id LIMIT");
    session.cache_bytes = 0;
    let wanted = session.digest(Device::Gpu, &checked).await?;
    let (mut seconds, mut sent) = ([(); 3].map(|()| Vec::new()), 0);
    for _ in 0..RUNS {
        // Emptying the cache is no part of a run.
        session.cache_bytes = 0;
        session.time(Device::Gpu, "SELECT 1").await?;
        seconds[0].push(session.time(Device::Gpu, sql).await?);
        session.cache_bytes = (share * bytes as f64) as u64;
        seconds[1].push(session.time(Device::Auto, sql).await?);
        let [before, _] = session.traffic().await?;
        seconds[2].push(session.time(Device::Auto, sql).await?);
        sent = session.traffic().await?[0] - before;
    }
    assert!(session.digest(Device::Auto, &checked).await?.is_near(&wanted), "{sql}");
    let [without, first, repeated] = seconds.map(|seconds| bytes as f64 / median(seconds) / 1e9);
    let up = sent as f64 / bytes as f64;
    println!(
        "| {name} | {without:.1} | {first:.1} | {:.2} | {repeated:.0} | {up:.3} |",
        first / without
    );
    Ok(())
}

pub async fn report_in_memory(corpus: &Corpus) -> Result<()> {
    print_header("A table in memory");
    // Each is another array to the cache.
    let copy = |batch: &RecordBatch| {
        let arrays = batch.columns().iter().map(|array| make_array(array.to_data()));
        RecordBatch::try_new(batch.schema(), arrays.collect()).unwrap()
    };
    for (label, rows, shares) in
        [("4 KiB", Rows::Each(4 * KIB), &[2.0, 0.5][..]), ("256 B", Rows::Each(256), &[2.0])]
    {
        let table = corpus.table(rows, Stored::Plain, partition_bytes(rows))?;
        let repeated = |batches: &Vec<_>| (0..COPIES).flat_map(|_| batches).map(copy).collect();
        let mut session = Session::new(table.partitions.iter().map(repeated).collect())?;
        for &share in shares {
            let name =
                format!("`entropy`, {label}{}", if share < 1.0 { ", twice the cache" } else { "" });
            print_row(
                &mut session,
                &name,
                "SELECT avg(entropy(b)) FROM t",
                COPIES * table.bytes,
                share,
            )
            .await?;
        }
    }
    Ok(())
}
