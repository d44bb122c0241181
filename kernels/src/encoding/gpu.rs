use super::model::{self, AGREEMENTS, CANDIDATES, FILE};
use super::statistics::SOURCE;
use super::{Method, Verdict, evidence};
use crate::Result;
use crate::device::{
    DeviceBuffer, DeviceColumn, Grid, Kernel, Module, Resident, WARP_LANES, Worker, cuda_constant,
    tile_count,
};

pub(crate) static MODULE: Module =
    Module { name: "encoding", ptx: include_str!("../../ptx/encoding.ptx") };
static EVIDENCE_TILES: Kernel = MODULE.kernel(c"evidence_tiles");
static EVIDENCE_ROWS: Kernel = MODULE.kernel(c"evidence_rows");
static STATISTICS_TILES: Kernel = MODULE.kernel(c"statistics_tiles");
static STATISTICS_ROWS: Kernel = MODULE.kernel(c"statistics_rows");
static HISTOGRAM_RULE_TILES: Kernel = MODULE.kernel(c"histogram_rule_tiles");
static HISTOGRAM_RULE_ROWS: Kernel = MODULE.kernel(c"histogram_rule_rows");
static EXPAND_COSTS: Kernel = MODULE.kernel(c"expand_costs");

const SLOT_COUNTERS: usize = cuda_constant(evidence::COUNTERS, "SLOT_COUNTERS");
const SURVEY_WORDS: usize = cuda_constant(SOURCE, "SURVEY_WORDS");

pub(super) fn device_bytes(rows: usize, column_bytes: usize) -> usize {
    rows * size_of::<Verdict>()
        + tile_count(column_bytes) * (SLOT_COUNTERS + SURVEY_WORDS) * size_of::<u64>()
}

/// The address of `Tables` in model.cuh. The GPU works out the costs, which are nearly all of it.
fn tables(worker: &Worker) -> Result<u64> {
    const ROWS: usize = cuda_constant(model::SOURCE, "PAIRS") + 256;
    static TABLES: Resident = Resident::new();

    let given = || [bytemuck::cast_slice(&AGREEMENTS), FILE].concat();
    TABLES.address(worker, ROWS * CANDIDATES, given, |tables| {
        // SAFETY: the memory is laid out as `Tables`, with the model's squares after it.
        unsafe { worker.launch(&EXPAND_COSTS, Grid::new(ROWS, WARP_LANES), (tables, ROWS as u32)) }
    })
}

pub(super) fn detect<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    method: Method,
) -> Result<DeviceBuffer<'w, Verdict>> {
    let buffer = worker.allocate(column.rows())?;
    let (layout, verdicts) = (column.layout(), buffer.address());
    let slots = worker.zeroed::<u64>(column.tiles() * SLOT_COUNTERS)?.address();
    let (tiles, rows) = (column.tile_grid(), column.row_grid());
    match method {
        // SAFETY: there are counters for each slot and a verdict for each row.
        Method::Histogram => unsafe {
            worker.launch(&HISTOGRAM_RULE_TILES, tiles, (layout, slots))?;
            worker.launch(&HISTOGRAM_RULE_ROWS, rows, (layout, slots, verdicts))?;
        },
        Method::Auto => {
            let tables = tables(worker)?;
            let surveys = worker.zeroed::<u64>(column.tiles() * SURVEY_WORDS)?.address();
            let warps = Grid::new(column.rows(), WARP_LANES);
            // SAFETY: as above, with a survey for each slot.
            unsafe {
                worker.launch(&EVIDENCE_TILES, tiles, (layout, slots))?;
                worker.launch(&EVIDENCE_ROWS, rows, (layout, slots, tables, verdicts))?;
                worker.launch(&STATISTICS_TILES, tiles, (layout, surveys, verdicts))?;
                worker.launch(&STATISTICS_ROWS, warps, (layout, surveys, tables, verdicts))?;
            }
        }
    }
    Ok(buffer)
}
