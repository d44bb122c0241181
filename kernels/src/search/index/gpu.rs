use bytemuck::{Pod, Zeroable};

use super::{Index, Probe, SOURCE, Shape};
use crate::device::{Grid, Kernel, Module, Worker, cuda_constant};
use crate::join::{Candidates, DeviceRows, Pair, Tolerance};
use crate::search::Want;
use crate::search::costs::Costs;
use crate::search::shelf::Query;
use crate::{Error, Result};

pub(in crate::search) static MODULE: Module =
    Module { name: "search", ptx: include_str!("../../../ptx/search.ptx") };
static LOOK_UP: Kernel = MODULE.kernel(c"search_look_up");

pub(in crate::search) const WINDOW_ROWS: usize = cuda_constant(SOURCE, "WINDOW_ROWS");

/// About as many as the largest GPU runs at once.
const MAX_BLOCKS: usize = 1024;

/// The cursors of all blocks take no more, unless those of one do.
const CURSOR_BYTES: usize = 32 << 20;

/// These and `Arguments` are mirrored in search.cu.
type Cursor = [u32; 4];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    range: [u32; 2],
    tolerance: Tolerance,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Outcome {
    pub start: u32,
    pub candidates: u32,
    pub is_declined: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    queries: DeviceRows,
    table: u64,
    requests: u64,
    cursors: u64,
    outcomes: u64,
    shape: Shape,
    costs: Costs,
    may_decline: u32,
    wants_all: u32,
}

fn blocks(index: &Index, queries: usize) -> usize {
    let each = index.banding().count as usize * size_of::<Cursor>();
    (CURSOR_BYTES / each).clamp(1, MAX_BLOCKS).min(queries)
}

/// All that [`look_up`] allocates, apart from the metric's own tables.
pub(super) fn scratch_bytes(index: &Index, queries: usize, room: usize) -> usize {
    let each = size_of::<Request>() + size_of::<Outcome>() + 4 + room * (4 + size_of::<Pair>());
    queries * each
        + 4
        + blocks(index, queries) * index.banding().count as usize * size_of::<Cursor>()
}

/// Finds up to `room` candidates for each query, and the matches among them.
pub(super) fn look_up(
    worker: &Worker,
    Probe { visit, index, table, may_decline }: &Probe,
    values: DeviceRows,
    queries: &[&mut Query],
    room: usize,
) -> Result<(Vec<Outcome>, Vec<Pair>)> {
    let (table, held) = table.zip(visit.on_gpu).ok_or(Error::NoRoom)?;
    let request = |query: &&mut Query| Request {
        range: [query.range.start, query.range.end],
        tolerance: visit.comparison.tolerance(index.banding(), query.value),
    };
    let (count, blocks) = (queries.len(), blocks(index, queries.len()));
    let outcomes = worker.allocate::<Outcome>(count)?;
    let (pairs, pair_count) = (worker.allocate::<Pair>(count * room)?, worker.zeroed::<u32>(1)?);
    let candidates = Candidates {
        rows: worker.allocate::<u32>(count * room)?.address(),
        lengths: worker.allocate::<u32>(count)?.address(),
        pairs: pairs.address(),
        pair_count: pair_count.address(),
        room: room as u64,
    };
    let arguments = Arguments {
        queries: values,
        table,
        requests: worker.upload(&queries.iter().map(request).collect::<Vec<_>>())?.address(),
        cursors: worker.allocate::<Cursor>(blocks * index.banding().count as usize)?.address(),
        outcomes: outcomes.address(),
        shape: index.shape,
        costs: visit.costs[1],
        may_decline: (*may_decline).into(),
        wants_all: (visit.want == Want::All).into(),
    };
    // SAFETY: the table has this shape, the queries have its bands, each block has their cursors, and
    // each query its room.
    unsafe { worker.launch(&LOOK_UP, Grid::of_blocks(blocks), (arguments, candidates)) }?;
    worker.wait_for_slow_kernels()?;
    visit.comparison.verify_on_gpu(worker, [values, held], candidates)?;
    let found = worker.fetch(&pair_count)?[0] as usize;
    Ok((worker.fetch(&outcomes)?, worker.fetch(&pairs.first(found))?))
}
