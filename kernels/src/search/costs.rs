//! What each way of searching is expected to take, in nanoseconds of one core or of a whole GPU.
//!
//! How long an index's lists are depends on the values, so a small index of some rows is tried first.

use bytemuck::{Pod, Zeroable};
use twox_hash::XxHash64;

use super::host::Host;
use super::index::{Index, Lists, WINDOW_ROWS};
use crate::Result;
use crate::join::{Banding, Comparison, PairCosts, Rows};

/// Listing one band of one row, on a core.
const ENTRY_COST: f32 = 8.0;

/// The trial has this share of the rows, within these bounds.
const ROWS_PER_SAMPLE: usize = 64;
const SAMPLE_ROWS: (usize, usize) = (256, 1 << 15);

/// It is tried with this many of the queries, and as many held rows.
const SAMPLE_QUERIES: usize = 32;

/// Mirrored in search.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Costs {
    pub scanned: f32,
    verified: f32,
    /// Finding one list, reading one entry, and counting one window of rows.
    lookup: f32,
    step: f32,
    window: f32,
    /// A nanosecond of the host's work that is shared among its threads.
    host: f32,
}

impl Costs {
    pub fn new(comparison: &dyn Comparison, is_gpu: bool, threads: usize) -> Self {
        let PairCosts { scanned, verified } = comparison.costs(is_gpu);
        match is_gpu {
            true => Self {
                scanned,
                verified,
                lookup: 0.15,
                step: 0.02,
                window: 3.0,
                host: 1.0 / threads as f32,
            },
            false => Self { scanned, verified, lookup: 25.0, step: 1.5, window: 0.0, host: 1.0 },
        }
    }

    /// Reading lists of `steps` entries among `rows`, and comparing the rows that chance puts in
    /// `needed` of them.
    pub fn of_lists(&self, steps: f32, needed: u32, rows: f32) -> f32 {
        let mean = steps / rows;
        let share = (mean * (2.0 * mean / needed as f32).powi(needed as i32 - 1)).min(1.0);
        let windows = steps.min(1.0 + rows / WINDOW_ROWS as f32);
        steps * self.step + share * rows * self.verified + windows * self.window
    }

    pub fn of_building(&self, bands: u32, rows: usize) -> f32 {
        bands as f32 * rows as f32 * ENTRY_COST * self.host
    }

    /// What [`Forecast::all`] takes.
    pub fn of_forecasts(&self, bandings: &[Banding], rows: usize) -> f32 {
        let bands = bandings.iter().map(|banding| banding.count).sum();
        self.of_building(bands, sample_rows(rows)) + (2 * SAMPLE_QUERIES * 20) as f32 * bands as f32
    }
}

fn sample_rows(rows: usize) -> usize {
    (rows / ROWS_PER_SAMPLE).clamp(SAMPLE_ROWS.0, SAMPLE_ROWS.1).min(rows)
}

/// What an index would do for typical queries.
pub(super) struct Forecast {
    pub banding: Banding,
    rows: f32,
    /// The entries that each would read and the lists that a match needs, unless it cannot use them.
    queries: Vec<Option<(f32, u32)>>,
}

/// The cost of a query in an index.
#[derive(Clone, Copy)]
pub(super) struct Price {
    per_query: f32,
    per_row: f32,
}

impl Price {
    /// For queries whose ranges have this many rows in all.
    pub fn of(self, queries: f32, rows: f32) -> f32 {
        queries * self.per_query + rows * self.per_row
    }
}

impl Forecast {
    pub fn all(
        comparison: &dyn Comparison,
        bandings: &[Banding],
        held: Rows,
        queries: &[&[u8]],
        host: &dyn Host,
    ) -> Result<Vec<Self>> {
        let (rows, sampled) = (held.len(), sample_rows(held.len()));
        let stride = rows / sampled;
        // Rows at even steps would meet any period in the data, and the given queries themselves.
        let chosen = |index: usize, salt: u64| {
            let hash = XxHash64::oneshot(salt, &index.to_le_bytes());
            held.get(index * stride + hash as usize % stride)
        };
        let others =
            (0..sampled).step_by(sampled.div_ceil(SAMPLE_QUERIES)).map(|index| chosen(index, 1));
        let given = queries.iter().copied().step_by(queries.len().div_ceil(SAMPLE_QUERIES));
        let queries: Vec<_> = given.chain(others).collect();

        let sample: Vec<_> = (0..sampled).map(|index| chosen(index, 0)).collect();
        let forecast = |&banding: &Banding| {
            let index = Index::build(banding, sampled, &|row| sample[row], host)?;
            let mut lists = Lists::default();
            let query = |query: &&[u8]| {
                let tolerance = comparison.tolerance(&banding, query);
                let needed = lists.look_up(&index, query, tolerance, &(0..sampled as u32))?;
                Some((lists.steps() as f32 * rows as f32 / sampled as f32, needed))
            };
            Ok(Self { banding, rows: rows as f32, queries: queries.iter().map(query).collect() })
        };
        bandings.iter().map(forecast).collect()
    }

    pub fn price(&self, costs: &Costs) -> Price {
        let of_query = |query: &Option<(f32, u32)>| {
            let of_lists = query.map(|(steps, needed)| costs.of_lists(steps, needed, self.rows));
            of_lists.map_or(costs.scanned, |cost| costs.scanned.min(cost / self.rows))
        };
        Price {
            per_query: self.banding.count as f32 * costs.lookup + costs.window,
            per_row: self.queries.iter().map(of_query).sum::<f32>() / self.queries.len() as f32,
        }
    }
}
