//! Hamming distances of made-up hashes, and Equihash puzzles for `xor_solve_agg`.

#[path = "../../kernels/tests/kernels/bits/equihash.rs"]
mod equihash;

use std::sync::Arc;
use std::time::Instant;

use bytefusion::Device;
use bytefusion_kernels::{Executor, Options, bits};
use datafusion::arrow::array::{Array, ArrayRef, FixedSizeBinaryArray, Int64Array, RecordBatch};
use datafusion::error::Result;

use crate::cores;
use crate::measure::{RUNS, Session, median};
use crate::tables::random;

const JOIN_ROWS: usize = 1 << 19;

/// The CPU joins the table with this many of its rows for each core.
const CPU_ROWS: usize = 1 << 10;

/// The bits of a hash and the greatest distance. Only under a tight one can the CPU screen pairs.
const JOINS: [(usize, usize); 4] = [(64, 10), (256, 31), (256, 90), (1024, 400)];

pub async fn report(wanted: impl Fn(&str) -> bool, has_gpu: bool) -> Result<()> {
    if wanted("bits/rows") {
        report_rows().await?;
    }
    if wanted("bits/hamming join") {
        report_join(has_gpu).await?;
    }
    if wanted("bits/millions") {
        report_millions(has_gpu).await?;
    }
    if wanted("bits/xor_solve_agg") {
        report_solve(has_gpu).await?;
    }
    Ok(())
}

/// Random hashes, of which every eighth is a near copy of an earlier one.
fn hashes(rows: usize, bytes: usize) -> FixedSizeBinaryArray {
    let mut below = random(1);
    let mut all: Vec<_> = (0..rows * bytes).map(|_| (below(1 << 32) >> 24) as u8).collect();
    for row in (1..rows).step_by(8) {
        let original = below(row) * bytes;
        all.copy_within(original..original + bytes, row * bytes);
        (0..below(bytes)).for_each(|_| all[row * bytes + below(bytes)] ^= 1 << below(8));
    }
    FixedSizeBinaryArray::new(bytes as i32, all.into(), None)
}

/// A session whose table has these values as `b`, and their row numbers as `g`.
fn session(values: FixedSizeBinaryArray) -> Result<Session> {
    let rows = values.len();
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    let table = RecordBatch::try_from_iter([("b", Arc::new(values) as _), ("g", ids)])?;
    let mut partitions = vec![Vec::new(); cores()];
    for first in (0..rows).step_by(8192) {
        let batch = table.slice(first, 8192.min(rows - first));
        partitions[first * cores() / rows].push(batch);
    }
    Session::new(partitions)
}

async fn seconds(session: &Session, device: Device, sql: &str) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        times.push(session.time(device, sql).await?);
    }
    Ok(median(times))
}

async fn report_rows() -> Result<()> {
    let rows = cores() << 20;
    println!("\nMillions of 256-bit rows a second, on the CPU.\n\n| Call | Rows |\n|---|--:|");
    let session = session(hashes(rows, 32))?;
    for call in ["hamming(b, constant)", "hamming(b, b)", "xor_bytes(b, b)", "bit_slice(b, 20, 20)"]
    {
        let sql = format!("SELECT {call} FROM t").replace("constant", &format!("x'{:064x}'", 1));
        let speed = rows as f64 / seconds(&session, Device::Cpu, &sql).await? / 1e6;
        println!("| `{call}` | {speed:.0} |");
    }
    Ok(())
}

async fn report_join(has_gpu: bool) -> Result<()> {
    println!("\nBillions of pairs a second, for a Hamming self-join of {JOIN_ROWS} hashes.\n");
    let header = format!("| Bits | Distance | CPU |{}", if has_gpu { " GPU | auto |" } else { "" });
    println!("{header}\n|{}", "--:|".repeat(header.matches('|').count() - 1));
    for (bits, distance) in JOINS {
        let session = session(hashes(JOIN_ROWS, bits / 8))?;
        let whole = format!("SELECT a.g, b.g FROM t a JOIN t b ON hamming(a.b, b.b) <= {distance}");
        let part_rows = JOIN_ROWS.min(CPU_ROWS * cores());
        let part = format!(
            "SELECT a.g, b.g FROM (SELECT * FROM t ORDER BY g LIMIT {part_rows}) a \
             JOIN t b ON hamming(a.b, b.b) <= {distance}"
        );
        let mut runs = vec![(Device::Cpu, &part, part_rows)];
        if has_gpu {
            let wanted = session.digest(Device::Cpu, &part).await?;
            assert!(session.digest(Device::Gpu, &part).await?.is_exactly(&wanted));
            runs.extend([Device::Gpu, Device::Auto].map(|device| (device, &whole, JOIN_ROWS)));
        }
        print!("| {bits} | {distance} |");
        for (device, sql, rows) in runs {
            let speed = (rows * JOIN_ROWS) as f64 / seconds(&session, device, sql).await? / 1e9;
            print!(" {speed:.1} |");
        }
        println!();
    }
    Ok(())
}

/// Ten million hashes on 16 cores. All pairs would take minutes there.
async fn report_millions(has_gpu: bool) -> Result<()> {
    let rows = 625_000 * cores();
    println!("\nSeconds for {rows} hashes of 64 bits at distance 3.\n");
    println!("| Query | GPU | auto | CPU |\n|---|--:|--:|--:|");
    let session = session(hashes(rows, 8))?;
    for (name, sql) in [
        ("self-join", "SELECT a.g, b.g FROM t a JOIN t b ON hamming(a.b, b.b) <= 3"),
        ("`cluster_hamming`", "SELECT g, cluster_hamming(b, 3) OVER (ORDER BY g) FROM t"),
    ] {
        print!("| {name} |");
        session.print_each_device(sql, has_gpu).await?;
    }
    Ok(())
}

async fn report_solve(has_gpu: bool) -> Result<()> {
    println!("\nMilliseconds for an Equihash puzzle. The GPU's time includes the upload.\n");
    let gpu_columns = " GPU | GPU, through SQL |";
    let header = format!("| n, k | Rows | One core |{}", if has_gpu { gpu_columns } else { "" });
    println!("{header}\n|{}", "--:|".repeat(header.matches('|').count() - 1));
    for (n, k) in [(96, 5), (200, 9)] {
        let values = equihash::leaves(n, k, &[&b"block header"[..], &[0; 32]].concat());
        let ids = Int64Array::from_iter_values(0..values.len() as i64);
        let solve = |device| {
            let mut options = Options::default();
            options.device = device;
            let (mut executor, start) = (Executor::new(options), Instant::now());
            let found = bits::xor_solve(&mut executor, &ids, &values, &[ids.len()], k as i64);
            let time = match device {
                Device::Gpu => executor.gpu_usage().time,
                _ => start.elapsed(),
            };
            (found.unwrap(), time.as_secs_f64() * 1e3)
        };
        let (wanted, time) = solve(Device::Cpu);
        print!("| {n}, {k} | {} | {time:.1} |", ids.len());
        if has_gpu {
            let runs = (0..=RUNS).map(|_| solve(Device::Gpu));
            let times =
                runs.inspect(|(found, _)| assert!(*found == wanted.clone())).map(|run| run.1);
            print!(" {:.1} |", median(times.skip(1).collect()));
            let sql = format!("SELECT xor_solve_agg(g, b, {k}) FROM t");
            let session = session(values)?;
            let wanted = session.digest(Device::Cpu, &sql).await?;
            assert!(session.digest(Device::Gpu, &sql).await?.is_exactly(&wanted));
            print!(" {:.1} |", seconds(&session, Device::Gpu, &sql).await? * 1e3);
        }
        println!();
    }
    Ok(())
}
