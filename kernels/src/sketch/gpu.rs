use bytemuck::{Pod, Zeroable};

use super::Parameters;
use crate::Result;
use crate::device::{
    DeviceBuffer, DeviceColumn, Grid, Kernel, Module, WARP_LANES, Worker, cuda_constant,
};

pub(super) const SOURCE: &str = include_str!("sketch.cu");

pub(super) static MODULE: Module =
    Module { name: "sketch", ptx: include_str!("../../ptx/sketch.ptx") };
static WINDOW_TILES: Kernel = MODULE.kernel(c"sketch_window_tiles");
static WINDOW_ROWS: Kernel = MODULE.kernel(c"sketch_window_rows");
static REGISTERS: Kernel = MODULE.kernel(c"sketch_registers");
static COUNT_CHANGES: Kernel = MODULE.kernel(c"sketch_count_changes");
static WRITE_PATCHES: Kernel = MODULE.kernel(c"sketch_write_patches");
static APPLY_PATCHES: Kernel = MODULE.kernel(c"sketch_apply_patches");

const MAX_SHARED_BUCKETS: usize = cuda_constant(SOURCE, "MAX_SHARED_BUCKETS");

/// `Parameters` in sketch.cu, which reads the stored header as it stands.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header([u64; 2]);

/// A sketch for each row, end to end.
pub(super) fn sketch_windows<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    parameters: &Parameters,
) -> Result<DeviceBuffer<'w, u8>> {
    let sketches = worker.zeroed(column.rows() * parameters.sketch_bytes())?;
    let shared_bytes = match parameters.buckets() {
        buckets @ ..=MAX_SHARED_BUCKETS => buckets * size_of::<u32>(),
        _ => 0,
    };
    let header: Header = bytemuck::cast(parameters.header());
    let arguments = (column.layout(), header, sketches.address());
    // SAFETY: there is a sketch of the header's size for each row.
    unsafe {
        worker.launch(&WINDOW_TILES, column.tile_grid().with_shared(shared_bytes), arguments)?;
        worker.launch(&WINDOW_ROWS, column.row_grid().with_shared(shared_bytes), arguments)?;
    }
    Ok(sketches)
}

fn warp_per_row(column: &DeviceColumn) -> Grid {
    Grid::new(column.rows(), WARP_LANES)
}

/// # Safety
/// Each row is empty or a whole sketch, and `offsets` give it four bytes a register.
pub(super) unsafe fn registers<'w>(
    worker: &'w Worker,
    sketches: &DeviceColumn,
    offsets: &[u64],
) -> Result<DeviceColumn<'w>> {
    let lists = DeviceColumn::allocate(worker, offsets)?;
    // SAFETY: the caller vouches for the sizes.
    unsafe {
        worker.launch(&REGISTERS, warp_per_row(sketches), (sketches.layout(), lists.layout()))
    }?;
    Ok(lists)
}

/// Zero changes, increases and decreases for each row.
///
/// # Safety
/// Each row is empty on both sides, or holds two whole sketches of one size.
pub(super) unsafe fn count_changes<'w>(
    worker: &'w Worker,
    bases: &DeviceColumn,
    children: &DeviceColumn,
) -> Result<DeviceBuffer<'w, u32>> {
    let counts = worker.allocate(3 * bases.rows())?;
    let arguments = (bases.layout(), children.layout(), counts.address());
    // SAFETY: the caller vouches for the sizes.
    unsafe { worker.launch(&COUNT_CHANGES, warp_per_row(bases), arguments) }?;
    Ok(counts)
}

/// # Safety
/// `counts` are what [`count_changes`] gave for these columns, and `offsets` give each row the
/// size of its patch.
pub(super) unsafe fn write_patches<'w>(
    worker: &'w Worker,
    bases: &DeviceColumn,
    children: &DeviceColumn,
    counts: &DeviceBuffer<u32>,
    offsets: &[u64],
) -> Result<DeviceColumn<'w>> {
    let patches = DeviceColumn::allocate(worker, offsets)?;
    let arguments = (bases.layout(), children.layout(), counts.address(), patches.layout());
    // SAFETY: the caller vouches for the sizes.
    unsafe { worker.launch(&WRITE_PATCHES, warp_per_row(bases), arguments) }?;
    Ok(patches)
}

/// The children, and for each row 1 if its patch fitted its base and 0 if not.
///
/// # Safety
/// Each row is empty on both sides, or holds a whole sketch and a patch for as many buckets that
/// has the size its header implies. `offsets` are those of the bases.
pub(super) unsafe fn apply_patches<'w>(
    worker: &'w Worker,
    bases: &DeviceColumn,
    patches: &DeviceColumn,
    offsets: &[u64],
) -> Result<(DeviceColumn<'w>, DeviceBuffer<'w, u8>)> {
    let children = DeviceColumn::allocate(worker, offsets)?;
    let valid = worker.allocate(bases.rows())?;
    let arguments = (bases.layout(), patches.layout(), children.layout(), valid.address());
    // SAFETY: the caller vouches for the sizes, and the kernel checks each bucket in a patch.
    unsafe { worker.launch(&APPLY_PATCHES, warp_per_row(bases), arguments) }?;
    Ok((children, valid))
}
