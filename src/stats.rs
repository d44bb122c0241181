use std::collections::BTreeMap;

use bytefusion_kernels::Usage;
use parking_lot::Mutex;

/// A session's running totals, by function and device.
#[derive(Debug, Default)]
pub(crate) struct Stats(Mutex<BTreeMap<(&'static str, &'static str), Total>>);

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Total {
    pub function: &'static str,
    pub device: &'static str,
    pub calls: u64,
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

    pub fn totals(&self) -> Vec<Total> {
        self.0.lock().values().copied().collect()
    }
}
