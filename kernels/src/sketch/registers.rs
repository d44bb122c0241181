use std::ops::Range;

use arrow_array::{Array, ArrayRef, Int32Array};

use super::{Parameters, format, gpu};
use crate::column::{Operand, Values, list_array, list_items, reserved, running_total};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Executor, Result};

const ITEM_BYTES: u64 = size_of::<i32>() as u64;

/// The registers of each sketch, as a List of Int32.
pub fn registers(executor: &mut Executor, sketches: &dyn Array) -> Result<ArrayRef> {
    let column = Operand::new(sketches)?;
    let values = &column.values;
    let lengths = (0..values.len())
        .map(|row| match values.is_valid(row) {
            true => Ok(Parameters::of(values.get(row))?.buckets()),
            false => Ok(0),
        })
        .collect::<Result<Vec<_>>>()?;
    let items = column.total(|value| lengths[value] as u64);
    executor.check_output(items * ITEM_BYTES)?;
    list_items(items)?;

    let offsets = running_total(lengths.iter().map(|&length| length as u64 * ITEM_BYTES));
    let mut job = Widen { offsets, items: reserved(lengths.iter().sum())? };
    executor.run(&mut job, [values])?;
    column.expand(list_array(Int32Array::from(job.items), lengths, values.nulls().cloned())?)
}

/// Runs on checked sketches only.
struct Widen {
    /// In bytes.
    offsets: Vec<u64>,
    items: Vec<i32>,
}

impl Job<1> for Widen {
    const MODULE: &Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "sketch_registers"
    }

    fn on_cpu(&mut self, [sketches]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        self.items.truncate((self.offsets[rows.start] / ITEM_BYTES) as usize);
        for sketch in sketches.iter(rows).filter(|sketch| !sketch.is_empty()) {
            let registers = format::registers(sketch).iter();
            self.items.extend(registers.map(|&register| i32::from(u16::from_le_bytes(register))));
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        DeviceColumn::footprint(rows.len(), 2 * bytes)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [sketches]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        // SAFETY: `registers` checked each sketch and sized its list from it.
        let lists =
            unsafe { gpu::registers(worker, sketches, &self.offsets[rows.start..=rows.end]) }?;
        worker.download(&lists.data(), &mut self.items)
    }

    /// Staging the sketches alone copies more than this job does.
    fn gpu_can_win(&self, _: Range<usize>) -> bool {
        false
    }
}
