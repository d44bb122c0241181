use super::Tally;
use crate::Result;
use crate::bytes::gpu::TEAM_SHARED_BYTES;
use crate::device::{
    DeviceBuffer, DeviceColumn, Kernel, Module, Worker, cuda_constant, tile_count,
};

pub(crate) static MODULE: Module =
    Module { name: "stats", ptx: include_str!("../../../ptx/stats.ptx") };
static TILES: Kernel = MODULE.kernel(c"stats_tiles");
static ROWS: Kernel = MODULE.kernel(c"stats_rows");

const SLOT_BYTES: usize = cuda_constant(include_str!("stats.cu"), "SLOT_BYTES");
const _: () = assert!(size_of::<Tally>() == cuda_constant(include_str!("stats.cu"), "TALLY_BYTES"));

pub(super) fn device_bytes(rows: usize, column_bytes: usize) -> usize {
    rows * size_of::<Tally>() + tile_count(column_bytes) * SLOT_BYTES
}

pub(super) fn tally<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
) -> Result<DeviceBuffer<'w, Tally>> {
    let slots = worker.zeroed::<u8>(column.tiles() * SLOT_BYTES)?.address();
    let tallies = worker.allocate(column.rows())?;
    let [tiles, rows] =
        [column.tile_grid(), column.row_grid()].map(|grid| grid.with_shared(TEAM_SHARED_BYTES));
    // SAFETY: there is a slot for each tile and a tally for each row.
    unsafe {
        worker.launch(&TILES, tiles, (column.layout(), slots))?;
        worker.launch(&ROWS, rows, (column.layout(), slots, tallies.address()))?;
    }
    Ok(tallies)
}
