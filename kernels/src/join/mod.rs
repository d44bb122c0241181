//! What a metric gives the search for similar values: its test of a pair, its all-pairs kernels, and
//! the ways in which its values can be indexed.

mod bands;
mod rows;
mod runs;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

pub(crate) use bands::{Banding, Tolerance};
pub(crate) use rows::{DeviceRows, LINE_BYTES, Rows, prefetch};
pub(crate) use runs::{Candidates, Run, RunList};

use crate::Result;
use crate::device::{Gpu, Module, Worker};

/// Held rows are compared with all queries in blocks of this many.
pub(crate) const BLOCK_ROWS: usize = 8192;

/// The values of a measure that make a pair a match.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Threshold {
    /// `>`
    Above(f64),
    /// `>=`
    AtLeast(f64),
    /// `<`
    Below(f64),
    /// `<=`
    AtMost(f64),
}

impl Threshold {
    pub(crate) fn admits(self, value: f64) -> bool {
        match self {
            Self::Above(bound) => value > bound,
            Self::AtLeast(bound) => value >= bound,
            Self::Below(bound) => value < bound,
            Self::AtMost(bound) => value <= bound,
        }
    }

    /// Whether it is `<` or `<=`.
    pub fn wants_low_values(self) -> bool {
        matches!(self, Self::Below(_) | Self::AtMost(_))
    }
}

/// How matches are found. They are the same with each, so only tests and benchmarks choose.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Method {
    /// By the estimated costs.
    #[default]
    Cheapest,
    /// With the index of this number, modulo those that there are, wherever it can be used.
    Index(usize),
    /// All pairs, without reference deltas.
    Screening,
    /// All pairs, with reference deltas for every family.
    Deltas,
}

/// A query and a held row that match. Mirrored in runs.cuh.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pair {
    /// Its row among the queries.
    pub query: u32,
    /// The held row.
    pub row: u32,
    /// What the metric counted, or [`Self::UNCOUNTED`].
    pub(crate) counts: [u32; 3],
}

impl Pair {
    pub(crate) const UNCOUNTED: [u32; 3] = [u32::MAX; 3];
}

/// Nanoseconds a pair, on one core or on a whole GPU.
#[derive(Clone, Copy)]
pub(crate) struct PairCosts {
    /// Among all pairs of a block.
    pub scanned: f32,
    /// By itself, with the held value far from the cache.
    pub verified: f32,
}

/// Some consecutive held rows.
pub(crate) struct Window<'a> {
    pub rows: Rows<'a>,
    /// The number of the block, if it is one whole block.
    pub block: Option<usize>,
    /// How many queries it is about to meet.
    pub queries: usize,
}

/// Compares queries with some rows of one [`Window`]. It may give matches beside those rows too.
pub(crate) type Scanner<'a> = Box<dyn Fn(&[&[u8]], Range<usize>, &mut Vec<Run>) + 'a>;

/// A metric with its threshold, for values of one shape. All that it gets has been checked for that.
pub(crate) trait Comparison: Send + Sync {
    fn costs(&self, is_gpu: bool) -> PairCosts;

    /// The ways to cut a value such that a match shares some bands, those with the fewest first.
    fn bandings(&self) -> Vec<Banding>;

    fn tolerance(&self, banding: &Banding, query: &[u8]) -> Tolerance;

    fn count(&self, query: &[u8], held: &[u8]) -> [u32; 3];

    /// Appends those of `candidates` that match the query of this number.
    fn verify(&self, query: (u32, &[u8]), held: Rows, candidates: &[u32], pairs: &mut Vec<Pair>);

    fn scanner<'a>(&'a self, window: Window<'a>) -> Result<Scanner<'a>>;

    /// All that its kernels need.
    fn modules(&self, gpu: &Gpu) -> Vec<&'static Module>;

    /// The most rows in a window on the GPU, a multiple of [`BLOCK_ROWS`].
    fn gpu_window_rows(&self) -> usize;

    /// All that `scan_on_gpu` allocates.
    fn scratch_bytes(&self, queries: usize, rows: usize) -> usize;

    /// Launches kernels that append the matches of the queries among the window's rows to `runs`.
    fn scan_on_gpu(
        &self,
        worker: &Worker,
        window: Window,
        sides: [DeviceRows; 2],
        runs: RunList,
    ) -> Result<()>;

    /// Launches a kernel that does [`Self::verify`] for each query.
    fn verify_on_gpu(
        &self,
        worker: &Worker,
        sides: [DeviceRows; 2],
        candidates: Candidates,
    ) -> Result<()>;
}
