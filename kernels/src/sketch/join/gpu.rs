use bytemuck::{Pod, Zeroable};

use super::Rule;
use crate::Result;
use crate::device::{DeviceColumn, Grid, Kernel, Module, WARP_LANES, Worker, cuda_constant};
use crate::join::RunList;
use crate::sketch::Measure;

pub(super) static MODULE: Module =
    Module { name: "sketch_join", ptx: include_str!("../../../ptx/sketch_join.ptx") };
static SUMMARIZE: Kernel = MODULE.kernel(c"sketch_summarize");
static JOIN: Kernel = MODULE.kernel(c"sketch_join");

const LEFT_ROWS: usize = cuda_constant(include_str!("sketch_join.cu"), "LEFT_ROWS");
const RIGHT_GROUPS: usize = cuda_constant(include_str!("sketch_join.cu"), "RIGHT_GROUPS");

/// The eight planes of one byte of 32 buckets.
type Slice = [u32; 8];

/// `Join` in sketch_join.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    left: u64,
    right: u64,
    limits: u64,
    runs: RunList,
    low_slices: u32,
    slices: u32,
    against: u32,
    wants_far: u32,
}

/// The slices of low bytes in a summary, and all its slices.
fn slice_counts(rule: &Rule) -> (usize, usize) {
    let low = rule.buckets.div_ceil(32);
    (low, low + low.div_ceil(4))
}

/// How many summaries each side has, with the blank ones that fill its last tile.
fn padded(left_rows: usize, right_rows: usize) -> [usize; 2] {
    [left_rows.next_multiple_of(WARP_LANES), right_rows.next_multiple_of(RIGHT_GROUPS * WARP_LANES)]
}

/// All that [`find`] allocates.
pub(super) fn scratch_bytes(rule: &Rule, left_rows: usize, right_rows: usize) -> usize {
    let summaries: usize = padded(left_rows, right_rows).iter().sum();
    summaries * slice_counts(rule).1 * size_of::<Slice>() + size_of_val(&rule.limits[..])
}

/// Appends the matches to `runs`.
///
/// # Safety
/// Each row of both columns is empty or a whole sketch with the rule's number of buckets.
pub(super) unsafe fn find(
    worker: &Worker,
    rule: &Rule,
    [left, right]: [&DeviceColumn; 2],
    runs: RunList,
) -> Result<()> {
    let (low_slices, slices) = slice_counts(rule);
    let [left_rows, right_rows] = padded(left.rows(), right.rows());
    let summarize = |column: &DeviceColumn, rows: usize, blank: u32| {
        let summaries = worker.allocate::<Slice>(rows * slices)?.address();
        let shape = [rows as u32, low_slices as u32, slices as u32, blank];
        let grid = Grid::new(rows / WARP_LANES * slices, WARP_LANES);
        // SAFETY: there is room for each slice, and the kernel reads no further than a row's end.
        unsafe { worker.launch(&SUMMARIZE, grid, (column.layout(), shape, summaries)) }
            .map(|()| summaries)
    };
    let arguments = Arguments {
        limits: worker.upload(&rule.limits)?.address(),
        left: summarize(left, left_rows, 0)?,
        right: summarize(right, right_rows, 1)?,
        runs,
        low_slices: low_slices as u32,
        slices: slices as u32,
        against: match rule.measure {
            Measure::Jaccard => 0,
            Measure::Containment => 1,
            Measure::ReverseContainment => 2,
            Measure::Ani { .. } => 3,
        },
        wants_far: rule.wants_far.into(),
    };
    let tiles = left.rows().div_ceil(LEFT_ROWS) * (right_rows / (RIGHT_GROUPS * WARP_LANES));
    // SAFETY: the summaries cover whole tiles, each run that can occur has room, there is a limit
    // for each count, and the caller vouches for the sketches.
    unsafe {
        worker.launch(
            &JOIN,
            Grid::new(tiles, WARP_LANES),
            (left.layout(), right.layout(), arguments),
        )
    }
}
