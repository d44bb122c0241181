//! Gives each row of a column its room in the output, and hands its pieces to the GPU.

use std::ops::Range;

use super::container::{for_each_piece, survey};
use super::explain::explain;
use super::format::Format;
use super::gpu::{self, Decoding, PieceList};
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

    /// The plan for the rows that were `found` to decode, each in its layout.
    pub fn only(&self, found: &[Option<Format>]) -> Self {
        let room = |row: usize, _| found[row].map_or(0, |_| self.decoded_bytes(row));
        let (offsets, scratch) = (self.values.running_total(room), self.scratch.clone());
        Self { layouts: found.to_vec(), offsets, scratch, serial_rows: Vec::new(), ..*self }
    }

    /// Why a row that has failed does not decode.
    #[cold]
    pub fn failure(&self, row: usize) -> Error {
        let value = self.values.get(row);
        match explain(value, self.format(row)) {
            Ok(explanation) => Error::data(value, explanation.at, explanation.cause),
            Err(fault) => fault,
        }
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
        // A second attempt, as Avro, adds a list of its own with checksums.
        let scratch = 3 * (self.scratch[rows.end] - self.scratch[rows.start]);
        self.room_bytes(rows) + PADDING_BYTES + scratch
    }

    /// Lists the pieces of some of the `rows` that `input` and `output` hold, each read in a given
    /// layout, and the row of each piece.
    fn upload<'w>(
        &self,
        worker: &'w Worker,
        input: &DeviceColumn,
        output: &DeviceBuffer<u8>,
        rows: Range<usize>,
        attempts: impl IntoIterator<Item = (usize, Format)>,
    ) -> Result<(Decoding<'w>, Vec<usize>)> {
        let (mut list, mut owners) = (PieceList::default(), Vec::with_capacity(rows.len()));
        let starts = self.values.offsets();
        for (row, layout) in attempts {
            assert!(rows.contains(&row));
            let value = starts[row] - starts[rows.start];
            let mut room = self.offsets[row] - self.offsets[rows.start];
            let listed = for_each_piece(self.values.get(row), layout, |piece| {
                list.push(&piece, value, room);
                room += piece.decoded_bytes as u64;
                Ok(())
            });
            assert!(listed.is_ok() && room == self.offsets[row + 1] - self.offsets[rows.start]);
            owners.resize(list.len(), row);
        }
        assert_eq!(input.bytes(), self.values.bytes(rows.clone()));
        assert_eq!(output.len(), self.room_bytes(rows) + PADDING_BYTES);
        // SAFETY: the pieces lie inside their rows, and fill exactly the room of each.
        Ok((unsafe { list.upload(worker, &input.data(), output) }?, owners))
    }

    /// Room for the decoded `rows`, and their pieces as the headers show them.
    pub fn prepare<'w>(
        &self,
        worker: &'w Worker,
        input: &DeviceColumn,
        rows: Range<usize>,
    ) -> Result<(DeviceBuffer<'w, u8>, Decoding<'w>, Vec<usize>)> {
        let output = worker.allocate(self.room_bytes(rows.clone()) + PADDING_BYTES)?;
        let attempts = rows.clone().filter_map(|row| Some((row, self.layouts[row]?)));
        let (decoding, owners) = self.upload(worker, input, &output, rows, attempts)?;
        Ok((output, decoding, owners))
    }

    /// Decodes `rows` end to end on the device, before the padding of a column, and says which layout
    /// each turned out to have.
    pub fn decode_on_gpu<'w>(
        &self,
        worker: &'w Worker,
        input: &DeviceColumn,
        rows: Range<usize>,
    ) -> Result<(DeviceBuffer<'w, u8>, Vec<Option<Format>>)> {
        let (output, decoding, owners) = self.prepare(worker, input, rows.clone())?;
        decoding.launch()?;
        let mut found = self.layouts[rows.clone()].to_vec();
        let mut second_attempts = Vec::new();
        for row in decoding.bad_pieces()?.into_iter().map(|piece| owners[piece]) {
            found[row - rows.start] = None;
            if self.may_be_avro(row) && survey(self.values.get(row), Format::Avro, |_| 0).is_some()
            {
                found[row - rows.start] = Some(Format::Avro);
                second_attempts.push((row, Format::Avro));
            }
        }
        if !second_attempts.is_empty() {
            let (decoding, owners) =
                self.upload(worker, input, &output, rows.clone(), second_attempts)?;
            decoding.launch()?;
            for piece in decoding.bad_pieces()? {
                found[owners[piece] - rows.start] = None;
            }
        }
        Ok((output, found))
    }
}
