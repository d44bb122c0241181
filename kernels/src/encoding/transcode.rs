//! Converts a column that is on the GPU with transcode.cu, and leaves the text there.

use std::collections::HashMap;
use std::sync::LazyLock;

use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable};

use super::Encoding;
use super::catalog::Codec;
use super::decode::{self, BadText};
use super::text::{TextBuilder, check_row_length};
use crate::column::{Column, running_total};
use crate::device::{
    DeviceColumn, Grid, Kernel, Module, PADDING_BYTES, Resident, WARP_LANES, Worker, cuda_constant,
};
use crate::{Options, Result};

static MODULE: Module = Module { name: "transcode", ptx: include_str!("../../ptx/transcode.ptx") };
static SIZES: Kernel = MODULE.kernel(c"transcode_sizes");
static WRITE: Kernel = MODULE.kernel(c"transcode_write");

const SOURCE: &str = include_str!("transcode.cu");
const SEGMENT_BYTES: u64 = cuda_constant(SOURCE, "SEGMENT_BYTES") as u64;
const LEAD: u32 = cuda_constant(SOURCE, "LEAD") as u32;
const REFUSED: u32 = cuda_constant(SOURCE, "REFUSED") as u32;
const IS_REFUSED: u32 = cuda_constant(SOURCE, "IS_REFUSED") as u32;
const HAS_REPLACEMENT: u32 = cuda_constant(SOURCE, "HAS_REPLACEMENT") as u32;
const HAS_MARK: u32 = cuda_constant(SOURCE, "HAS_MARK") as u32;
const UTF_8: u64 = cuda_constant(SOURCE, "UTF_8") as u64;
const UTF_16LE: u64 = cuda_constant(SOURCE, "UTF_16LE") as u64;
const UTF_16BE: u64 = cuda_constant(SOURCE, "UTF_16BE") as u64;

const MARK_BYTES: u64 = 3;

/// `Segment` in transcode.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Segment {
    reader: u64,
    row: u32,
    number: u32,
}

/// The tables of all encodings that have one, end to end.
struct Tables {
    entries: Vec<u32>,
    /// By id: where its table starts, and whether text that keeps its length is unchanged.
    starts: [Option<(usize, bool)>; 256],
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let (mut tables, mut known) =
        (Tables { entries: Vec::new(), starts: [None; 256] }, HashMap::new());
    for encoding in Encoding::all().filter(|&encoding| encoding != Encoding::CESU_8) {
        let Some(table) = table_of(encoding) else { continue };
        // Some Mac pages give ASCII for upper bytes too.
        let (lower, upper) = table.split_at(128);
        let keeps_ascii = upper.len() == 128
            && lower.iter().copied().eq(0..128)
            && upper.iter().all(|&text| text > 0x7f);
        let start = *known.entry(table).or_insert_with_key(|table| {
            tables.entries.extend(table);
            tables.entries.len() - table.len()
        });
        tables.starts[usize::from(encoding.byte())] = Some((start, keeps_ascii));
    }
    tables
});

/// It is made with the CPU's decoder, so the two cannot differ.
fn table_of(encoding: Encoding) -> Option<Vec<u32>> {
    if let Some(page) = encoding.code_page() {
        let entry = |byte| {
            let mut out = [0; 4];
            let (length, _) = page.decode(&[byte], &mut out);
            packed(&out[..length])
        };
        return Some((0..=u8::MAX).map(entry).collect());
    }
    let Codec::Web(web) = encoding.codec() else { return None };
    let entry = |bytes: &[u8]| {
        let (mut decoder, mut out) = (web.new_decoder_without_bom_handling(), [0; 32]);
        let (_, _, length, _) = decoder.decode_to_utf8(bytes, &mut out, false);
        let (_, _, held_back, _) = decoder.decode_to_utf8(&[], &mut out[length..], true);
        match (held_back, length) {
            // An entry does not show a NUL after its first byte.
            (0, 2..) if bytes.ends_with(&[0]) => REFUSED,
            (0, ..=4) => packed(&out[..length]),
            (_, 0) if bytes.len() == 1 => LEAD,
            _ => REFUSED,
        }
    };
    let singles = (0..=u8::MAX).map(|byte| entry(&[byte]));
    let pairs = (0x8000..=u16::MAX).map(|pair| entry(&pair.to_be_bytes()));
    (web.is_ascii_compatible() && web != encoding_rs::UTF_8).then(|| singles.chain(pairs).collect())
}

fn packed(text: &[u8]) -> u32 {
    text.iter().rev().fold(0, |packed, &byte| packed << 8 | u32::from(byte))
}

/// Where the text of a row comes from.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Null,
    /// The value itself, after this many bytes.
    Unchanged(u64),
    /// The kernel writes this many bytes.
    Written(u64),
    OnCpu,
}

/// As [`decode::decode`] for the rows of `column`, which `input` has packed.
pub(super) fn transcode(
    worker: &Worker,
    column: &Column,
    input: &DeviceColumn,
    encoding: impl Fn(usize) -> Encoding,
    bad_text: BadText,
    options: Options,
) -> Result<Column> {
    static ON_DEVICE: Resident = Resident::new();
    let tables = ON_DEVICE.address(
        worker,
        0,
        || bytemuck::cast_slice(&TABLES.entries).into(),
        |_| Ok(()),
    )?;
    let reader = |row: usize| match encoding(row) {
        Encoding::UTF_8 => Some((UTF_8, true)),
        Encoding::UTF_16LE => Some((UTF_16LE, false)),
        Encoding::UTF_16BE => Some((UTF_16BE, false)),
        other => TABLES.starts[usize::from(other.byte())]
            .map(|(start, keeps_ascii)| (tables + (start * size_of::<u32>()) as u64, keeps_ascii)),
    };
    let (offsets, rows) = (column.offsets()?, 0..input.rows());
    let length = |row: usize| offsets[row + 1] - offsets[row];
    let segments_of = |row: usize| {
        let (reader, count) =
            reader(row).map_or((0, 0), |(reader, _)| (reader, length(row).div_ceil(SEGMENT_BYTES)));
        (0..count as u32).map(move |number| Segment { reader, row: row as u32, number })
    };
    let segments: Vec<_> = rows.clone().flat_map(segments_of).collect();
    let sizes = worker.with_scratch(|| {
        let sizes = worker.allocate::<u32>(segments.len())?;
        let list = worker.upload(&segments)?.address();
        let arguments = (input.layout(), list, segments.len() as u64, sizes.address());
        // SAFETY: each segment lies in its row, and has a reader and room for its size.
        unsafe { worker.launch(&SIZES, Grid::new(segments.len(), WARP_LANES), arguments) }?;
        worker.fetch(&sizes)
    })?;

    let size = |flagged: &u32| u64::from(flagged & !(IS_REFUSED | HAS_MARK | HAS_REPLACEMENT));
    let refusals = IS_REFUSED | if bad_text == BadText::Null { HAS_REPLACEMENT } else { 0 };
    let mut rest = &sizes[..];
    let way = |row: usize| {
        let Some((reader, may_stay)) = reader(row) else {
            return if encoding(row) == Encoding::BINARY { Way::Null } else { Way::OnCpu };
        };
        let own;
        (own, rest) = rest.split_at(segments_of(row).len());
        let (flags, bytes) = (own.iter().fold(0, |all, one| all | one), own.iter().map(size).sum());
        match (flags & refusals == 0, may_stay && bytes == length(row)) {
            (true, true) => Way::Unchanged(if flags & HAS_MARK == 0 { 0 } else { MARK_BYTES }),
            (true, false) if reader != UTF_8 => Way::Written(bytes),
            _ => Way::OnCpu,
        }
    };
    let ways: Vec<_> = rows.clone().map(way).collect();
    let text_length = |row: usize| match ways[row] {
        Way::Unchanged(skipped) => length(row) - skipped,
        Way::Written(bytes) => bytes,
        Way::Null | Way::OnCpu => 0,
    };
    rows.clone().try_for_each(|row| check_row_length(text_length(row) as usize))?;
    let total: u64 = rows.clone().map(text_length).sum();
    options.check_output(total)?;

    let is_null = |row: usize| column.nulls().is_some_and(|nulls| nulls.is_null(row));
    if rows.clone().all(|row| ways[row] == Way::Unchanged(0) || is_null(row)) {
        return column.retyped(&DataType::Utf8View);
    }
    let is_written = |row: usize| matches!(ways[row], Way::Written(_));
    let (segments, sizes): (Vec<Segment>, Vec<u32>) =
        segments.iter().zip(&sizes).filter(|(segment, _)| is_written(segment.row as usize)).unzip();
    // SAFETY: these are the sizes that the first kernel has found for the same segments.
    let output =
        unsafe { write(worker, input, &segments, &running_total(sizes.iter().map(size))) }?;
    let offsets =
        running_total(rows.clone().map(|row| text_length(row) * u64::from(is_written(row))));
    let written =
        Column::packed(DataType::Utf8View, worker, output.recut(worker, &offsets)?, offsets, None);
    if rows.clone().all(is_written) {
        return Ok(written);
    }

    let is_unchanged = |row: usize| matches!(ways[row], Way::Unchanged(_));
    let unchanged = column.parts(&DataType::Utf8View, is_unchanged, |row, length| {
        length - text_length(row)..length
    })?;
    let others: Vec<_> =
        rows.clone().filter(|&row| ways[row] == Way::OnCpu).map(|row| row as u32).collect();
    let decoded = {
        let taken = column.take(&others)?;
        let (array, values) = (taken.array()?, taken.values()?);
        let options = Options { max_output_bytes: options.max_output_bytes - total, ..options };
        let rows =
            values.iter(0..others.len()).zip(others.iter().map(|&row| encoding(row as usize)));
        decode::decode(rows, bad_text, TextBuilder::new(array, others.len(), options))?.into()
    };
    let mut decoded_rows = 0..;
    let pick = |(way, row): (&Way, u32)| match way {
        Way::Null => None,
        Way::Unchanged(_) => Some((0, row)),
        Way::Written(_) => Some((1, row)),
        Way::OnCpu => Some((2, decoded_rows.next()?)),
    };
    let picks: Vec<_> = ways.iter().zip(0..).map(pick).collect();
    Column::merge(&DataType::Utf8View, &[&unchanged, &written, &decoded], &picks)
}

/// A column with a row for each segment.
///
/// # Safety
/// `offsets` gives each segment the room that its text takes.
unsafe fn write<'w>(
    worker: &'w Worker,
    input: &DeviceColumn,
    segments: &[Segment],
    offsets: &[u64],
) -> Result<DeviceColumn<'w>> {
    let data = worker.allocate(offsets[segments.len()] as usize + PADDING_BYTES)?;
    let output = DeviceColumn::adopt(worker, &data, offsets)?;
    let arguments = (input.layout(), worker.upload(segments)?.address(), output.layout());
    // SAFETY: the caller vouches for the room.
    unsafe { worker.launch(&WRITE, Grid::new(segments.len(), WARP_LANES), arguments) }?;
    Ok(output)
}
