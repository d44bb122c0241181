//! Runs the kernels of codec.cu on a column.

use bytemuck::{Pod, Zeroable};

use crate::column::running_total;
use crate::device::{
    BLOCK_WARPS, DeviceBuffer, DeviceColumn, Grid, Kernel, Module, PADDING_BYTES, WARP_LANES,
    Worker, cuda_constant,
};
use crate::{Choice, Error, Result};

static MODULE: Module = Module { name: "codec", ptx: include_str!("../../ptx/codec.ptx") };
static LIST: Kernel = MODULE.kernel(c"codec_list");
static PLACE: Kernel = MODULE.kernel(c"codec_place");
static BYTES: Kernel = MODULE.kernel(c"codec_bytes");
static CELLS: Kernel = MODULE.kernel(c"codec_cells");
static FOLLOW: Kernel = MODULE.kernel(c"codec_follow");
static CHECKSUMS: Kernel = MODULE.kernel(c"codec_checksums");

/// Each with its form that gives a part a whole block, and the bits of the `Kind`s that it takes. The
/// slowest start first.
static DECODERS: [(Kernel, Option<Kernel>, u32); 4] = [
    (MODULE.kernel(c"codec_deflate"), Some(MODULE.kernel(c"codec_long_deflate")), 0b10_0000),
    (MODULE.kernel(c"codec_zstd"), None, 0b00_1000),
    (MODULE.kernel(c"codec_lz4"), Some(MODULE.kernel(c"codec_long_lz4")), 0b01_0000),
    (MODULE.kernel(c"codec_stored"), None, 0b00_0110),
];

const PARTS: &str = include_str!("parts.cuh");
pub(super) const SKIPPED: u8 = cuda_constant(PARTS, "SKIPPED") as u8;
pub(super) const NO_SIGNATURE: u8 = cuda_constant(PARTS, "NO_SIGNATURE") as u8;
pub(super) const REFUSED: u8 = cuda_constant(PARTS, "REFUSED") as u8;
const MAX_VALUE_BYTES: u64 = cuda_constant(PARTS, "MAX_VALUE_BYTES") as u64;
const SPLIT_BYTES: u64 = cuda_constant(PARTS, "SPLIT_BYTES") as u64;
const PART_BYTES: usize = cuda_constant(PARTS, "PART_BYTES");
const TILE_CELLS: u64 = cuda_constant(include_str!("codec.cu"), "TILE_CELLS") as u64;
const CELL_BYTES: u64 = size_of::<u32>() as u64;

/// The first guesses. Text has up to about this many bytes of elements for each of its own.
const HEAP_PER_BYTE: usize = 7;
const HEAP_PER_ROW: usize = 128;
const BYTES_PER_PART: usize = 2048;

/// With this many rows of its size, a warp for each is as fast as cells are.
const ROWS_THAT_FILL_THE_GPU: u64 = 512;

/// Up to this many parts leave most of the GPU idle with a warp each, and this much input gives a block
/// work for all its lanes.
const FEW_PARTS: usize = 1024;
const LONG_PART_BYTES: usize = 8 << 10;

/// The cells that more fronts name would not stay in the cache.
const MOST_FRONTS: usize = 16;

/// These are the structs of the same names in parts.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Totals {
    heap_bytes: u64,
    listed_parts: u32,
    added_parts: u32,
    kinds: u32,
    has_checks: u32,
    lacks_parts: u32,
    late_refusals: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct Row {
    pub bytes: u32,
    pub status: u32,
}

/// The totals stand before the rows, so that one trip fetches both.
const TOTALS_ROWS: usize = size_of::<Totals>() / size_of::<Row>();

fn threads(count: usize) -> Grid {
    Grid::new(count.div_ceil(WARP_LANES), WARP_LANES)
}

fn warps(count: usize) -> Grid {
    Grid::new(count, WARP_LANES)
}

/// About the most device memory that text takes, besides its input and output.
pub(crate) fn scratch_bytes(input_bytes: usize, output_bytes: usize) -> usize {
    let parts = 2 + input_bytes / BYTES_PER_PART;
    HEAP_PER_BYTE * input_bytes
        + HEAP_PER_ROW
        + (parts + 2) * PART_BYTES
        + (output_bytes + TILE_CELLS as usize) * CELL_BYTES as usize
}

impl Row {
    pub fn is_decoded(&self) -> bool {
        self.status < SKIPPED.into()
    }
}

/// A column whose values have been turned into elements.
pub(crate) struct Elements<'w> {
    worker: &'w Worker,
    results: DeviceBuffer<'w, Row>,
    /// `Batch` in parts.cuh.
    batch: [u64; 8],
    parts: usize,
    has_checks: bool,
    /// One that is not decoded has no bytes.
    pub rows: Vec<Row>,
}

struct Room {
    parts: usize,
    heap_bytes: usize,
}

impl<'w> Elements<'w> {
    /// Each format is a number of parts.cuh, or a status that the row is to keep. A row that gives more
    /// than `limit` is refused.
    pub fn new(
        worker: &'w Worker,
        input: &DeviceColumn,
        formats: Choice<u8>,
        limit: u64,
    ) -> Result<Self> {
        let formats = match formats {
            Choice::All(format) => (0, u32::from(format)),
            Choice::Each(each) => {
                assert_eq!(each.len(), input.rows());
                let numbers: Vec<_> = each.iter().map(|format| format.unwrap_or(SKIPPED)).collect();
                (worker.upload(&numbers)?.address(), 0)
            }
        };
        let mut room = Room {
            parts: 2 * input.rows() + input.bytes() / BYTES_PER_PART,
            heap_bytes: HEAP_PER_BYTE * input.bytes() + HEAP_PER_ROW * input.rows(),
        };
        loop {
            let mark = worker.mark();
            if let Some(elements) = Self::attempt(worker, input, formats, limit, &mut room)? {
                return Ok(elements);
            }
            worker.take_back(mark);
        }
    }

    /// `None` if it needs more room, which it then asks for.
    fn attempt(
        worker: &'w Worker,
        input: &DeviceColumn,
        (each, all): (u64, u32),
        limit: u64,
        room: &mut Room,
    ) -> Result<Option<Self>> {
        if room.parts >= 1 << 31 {
            return Err(Error::NoRoom);
        }
        let results = worker.allocate::<Row>(TOTALS_ROWS + input.rows())?;
        worker.clear(&results.first(TOTALS_ROWS))?;
        let batch = [
            results.address(),
            results.last(input.rows()).address(),
            worker.allocate::<u32>(input.rows())?.address(),
            worker.allocate::<u8>((room.parts + 1) * PART_BYTES)?.address(),
            room.parts as u64,
            worker.allocate::<u8>(room.heap_bytes)?.address(),
            room.heap_bytes as u64,
            limit.min(MAX_VALUE_BYTES),
        ];
        // SAFETY: the batch states the size of its buffers, and the kernel stays inside each row.
        unsafe { worker.launch(&LIST, threads(input.rows()), (input.layout(), each, all, batch)) }?;
        let (listed, _) = fetch(worker, &results.first(TOTALS_ROWS))?;
        if listed.listed_parts as usize > room.parts {
            room.parts += listed.listed_parts as usize;
            return Ok(None);
        }

        let count = listed.listed_parts as usize;
        let are_few_and_long = count <= FEW_PARTS && input.bytes() >= count * LONG_PART_BYTES;
        // SAFETY: every listed part has been written, and lies inside its row.
        unsafe {
            for (short, long, _) in DECODERS.iter().filter(|(.., kinds)| listed.kinds & kinds != 0)
            {
                let (kernel, grid) = match long {
                    Some(long) if are_few_and_long => (long, Grid::of_blocks(count)),
                    _ => (short, warps(count)),
                };
                worker.launch(kernel, grid, (input.layout(), batch))?;
            }
            worker.wait_for_slow_kernels()?;
            worker.launch(&PLACE, threads(input.rows()), (input.layout(), batch))?;
        }
        let (totals, rows) = fetch(worker, &results)?;
        // A decoder stops where it lacks room, so the totals are less than is needed.
        let (lacks_heap, lacks_parts) =
            (totals.heap_bytes as usize > room.heap_bytes, totals.lacks_parts != 0);
        if lacks_heap {
            room.heap_bytes = (3 * room.heap_bytes).max(totals.heap_bytes as usize);
        }
        if lacks_parts {
            room.parts *= 8;
        }
        let parts = room.parts.min(totals.listed_parts as usize + totals.added_parts as usize);
        Ok((!lacks_heap && !lacks_parts).then_some(Self {
            worker,
            results,
            batch,
            parts,
            has_checks: totals.has_checks != 0,
            rows,
        }))
    }

    pub fn offsets(&self) -> Vec<u64> {
        running_total(self.rows.iter().map(|row| u64::from(row.bytes)))
    }

    /// Writes the rows and verifies them. One that is refused now keeps its room.
    pub fn write(&mut self, offsets: &[u64]) -> Result<DeviceColumn<'w>> {
        let data = self.worker.allocate(offsets[self.rows.len()] as usize + PADDING_BYTES)?;
        self.write_into(&data, offsets)
    }

    /// The same into a buffer that has room for them and the padding.
    pub fn write_into(
        &mut self,
        data: &DeviceBuffer<'w, u8>,
        offsets: &[u64],
    ) -> Result<DeviceColumn<'w>> {
        let Self { worker, batch, parts, .. } = *self;
        let column = |offsets: &[u64]| {
            let data = worker.allocate(offsets[offsets.len() - 1] as usize + PADDING_BYTES)?;
            DeviceColumn::adopt(worker, &data, offsets)
        };
        assert!(
            offsets
                .windows(2)
                .map(|bounds| bounds[1] - bounds[0])
                .eq(self.rows.iter().map(|row| u64::from(row.bytes)))
        );
        let output = DeviceColumn::adopt(
            worker,
            &data.first(offsets[self.rows.len()] as usize + PADDING_BYTES),
            offsets,
        )?;
        let short_bytes = (4 * SPLIT_BYTES).max(output.bytes() as u64 / ROWS_THAT_FILL_THE_GPU);
        let cells = |row: &Row| match u64::from(row.bytes) {
            bytes if bytes > short_bytes => bytes.next_multiple_of(TILE_CELLS) * CELL_BYTES,
            _ => 0,
        };
        // SAFETY: each row has the room that its parts fill, in the output and if it is long in cells.
        // The kernels check each copy against its row.
        worker.with_scratch(|| unsafe {
            worker.launch(&BYTES, warps(output.rows()), (output.layout(), short_bytes, batch))?;
            let fronts = self.rows.iter().filter(|row| cells(row) > 0).take(MOST_FRONTS).count();
            if fronts > 0 {
                let cells = column(&running_total(self.rows.iter().map(cells)))?;
                worker.launch(&CELLS, warps(parts), (cells.layout(), parts as u64, batch))?;
                worker.wait_for_slow_kernels()?;
                let tiles = cells.bytes() / (TILE_CELLS * CELL_BYTES) as usize;
                let grid = Grid::of_blocks(tiles.div_ceil(BLOCK_WARPS).next_multiple_of(fronts));
                worker.launch(
                    &FOLLOW,
                    grid,
                    (cells.layout(), output.layout(), fronts as u32, batch),
                )?;
            }
            let frames = if self.has_checks { parts } else { 0 };
            worker.wait_for_slow_kernels()?;
            worker.launch(&CHECKSUMS, warps(frames), (output.layout(), parts as u64, batch))?;
            worker.wait_for_slow_kernels()
        })?;
        if fetch(worker, &self.results.first(TOTALS_ROWS))?.0.late_refusals != 0 {
            self.rows = fetch(worker, &self.results)?.1;
        }
        Ok(output)
    }
}

fn fetch(worker: &Worker, results: &DeviceBuffer<Row>) -> Result<(Totals, Vec<Row>)> {
    let mut rows = worker.fetch(results)?;
    let totals = *bytemuck::from_bytes(bytemuck::cast_slice(&rows[..TOTALS_ROWS]));
    rows.drain(..TOTALS_ROWS);
    Ok((totals, rows))
}
