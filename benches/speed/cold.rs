//! One query in a new process, where the GPU has yet to start.

use std::process::Command;
use std::time::{Duration, Instant};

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
    Session::new(partitions)?.time(device, "SELECT entropy(b) FROM t").await?;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{} {}", setup.as_nanos(), peak.unwrap_or("0"));
    Ok(())
}

/// The seconds that a whole process takes, less the making of its table, and its peak MiB.
fn run(device: Device, batches: usize) -> Result<(f64, f64)> {
    let start = Instant::now();
    let arguments = [CHILD.into(), device.to_string(), batches.to_string()];
    let output = Command::new(std::env::current_exe()?).args(arguments).output()?;
    let elapsed = start.elapsed();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<u64> = text.split_whitespace().map(|number| number.parse().unwrap()).collect();
    Ok(((elapsed - Duration::from_nanos(numbers[0])).as_secs_f64(), numbers[1] as f64 / 1024.0))
}

pub fn report(has_gpu: bool) -> Result<()> {
    let devices = &[Device::Auto, Device::Cpu, Device::Gpu][..2 + usize::from(has_gpu)];
    let names: String = devices.iter().map(|device| format!(" {device}, s |")).collect();
    println!("\n| `entropy` in a new process |{names} auto / best | Peak MiB of auto |");
    println!("|---|{}", "--:|".repeat(devices.len() + 2));
    for batches in [0, 1, 8, 20, 80] {
        let mut runs = vec![Vec::new(); devices.len()];
        for _ in 0..RUNS {
            for (runs, &device) in runs.iter_mut().zip(devices) {
                runs.push(run(device, batches)?);
            }
        }
        let seconds: Vec<_> =
            runs.iter().map(|runs| median(runs.iter().map(|run| run.0).collect())).collect();
        let peak = median(runs[0].iter().map(|run| run.1).collect());
        let best = seconds[1..].iter().copied().fold(f64::INFINITY, f64::min);
        let cells: String = seconds.iter().map(|seconds| format!(" {seconds:.3} |")).collect();
        let input = match batches {
            0 => "one row".into(),
            _ => format!("{} GiB", (batches * BATCH_MIB * cores()) as f64 / 1024.0),
        };
        println!("| {input} |{cells} {:.2} | {peak:.0} |", best / seconds[0]);
    }
    Ok(())
}
