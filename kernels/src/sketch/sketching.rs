//! Launches the kernels of sketching.cu.

use bytemuck::{Pod, Zeroable};

use super::Parameters;
use super::format::Kind;
use crate::Result;
use crate::device::{
    DeviceBuffer, DeviceColumn, Grid, Kernel, Layout, Module, WARP_LANES, Worker, cuda_constant,
};

pub(crate) static MODULE: Module =
    Module { name: "sketching", ptx: include_str!("../../ptx/sketching.ptx") };
static TILES: Kernel = MODULE.kernel(c"sketch_tiles");
static ROWS: Kernel = MODULE.kernel(c"sketch_rows");
static TEXT_TILES: Kernel = MODULE.kernel(c"sketch_text_tiles");
static TEXT_ROWS: Kernel = MODULE.kernel(c"sketch_text_rows");
static SIFT_TILES: Kernel = MODULE.kernel(c"sketch_sift_tiles");
static SIFT_ROWS: Kernel = MODULE.kernel(c"sketch_sift_rows");
static MERGE: Kernel = MODULE.kernel(c"sketch_merge");

const MAX_SHARED_BUCKETS: usize = cuda_constant(include_str!("sketching.cu"), "MAX_SHARED_BUCKETS");
const FLOOR_BITS: usize = cuda_constant(include_str!("sketching.cu"), "FLOOR_BITS");

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Targets {
    of_row: u64,
    of_all: u32,
    are_groups: u16,
    rows_have_shared: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sketching {
    column: Layout,
    /// The kernels read the stored header as it stands.
    header: [u8; 16],
    targets: Targets,
    sketches: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sieve {
    column: Layout,
    header: [u8; 16],
    bars: u64,
    found: u64,
    count: u64,
}

/// A sketch for each row, end to end.
pub(super) fn sketch_rows<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    parameters: &Parameters,
) -> Result<DeviceBuffer<'w, u8>> {
    // SAFETY: there is a sketch for each row.
    unsafe { sketch(worker, column, parameters, Targets::zeroed(), column.rows()) }
}

/// A sketch with a blank header for each of `floors`, end to end. Each row adds to the one at its
/// place, but only those items that may reach above that floor.
pub(super) fn sketch_groups<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    parameters: &Parameters,
    places: &[u32],
    floors: &[u8],
) -> Result<DeviceBuffer<'w, u8>> {
    let target = |&place: &u32| place << FLOOR_BITS | u32::from(floors[place as usize]);
    let mut targets = Targets { of_row: 0, of_all: target(&0), are_groups: 1, rows_have_shared: 0 };
    if floors.len() > 1 {
        assert!(places.len() == column.rows() && floors.len() >> (32 - FLOOR_BITS) == 0);
        targets.of_row = worker.upload(&places.iter().map(target).collect::<Vec<_>>())?.address();
    }
    // SAFETY: each place has a floor, and so a sketch.
    unsafe { sketch(worker, column, parameters, targets, floors.len()) }
}

/// # Safety
/// `targets` gives each row a sketch below `count`.
unsafe fn sketch<'w>(
    worker: &'w Worker,
    column: &DeviceColumn,
    parameters: &Parameters,
    mut targets: Targets,
    count: usize,
) -> Result<DeviceBuffer<'w, u8>> {
    let sketches = worker.zeroed(count * parameters.sketch_bytes())?;
    let shared_bytes = match parameters.buckets() {
        buckets @ ..=MAX_SHARED_BUCKETS => buckets * size_of::<u32>(),
        _ => 0,
    };
    // All teams of a group raise the same few registers, which is slow until it has a floor.
    let fill_their_registers = column.bytes() >= 2 * parameters.buckets() * column.rows();
    targets.rows_have_shared = (targets.are_groups == 0 || fill_their_registers).into();
    let row_shared_bytes = shared_bytes * usize::from(targets.rows_have_shared);
    let (header, column, row_grid, tile_grid) =
        (parameters.header(), column.layout(), column.row_grid(), column.tile_grid());
    let arguments = (Sketching { column, header, targets, sketches: sketches.address() },);
    let (tiles, rows, row_grid) = match parameters.kind {
        Kind::Text => (&TEXT_TILES, &TEXT_ROWS, row_grid.with_warps()),
        _ => (&TILES, &ROWS, row_grid),
    };
    // SAFETY: the sketches have the header's size, and the caller vouches for the targets.
    unsafe {
        worker.launch(tiles, tile_grid.with_shared(shared_bytes), arguments)?;
        worker.launch(rows, row_grid.with_shared(row_shared_bytes), arguments)?;
    }
    Ok(sketches)
}

/// What [`low_hashes`] allocates.
pub(super) fn sieve_bytes(rows: usize, bytes: usize) -> usize {
    (rows + 1 + 2 * bytes) * size_of::<u64>()
}

/// Each hash of a k-mer that is at most the bar of its row, and that row.
pub(super) fn low_hashes(
    worker: &Worker,
    column: &DeviceColumn,
    parameters: &Parameters,
    bars: &[u64],
) -> Result<Vec<[u64; 2]>> {
    assert_eq!(bars.len(), column.rows());
    let (found, count) = (worker.allocate(column.bytes())?, worker.zeroed::<u64>(1)?);
    let sieve = Sieve {
        column: column.layout(),
        header: parameters.header(),
        bars: worker.upload(bars)?.address(),
        found: found.address(),
        count: count.address(),
    };
    // SAFETY: each row has a bar, and each k-mer room.
    unsafe {
        worker.launch(&SIFT_TILES, column.tile_grid(), (sieve,))?;
        worker.launch(&SIFT_ROWS, column.row_grid(), (sieve,))?;
    }
    worker.fetch(&found.first(worker.fetch(&count)?[0] as usize))
}

/// The union of the rows at each place, with a blank header.
///
/// # Safety
/// Each row has a place between two `offsets`, and is empty or a whole sketch of that size. All
/// offsets are multiples of 8.
pub(super) unsafe fn merge<'w>(
    worker: &'w Worker,
    sketches: &DeviceColumn,
    places: &[u32],
    offsets: &[u64],
) -> Result<DeviceColumn<'w>> {
    let unions = DeviceColumn::allocate(worker, offsets)?;
    let arguments = (sketches.layout(), worker.upload(places)?.address(), unions.layout());
    // SAFETY: the caller vouches for the sizes.
    unsafe { worker.launch(&MERGE, Grid::new(sketches.rows(), WARP_LANES), arguments) }?;
    Ok(unions)
}
