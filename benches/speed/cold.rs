//! One query in a new process, where the GPU has yet to start.

use std::process::Command;
use std::time::Instant;

use bytefusion::Device;
use datafusion::error::Result;

use crate::measure::{RUNS, Session, median};
use crate::tables::{Corpus, Rows, Stored};
use crate::{KIB, cores};

const CHILD: &str = "--cold-child";

/// Each partition repeats one batch of this size, so that only the query could make memory grow.
const BATCH_MIB: usize = 32;

/// Runs the query if this process was started by [`report`].
pub async fn as_child(arguments: &[String]) -> Option<Result<()>> {
    let [flag, device, batches] = arguments else { return None };
    (flag == CHILD).then_some(())?;
    Some(child(device.parse().unwrap(), batches.parse().unwrap()).await)
}

/// With no batches, the table has one row.
async fn child(device: Device, batches: usize) -> Result<()> {
    let start = Instant::now();
    let bytes = if batches == 0 { 1 } else { BATCH_MIB << 20 };
    let mut partitions =
        Corpus::load()?.table(Rows::Each(4 * KIB), Stored::Plain, bytes)?.partitions;
    match batches {
        0 => partitions.truncate(1),
        _ => partitions
            .iter_mut()
            .for_each(|partition| partition.resize(batches, partition[0].clone())),
    }
    let setup = start.elapsed();
    let seconds = Session::new(partitions)?.time(device, "SELECT entropy(b) FROM t").await?;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{} {} {seconds}", setup.as_secs_f64(), peak.unwrap_or("0"));
    Ok(())
}

/// The seconds of the query, those of the whole process less the making of its table, and the
/// peak MiB.
fn run(device: Device, batches: usize) -> Result<[f64; 3]> {
    let start = Instant::now();
    let arguments = [CHILD.into(), device.to_string(), batches.to_string()];
    let output = Command::new(std::env::current_exe()?).args(arguments).output()?;
    let whole = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<f64> = text.split_whitespace().map(|number| number.parse().unwrap()).collect();
    Ok([numbers[2], whole - numbers[0], numbers[1] / 1024.0])
}

pub fn report(has_gpu: bool) -> Result<()> {
    let devices = &[Device::Auto, Device::Cpu, Device::Gpu][..2 + usize::from(has_gpu)];
    let names: String = devices.iter().map(|device| format!(" {device} |")).collect();
    println!(
        "\nSeconds for the first query of a process, and in brackets for the whole process.\n"
    );
    println!("| `entropy`, 4 KiB rows |{names} auto / best | Peak MiB of auto |");
    println!("|---|{}", "--:|".repeat(devices.len() + 2));
    for batches in [0, 2, 8, 20, 80] {
        let mut runs = vec![Vec::new(); devices.len()];
        for _ in 0..RUNS {
            for (runs, &device) in runs.iter_mut().zip(devices) {
                runs.push(run(device, batches)?);
            }
        }
        let [query, process, peak] = [0, 1, 2].map(|figure| {
            let of_device =
                |runs: &Vec<[f64; 3]>| median(runs.iter().map(|run| run[figure]).collect());
            runs.iter().map(of_device).collect::<Vec<_>>()
        });
        let ratio =
            |seconds: &[f64]| seconds[1..].iter().copied().fold(f64::MAX, f64::min) / seconds[0];
        let cells: String = query
            .iter()
            .zip(&process)
            .map(|(query, process)| format!(" {query:.3} ({process:.3}) |"))
            .collect();
        let input = match batches {
            0 => "one row".into(),
            _ => format!("{} GiB", (batches * BATCH_MIB * cores()) as f64 / 1024.0),
        };
        println!(
            "| {input} |{cells} {:.2} ({:.2}) | {:.0} |",
            ratio(&query),
            ratio(&process),
            peak[0]
        );
    }
    Ok(())
}
