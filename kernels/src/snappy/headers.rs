//! Decodes a column of values that is on the GPU, with the kernels of headers.cuh before the decoder.
//! Only each row's size and outcome come to the host.

use bytemuck::{Pod, Zeroable};

use super::format::Format;
use super::gpu::{Decoding, Lists, MODULE};
use super::outlook::HUGE_BYTES;
use crate::column::running_total;
use crate::device::{
    DeviceBuffer, DeviceColumn, Grid, Kernel, PADDING_BYTES, WARP_LANES, Worker, cuda_constant,
};
use crate::{Choice, Error, Result};

static SURVEY: Kernel = MODULE.kernel(c"snappy_survey");
static LIST: Kernel = MODULE.kernel(c"snappy_list");
static NUMBER: Kernel = MODULE.kernel(c"snappy_number");
static BLAME: Kernel = MODULE.kernel(c"snappy_blame");

const SKIPPED: u8 = cuda_constant(include_str!("headers.cuh"), "SKIPPED") as u8;

/// The most device memory that a row takes, besides its pieces.
pub(super) const ROW_BYTES: usize = 48;

/// `Totals` in headers.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Totals {
    pieces: u64,
    spans: u64,
    large: u64,
    tiles: u64,
    fragments: u64,
    unused: u64,
}
const TOTALS_WORDS: usize = size_of::<Totals>() / size_of::<u64>();

fn threads(count: usize) -> Grid {
    Grid::new(count.div_ceil(WARP_LANES), WARP_LANES)
}

/// What the headers of a column say.
pub(super) struct Survey<'w> {
    worker: &'w Worker,
    input: DeviceColumn<'w>,
    formats: Choice<'w, Format>,
    /// `Survey` in headers.cuh.
    on_device: [u64; 3],
    totals: Totals,
    /// `None` for a row that is NULL or already known to be bad. Such a row gets no room.
    layouts: Vec<Option<Format>>,
    /// Where each row lies in the output.
    pub offsets: Vec<u64>,
}

impl<'w> Survey<'w> {
    pub fn new(
        worker: &'w Worker,
        input: DeviceColumn<'w>,
        formats: Choice<'w, Format>,
    ) -> Result<Self> {
        let (each, all) = match formats {
            Choice::All(format) => (0, format as u32),
            Choice::Each(formats) => {
                assert_eq!(formats.len(), input.rows());
                let number =
                    |format: &Option<Format>| format.map_or(SKIPPED, |format| format as u8);
                (worker.upload(&formats.iter().map(number).collect::<Vec<_>>())?.address(), 0)
            }
        };
        let found = worker.allocate::<u64>(TOTALS_WORDS + input.rows())?;
        worker.clear(&found.first(TOTALS_WORDS))?;
        let first_pieces = worker.allocate::<u32>(input.rows())?;
        let on_device =
            [found.address(), found.last(input.rows()).address(), first_pieces.address()];
        // SAFETY: each row has a format and room for its results, and the kernel stays inside it.
        unsafe {
            worker.launch(&SURVEY, threads(input.rows()), (input.layout(), each, all, on_device))
        }?;

        let found = worker.fetch(&found)?;
        let (totals, rows) = found.split_at(TOTALS_WORDS);
        if totals.iter().any(|&total| total >= u32::MAX.into()) {
            return Err(Error::Gpu("the values have more than 2^32 pieces".into()));
        }
        let totals = bytemuck::pod_read_unaligned(bytemuck::cast_slice(totals));
        let layouts = rows.iter().map(|&row| Format::layout_numbered(row as u8)).collect();
        let offsets = running_total(rows.iter().map(|row| row >> 8));
        Ok(Self { worker, input, formats, on_device, totals, layouts, offsets })
    }

    pub fn longest_row(&self) -> u64 {
        self.offsets.windows(2).map(|bounds| bounds[1] - bounds[0]).max().unwrap_or(0)
    }

    /// Room for the decoded rows.
    pub fn output(&self) -> Result<DeviceColumn<'w>> {
        let data =
            self.worker.allocate(self.offsets[self.input.rows()] as usize + PADDING_BYTES)?;
        DeviceColumn::adopt(self.worker, &data, &self.offsets)
    }

    /// The pieces, and the row of each.
    ///
    /// # Safety
    /// Each row has at least its room in `output`.
    pub unsafe fn list(
        &self,
        output: &DeviceColumn,
    ) -> Result<(Decoding<'w>, DeviceBuffer<'w, u32>)> {
        let (worker, totals) = (self.worker, self.totals);
        let lists = Lists {
            pieces: worker.allocate(totals.pieces as usize)?,
            spans: worker.allocate(totals.spans as usize)?,
            large: worker.allocate(totals.large as usize + 1)?,
            tiles: totals.tiles as usize,
            fragments: totals.fragments as usize,
        };
        let owners = worker.allocate(lists.pieces.len())?;
        let needs_counts = totals.spans + totals.large > 0;
        let written = worker.zeroed::<u32>(2 * usize::from(needs_counts))?;
        let (pieces, spans, large) =
            (lists.pieces.address(), lists.spans.address(), lists.large.address());
        let listing = [pieces, owners.address(), spans, large, written.address()];
        let arguments = (self.input.layout(), output.layout(), self.on_device, listing);
        // SAFETY: the same headers give the same pieces that the survey has counted, which lie inside
        // their rows and fill the room of each.
        unsafe {
            worker.launch(&LIST, threads(self.input.rows()), arguments)?;
            worker.launch(
                &NUMBER,
                threads(usize::from(totals.large > 0)),
                (large, totals.large as u32),
            )?;
            Ok((Decoding::new(worker, &self.input.data(), &output.data(), lists)?, owners))
        }
    }

    /// Decodes the rows, and says which layout each turned out to have. A bad one keeps its room.
    /// With `avoids_serial`, it refuses a huge row that only one warp could decode.
    pub fn decode(&self, avoids_serial: bool) -> Result<(DeviceColumn<'w>, Vec<Option<Format>>)> {
        let output = self.output()?;
        let avoids_serial = avoids_serial && self.longest_row() >= HUGE_BYTES as u64;
        // SAFETY: the output was made for this survey.
        let mut found = unsafe { self.attempt(&output, avoids_serial) }?;

        // Headers cannot tell a raw block from an Avro block.
        let may_be_avro = |row: usize| {
            found[row].is_none()
                && self.layouts[row] == Some(Format::Raw)
                && self.formats.get(row) == Some(Format::Auto)
        };
        if (0..found.len()).any(may_be_avro) {
            let formats: Vec<_> =
                (0..found.len()).map(|row| may_be_avro(row).then_some(Format::Avro)).collect();
            let second = self.worker.with_scratch(|| {
                let survey = Survey::new(self.worker, self.input, Choice::Each(&formats))?;
                // SAFETY: both layouts take their size from the same first bytes.
                unsafe { survey.attempt(&output, avoids_serial) }
            })?;
            found.iter_mut().zip(second).for_each(|(first, second)| *first = first.or(second));
        }
        Ok((output, found))
    }

    /// # Safety
    /// As for [`Self::list`].
    unsafe fn attempt(
        &self,
        output: &DeviceColumn,
        avoids_serial: bool,
    ) -> Result<Vec<Option<Format>>> {
        let worker = self.worker;
        if self.totals.pieces == 0 {
            return Ok(self.layouts.clone());
        }
        let is_bad = worker.with_scratch(|| {
            // SAFETY: the caller vouches for the output.
            let (decoding, owners) = unsafe { self.list(output) }?;
            decoding.launch_in_parallel()?;
            if avoids_serial && decoding.has_serial_pieces()? {
                return Err(Error::Gpu("a huge value cannot be decoded in parallel".into()));
            }
            decoding.launch_the_rest()?;
            let is_bad = worker.zeroed::<u8>(self.input.rows())?;
            let arguments =
                (decoding.verdicts(), owners.address(), owners.len() as u64, is_bad.address());
            // SAFETY: each piece has a verdict, and an owner that is one of the rows.
            unsafe { worker.launch(&BLAME, threads(owners.len()), arguments) }?;
            worker.fetch(&is_bad)
        })?;
        Ok(self
            .layouts
            .iter()
            .zip(is_bad)
            .map(|(layout, is_bad)| layout.filter(|_| is_bad == 0))
            .collect())
    }
}
