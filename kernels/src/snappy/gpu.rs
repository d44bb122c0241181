use crate::Result;
use crate::device::{DeviceBuffer, DeviceColumn, Grid, Kernel, Module, WARP_LANES, Worker};

pub(super) static MODULE: Module =
    Module { name: "snappy", ptx: include_str!("../../ptx/snappy.ptx") };
static DECODE: Kernel = MODULE.kernel(c"snappy_decode");

pub(super) struct Decoded<'w> {
    pub column: DeviceColumn<'w>,
    /// 1 for a row that decoded to exactly its room, and otherwise 0.
    pub valid: DeviceBuffer<'w, u8>,
}

/// Decodes each block into the room between two `offsets`.
pub(super) fn decode<'w>(
    worker: &'w Worker,
    blocks: &DeviceColumn,
    offsets: &[u64],
) -> Result<Decoded<'w>> {
    let column = DeviceColumn::allocate(worker, offsets)?;
    assert_eq!(column.rows(), blocks.rows());
    let valid = worker.allocate(blocks.rows())?;
    let grid = Grid::new(blocks.rows(), WARP_LANES);
    // SAFETY: each row has its room and its flag, and the kernel checks every element against them.
    unsafe { worker.launch(&DECODE, grid, (blocks.layout(), column.layout(), valid.address())) }?;
    Ok(Decoded { column, valid })
}
