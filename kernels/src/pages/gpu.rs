//! Makes columns of pages on the GPU with pages.cu.

use std::ops::Range;

use arrow_buffer::{NullBuffer, NullBufferBuilder};
use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable};

use super::page::{NOTHING, Page, PlainValues, Values};
use super::{Pages, blocks_on_gpu, cpu, running_total};
use crate::column::Column;
use crate::device::{
    DeviceColumn, Grid, Kernel, Module, PADDING_BYTES, WARP_LANES, Worker, tile_count,
};
use crate::{Error, Result};

static MODULE: Module = Module { name: "pages", ptx: include_str!("../../ptx/pages.ptx") };
static SPLIT: Kernel = MODULE.kernel(c"pages_split");
static JOIN_PREFIXES: Kernel = MODULE.kernel(c"pages_join_prefixes");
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

/// `Entry` in pages.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceEntry {
    suffix: u64,
    prefix: u32,
    parent: u32,
}

/// The values that a page's rows need, and the pick of each row.
type Picked<'a> = (Values<'a>, Vec<u32>);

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
            let head = page.head_bytes().min(page.block.decoded_bytes());
            blocks_on_gpu::footprint(page.value_block())
                + page.places_bytes()
                + head
                + 2 * size_of::<DeviceValues>()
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
        self.each[first] + self.totals[pages.end] - self.totals[first + 1]
            + 2 * Worker::OVERHEAD_BYTES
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
    /// The rows that have a prefix, and so no source yet. Each comes with its number in `entries`.
    prefixed: Vec<(usize, u32)>,
    entries: u64,
}

impl<'a> Decoded<'a> {
    /// Those that have these rows.
    pub fn new(pages: &'a Pages, rows: Range<usize>, worker: &'a Worker) -> Result<Self> {
        let which = pages.covering(rows);
        let groups: Vec<_> = pages.list[which.clone()].chunk_by(share_block).collect();
        let blocks: Vec<_> = groups.iter().map(|group| group[0].value_block()).collect();
        let addresses = blocks_on_gpu::decode(worker, &blocks)?;
        let picked = picks(worker, &groups, &addresses)?;
        let bounds = split(worker, &picked, &addresses)?;

        let rows = pages.rows(which.clone()).len();
        let (mut sources, mut offsets) = (Vec::with_capacity(rows), Vec::with_capacity(rows + 1));
        let (mut nulls, mut end, mut rest) = (NullBufferBuilder::new(rows), 0, &bounds[..]);
        let (mut prefixed, mut listed) = (Vec::new(), Vec::new());
        offsets.push(end);
        let mut next_offset = |length: usize| {
            end += length as u64;
            end
        };
        for ((values, picks), address) in picked.iter().zip(addresses) {
            match values {
                Values::Plain(values) => {
                    let bounds;
                    (bounds, rest) = rest.split_at(values.count + 1);
                    if bounds[values.count] as usize > values.block.decoded_bytes() {
                        return Err(values.overrun());
                    }
                    let places = picks.iter().map(|&pick| cpu::place(bounds, pick));
                    sources.extend(places.clone().map(|place| address + place.start as u64));
                    offsets.extend(places.map(|place| next_offset(place.len())));
                }
                Values::Delta(entries) => {
                    let (first, before) = (listed.len() as u32, prefixed.len());
                    for &pick in picks {
                        let entry = entries.get(pick as usize);
                        prefixed.extend(
                            entry
                                .filter(|entry| entry.prefix > 0)
                                .map(|_| (sources.len(), first + pick)),
                        );
                        sources.push(address + entry.map_or(0, |entry| u64::from(entry.start)));
                        offsets.push(next_offset(entry.map_or(0, |entry| entry.length())));
                    }
                    listed.extend(entries.iter().filter(|_| prefixed.len() > before).map(
                        |entry| DeviceEntry {
                            suffix: address + u64::from(entry.start),
                            prefix: entry.prefix,
                            parent: first + entry.parent,
                        },
                    ));
                }
            }
            match picks.contains(&NOTHING) {
                true => picks.iter().for_each(|&pick| nulls.append(pick != NOTHING)),
                false => nulls.append_n_non_nulls(picks.len()),
            }
        }
        let (first_row, entries) = (pages.rows(which).start, worker.upload(&listed)?.address());
        Ok(Self {
            pages,
            first_row,
            worker,
            sources,
            offsets,
            nulls: nulls.finish(),
            prefixed,
            entries,
        })
    }

    /// The addresses of these rows. Those that have a prefix are put together first.
    fn sources(&self, rows: Range<usize>) -> Result<Vec<u64>> {
        let (worker, mut sources) = (self.worker, self.sources[rows.clone()].to_vec());
        let [first, end] =
            [rows.start, rows.end].map(|row| self.prefixed.partition_point(|&(own, _)| own < row));
        let (joined_rows, picks): (Vec<usize>, Vec<u32>) =
            self.prefixed[first..end].iter().copied().unzip();
        if picks.is_empty() {
            return Ok(sources);
        }
        let offsets =
            running_total(joined_rows.iter().map(|&row| self.offsets[row + 1] - self.offsets[row]));
        let data = worker.allocate(offsets[picks.len()] as usize + PADDING_BYTES)?;
        let joined = DeviceColumn::adopt(worker, &data, &offsets)?;
        let arguments = (joined.layout(), worker.upload(&picks)?.address(), self.entries);
        // SAFETY: the entries were checked against their blocks, and each row has the room of its own.
        unsafe { worker.launch(&JOIN_PREFIXES, joined.row_grid(), arguments) }?;
        joined_rows
            .iter()
            .zip(offsets)
            .for_each(|(row, at)| sources[row - rows.start] = data.address() + at);
        Ok(sources)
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
        let (worker, sources) = (self.worker, self.sources(start..end)?);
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

/// For each group of pages that share the block at an address. The host decompresses indices itself, and
/// fetches levels and lengths that lie before values.
fn picks<'a>(worker: &Worker, groups: &[&'a [Page]], addresses: &[u64]) -> Result<Vec<Picked<'a>>> {
    let with_indices = |group: &&'a [Page]| {
        if group[0].dictionary.is_none() {
            return Ok(None);
        }
        let mut each = group.iter().map(|page| page.picks_of_whole(&page.block.decode()?));
        let (values, mut all) = each.next().expect("a group has a page")?;
        for next in each {
            all.extend(next?.1);
        }
        Ok(Some((values, all)))
    };
    let mut picked: Vec<_> = groups.iter().map(with_indices).collect::<Result<_>>()?;
    let mut growth = 1usize;
    while picked.iter().any(Option::is_none) {
        let wanted = |(picked, group): (&Option<_>, &&[Page])| match picked {
            None => {
                group[0].head_bytes().saturating_mul(growth).min(group[0].block.decoded_bytes())
                    as u64
            }
            Some(_) => 0,
        };
        let offsets = running_total(picked.iter().zip(groups).map(wanted));
        let heads =
            Column::scattered(DataType::LargeBinary, worker, addresses.to_vec(), offsets, None);
        let heads = heads.values()?;
        for (place, picked) in picked.iter_mut().enumerate().filter(|(_, picked)| picked.is_none())
        {
            *picked = groups[place][0].picks(heads.get(place))?;
        }
        growth = growth.saturating_mul(16);
    }
    Ok(picked.into_iter().flatten().collect())
}

/// The bounds of all PLAIN values, block after block.
fn split(worker: &Worker, picked: &[Picked], addresses: &[u64]) -> Result<Vec<u32>> {
    let plain = picked.iter().zip(addresses).filter_map(|((values, _), &address)| match values {
        Values::Plain(values) => Some((*values, address)),
        Values::Delta(_) => None,
    });
    let firsts = running_total(plain.clone().map(|(values, _)| values.count + 1));
    worker.with_scratch(|| {
        let bounds = worker.allocate::<u32>(firsts[firsts.len() - 1])?;
        let listed = |((PlainValues { block, start, count }, address), first): (
            (PlainValues, u64),
            &usize,
        )| DeviceValues {
            block: address,
            bounds: bounds.address() + (first * size_of::<u32>()) as u64,
            bytes: block.decoded_bytes() as u32,
            start: start as u32,
            count: count as u32,
            unused: 0,
        };
        let list: Vec<_> = plain.zip(&firsts).map(listed).collect();
        // SAFETY: each block is written and padded, and has room for its bounds.
        unsafe {
            worker.launch(&SPLIT, Grid::of_blocks(list.len()), (worker.upload(&list)?.address(),))
        }?;
        worker.fetch(&bounds)
    })
}

fn is_text(worker: &Worker, column: &DeviceColumn) -> Result<bool> {
    let covered = worker.zeroed::<u64>(1)?;
    let grid = Grid::new(tile_count(column.bytes()), WARP_LANES);
    // SAFETY: the kernel reads the column, and adds to one number.
    unsafe { worker.launch(&CHECK_TEXT, grid, (column.layout(), covered.address())) }?;
    Ok(worker.fetch(&covered)? == [column.bytes() as u64])
}
