//! A threshold on the Hamming distance, as the search needs it.
//!
//! Values that differ in at most `r` bits agree in one of any `r + 1` bands. For all pairs, both
//! devices store the same word of many rows side by side, so that no sum crosses lanes and a
//! comparison yields the mask of a whole run.

mod cpu;
mod gpu;

use super::operands::unequal;
use super::rows::distance;
use crate::Result;
use crate::device::{Gpu, Module, Worker};
use crate::join::{
    BLOCK_ROWS, Banding, Candidates, Comparison, DeviceRows, Pair, PairCosts, Rows, RunList,
    Scanner, Threshold, Tolerance, Window,
};

/// Narrower bands are shared by too many rows.
const MIN_BAND_BITS: u64 = 4;

/// A window on the GPU holds about this much.
const WINDOW_BYTES: usize = 16 << 20;

/// A threshold in whole bits, for values of one length.
pub(crate) struct Rule {
    bytes: usize,
    /// A pair is *near* if it differs in fewer bits than this.
    limit: u64,
    /// Whether the matches are the pairs that are not near.
    wants_far: bool,
}

pub(crate) fn check(query: &[u8], held: &[u8]) -> Result<()> {
    if query.len() == held.len() { Ok(()) } else { Err(unequal(query, held)) }
}

#[inline(always)]
fn counts_of(distance: u64) -> [u32; 3] {
    [distance as u32, (distance >> 32) as u32, 0]
}

pub(crate) fn distance_of([low, high, _]: [u32; 3]) -> i64 {
    i64::from(low) | i64::from(high) << 32
}

impl Rule {
    pub fn new(bytes: usize, threshold: Threshold) -> Self {
        let wants_far = !threshold.wants_low_values();
        let (mut limit, mut most) = (0, 8 * bytes as u64 + 1);
        while limit < most {
            let middle = u64::midpoint(limit, most);
            match threshold.admits(middle as f64) != wants_far {
                true => limit = middle + 1,
                false => most = middle,
            }
        }
        Self { bytes, limit, wants_far }
    }

    /// The 64-bit words of a value. The last is filled with zeros.
    fn words(&self) -> usize {
        self.bytes.div_ceil(8)
    }
}

impl Comparison for Rule {
    fn costs(&self, is_gpu: bool) -> PairCosts {
        let (words, steps) = (self.words() as f32, self.bytes.div_ceil(32) as f32);
        match is_gpu {
            true => PairCosts { scanned: 0.00025 * steps, verified: 0.1 + 0.02 * words },
            false => PairCosts { scanned: 0.1 + 0.12 * words, verified: 5.0 + words },
        }
    }

    /// With bands to spare, a query can pass over those that many rows have.
    fn bandings(&self) -> Vec<Banding> {
        let Ok(bits) = u32::try_from(8 * self.bytes) else { return Vec::new() };
        let fits = |&count: &u64| self.limit > 0 && count * MIN_BAND_BITS <= bits.into();
        let counts = [self.limit, self.limit + 1, 2 * self.limit + 2].into_iter();
        (counts.filter(|count| !self.wants_far && fits(count)).map(|count| count as u32))
            .map(|count| Banding { first_bit: 0, bits: bits / count, count, skips_zero: 0 })
            .collect()
    }

    fn tolerance(&self, _: &Banding, _: &[u8]) -> Tolerance {
        Tolerance { least_shared: 0, most_differing: self.limit as u32 - 1 }
    }

    fn count(&self, query: &[u8], held: &[u8]) -> [u32; 3] {
        counts_of(distance(query, held))
    }

    fn verify(&self, query: (u32, &[u8]), held: Rows, candidates: &[u32], pairs: &mut Vec<Pair>) {
        cpu::verify(self, query, held, candidates, pairs);
    }

    fn scanner<'a>(&'a self, window: Window<'a>) -> Result<Scanner<'a>> {
        let block = cpu::Block::new(self, window);
        Ok(Box::new(move |queries, rows, runs| block.find(queries, rows, runs)))
    }

    fn modules(&self, gpu: &Gpu) -> Vec<&'static Module> {
        let tensor = gpu::uses_tensor_cores(self, gpu).then_some(&gpu::TENSOR_MODULE);
        tensor.into_iter().chain([&gpu::MODULE]).collect()
    }

    fn gpu_window_rows(&self) -> usize {
        (WINDOW_BYTES / self.bytes.next_multiple_of(32))
            .next_multiple_of(BLOCK_ROWS)
            .max(BLOCK_ROWS)
    }

    fn scratch_bytes(&self, queries: usize, rows: usize) -> usize {
        gpu::prepared_bytes(self, queries) + gpu::prepared_bytes(self, rows)
    }

    fn scan_on_gpu(
        &self,
        worker: &Worker,
        _: Window,
        sides: [DeviceRows; 2],
        runs: RunList,
    ) -> Result<()> {
        gpu::scan(worker, self, sides, runs)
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
