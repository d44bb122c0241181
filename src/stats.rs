use std::collections::BTreeMap;

use bytefusion_kernels::Usage;
use parking_lot::Mutex;

/// A session's running totals, by function and device.
#[derive(Debug, Default)]
pub(crate) struct Stats(Mutex<BTreeMap<(&'static str, &'static str), Total>>);

/// What one function has done on one device.
#[derive(Debug, Default, Clone, Copy)]
pub struct Total {
    /// Its name in SQL.
    pub function: &'static str,
    /// `cpu` or `gpu`.
    pub device: &'static str,
    /// One for each batch.
    pub calls: u64,
    /// Summed over the calls.
    pub usage: Usage,
}

impl Stats {
    /// A call that used both devices counts under each.
    pub fn record(&self, function: &'static str, [cpu, gpu]: [Usage; 2]) {
        for (device, usage) in [("cpu", cpu), ("gpu", gpu)] {
            if usage != Usage::default() {
                let mut totals = self.0.lock();
                let first = Total { function, device, ..Total::default() };
                let total = totals.entry((function, device)).or_insert(first);
                total.calls += 1;
                total.usage += usage;
            }
        }
    }

    pub fn has_run_on_gpu(&self, function: &'static str) -> bool {
        self.0.lock().contains_key(&(function, "gpu"))
    }

    pub fn totals(&self) -> Vec<Total> {
        self.0.lock().values().copied().collect()
    }
}
