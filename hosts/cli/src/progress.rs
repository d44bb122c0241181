//! A line on standard error that shows how a long statement is getting on.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use bytefusion::hosting::{self, Total};
use datafusion::common::config::ConfigOptions;
use indicatif::{DecimalBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;

const DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(200);

/// There is one terminal, and all that writes to it must know of the line.
static LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Shows the line until it is dropped.
pub struct Progress;

impl Progress {
    pub fn start(options: &Arc<ConfigOptions>) -> Option<Self> {
        if !io::stderr().is_terminal() {
            return None;
        }
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").ok()?;
        let line = ProgressBar::hidden().with_style(style);
        *LINE.lock() = Some(line.clone());
        let options = Arc::clone(options);
        let totals = move || hosting::totals(&options).unwrap_or_default();
        let before = totals();
        // Not a task, which a busy query would keep waiting.
        std::thread::spawn(move || {
            std::thread::sleep(DELAY);
            loop {
                let turn = LINE.lock();
                if line.is_finished() {
                    break;
                }
                if line.is_hidden() {
                    line.set_draw_target(ProgressDrawTarget::stderr());
                }
                line.set_message(message(&before, &totals(), line.elapsed()));
                line.tick();
                drop(turn);
                std::thread::sleep(INTERVAL);
            }
        });
        Some(Self)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        clear();
    }
}

pub fn clear() {
    if let Some(line) = LINE.lock().take() {
        line.finish_and_clear();
    }
}

/// Takes the line away while `write` writes whole lines.
pub fn above(write: impl FnOnce()) {
    match &*LINE.lock() {
        Some(line) => line.suspend(write),
        None => write(),
    }
}

/// Functions often read the same bytes, so this counts those of the one that has read most.
fn message(before: &[Total], now: &[Total], elapsed: Duration) -> String {
    let (mut by_function, mut by_device) = (BTreeMap::new(), BTreeMap::new());
    for total in now {
        let is_same = |old: &&Total| (old.function, old.device) == (total.function, total.device);
        let old = before.iter().find(is_same).map_or(0, |old| old.usage.input_bytes);
        *by_function.entry(total.function).or_insert(0) += total.usage.input_bytes - old;
        *by_device.entry(total.device).or_insert(0) += total.usage.input_bytes - old;
    }
    let Some(bytes) = by_function.into_values().max().filter(|&bytes| bytes > 0) else {
        return String::new();
    };
    let (on_gpu, all) =
        (by_device.get("gpu").copied().unwrap_or(0), by_device.values().sum::<u64>());
    let device = match on_gpu * 100 / all {
        0 => "cpu".into(),
        100 => "gpu".into(),
        share => format!("gpu {share}%"),
    };
    let rate = (bytes as f64 / elapsed.as_secs_f64()) as u64;
    format!("{}, {}/s, {device}", DecimalBytes(bytes), DecimalBytes(rate))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(function: &'static str, device: &'static str, megabytes: u64) -> Total {
        let mut total = Total { function, device, ..Total::default() };
        total.usage.input_bytes = megabytes * 1_000_000;
        total
    }

    #[test]
    fn the_line_counts_this_statement_and_each_byte_once() {
        let before = [total("entropy", "cpu", 500)];
        let now = [
            total("entropy", "cpu", 510),
            total("entropy", "gpu", 30),
            total("byte_stats", "gpu", 40),
        ];
        assert_eq!(message(&before, &now, Duration::from_secs(2)), "40.00 MB, 20.00 MB/s, gpu 87%");
        assert_eq!(message(&before, &before, Duration::from_secs(2)), "");
    }
}
