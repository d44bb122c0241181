use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::{Parameters, cpu, gpu};
use crate::column::{Column, Values, bytes_array, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Executor, Result};

/// A sketch of each value, as BinaryView. Its items are all windows of `k` bytes, read
/// little-endian. A shorter value that is not empty is one item.
pub fn sketch_bytes(
    executor: &mut Executor,
    array: &dyn Array,
    parameters: Parameters,
) -> Result<ArrayRef> {
    let column = Column::new(array)?;
    let (values, size) = (&column.values, parameters.sketch_bytes());
    executor.check_output((column.rows() * size) as u64)?;
    let sketches = reserved(values.len() * size)?;
    let mut job = SketchWindows { parameters, sketches };
    executor.run(&mut job, [values])?;
    let offsets: Vec<_> = (0..=values.len()).map(|row| (row * size) as u64).collect();
    let nulls = values.nulls().cloned();
    column.expand(bytes_array(&DataType::BinaryView, job.sketches, &offsets, nulls)?)
}

struct SketchWindows {
    parameters: Parameters,
    sketches: Vec<u8>,
}

impl Job<1> for SketchWindows {
    const MODULE: &Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "sketch_bytes"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let (header, size) = (self.parameters.header(), self.parameters.sketch_bytes());
        self.sketches.truncate(rows.start * size);
        for value in values.iter(rows) {
            let start = self.sketches.len();
            self.sketches.extend_from_slice(&header);
            self.sketches.resize(start + size, 0);
            cpu::add_windows(value, &self.parameters, &mut self.sketches[start..]);
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        rows.len() * self.parameters.sketch_bytes()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        _: Range<usize>,
    ) -> Result<()> {
        worker.download(&gpu::sketch_windows(worker, column, &self.parameters)?, &mut self.sketches)
    }
}
