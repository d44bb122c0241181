use super::Method;
use crate::Result;
use crate::device::{
    DeviceBuffer, DeviceColumn, Kernel, Module, Worker, cuda_constant, tile_count,
};

pub(super) const SOURCE: &str = include_str!("encoding.cu");

pub(super) static MODULE: Module =
    Module { name: "encoding", ptx: include_str!("../../ptx/encoding.ptx") };
static EVIDENCE_TILES: Kernel = MODULE.kernel(c"evidence_tiles");
static EVIDENCE_ROWS: Kernel = MODULE.kernel(c"evidence_rows");
static HISTOGRAM_RULE_TILES: Kernel = MODULE.kernel(c"histogram_rule_tiles");
static HISTOGRAM_RULE_ROWS: Kernel = MODULE.kernel(c"histogram_rule_rows");

const SLOT_COUNTERS: usize = cuda_constant(SOURCE, "SLOT_COUNTERS");

pub(super) fn scratch_bytes(column_bytes: usize) -> usize {
    tile_count(column_bytes) * SLOT_COUNTERS * size_of::<u64>()
}

/// Each row's encoding id.
pub(super) fn detect<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    method: Method,
) -> Result<DeviceBuffer<'w, u8>> {
    let (tiles, rows) = match method {
        Method::Auto => (&EVIDENCE_TILES, &EVIDENCE_ROWS),
        Method::Histogram => (&HISTOGRAM_RULE_TILES, &HISTOGRAM_RULE_ROWS),
    };
    let slots = worker.zeroed::<u64>(column.tiles() * SLOT_COUNTERS)?;
    let ids = worker.allocate(column.rows())?;
    // SAFETY: there are counters for each slot and an id for each row.
    unsafe {
        worker.launch(tiles, column.tile_grid(), (column.layout(), slots.address()))?;
        worker.launch(
            rows,
            column.row_grid(),
            (column.layout(), slots.address(), ids.address()),
        )?;
    }
    Ok(ids)
}
