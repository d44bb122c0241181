//! Speed through SQL, beside the link and the baselines, all measured in one run.
//!
//! `cargo bench -- [FILTER]...` runs the rows whose names contain a filter. `docs/performance.md`
//! gives the method and the variables that change the input.

mod baselines;
mod bits;
mod cache;
mod ceilings;
mod codec_kernels;
mod cold;
mod crawl;
mod everyday;
mod fusion;
mod genomes;
mod legacy;
mod measure;
mod nvcomp;
mod ordinary;
mod parquet;
mod row;
mod snappy_kernel;
mod tables;

use std::thread::available_parallelism;

use bytefusion_kernels::codec::Format;
use datafusion::error::Result;

use ceilings::Link;
use measure::Session;
use row::Work;
use tables::{Corpus, Rows, Stored};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const KIB: usize = 1 << 10;

/// A query over `t(b, g)`, and a query with the same result that stands for the usual way.
struct Query {
    name: &'static str,
    sql: &'static str,
    baseline: Option<&'static str>,
}

const PLAIN: &[Query] = &[
    Query {
        name: "entropy",
        sql: "SELECT entropy(b) FROM t",
        baseline: Some("SELECT four_table_entropy(b) FROM t"),
    },
    Query { name: "entropy_agg", sql: "SELECT entropy_agg(b) FROM t", baseline: None },
    Query { name: "byte_stats", sql: "SELECT byte_stats(b) FROM t", baseline: None },
    Query { name: "find_signatures", sql: "SELECT find_signatures(b) FROM t", baseline: None },
    Query {
        name: "entropy_agg, 16 groups",
        sql: "SELECT entropy_agg(b) FROM t GROUP BY g",
        baseline: None,
    },
    Query { name: "encoding_id", sql: "SELECT encoding_id(b) FROM t", baseline: None },
    Query { name: "sketch_bytes", sql: "SELECT sketch_bytes(b) FROM t", baseline: None },
    Query { name: "sketch_text", sql: "SELECT sketch_text(b) FROM t", baseline: None },
];

/// Measured at one size only.
const OTHERS: &[Query] = &[
    Query {
        name: "entropy_profile",
        sql: "SELECT entropy_profile(b, 1024) FROM t",
        baseline: None,
    },
    Query { name: "find_files", sql: "SELECT find_files(b) FROM t", baseline: None },
    Query { name: "bit_plane", sql: "SELECT bit_plane(b, 0) FROM t", baseline: None },
];

const SNAPPY: &[Query] = &[
    Query {
        name: "snappy_decode",
        sql: "SELECT snappy_decode(b) FROM t",
        baseline: Some("SELECT snap_decode(b) FROM t"),
    },
    Query {
        name: "entropy(snappy_decode)",
        sql: "SELECT entropy(snappy_decode(b)) FROM t",
        baseline: Some("SELECT four_table_entropy(snap_decode(b)) FROM t"),
    },
];

const FRAMED: &[Query] = &[Query {
    name: "snappy_decode",
    sql: "SELECT snappy_decode(b) FROM t",
    baseline: Some("SELECT snap_unframe(b) FROM t"),
}];

const COMPRESSED: &[Query] = &[Query {
    name: "entropy(decompress)",
    sql: "SELECT entropy(decompress(b)) FROM t",
    baseline: Some("SELECT four_table_entropy(library_decompress(b)) FROM t"),
}];

const DNA: &[Query] = &[
    Query { name: "sketch_dna_agg", sql: "SELECT sketch_dna_agg(b) FROM t", baseline: None },
    Query { name: "sketch_dna", sql: "SELECT sketch_dna(b) FROM t", baseline: None },
];

const READS: &[Query] =
    &[Query { name: "sketch_reads_agg", sql: "SELECT sketch_reads_agg(b) FROM t", baseline: None }];

const SKETCHES: &[Query] =
    &[Query { name: "sketch_delta", sql: "SELECT sketch_delta(b, g) FROM t", baseline: None }];

const ZSTD: &[Format] = &[Format::Zstd];
const GZIP: &[Format] = &[Format::Gzip];
const LZ4: &[Format] = &[Format::Lz4];
const MIXED: &[Format] = &[Format::Zstd, Format::Gzip, Format::Lz4, Format::Snappy];

const TABLES: &[(Rows, Stored, &[Query])] = &[
    (Rows::Each(32), Stored::Plain, PLAIN.split_at(1).0),
    (Rows::Each(256), Stored::Plain, PLAIN),
    (Rows::Each(4 * KIB), Stored::Plain, PLAIN),
    (Rows::Each(4 * KIB), Stored::Views, PLAIN.split_at(1).0),
    (Rows::Each(64 * KIB), Stored::Plain, PLAIN),
    (Rows::Each(64 * KIB), Stored::Plain, OTHERS),
    (Rows::Skewed, Stored::Plain, PLAIN),
    (Rows::OnePerPartition, Stored::Plain, PLAIN.split_at(4).0),
    (Rows::Each(256), Stored::Snappy, SNAPPY),
    (Rows::Each(4 * KIB), Stored::Snappy, SNAPPY),
    (Rows::Each(64 * KIB), Stored::Snappy, SNAPPY),
    (Rows::Each(KIB * KIB), Stored::Snappy, SNAPPY),
    (Rows::Each(64 * KIB * KIB), Stored::Snappy, SNAPPY),
    (Rows::Skewed, Stored::Snappy, SNAPPY),
    (Rows::Each(KIB * KIB), Stored::Framed, FRAMED),
    (Rows::Each(4 * KIB), Stored::Compressed(ZSTD), COMPRESSED),
    (Rows::Each(KIB * KIB), Stored::Compressed(ZSTD), COMPRESSED),
    (Rows::Each(4 * KIB), Stored::Compressed(GZIP), COMPRESSED),
    (Rows::Each(KIB * KIB), Stored::Compressed(GZIP), COMPRESSED),
    (Rows::Each(4 * KIB), Stored::Compressed(LZ4), COMPRESSED),
    (Rows::Each(KIB * KIB), Stored::Compressed(LZ4), COMPRESSED),
    (Rows::Each(4 * KIB), Stored::Compressed(MIXED), COMPRESSED),
    (Rows::Each(KIB * KIB), Stored::Compressed(MIXED), COMPRESSED),
    (Rows::Each(150), Stored::Dna, DNA.split_at(1).0),
    (Rows::Each(150), Stored::Dna, READS),
    (Rows::Each(64 * KIB * KIB), Stored::Dna, DNA),
    (Rows::Each(8 * KIB), Stored::SketchPairs, SKETCHES),
];

fn cores() -> usize {
    available_parallelism().map_or(1, usize::from)
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let Some(outcome) = cold::as_child(&arguments).await {
        return outcome;
    }
    // `cargo test --all-targets` runs this program too, without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let filters: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with("--")).collect();
    let wanted =
        |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(*filter));

    let corpus = Corpus::load()?;
    let mut link = Link::open();
    let gpu = link.as_ref().map_or("no GPU", |link| &link.name);
    println!("{} cores, {gpu}, rows cut from {}. Speeds are GB/s.\n", cores(), corpus.name);
    row::print_header(link.is_some());

    for &(rows, stored, queries) in TABLES {
        let label = tables::label(rows, stored);
        let queries: Vec<_> =
            queries.iter().filter(|query| wanted(&format!("{}/{label}", query.name))).collect();
        if queries.is_empty() {
            continue;
        }
        let corpus = if stored == Stored::Dna { &Corpus::dna() } else { &corpus };
        let table = corpus.table(rows, stored, tables::partition_bytes(rows))?;
        let session = Session::new(table.partitions)?;
        for query in queries {
            let work = |sql| Work { session: &session, sql, bytes: table.bytes };
            let (ours, baseline) = (work(query.sql), query.baseline.map(work));
            row::print((query.name, &label), ours, baseline, link.as_mut()).await?;
        }
    }
    legacy::report(wanted, link.as_mut()).await?;
    if wanted("fusion") {
        fusion::report(&corpus, link.is_some()).await?;
    }
    everyday::report(wanted, link.is_some()).await?;
    if wanted("cache in memory") && link.is_some() {
        cache::report_in_memory(&corpus).await?;
    }
    if wanted("cache over Parquet") && link.is_some() {
        everyday::report_cached().await?;
    }
    parquet::report(&corpus, wanted, link.is_some()).await?;
    if wanted("snappy kernel") && link.is_some() {
        snappy_kernel::report(&corpus);
    }
    if link.is_some() {
        codec_kernels::report(&corpus, wanted);
    }
    genomes::report_join(wanted, link.is_some()).await?;
    crawl::report(wanted, link.is_some()).await?;
    if wanted("reference deltas") {
        genomes::report_deltas(link.is_some());
    }
    bits::report(wanted, link.is_some()).await?;
    if wanted("ordinary SQL") {
        ordinary::report().await?;
    }
    if wanted("cold") {
        cold::report(link.is_some())?;
    }
    Ok(())
}
