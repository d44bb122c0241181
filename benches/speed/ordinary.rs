//! SQL that calls none of our functions, so that its speed is that of DataFusion's build.

use std::sync::Arc;

use bytefusion::Device;
use datafusion::arrow::array::StringViewArray;
use datafusion::error::Result;

use crate::cores;
use crate::measure::{RUNS, Session, median};
use crate::tables::{Corpus, numbered, random};

const ROWS_PER_CORE: usize = 250_000;
const ROW_BYTES: usize = 64;

const QUERIES: [(&str, &str); 4] = [
    ("Grouping", "SELECT left(b, 6), count(*), avg(g) FROM t GROUP BY 1"),
    ("Sorting", "SELECT g FROM t ORDER BY b"),
    ("A regex", "SELECT count(*) FROM t WHERE regexp_like(b, '[A-Z][a-z]+ +[a-z]+ing')"),
    ("Hashes", "SELECT max(sha256(b)), max(md5(b)) FROM t"),
];

pub async fn report() -> Result<()> {
    let (corpus, rows) = (Corpus::text()?, ROWS_PER_CORE * cores());
    let session = Session::new(numbered(rows, |own| {
        let mut below = random(own.start as u64);
        let text = |_| String::from_utf8_lossy(&corpus.row(ROW_BYTES, &mut below)).into_owned();
        Arc::new(StringViewArray::from_iter_values(own.map(text)))
    }))?;
    println!("\nMillions of {ROW_BYTES} B rows a second.\n\n| Ordinary SQL | CPU |\n|---|--:|");
    for (name, sql) in QUERIES {
        let mut seconds = Vec::new();
        for _ in 0..RUNS {
            seconds.push(session.time(Device::Cpu, sql).await?);
        }
        println!("| {name} | {:.2} |", rows as f64 / median(seconds) / 1e6);
    }
    Ok(())
}
