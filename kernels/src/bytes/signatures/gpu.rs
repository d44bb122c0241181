use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Place;
use super::patterns::{Pattern, Size};
use crate::Result;
use crate::device::{
    DeviceBuffer, DeviceColumn, Grid, Kernel, Module, WARP_LANES, Worker, cuda_constant,
};
use crate::fields::little_endian;

pub(crate) static MODULE: Module =
    Module { name: "signatures", ptx: include_str!("../../../ptx/signatures.ptx") };
static SEARCH: Kernel = MODULE.kernel(c"signatures_search");

const STRETCH_BYTES: usize = cuda_constant(include_str!("signatures.cu"), "STRETCH_BYTES");
const HASH_FACTOR: u32 = cuda_constant(include_str!("signatures.cu"), "HASH_FACTOR") as u32;

/// A sparser filter passes fewer places by chance, and a smaller one has fewer cache lines to read.
const FILTER_BITS_PER_PATTERN: usize = 1024;
const MAX_FILTER_BITS: usize = 1 << 18;

// These are the structs of the same names in signatures.cu.

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    first_word: u32,
    length: u32,
    shorter: i32,
    check: u32,
    size: Size,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    patterns: u32,
    key_mask: u32,
    hash_shift: u32,
    filter_words: u32,
}

/// The patterns as the kernel reads them: a filter, the entries and their bytes.
#[derive(Debug)]
pub(super) struct Table {
    shape: Shape,
    words: Vec<u64>,
}

impl Table {
    pub fn new(patterns: &[Pattern]) -> Self {
        let key_bytes = patterns.iter().map(|pattern| pattern.bytes.len()).fold(4, usize::min);
        let bits =
            (patterns.len().next_power_of_two() * FILTER_BITS_PER_PATTERN).min(MAX_FILTER_BITS);
        let shape = Shape {
            patterns: patterns.len() as u32,
            key_mask: u32::MAX >> (32 - 8 * key_bytes),
            hash_shift: 32 - bits.ilog2(),
            filter_words: (bits / 64) as u32,
        };
        let (mut filter, mut entries, mut bytes) = (vec![0; bits / 64], Vec::new(), Vec::new());
        for pattern in patterns {
            let first_word = bytes.len();
            bytes.extend(pattern.bytes.chunks(8).map(little_endian));
            let key = bytes[first_word] as u32 & shape.key_mask;
            let bit = key.wrapping_mul(HASH_FACTOR) >> shape.hash_shift;
            filter[bit as usize / 64] |= 1 << (bit % 64);
            entries.push(Entry {
                first_word: first_word as u32,
                length: pattern.bytes.len() as u32,
                shorter: pattern.shorter.map_or(-1, |index| index as i32),
                check: pattern.check as u32,
                size: pattern.size,
            });
        }
        Self { shape, words: [&filter, bytemuck::cast_slice(&entries), &bytes].concat() }
    }
}

/// All that a [`Search`] allocates.
pub(super) fn device_bytes(table: &Table, room: usize) -> usize {
    size_of_val(&table.words[..]) + size_of::<Size>() + room * size_of::<Place>()
}

pub(super) struct Search<'a> {
    worker: &'a Worker,
    column: &'a DeviceColumn<'a>,
    /// The position of the column's first byte, in a place.
    start: u64,
    shape: Shape,
    table: DeviceBuffer<'a, u64>,
    size: DeviceBuffer<'a, Size>,
    places: DeviceBuffer<'a, Place>,
}

impl<'a> Search<'a> {
    pub fn new(
        worker: &'a Worker,
        column: &'a DeviceColumn,
        start: u64,
        table: &Table,
        room: usize,
    ) -> Result<Self> {
        let (size, places) = (worker.allocate(1)?, worker.allocate(room)?);
        let (shape, table) = (table.shape, worker.upload(&table.words)?);
        Ok(Self { worker, column, start, shape, table, size, places })
    }

    /// Counts the places among these bytes of the column, and keeps as many as there is room for.
    pub fn run(&self, bytes: Range<usize>) -> Result<Size> {
        let Self { worker, column, start, shape, table, size, places } = self;
        assert!(bytes.end <= column.bytes());
        let grid = Grid::new(bytes.len().div_ceil(STRETCH_BYTES), WARP_LANES);
        let range = [bytes.start as u64, bytes.end as u64, *start];
        let buffers = [table.address(), size.address(), places.address(), places.len() as u64];
        worker.clear(size)?;
        // SAFETY: the range is in the column, the table has its shape, and the room is given.
        unsafe { worker.launch(&SEARCH, grid, (column.layout(), range, *shape, buffers)) }?;
        Ok(worker.fetch(size)?[0])
    }

    /// Those of the last run, in order.
    pub fn append_places(&self, found: Size, places: &mut Vec<Place>) -> Result<()> {
        let before = places.len();
        self.worker.download(&self.places.first(found.places as usize), places)?;
        places[before..].sort_unstable();
        Ok(())
    }
}
