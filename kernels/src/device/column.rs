use std::iter::once;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::driver::Address;
use super::{DeviceBuffer, Grid, Kernel, Module, Worker, cuda_constant};
use crate::Result;
use crate::column::Values;

pub(crate) static GATHER_MODULE: Module =
    Module { name: "gather", ptx: include_str!("../../ptx/gather.ptx") };
static GATHER_ROWS: Kernel = GATHER_MODULE.kernel(c"gather_rows");
static GATHER_TILES: Kernel = GATHER_MODULE.kernel(c"gather_tiles");

pub(crate) const WARP_LANES: usize = cuda_constant(include_str!("team.cuh"), "WARP_LANES");
const TILE_BYTES: usize = cuda_constant(include_str!("column.cuh"), "TILE_BYTES");
pub(crate) const PADDING_BYTES: usize = cuda_constant(include_str!("column.cuh"), "PADDING_BYTES");

/// The narrowest team. Fewer lanes would read less than a memory transaction at a time.
const MIN_LANES: usize = 8;

/// `Column` in column.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Layout {
    pub(super) data: Address,
    pub(super) offsets: Address,
    pub(super) origin: u64,
    pub(super) rows: u64,
    pub(super) bytes: u64,
}
const _: () = assert!(size_of::<Layout>() == 40);

/// Byte strings that lie end to end in a worker's device memory: what every kernel reads, and
/// what a kernel that makes bytes leaves for the next.
#[derive(Clone, Copy)]
pub(crate) struct DeviceColumn<'w> {
    pub(super) layout: Layout,
    pub(super) has_long_rows: bool,
    pub(super) worker: PhantomData<&'w Worker>,
}

/// How many tiles cover this many bytes.
pub(crate) fn tile_count(bytes: usize) -> usize {
    bytes.div_ceil(TILE_BYTES)
}

impl<'w> DeviceColumn<'w> {
    /// The device memory that a column takes.
    pub fn footprint(rows: usize, bytes: usize) -> usize {
        (rows + 1) * size_of::<u64>() + bytes + PADDING_BYTES
    }

    /// Sends offsets and bytes in one transfer.
    pub fn upload(worker: &'w Worker, values: &Values, rows: Range<usize>) -> Result<Self> {
        Self::upload_runs(worker, &values.offsets()[rows.start..=rows.end], values.runs(rows))
    }

    /// The same for rows whose bytes are those of `runs`.
    pub fn upload_runs<'a>(
        worker: &'w Worker,
        offsets: &'a [u64],
        runs: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Self> {
        let rows = offsets.len() - 1;
        let bytes = Self::footprint(rows, (offsets[rows] - offsets[0]) as usize);
        let parts =
            once(bytemuck::cast_slice(offsets)).chain(runs).chain(once(&[0; PADDING_BYTES][..]));
        let start = worker.upload_parts(bytes, parts)?.address();
        Ok(Self::new(start + size_of_val(offsets) as u64, start, offsets))
    }

    /// A column for a kernel to fill, with rows that lie between these offsets.
    pub fn allocate(worker: &'w Worker, offsets: &[u64]) -> Result<Self> {
        let bytes = (offsets[offsets.len() - 1] - offsets[0]) as usize;
        let data = worker.zeroed::<u8>(bytes + PADDING_BYTES)?;
        Ok(Self::new(data.address(), worker.upload(offsets)?.address(), offsets))
    }

    /// The rows that kernels have written to `data`, which has [`PADDING_BYTES`] to spare.
    pub fn adopt(worker: &'w Worker, data: &DeviceBuffer<'w, u8>, offsets: &[u64]) -> Result<Self> {
        assert_eq!(data.len(), (offsets[offsets.len() - 1] - offsets[0]) as usize + PADDING_BYTES);
        worker.clear(&data.last(PADDING_BYTES))?;
        Ok(Self::new(data.address(), worker.upload(offsets)?.address(), offsets))
    }

    /// Copies rows from the addresses that `sources` uploads, which lie in padded buffers of this
    /// worker. What `sources` allocates is then taken back.
    pub fn gather(
        worker: &'w Worker,
        offsets: &[u64],
        sources: impl FnOnce() -> Result<DeviceBuffer<'w, u64>>,
    ) -> Result<Self> {
        let data = worker.allocate(offsets[offsets.len() - 1] as usize + PADDING_BYTES)?;
        let column = Self::adopt(worker, &data, offsets)?;
        worker.with_scratch(|| {
            let sources = sources()?;
            assert_eq!(sources.len(), column.rows());
            let arguments = (column.layout, sources.address());
            // SAFETY: a column knows only places where its rows lie, and each row has its room.
            unsafe {
                worker.launch(&GATHER_ROWS, column.row_grid(), arguments)?;
                worker.launch(&GATHER_TILES, column.tile_grid(), arguments)
            }
        })?;
        Ok(column)
    }

    /// For an owner that keeps the worker alive itself.
    pub fn detached(self) -> DeviceColumn<'static> {
        DeviceColumn { layout: self.layout, has_long_rows: self.has_long_rows, worker: PhantomData }
    }

    /// Some of its rows, given the offsets of all.
    pub fn slice(&self, offsets: &[u64], rows: Range<usize>) -> Self {
        assert_eq!(
            (offsets.len(), offsets[self.rows()] - offsets[0]),
            (self.rows() + 1, self.layout.bytes)
        );
        let skipped = offsets[rows.start] - offsets[0];
        let layout = Layout {
            data: self.layout.data + skipped,
            offsets: self.layout.offsets + (rows.start * size_of::<u64>()) as u64,
            origin: self.layout.origin + skipped,
            rows: rows.len() as u64,
            bytes: offsets[rows.end] - offsets[rows.start],
        };
        Self { layout, ..*self }
    }

    /// The same bytes, cut into other rows.
    pub fn recut(&self, worker: &'w Worker, offsets: &[u64]) -> Result<Self> {
        assert!(
            offsets.is_sorted() && offsets[offsets.len() - 1] - offsets[0] == self.layout.bytes
        );
        Ok(Self::new(self.layout.data, worker.upload(offsets)?.address(), offsets))
    }

    fn new(data: Address, device_offsets: Address, offsets: &[u64]) -> Self {
        let lengths = offsets.windows(2).map(|bounds| bounds[1] - bounds[0]);
        // The top bit of the difference compares in a way that vectorizes on any processor.
        let room = lengths.fold(0, |all, length| all | (TILE_BYTES as u64).wrapping_sub(length));
        Self {
            layout: Layout {
                data,
                offsets: device_offsets,
                origin: offsets[0],
                rows: offsets.len() as u64 - 1,
                bytes: offsets[offsets.len() - 1] - offsets[0],
            },
            has_long_rows: room >> 63 != 0,
            worker: PhantomData,
        }
    }

    /// Whether its bytes start where a download can. Those of an upload or a slice may not.
    pub fn is_aligned(&self) -> bool {
        self.layout.data.is_multiple_of(16)
    }

    /// The rows end to end.
    pub fn data<T: Pod>(&self) -> DeviceBuffer<'w, T> {
        DeviceBuffer::new(self.layout.data, self.bytes() / size_of::<T>())
    }

    /// The column as a kernel's argument.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn rows(&self) -> usize {
        self.layout.rows as usize
    }

    pub fn bytes(&self) -> usize {
        self.layout.bytes as usize
    }

    /// A team for each row, wide enough that the mean row gives each lane about four words.
    pub fn row_grid(&self) -> Grid {
        let mean = self.bytes() / self.rows().max(1);
        let lanes = (mean / 32).next_power_of_two().clamp(MIN_LANES, WARP_LANES);
        Grid::new(self.rows(), lanes)
    }

    /// The number of tiles, and so of slots for long rows; none if no row is long.
    pub fn tiles(&self) -> usize {
        if self.has_long_rows { tile_count(self.bytes()) } else { 0 }
    }

    /// A warp for each tile.
    pub fn tile_grid(&self) -> Grid {
        Grid::new(self.tiles(), WARP_LANES)
    }
}
