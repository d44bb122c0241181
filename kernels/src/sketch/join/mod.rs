//! A threshold on a measure of sketches, as the search needs it.
//!
//! A measure depends on two counts: the equal buckets, and the unequal ones that count against
//! them. So the threshold becomes a table of the most that may count against each number of equal
//! buckets, and the devices need no floating point.
//!
//! The table also says what a match has in common with a query. Any measure needs some equal buckets.
//! Jaccard allows only so many to differ, so it can have bands of several buckets, which hardly ever
//! agree by chance.
//!
//! Of all pairs, most are settled from *summaries*, at about a third of the work of comparing them:
//!
//! - Registers that are equal have equal low bytes, so counting those gives at least the equal
//!   buckets.
//! - A lower high byte means a lower register, so counting those in a quarter of the buckets gives
//!   at most the lower ones, and likewise the higher ones.
//!
//! A pair that is not near even with these counts cannot be near. The others are compared in full.

mod cpu;
mod deltas;
mod gpu;
mod lines;

use super::cpu::{compare, filled_buckets};
use super::format::HEADER_BYTES;
use super::measures::Counts;
use super::{Measure, Parameters};
use crate::Result;
use crate::device::{Gpu, Module, Worker};
use crate::join::{
    BLOCK_ROWS, Banding, Candidates, Comparison, DeviceRows, Method, Pair, PairCosts, Rows,
    RunList, Scanner, Threshold, Tolerance, Window,
};
use deltas::Kinship;

/// The buckets in a band, of each index that Jaccard can have.
const BAND_WIDTHS: [u32; 6] = [32, 16, 8, 4, 2, 1];

/// Whether both are whole sketches with the same parameters, or neither is.
pub(crate) fn are_alike(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.first_chunk::<HEADER_BYTES>() == b.first_chunk()
}

pub(crate) fn check(query: &[u8], held: &[u8]) -> Result<()> {
    Parameters::of(held)?.check(query)
}

/// A threshold in terms of counts. A pair is *near* if its measure is on the threshold's high side.
pub(crate) struct Rule {
    buckets: usize,
    measure: Measure,
    /// For each number of equal buckets, a pair is near if fewer than this count against them. It
    /// never falls.
    limits: Vec<u32>,
    /// Whether the matches are the pairs that are not near.
    wants_far: bool,
    kinship: Kinship,
}

impl Rule {
    /// For `rows` held sketches that are like this one.
    pub fn new(
        (sketch, rows): (&[u8], usize),
        measure: Measure,
        threshold: Threshold,
        method: Method,
    ) -> Result<Self> {
        let parameters = Parameters::of(sketch)?;
        let (buckets, wants_far) = (parameters.buckets() as u32, threshold.wants_low_values());
        let is_near = |equal, against| {
            threshold.admits(measure.value(equal, against, parameters.k)) != wants_far
        };
        let mut limit = 0;
        let limits = (0..=buckets).map(|equal| {
            while limit <= buckets && is_near(equal, limit) {
                limit += 1;
            }
            limit
        });
        let (limits, kinship) = (limits.collect(), Kinship::new(rows, method));
        Ok(Self { buckets: buckets as usize, measure, limits, wants_far, kinship })
    }

    #[inline]
    fn is_near(&self, counts: Counts) -> bool {
        self.measure.against(counts.lower, counts.higher) < self.limits[counts.equal as usize]
    }

    /// In buckets, for a query of which this many are not empty.
    fn bucket_tolerance(&self, filled: u32) -> Tolerance {
        let (buckets, is_jaccard) = (self.buckets as u32, self.measure == Measure::Jaccard);
        // Under Jaccard, each filled bucket that is not equal counts against the others.
        let is_too_few =
            |equal| self.limits[equal as usize] <= u32::from(is_jaccard) * (filled - equal);
        let least_shared = first_not(0..filled + 1, is_too_few);
        if least_shared > filled {
            return Tolerance::NONE;
        }
        // More equal buckets allow more to differ, until there are no more buckets.
        let differing = |equal: u32| (self.limits[equal as usize] - 1).min(buckets - equal);
        let full = first_not(least_shared..filled, |equal| differing(equal) < buckets - equal);
        let most = differing(full).max(differing(full.saturating_sub(1).max(least_shared)));
        Tolerance { least_shared, most_differing: if is_jaccard { most } else { buckets } }
    }
}

/// The first number for which `holds` is false, or the range's end. It is false from there on.
fn first_not(mut range: std::ops::Range<u32>, holds: impl Fn(u32) -> bool) -> u32 {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if holds(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}

impl Comparison for Rule {
    fn costs(&self, is_gpu: bool) -> PairCosts {
        let buckets = self.buckets as f32;
        match is_gpu {
            true => PairCosts { scanned: 0.002 + 4e-5 * buckets, verified: 0.2 + 0.001 * buckets },
            false => PairCosts { scanned: 3.0 + 0.02 * buckets, verified: 30.0 + 0.12 * buckets },
        }
    }

    fn bandings(&self) -> Vec<Banding> {
        let buckets = self.buckets as u32;
        let differing = self.bucket_tolerance(buckets).most_differing;
        let needs_equal = !self.wants_far && self.limits[0] == 0;
        let fits = |&width: &u32| needs_equal && (width == 1 || buckets / width > differing);
        let banding = |width| Banding {
            first_bit: 8 * HEADER_BYTES as u32,
            bits: width * u16::BITS,
            count: buckets / width,
            skips_zero: 1,
        };
        BAND_WIDTHS.into_iter().filter(fits).map(banding).collect()
    }

    fn tolerance(&self, banding: &Banding, query: &[u8]) -> Tolerance {
        let tolerance = self.bucket_tolerance(filled_buckets(query));
        match banding.bits > u16::BITS && tolerance.least_shared <= self.buckets as u32 {
            true => Tolerance { least_shared: 0, ..tolerance },
            false => tolerance,
        }
    }

    fn count(&self, query: &[u8], held: &[u8]) -> [u32; 3] {
        bytemuck::cast(compare(query, held))
    }

    fn verify(&self, query: (u32, &[u8]), held: Rows, candidates: &[u32], pairs: &mut Vec<Pair>) {
        let (query, ours) = query;
        held.visit(candidates, |row, theirs| {
            let counts = compare(ours, theirs);
            if self.is_near(counts) != self.wants_far {
                pairs.push(Pair { query, row, counts: bytemuck::cast(counts) });
            }
        });
    }

    fn scanner<'a>(&'a self, window: Window<'a>) -> Result<Scanner<'a>> {
        let block = cpu::Block::new(self, window)?;
        Ok(Box::new(move |queries, rows, runs| block.find(queries, rows, runs)))
    }

    fn modules(&self, _: &Gpu) -> Vec<&'static Module> {
        vec![&gpu::MODULE]
    }

    fn gpu_window_rows(&self) -> usize {
        BLOCK_ROWS
    }

    fn scratch_bytes(&self, queries: usize, rows: usize) -> usize {
        gpu::scratch_bytes(self, queries, rows)
    }

    fn scan_on_gpu(
        &self,
        worker: &Worker,
        window: Window,
        sides: [DeviceRows; 2],
        runs: RunList,
    ) -> Result<()> {
        gpu::scan(worker, self, &window, sides, runs)
    }

    fn verify_on_gpu(
        &self,
        worker: &Worker,
        sides: [DeviceRows; 2],
        candidates: Candidates,
    ) -> Result<()> {
        gpu::verify(worker, self, sides, candidates)
    }
}
