use std::ops::Range;

use arrow_array::ArrayRef;
use multiversion::multiversion;

use super::gpu;
use crate::column::{Column, Operand, Values, bytes_array, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Choice, Executor, Input, Result, bytes_result_type};

/// Bit number `bit` of every byte, as the input's [`bytes_result_type`]. The bits are packed with
/// the first one highest, and the last byte is padded with zeros.
pub fn bit_plane<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    bit: impl Into<Choice<'a, i64>>,
) -> Result<ArrayRef> {
    planes(executor, input.into(), bit.into())?.array().cloned()
}

/// Like [`bit_plane`], but the planes of a column on the GPU stay there.
pub fn planes(executor: &mut Executor, input: Input, bit: Choice<i64>) -> Result<Column> {
    let column = Operand::with_choice(input, bit)?;
    let values = &column.values;
    bit.check("bit", 0..=7, values)?;
    let offsets = values.running_total(|_, bytes| bytes.div_ceil(8));
    executor.check_output(column.total(|value| offsets[value + 1] - offsets[value]))?;

    let bits: Vec<_> = (0..values.len()).map(|row| bit.get(row).unwrap_or(0) as u8 % 8).collect();
    let (data_type, nulls) = (bytes_result_type(input.data_type()), values.nulls().cloned());
    let mut job = Planes { bits: &bits, offsets: &offsets, data: Vec::new() };
    let on_gpu = |worker: &Worker, input: &DeviceColumn| {
        let planes = job.launch(worker, input, 0..values.len())?;
        Ok(Column::packed(data_type.clone(), worker, planes, offsets.clone(), nulls.clone()))
    };
    if let Some(planes) = executor.on_device(&column, on_gpu)? {
        return Ok(planes);
    }
    job.data = reserved(offsets[values.len()] as usize)?;
    executor.run_on(&mut job, &column)?;
    column.expand(bytes_array(&data_type, job.data, &offsets, nulls)?).map(Column::from)
}

struct Planes<'a> {
    bits: &'a [u8],
    offsets: &'a [u64],
    data: Vec<u8>,
}

impl Planes<'_> {
    fn launch<'w>(
        &self,
        worker: &'w Worker,
        column: &DeviceColumn,
        rows: Range<usize>,
    ) -> Result<DeviceColumn<'w>> {
        let offsets = &self.offsets[rows.start..=rows.end];
        // SAFETY: the offsets were made from the lengths of these rows.
        unsafe { gpu::planes(worker, column, &self.bits[rows], offsets) }
    }
}

impl Job<1> for Planes<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "bit_plane"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        self.data.truncate(self.offsets[rows.start] as usize);
        for row in rows {
            pack(values.get(row), self.bits[row], &mut self.data);
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        let bytes = self.offsets[rows.end] - self.offsets[rows.start];
        DeviceColumn::footprint(rows.len(), bytes as usize) + rows.len()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        worker.download(&self.launch(worker, column, rows)?.data(), &mut self.data)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn pack(value: &[u8], bit: u8, plane: &mut Vec<u8>) {
    // The product gathers the lowest bit of each byte in its top byte, without carries.
    let packed = |word: &[u8; 8]| {
        let bits = u64::from_le_bytes(*word) >> bit & 0x0101_0101_0101_0101;
        (bits.wrapping_mul(0x8040_2010_0804_0201) >> 56) as u8
    };
    let (words, rest) = value.as_chunks();
    plane.extend(words.iter().map(packed));
    if !rest.is_empty() {
        plane.push(packed(&std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))));
    }
}
