//! Sends blocks to the GPU as they are stored, and makes columns of them there with pages.cu.

use std::ops::Range;

use arrow_buffer::{NullBuffer, NullBufferBuilder};
use bytemuck::{Pod, Zeroable};

use super::page::{NOTHING, Page, PlainValues};
use super::{Block, Pages, cpu, running_total};
use crate::column::Column;
use crate::device::{
    DeviceBuffer, DeviceColumn, Grid, Kernel, Module, PADDING_BYTES, WARP_LANES, Worker, tile_count,
};
use crate::snappy::gpu::PieceList;
use crate::{Error, Result};

static MODULE: Module = Module { name: "pages", ptx: include_str!("../../ptx/pages.ptx") };
static SPLIT: Kernel = MODULE.kernel(c"pages_split");
static CHECK_TEXT: Kernel = MODULE.kernel(c"pages_check_text");

/// `PlainValues` in pages.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceValues {
    block: u64,
    bounds: u64,
    bytes: u32,
    start: u32,
    count: u32,
    unused: u32,
}
const _: () = assert!(size_of::<DeviceValues>() == 32);

/// Whether two neighbours share their values, which then travel once.
fn share_block(page: &Page, next: &Page) -> bool {
    std::ptr::eq(page.value_block(), next.value_block())
}

/// The device memory that [`Decoded::new`] takes for any range of pages.
pub(crate) struct Footprints {
    each: Vec<usize>,
    /// A running total in which a dictionary counts only for the first of its pages.
    totals: Vec<usize>,
    /// No value is longer.
    pub largest_block: usize,
}

impl Footprints {
    pub fn new(Pages { list, .. }: &Pages) -> Self {
        let footprint = |page: &Page| {
            let block = page.value_block();
            let snappy = block.snappy.as_ref();
            block.stored_bytes
                + snappy.map_or(0, |snappy| snappy.decoded_bytes() + snappy.scratch_bytes())
                + size_of::<DeviceValues>()
                + (page.most_values() + 1) * size_of::<u32>()
        };
        let each: Vec<_> = list.iter().map(footprint).collect();
        let is_new = |page: usize| page == 0 || !share_block(&list[page - 1], &list[page]);
        let totals =
            running_total((0..list.len()).map(|page| each[page] * usize::from(is_new(page))));
        let blocks = list.iter().map(|page| page.value_block().decoded_bytes());
        Self { each, totals, largest_block: blocks.max().unwrap_or(0) }
    }

    pub fn of(&self, pages: Range<usize>) -> usize {
        let Some(first) = pages.clone().next() else { return 0 };
        self.each[first] + self.totals[pages.end] - self.totals[first + 1] + Worker::OVERHEAD_BYTES
    }
}

/// Pages that are decompressed on the device, and where the value of each wanted row lies there.
pub(crate) struct Decoded<'a> {
    pages: &'a Pages,
    first_row: usize,
    worker: &'a Worker,
    sources: Vec<u64>,
    /// Where each row would start if all lay end to end, and last their total length.
    offsets: Vec<u64>,
    nulls: Option<NullBuffer>,
}

impl<'a> Decoded<'a> {
    /// Those that have these rows.
    pub fn new(pages: &'a Pages, rows: Range<usize>, worker: &'a Worker) -> Result<Self> {
        let which = pages.covering(rows);
        let (mut blocks, mut picks) = (Vec::new(), Vec::new());
        for neighbours in pages.list[which.clone()].chunk_by(share_block) {
            let (values, mut all) = neighbours[0].picks()?;
            for page in &neighbours[1..] {
                all.extend(page.picks()?.1);
            }
            blocks.push(values);
            picks.push(all);
        }
        let Some((addresses, bounds)) = decode_and_split(worker, &blocks)? else {
            return Err(explain(pages, pages.rows(which)));
        };

        let rows = pages.rows(which.clone()).len();
        let (mut sources, mut offsets) = (Vec::with_capacity(rows), Vec::with_capacity(rows + 1));
        let (mut nulls, mut end, mut rest) = (NullBufferBuilder::new(rows), 0, &bounds[..]);
        offsets.push(end);
        for ((values, picks), address) in blocks.iter().zip(picks).zip(addresses) {
            let bounds;
            (bounds, rest) = rest.split_at(values.count + 1);
            if bounds[values.count] as usize > values.block.decoded_bytes() {
                return Err(values.overrun());
            }
            let places = picks.iter().map(|&pick| cpu::place(bounds, pick));
            sources.extend(places.clone().map(|place| address + place.start as u64));
            offsets.extend(places.map(|place| {
                end += place.len() as u64;
                end
            }));
            match picks.contains(&NOTHING) {
                true => picks.iter().for_each(|&pick| nulls.append(pick != NOTHING)),
                false => nulls.append_n_non_nulls(picks.len()),
            }
        }
        Ok(Self {
            pages,
            first_row: pages.rows(which).start,
            worker,
            sources,
            offsets,
            nulls: nulls.finish(),
        })
    }

    /// The size of some rows.
    pub fn bytes(&self, rows: Range<usize>) -> usize {
        (self.offsets[rows.end - self.first_row] - self.offsets[rows.start - self.first_row])
            as usize
    }

    /// Some rows as a column. Text is checked to be UTF-8.
    pub fn column(&self, rows: Range<usize>) -> Result<Column> {
        let (start, end) = (rows.start - self.first_row, rows.end - self.first_row);
        let offsets = self.offsets[start..=end].iter().map(|offset| offset - self.offsets[start]);
        let (worker, sources) = (self.worker, self.sources[start..end].to_vec());
        let nulls = self.nulls.as_ref().map(|nulls| nulls.slice(start, rows.len()));
        let column = Column::scattered(
            self.pages.data_type.clone(),
            worker,
            sources,
            offsets.collect(),
            nulls,
        );
        if self.pages.is_text() && !is_text(worker, &column.on_device(worker)?)? {
            return Err(explain(self.pages, rows));
        }
        Ok(column)
    }
}

/// For rows that the GPU has refused, so that the error is the same on both devices.
#[cold]
fn explain(pages: &Pages, rows: Range<usize>) -> Error {
    let read = cpu::Reader::new(pages, rows).check();
    read.err().unwrap_or_else(|| Error::GpuFault("the kernels refused valid pages".into()))
}

/// Reads the blocks from their storage straight into pinned memory, end to end and padded.
fn upload<'w, 'b>(
    worker: &'w Worker,
    mut blocks: impl Iterator<Item = &'b Block> + Clone,
) -> Result<DeviceBuffer<'w, u8>> {
    let bytes: usize = blocks.clone().map(|block| block.stored_bytes).sum();
    let (mut current, mut done) = (blocks.next(), 0);
    worker.upload_with(bytes + PADDING_BYTES, |mut room| {
        while let Some(block) = current.filter(|_| !room.is_empty()) {
            let part;
            (part, room) = room.split_at_mut(room.len().min(block.stored_bytes - done));
            block.read(done, part)?;
            done += part.len();
            if done == block.stored_bytes {
                (current, done) = (blocks.next(), 0);
            }
        }
        room.fill(0);
        Ok(())
    })
}

/// The address of each block once it is decompressed, and the bounds of the values of all. It is
/// `None` if one does not decompress.
fn decode_and_split(
    worker: &Worker,
    blocks: &[PlainValues],
) -> Result<Option<(Vec<u64>, Vec<u32>)>> {
    let stored = upload(worker, blocks.iter().map(|values| values.block))?;
    let compressed = blocks.iter().filter_map(|values| values.block.snappy.as_ref());
    let decoded_bytes: usize = compressed.map(|snappy| snappy.decoded_bytes()).sum();
    let decoded = worker.allocate::<u8>(decoded_bytes + PADDING_BYTES)?;
    worker.clear(&decoded.last(PADDING_BYTES))?;
    let bounds = worker.allocate::<u32>(blocks.iter().map(|values| values.count + 1).sum())?;

    let (mut pieces, mut list) = (PieceList::default(), Vec::with_capacity(blocks.len()));
    let (mut input, mut output, mut bound) = (0, 0, 0);
    for &PlainValues { block, start, count } in blocks {
        let mut address = stored.address() + input as u64;
        if let Some(snappy) = &block.snappy {
            snappy.add_to(&mut pieces, input, output);
            address = decoded.address() + output as u64;
            output += snappy.decoded_bytes();
        }
        list.push(DeviceValues {
            block: address,
            bounds: bounds.address() + (bound * size_of::<u32>()) as u64,
            bytes: block.decoded_bytes() as u32,
            start: start as u32,
            count: count as u32,
            unused: 0,
        });
        (input, bound) = (input + block.stored_bytes, bound + count + 1);
    }
    let arguments = (worker.upload(&list)?.address(),);
    // SAFETY: the blocks lie end to end in `stored`, and so does their room in `decoded`.
    let decoding = unsafe { pieces.upload(worker, &stored, &decoded) }?;
    decoding.launch()?;
    // SAFETY: each block is written and padded, even a bad one, and has room for its bounds.
    unsafe { worker.launch(&SPLIT, Grid::of_blocks(list.len()), arguments) }?;
    if !decoding.bad_pieces()?.is_empty() {
        return Ok(None);
    }
    Ok(Some((list.iter().map(|values| values.block).collect(), worker.fetch(&bounds)?)))
}

fn is_text(worker: &Worker, column: &DeviceColumn) -> Result<bool> {
    let covered = worker.zeroed::<u64>(1)?;
    let grid = Grid::new(tile_count(column.bytes()), WARP_LANES);
    // SAFETY: the kernel reads the column, and adds to one number.
    unsafe { worker.launch(&CHECK_TEXT, grid, (column.layout(), covered.address())) }?;
    Ok(worker.fetch(&covered)? == [column.bytes() as u64])
}
