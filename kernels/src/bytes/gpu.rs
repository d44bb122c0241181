use super::{BINS, Counts};
use crate::Result;
use crate::device::{
    DeviceBuffer, DeviceColumn, Grid, Kernel, Module, WARP_LANES, Worker, tile_count,
};

pub(crate) static MODULE: Module =
    Module { name: "bytes", ptx: include_str!("../../ptx/bytes.ptx") };
static ENTROPY_TILES: Kernel = MODULE.kernel(c"entropy_tiles");
static ENTROPY_ROWS: Kernel = MODULE.kernel(c"entropy_rows");
static COUNT_TILES: Kernel = MODULE.kernel(c"count_tiles");
static COUNT_ROWS: Kernel = MODULE.kernel(c"count_rows");
static COUNT_COLUMN: Kernel = MODULE.kernel(c"count_column");
static PLANE_TILES: Kernel = MODULE.kernel(c"plane_tiles");
static PLANE_ROWS: Kernel = MODULE.kernel(c"plane_rows");

pub(super) const TEAM_SHARED_BYTES: usize = BINS * size_of::<u32>();

/// All that [`entropy`] allocates.
pub(super) fn entropy_bytes(rows: usize, column_bytes: usize) -> usize {
    rows * size_of::<f64>() + tile_count(column_bytes) * size_of::<Counts>()
}

pub(super) fn entropy<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
) -> Result<DeviceBuffer<'w, f64>> {
    let slots = worker.zeroed::<u64>(column.tiles() * BINS)?;
    let entropies = worker.allocate(column.rows())?;
    let tiles = column.tile_grid().with_shared(TEAM_SHARED_BYTES);
    let rows = column.row_grid().with_shared(TEAM_SHARED_BYTES);
    // SAFETY: there are counts for each slot and a result for each row.
    unsafe {
        worker.launch(&ENTROPY_TILES, tiles, (column.layout(), slots.address()))?;
        worker.launch(
            &ENTROPY_ROWS,
            rows,
            (column.layout(), slots.address(), entropies.address()),
        )?;
    }
    Ok(entropies)
}

/// 256 counts for each row.
pub(super) fn count_rows<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
) -> Result<DeviceBuffer<'w, u64>> {
    // SAFETY: without a list of groups, each row is its own.
    unsafe { count(worker, column, 0, column.rows()) }
}

/// 256 counts for each of `group_count` groups, given each row's group.
pub(super) fn count_groups<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    groups: &[u32],
    group_count: usize,
) -> Result<DeviceBuffer<'w, u64>> {
    assert_eq!(groups.len(), column.rows());
    assert!(groups.iter().all(|&group| (group as usize) < group_count));
    // SAFETY: checked above.
    unsafe { count(worker, column, worker.upload(groups)?.address(), group_count) }
}

/// # Safety
/// `groups` is null or holds a group for each row. Each row's group is below `group_count`.
unsafe fn count<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    groups: u64,
    group_count: usize,
) -> Result<DeviceBuffer<'w, u64>> {
    let counts = worker.zeroed(group_count * BINS)?;
    let arguments = (column.layout(), groups, counts.address());
    // SAFETY: there are counts for each group.
    unsafe {
        worker.launch(
            &COUNT_TILES,
            column.tile_grid().with_shared(TEAM_SHARED_BYTES),
            arguments,
        )?;
        worker.launch(&COUNT_ROWS, column.row_grid().with_shared(TEAM_SHARED_BYTES), arguments)?;
    }
    Ok(counts)
}

/// 256 counts for all rows together.
pub(super) fn count_column<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
) -> Result<DeviceBuffer<'w, u64>> {
    let counts = worker.zeroed(BINS)?;
    let grid = Grid::new(tile_count(column.bytes()), WARP_LANES).with_shared(TEAM_SHARED_BYTES);
    // SAFETY: the kernel writes 256 counts.
    unsafe { worker.launch(&COUNT_COLUMN, grid, (column.layout(), counts.address())) }?;
    Ok(counts)
}

/// Each row's plane of the bit that `bits` gives for it.
///
/// # Safety
/// `offsets` leaves each row an eighth of its length, rounded up.
pub(super) unsafe fn planes<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    bits: &[u8],
    offsets: &[u64],
) -> Result<DeviceColumn<'w>> {
    assert_eq!((bits.len(), offsets.len()), (column.rows(), column.rows() + 1));
    let planes = DeviceColumn::allocate(worker, offsets)?;
    let arguments = (column.layout(), worker.upload(bits)?.address(), planes.layout());
    // SAFETY: there is a bit for each row, and the caller vouches for its room.
    unsafe {
        worker.launch(&PLANE_TILES, column.tile_grid(), arguments)?;
        worker.launch(&PLANE_ROWS, column.row_grid(), arguments)?;
    }
    Ok(planes)
}
