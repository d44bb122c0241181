//! Gives each row of a column on the host its room in the output.

use std::ops::Range;

use super::container::survey;
use super::explain;
use super::format::Format;
use super::gpu;
use super::headers::{self, Survey};
use super::outlook::Outlook;
use crate::column::Values;
use crate::device::{DeviceBuffer, DeviceColumn, PADDING_BYTES, Worker};
use crate::{Choice, Error, Result};

const _: () = assert!(gpu::OVERREAD_BYTES <= PADDING_BYTES);

/// What the headers say about each row.
pub(super) struct Plan<'a> {
    pub values: &'a Values<'a>,
    formats: Choice<'a, Format>,
    /// `None` for a row that is NULL or already known to be bad. Such a row gets no room.
    pub layouts: Vec<Option<Format>>,
    /// Where each row lies in the output.
    pub offsets: Vec<u64>,
    /// The running total of the device memory that the rows' pieces take.
    scratch: Vec<usize>,
    /// The rows that would keep one warp busy for many times as long as a core needs.
    pub serial_rows: Vec<usize>,
}

impl<'a> Plan<'a> {
    pub fn new(values: &'a Values<'a>, formats: Choice<'a, Format>) -> Self {
        let rows = values.len();
        let mut plan = Self {
            values,
            formats,
            layouts: Vec::with_capacity(rows),
            offsets: Vec::with_capacity(rows + 1),
            scratch: Vec::with_capacity(rows + 1),
            serial_rows: Vec::new(),
        };
        let (mut end, mut scratch) = (0, 0);
        plan.offsets.push(end);
        plan.scratch.push(scratch);
        for (row, value) in values.iter(0..rows).enumerate() {
            let mut layout = None;
            if let Some(survey) = survey(value, plan.format(row), gpu::scratch_bytes) {
                let outlook = Outlook::of(value, survey.layout, survey.decoded_bytes);
                if outlook != Outlook::Damaged {
                    layout = Some(survey.layout);
                    end += survey.decoded_bytes;
                    scratch += survey.weight;
                }
                plan.serial_rows.extend((outlook == Outlook::Serial).then_some(row));
            }
            plan.layouts.push(layout);
            plan.offsets.push(end);
            plan.scratch.push(scratch);
        }
        plan
    }

    /// Why a row that has failed does not decode.
    #[cold]
    pub fn failure(&self, row: usize) -> Error {
        explain::failure(self.values.get(row), self.format(row))
    }

    pub fn format(&self, row: usize) -> Format {
        self.formats.get(row).unwrap_or_default()
    }

    pub fn decoded_bytes(&self, row: usize) -> u64 {
        self.offsets[row + 1] - self.offsets[row]
    }

    pub fn longest_row(&self) -> u64 {
        (0..self.values.len()).map(|row| self.decoded_bytes(row)).max().unwrap_or(0)
    }

    /// Headers cannot tell a raw block from an Avro block. They declare the same length, and no
    /// value is valid as both, so the two can be tried in any order.
    pub fn may_be_avro(&self, row: usize) -> bool {
        self.layouts[row] == Some(Format::Raw) && self.format(row) == Format::Auto
    }

    pub fn room_bytes(&self, rows: Range<usize>) -> usize {
        (self.offsets[rows.end] - self.offsets[rows.start]) as usize
    }

    pub fn device_bytes(&self, rows: Range<usize>) -> usize {
        // A second attempt, as Avro, has a list of its own with checksums.
        let scratch = 2 * (self.scratch[rows.end] - self.scratch[rows.start]);
        (rows.len() + 2) * headers::ROW_BYTES + self.room_bytes(rows) + PADDING_BYTES + scratch
    }

    /// Decodes `rows`, which `input` holds, and says which layout each turned out to have.
    pub fn decode_on_gpu<'w>(
        &self,
        worker: &'w Worker,
        input: &DeviceColumn,
        rows: Range<usize>,
    ) -> Result<(DeviceBuffer<'w, u8>, Vec<Option<Format>>)> {
        let formats: Vec<_> =
            rows.clone().map(|row| self.layouts[row].map(|_| self.format(row))).collect();
        let survey = Survey::new(worker, *input, Choice::Each(&formats))?;
        let planned =
            self.offsets[rows.start..=rows.end].iter().map(|at| at - self.offsets[rows.start]);
        if !planned.eq(survey.offsets.iter().copied()) {
            return Err(Error::GpuFault("the kernel misread Snappy's headers".into()));
        }
        let (output, found) = survey.decode(false)?;
        Ok((output.detached().data(), found))
    }
}
