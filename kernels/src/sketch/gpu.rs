use super::measures::Counts;
use crate::Result;
use crate::device::{DeviceBuffer, DeviceColumn, Grid, Kernel, Module, WARP_LANES, Worker};

pub(super) const SOURCE: &str = include_str!("sketch.cu");

pub(super) static MODULE: Module =
    Module { name: "sketch", ptx: include_str!("../../ptx/sketch.ptx") };
static COMPARE: Kernel = MODULE.kernel(c"sketch_compare");
static REGISTERS: Kernel = MODULE.kernel(c"sketch_registers");
static COUNT_CHANGES: Kernel = MODULE.kernel(c"sketch_count_changes");
static WRITE_PATCHES: Kernel = MODULE.kernel(c"sketch_write_patches");
static APPLY_PATCHES: Kernel = MODULE.kernel(c"sketch_apply_patches");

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

/// # Safety
/// Each row is empty on both sides, or holds two whole sketches of one size.
pub(super) unsafe fn compare<'w>(
    worker: &'w Worker,
    left: &DeviceColumn,
    right: &DeviceColumn,
) -> Result<DeviceBuffer<'w, Counts>> {
    let counts = worker.allocate(left.rows())?;
    let arguments = (left.layout(), right.layout(), counts.address());
    // SAFETY: the caller vouches for the sizes.
    unsafe { worker.launch(&COMPARE, warp_per_row(left), arguments) }?;
    Ok(counts)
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
