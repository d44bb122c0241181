//! Decoding of raw Snappy blocks.

mod cpu;
mod gpu;
mod raw;

use std::ops::Range;
use std::str::FromStr;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBufferBuilder;

use crate::column::{Column, Values, bytes_array, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::names::choose;
use crate::{Error, Executor, Result, bytes_result_type};

/// How a value is laid out.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Whichever of the other formats it has.
    #[default]
    Auto,
    /// One block, without any framing.
    Raw,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("format", name, &[("auto", Self::Auto), ("raw", Self::Raw)])
    }
}

/// Decodes each value, as the input's [`bytes_result_type`]. The first bad row fails the call.
pub fn decode(executor: &mut Executor, array: &dyn Array, format: Format) -> Result<ArrayRef> {
    let (Format::Auto | Format::Raw) = format;
    decode_rows(executor, array, OnDamage::Fail)
}

/// Like [`decode`], but a bad row gives NULL. Limits and faults of the GPU are still errors.
pub fn try_decode(executor: &mut Executor, array: &dyn Array, format: Format) -> Result<ArrayRef> {
    let (Format::Auto | Format::Raw) = format;
    decode_rows(executor, array, OnDamage::Null)
}

#[derive(Clone, Copy)]
enum OnDamage {
    Fail,
    Null,
}

fn decode_rows(
    executor: &mut Executor,
    array: &dyn Array,
    on_damage: OnDamage,
) -> Result<ArrayRef> {
    let column = Column::new(array)?;
    let values = &column.values;

    // A row with a bad preamble gets no room, and is found to be bad when its turn comes.
    let mut offsets = Vec::with_capacity(values.len() + 1);
    offsets.push(0);
    offsets.extend(values.iter(0..values.len()).scan(0, |end, block| {
        *end += raw::preamble(block).map_or(0, |preamble| preamble.decoded_bytes as u64);
        Some(*end)
    }));
    executor.check_output(column.total(|value| offsets[value + 1] - offsets[value]))?;

    let mut job = Decode {
        values,
        on_damage,
        data: reserved(offsets[values.len()] as usize)?,
        offsets,
        rejected: Vec::new(),
    };
    executor.run(&mut job, [values])?;

    let mut nulls = NullBufferBuilder::new(values.len());
    nulls.append_n_non_nulls(values.len());
    job.rejected.iter().for_each(|&row| nulls.set_bit(row, false));
    let data_type = bytes_result_type(array.data_type());
    column.expand(bytes_array(&data_type, job.data, &job.offsets, nulls.finish())?)
}

/// One warp decodes a row about ten times slower than a core, so the GPU needs many rows to win.
const MIN_PARALLEL_ROWS: u64 = 8;

struct Decode<'a> {
    values: &'a Values<'a>,
    on_damage: OnDamage,
    /// Where each row lies in `data`, known from the preambles.
    offsets: Vec<u64>,
    data: Vec<u8>,
    /// The rows that are NULL or bad.
    rejected: Vec<usize>,
}

impl Decode<'_> {
    /// Deals with a row that did not decode. `explain` runs only if the call is to fail.
    fn reject(&mut self, row: usize, explain: impl FnOnce() -> Error) -> Result<()> {
        if matches!(self.on_damage, OnDamage::Fail) && self.values.is_valid(row) {
            return Err(explain());
        }
        self.rejected.push(row);
        Ok(())
    }
}

impl Job<1> for Decode<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "snappy_decode"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        self.data.truncate(self.offsets[rows.start] as usize);
        self.rejected.truncate(self.rejected.partition_point(|&row| row < rows.start));
        for row in rows {
            let (block, start) = (values.get(row), self.data.len());
            self.data.resize(self.offsets[row + 1] as usize, 0);
            if let Err(damage) = cpu::decode(block, &mut self.data[start..]) {
                self.reject(row, || damage.into_error(block))?;
            }
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        let decoded_bytes = (self.offsets[rows.end] - self.offsets[rows.start]) as usize;
        DeviceColumn::footprint(rows.len(), decoded_bytes) + rows.len()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [blocks]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let decoded = gpu::decode(worker, blocks, &self.offsets[rows.start..=rows.end])?;
        let mut valid = Vec::with_capacity(rows.len());
        worker.download(&decoded.valid, &mut valid)?;
        for (row, _) in rows.zip(valid).filter(|(_, valid)| *valid == 0) {
            // The kernel only says that a row is bad. The one explanation comes from the CPU.
            let block = self.values.get(row);
            self.reject(row, || match raw::check(block) {
                Err(damage) => damage.into_error(block),
                Ok(()) => Error::Gpu("the kernel refused a valid Snappy block".into()),
            })?;
        }
        worker.download(&decoded.column.data(), &mut self.data)
    }

    fn gpu_can_win(&self, rows: Range<usize>) -> bool {
        let offsets = &self.offsets[rows.start..=rows.end];
        let fair_share = (offsets[rows.len()] - offsets[0]) / MIN_PARALLEL_ROWS;
        offsets.windows(2).all(|bounds| bounds[1] - bounds[0] <= fair_share)
    }
}
