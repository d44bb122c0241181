use bytemuck::{Pod, Zeroable};

use super::Rule;
use crate::Result;
use crate::device::{Gpu, Grid, Kernel, Module, WARP_LANES, Worker, cuda_constant};
use crate::join::{Candidates, DeviceRows, RunList};

pub(super) static MODULE: Module =
    Module { name: "hamming_join", ptx: include_str!("../../../ptx/hamming_join.ptx") };
static TRANSPOSE: Kernel = MODULE.kernel(c"hamming_transpose");
static JOIN: Kernel = MODULE.kernel(c"hamming_join");
static VERIFY: Kernel = MODULE.kernel(c"hamming_verify");

pub(super) static TENSOR_MODULE: Module =
    Module { name: "hamming_tensor", ptx: include_str!("../../../ptx/hamming_tensor.ptx") };
static FRAGMENTS: Kernel = TENSOR_MODULE.kernel(c"hamming_fragments");
static MULTIPLY: Kernel = TENSOR_MODULE.kernel(c"hamming_multiply");

const TILE_ROWS: usize = cuda_constant(include_str!("hamming_join.cu"), "TILE_ROWS");

const TENSOR_SOURCE: &str = include_str!("hamming_tensor.cu");
const LEAST_CAPABILITY: usize = cuda_constant(TENSOR_SOURCE, "LEAST_CAPABILITY");
const GROUP_ROWS: usize = cuda_constant(TENSOR_SOURCE, "GROUP_ROWS");
const STEP_BYTES: usize = cuda_constant(TENSOR_SOURCE, "STEP_BYTES");
const TILE_QUERIES: usize = cuda_constant(TENSOR_SOURCE, "TILE_QUERIES");
const STRIP_ROWS: usize = cuda_constant(TENSOR_SOURCE, "STRIP_ROWS");

/// From this capability on, products of single bits are emulated.
const EMULATING_CAPABILITY: usize = 100;

/// `Join` in both files.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    /// Of the queries and of the held rows.
    prepared: [u64; 2],
    ones: [u64; 2],
    runs: RunList,
    /// Planes, or steps of the tensor cores.
    length: u64,
    limit: i32,
    wants_far: u32,
}

/// Their kernel is quick only where few pairs match.
pub(super) fn uses_tensor_cores(rule: &Rule, gpu: &Gpu) -> bool {
    (LEAST_CAPABILITY..EMULATING_CAPABILITY).contains(&gpu.capability()) && !rule.wants_far
}

/// Enough for either form of this many rows, with the blank ones that fill the last tile.
pub(super) fn prepared_bytes(rule: &Rule, rows: usize) -> usize {
    rows.next_multiple_of(TILE_ROWS) * (rule.bytes.next_multiple_of(STEP_BYTES) + size_of::<u32>())
}

pub(super) fn scan(
    worker: &Worker,
    rule: &Rule,
    sides: [DeviceRows; 2],
    runs: RunList,
) -> Result<()> {
    let mut join = Arguments {
        runs,
        limit: rule.limit as i32,
        wants_far: rule.wants_far.into(),
        ..Arguments::zeroed()
    };
    let [queries, rows] = sides.map(DeviceRows::len);
    let (kernel, warps) = if uses_tensor_cores(rule, worker.gpu()) {
        let steps = rule.bytes.div_ceil(STEP_BYTES);
        join.length = steps as u64;
        for (side, values) in sides.into_iter().enumerate() {
            let padded = values.len().next_multiple_of(TILE_ROWS);
            join.prepared[side] = worker.allocate::<u8>(padded * steps * STEP_BYTES)?.address();
            join.ones[side] = worker.allocate::<u32>(padded)?.address();
            let arguments = (values, steps as u32, join.prepared[side], join.ones[side]);
            // SAFETY: the warps, in whole blocks, are as many as the groups, and each reads its own
            // rows no further than their padding.
            unsafe {
                worker.launch(&FRAGMENTS, Grid::new(padded / GROUP_ROWS, WARP_LANES), arguments)
            }?;
        }
        (&MULTIPLY, queries.div_ceil(TILE_QUERIES) * rows.div_ceil(STRIP_ROWS))
    } else {
        join.length = 2 * rule.words() as u64;
        for (side, values) in sides.into_iter().enumerate() {
            let words = values.len().next_multiple_of(TILE_ROWS) * rule.words();
            join.prepared[side] = worker.allocate::<u64>(words)?.address();
            let arguments = (values, rule.words() as u64, join.prepared[side]);
            // SAFETY: the threads, in whole blocks, are as many as the words, and each reads its own
            // row no further than the padding.
            unsafe {
                worker.launch(&TRANSPOSE, Grid::new(words / WARP_LANES, WARP_LANES), arguments)
            }?;
        }
        (&JOIN, queries.div_ceil(TILE_ROWS) * rows.div_ceil(TILE_ROWS))
    };
    // SAFETY: both sides are whole tiles, and the list knows its room.
    unsafe { worker.launch(kernel, Grid::new(warps, WARP_LANES), (join,)) }
}

pub(super) fn verify(
    worker: &Worker,
    rule: &Rule,
    [queries, held]: [DeviceRows; 2],
    candidates: Candidates,
) -> Result<()> {
    let arguments = (queries, held, candidates, rule.limit as u32);
    // SAFETY: the candidates are held rows, and each has room for its pair.
    unsafe { worker.launch(&VERIFY, Grid::new(queries.len(), WARP_LANES), arguments) }
}
