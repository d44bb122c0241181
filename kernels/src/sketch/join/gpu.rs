use bytemuck::{Pod, Zeroable};

use super::Rule;
use super::deltas::{BUCKETS_PER_CHANGE, Family};
use crate::Result;
use crate::device::{Grid, Kernel, Module, WARP_LANES, Worker, cuda_constant};
use crate::join::{Candidates, DeviceRows, RunList, Window};
use crate::sketch::Measure;

pub(super) static MODULE: Module =
    Module { name: "sketch_join", ptx: include_str!("../../../ptx/sketch_join.ptx") };
static SUMMARIZE: Kernel = MODULE.kernel(c"sketch_summarize");
static SCREEN: Kernel = MODULE.kernel(c"sketch_screen");
static TRANSPOSE: Kernel = MODULE.kernel(c"sketch_transpose");
static CORRECT: Kernel = MODULE.kernel(c"sketch_correct");
static COLLECT: Kernel = MODULE.kernel(c"sketch_collect");
static VERIFY: Kernel = MODULE.kernel(c"sketch_verify");

const TILE_QUERIES: usize = cuda_constant(include_str!("sketch_join.cu"), "TILE_QUERIES");
const HELD_GROUPS: usize = cuda_constant(include_str!("sketch_join.cu"), "HELD_GROUPS");
const TILE_ROWS: usize = HELD_GROUPS * WARP_LANES;
const CORRECTED_QUERIES: usize = cuda_constant(include_str!("deltas.cuh"), "CORRECTED_QUERIES");

/// A larger family is shared among several warps, each of which counts against its base.
const MEMBERS_PER_WARP: usize = 256;

/// The eight planes of one byte of 32 buckets.
type Slice = [u32; 8];

/// `Test` in join.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Test {
    limits: u64,
    against: u32,
    wants_far: u32,
}

/// `Join` in join.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Join {
    sides: [DeviceRows; 2],
    test: Test,
    runs: RunList,
    near: u64,
}

/// `Summaries` in sketch_join.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summaries {
    slices: u64,
    rows: u64,
    count: u32,
    blank: u32,
    low_slices: u32,
    all_slices: u32,
}

/// `Family`, `Member` and `Change` in deltas.cuh.
#[derive(Default)]
struct Deltas {
    families: Vec<[u32; 3]>,
    members: Vec<[u32; 3]>,
    changes: Vec<[u16; 4]>,
}

impl Deltas {
    fn new(families: &[&Family]) -> Self {
        let mut all = Self::default();
        for family in families {
            let first = all.members.len();
            all.members.push([family.base, 0, 0]);
            for (row, changes) in &family.children {
                let start = all.changes.len() as u32;
                all.changes.extend(changes.iter().map(|of| [of.bucket, of.before, of.after, 0]));
                all.members.push([*row, start, all.changes.len() as u32]);
            }
            let end = all.members.len();
            let part = |start: usize| {
                [family.base, start as u32, end.min(start + MEMBERS_PER_WARP) as u32]
            };
            all.families.extend((first..end).step_by(MEMBERS_PER_WARP).map(part));
        }
        all
    }
}

/// The slices of low bytes in a summary, and all its slices.
fn slice_counts(rule: &Rule) -> (usize, usize) {
    let low = rule.buckets.div_ceil(32);
    (low, low + low.div_ceil(4))
}

/// All that [`scan`] allocates. Screening and correcting use the same memory in turn.
pub(super) fn scratch_bytes(rule: &Rule, queries: usize, rows: usize) -> usize {
    let summaries = queries.next_multiple_of(WARP_LANES) + rows.next_multiple_of(TILE_ROWS);
    let screening = summaries * slice_counts(rule).1 * size_of::<Slice>() + 4 * rows;
    let transposed = queries.next_multiple_of(CORRECTED_QUERIES) * rule.buckets * 2;
    let correcting = transposed + rows * (rule.buckets / BUCKETS_PER_CHANGE * 8 + 24);
    screening.max(correcting) + queries * rows.div_ceil(32) * 4 + size_of_val(&rule.limits[..])
}

fn test(worker: &Worker, rule: &Rule) -> Result<Test> {
    let against = match rule.measure {
        Measure::Jaccard | Measure::Equal => 0,
        Measure::Containment => 1,
        Measure::ReverseContainment => 2,
        Measure::Ani { .. } | Measure::Wkid => 3,
    };
    let limits = worker.upload(&rule.limits)?.address();
    Ok(Test { limits, against, wants_far: rule.wants_far.into() })
}

pub(super) fn scan(
    worker: &Worker,
    rule: &Rule,
    window: &Window,
    sides: [DeviceRows; 2],
    runs: RunList,
) -> Result<()> {
    let (families, singles) = rule.kinship.split(window, true)?;
    let words = sides[0].len() * sides[1].len().div_ceil(32);
    let near = worker.zeroed::<u32>(words)?.address();
    let join = Join { sides, test: test(worker, rule)?, runs, near };
    worker.with_scratch(|| screen(worker, rule, join, &singles))?;
    if !families.is_empty() {
        worker.with_scratch(|| correct(worker, rule, join, &Deltas::new(&families)))?;
    }
    // SAFETY: the kernel knows the number of words, and the list its room.
    unsafe { worker.launch(&COLLECT, Grid::new(words.div_ceil(WARP_LANES), WARP_LANES), (join,)) }
}

fn screen(worker: &Worker, rule: &Rule, join: Join, singles: &[u32]) -> Result<()> {
    let (low_slices, all_slices) = slice_counts(rule);
    let summarize = |side: usize, rows: u64, count: usize, tile: usize| {
        let padded = count.next_multiple_of(tile);
        let summaries = Summaries {
            slices: worker.allocate::<Slice>(padded * all_slices)?.address(),
            rows,
            count: count as u32,
            blank: side as u32,
            low_slices: low_slices as u32,
            all_slices: all_slices as u32,
        };
        let grid = Grid::new(padded / WARP_LANES * all_slices, WARP_LANES);
        // SAFETY: there is room for each slice, and the kernel reads no further than a row's end.
        unsafe { worker.launch(&SUMMARIZE, grid, (join.sides[side], summaries, padded as u32)) }
            .map(|()| summaries)
    };
    if singles.is_empty() {
        return Ok(());
    }
    let queries = join.sides[0].len();
    let ours = summarize(0, 0, queries, WARP_LANES)?;
    let theirs = summarize(1, worker.upload(singles)?.address(), singles.len(), TILE_ROWS)?;
    let tiles = queries.div_ceil(TILE_QUERIES) * singles.len().div_ceil(TILE_ROWS);
    // SAFETY: the summaries cover whole tiles, each pair has its bit, and each count its limit.
    unsafe { worker.launch(&SCREEN, Grid::new(tiles, WARP_LANES), (join, ours, theirs)) }
}

fn correct(worker: &Worker, rule: &Rule, join: Join, deltas: &Deltas) -> Result<()> {
    let tiles = join.sides[0].len().div_ceil(CORRECTED_QUERIES);
    let transposed = worker.allocate::<u16>(tiles * CORRECTED_QUERIES * rule.buckets)?.address();
    let tables = [
        transposed,
        worker.upload(&deltas.families)?.address(),
        worker.upload(&deltas.members)?.address(),
        worker.upload(&deltas.changes)?.address(),
        deltas.families.len() as u64,
    ];
    // SAFETY: families have 64 buckets or more, so the first grid is whole blocks with a warp for
    // every four buckets of a tile. The tables name only rows of the window and their buckets.
    unsafe {
        let grid = Grid::new(tiles * rule.buckets / 4, WARP_LANES);
        worker.launch(&TRANSPOSE, grid, (join.sides[0], transposed))?;
        worker.launch(
            &CORRECT,
            Grid::new(tiles * deltas.families.len(), WARP_LANES),
            (join, tables),
        )
    }
}

pub(super) fn verify(
    worker: &Worker,
    rule: &Rule,
    [queries, held]: [DeviceRows; 2],
    candidates: Candidates,
) -> Result<()> {
    let arguments = (queries, held, candidates, test(worker, rule)?);
    // SAFETY: the candidates are held rows, and each has room for its pair.
    unsafe { worker.launch(&VERIFY, Grid::new(queries.len(), WARP_LANES), arguments) }
}
