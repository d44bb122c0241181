//! The same queries with fusion and without it.

use bytefusion::Device;
use datafusion::error::Result;

use crate::KIB;
use crate::measure::{RUNS, Session, median};
use crate::tables::{Corpus, Rows, Stored, partition_bytes};

const CHAINS: [(&str, &str); 3] = [
    ("`entropy(snappy_decode(z))`", "SELECT entropy(snappy_decode(b)) FROM t"),
    (
        "That and `encoding_id`, with a filter on the first",
        "SELECT entropy(snappy_decode(b)), encoding_id(snappy_decode(b)) FROM t WHERE entropy(snappy_decode(b)) > 1",
    ),
    (
        "`entropy_agg(snappy_decode(z))`, 16 groups",
        "SELECT entropy_agg(snappy_decode(b)) FROM t GROUP BY g",
    ),
];

const SHARED: [(&str, &str); 2] = [
    (
        "Four fields of `byte_stats(b)`, with a filter on a fifth",
        "SELECT s['entropy'], s['mean'], s['score'], s['max_null_run'] FROM (SELECT byte_stats(b) AS s FROM t) WHERE s['chi_square'] > 1",
    ),
    (
        "`entropy`, `byte_stats`, `encoding_id` and `find_signatures`",
        "SELECT entropy(b), byte_stats(b), encoding_id(b), find_signatures(b) FROM t",
    ),
];

const SPREAD: [(&str, &str); 1] =
    [("`entropy` of one batch of 1 MiB rows", "SELECT entropy(b) FROM t")];

pub async fn report(corpus: &Corpus, has_gpu: bool) -> Result<()> {
    let devices = &[Device::Cpu, Device::Gpu][..1 + usize::from(has_gpu)];
    let gpu_columns = if has_gpu { " GPU, off | GPU, on |" } else { "" };
    println!("\nFusion off and on, for 4 KiB rows.\n\n| Query | CPU, off | CPU, on |{gpu_columns}");
    println!("|---|{}", "--:|".repeat(2 * devices.len()));
    let tables: [(_, _, &[_]); 3] =
        [(4, Stored::Snappy, &CHAINS), (4, Stored::Plain, &SHARED), (KIB, Stored::Plain, &SPREAD)];
    for (kib, stored, queries) in tables {
        let rows = Rows::Each(kib * KIB);
        let mut table = corpus.table(rows, stored, partition_bytes(rows))?;
        if queries == SPREAD {
            table.bytes /= table.partitions.len();
            table.partitions.truncate(1);
        }
        let mut session = Session::new(table.partitions)?;
        for (name, sql) in queries {
            session.fuses = false;
            let wanted = session.digest(Device::Cpu, sql).await?;
            print!("| {name} |");
            for (&device, fuses) in
                devices.iter().flat_map(|device| [(device, false), (device, true)])
            {
                session.fuses = fuses;
                assert!(
                    session.digest(device, sql).await?.is_exactly(&wanted),
                    "{sql} on {device}"
                );
                let mut seconds = Vec::new();
                for _ in 0..RUNS {
                    seconds.push(session.time(device, sql).await?);
                }
                print!(" {:.1} |", table.bytes as f64 / median(seconds) / 1e9);
            }
            println!();
        }
    }
    Ok(())
}
