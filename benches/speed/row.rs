//! One row of the main table: a query on each device, beside its baseline and the link.

use bytefusion::Device;
use datafusion::error::Result;

use crate::ceilings::{Link, host_copy_speed};
use crate::measure::{RUNS, Session, median};

/// A query, and how many bytes of input it has.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub session: &'a Session,
    pub sql: &'a str,
    pub bytes: usize,
}

impl Work<'_> {
    async fn speed(self, device: Device) -> Result<f64> {
        Ok(self.bytes as f64 / self.session.time(device, self.sql).await? / 1e9)
    }
}

pub fn print_header(has_gpu: bool) {
    let gpu = if has_gpu { " GPU | Link | Host copy | GPU / link | GPU / CPU |" } else { "" };
    let header =
        format!("| Function | Rows | Baseline | CPU | CPU / baseline |{gpu} auto | auto / best |");
    println!("{header}\n|---|---|{}", "--:|".repeat(header.matches('|').count() - 3));
}

/// Every device must give the CPU's result. So must a baseline on the same table, within rounding.
pub async fn print(
    (function, rows): (&str, &str),
    ours: Work<'_>,
    baseline: Option<Work<'_>>,
    mut link: Option<&mut Link>,
) -> Result<()> {
    let devices = &[Device::Cpu, Device::Auto, Device::Gpu][..2 + usize::from(link.is_some())];
    let Work { session, sql, .. } = ours;
    let wanted = session.digest(Device::Cpu, sql).await?;
    if let Some(baseline) = baseline.filter(|baseline| std::ptr::eq(baseline.session, session)) {
        let found = session.digest(Device::Cpu, baseline.sql).await?;
        assert!(found.is_near(&wanted), "{} gives {found:?}, not {wanted:?}", baseline.sql);
    }
    for &device in devices[1..].iter().rev() {
        let found = session.digest(device, sql).await?;
        assert!(found.is_exactly(&wanted), "{sql} on {device} gives {found:?}, not {wanted:?}");
    }

    // Contenders take turns, so that a noisy neighbour slows them all alike.
    let mut speeds: [Vec<f64>; 6] = Default::default();
    for _ in 0..RUNS {
        for (speeds, &device) in speeds.iter_mut().zip(devices) {
            speeds.push(ours.speed(device).await?);
        }
        if let Some(baseline) = baseline {
            speeds[3].push(baseline.speed(Device::Cpu).await?);
        }
        if let Some(link) = &mut link {
            speeds[4].push(link.speed());
            speeds[5].push(host_copy_speed());
        }
    }
    let [cpu, auto, gpu, baseline, link, host_copy] =
        speeds.map(|runs| (!runs.is_empty()).then(|| median(runs)));
    let (cpu, auto) = (cpu.unwrap(), auto.unwrap());

    let speed = |speed: f64| format!("{speed:.*}", if speed < 1.0 { 3 } else { 1 });
    let ratio = |ratio: f64| format!("{ratio:.2}");
    let mut cells = vec![
        baseline.map(speed).unwrap_or_default(),
        speed(cpu),
        baseline.map(|baseline| ratio(cpu / baseline)).unwrap_or_default(),
    ];
    if let (Some(gpu), Some(link), Some(host_copy)) = (gpu, link, host_copy) {
        let share = format!("{:.0}%", 100.0 * gpu / link);
        cells.extend([speed(gpu), speed(link), speed(host_copy), share, ratio(gpu / cpu)]);
    }
    cells.extend([speed(auto), ratio(auto / cpu.max(gpu.unwrap_or(0.0)))]);
    println!("| `{function}` | {rows} | {} |", cells.join(" | "));
    Ok(())
}
