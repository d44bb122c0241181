use bytemuck::{Pod, Zeroable};

use super::Rule;
use crate::device::{DeviceColumn, Grid, Kernel, Module, WARP_LANES, Worker, cuda_constant};
use crate::join::RunList;
use crate::{Error, Result};

pub(super) static MODULE: Module =
    Module { name: "hamming_join", ptx: include_str!("../../../ptx/hamming_join.ptx") };
static TRANSPOSE: Kernel = MODULE.kernel(c"hamming_transpose");
static JOIN: Kernel = MODULE.kernel(c"hamming_join");

const TILE_ROWS: usize = cuda_constant(include_str!("hamming_join.cu"), "TILE_ROWS");

/// `Join` in hamming_join.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    left: u64,
    right: u64,
    runs: RunList,
    planes: u64,
    limit: i32,
    wants_far: u32,
}

/// The words of this many rows, with those of the blank ones that fill the last tile.
pub(super) fn tiled_words(rule: &Rule, rows: usize) -> usize {
    rows.next_multiple_of(TILE_ROWS) * rule.words()
}

/// Appends the matches to `runs`.
pub(super) fn find(
    worker: &Worker,
    rule: &Rule,
    [left, right]: [&DeviceColumn; 2],
    runs: RunList,
) -> Result<()> {
    if i32::try_from(8 * rule.bytes).is_err() {
        return Err(Error::Gpu("a join there takes values of less than 256 MiB".into()));
    }
    let transpose = |column: &DeviceColumn| {
        let words = tiled_words(rule, column.rows());
        let tiles = worker.allocate::<u64>(words)?.address();
        let arguments = (column.layout(), rule.words() as u64, tiles);
        // SAFETY: the threads, in whole blocks, are as many as the words, and each reads its own
        // row no further than the column's padding.
        unsafe { worker.launch(&TRANSPOSE, Grid::new(words / WARP_LANES, WARP_LANES), arguments) }
            .map(|()| tiles)
    };
    let arguments = Arguments {
        left: transpose(left)?,
        right: transpose(right)?,
        runs,
        planes: 2 * rule.words() as u64,
        limit: rule.limit as i32,
        wants_far: rule.wants_far.into(),
    };
    let warps = left.rows().div_ceil(TILE_ROWS) * right.rows().div_ceil(TILE_ROWS);
    let arguments = (left.layout(), right.layout(), arguments);
    // SAFETY: both sides are whole tiles, and each run that can occur has room.
    unsafe { worker.launch(&JOIN, Grid::new(warps, WARP_LANES), arguments) }
}
