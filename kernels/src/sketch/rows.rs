//! A sketch for each row.

use std::iter::once;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::values::as_items;
use super::{Parameters, items, sketching};
use crate::column::{Operand, Values, bytes_array, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Executor, Input, Result};

/// A sketch of each value, as BinaryView. `parameters` say what its items are.
pub fn sketch_rows<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    parameters: Parameters,
) -> Result<ArrayRef> {
    let input = input.into();
    let items = as_items(input, &parameters)?;
    let column = Operand::new(items.as_ref().map_or(input, Input::from))?;
    let (values, size) = (&column.values, parameters.sketch_bytes());
    executor.check_output((column.rows() * size) as u64)?;
    let sketches = reserved(values.len() * size)?;
    let mut job = SketchRows { parameters, sketches };
    executor.run_on(&mut job, &column)?;
    let offsets: Vec<_> = (0..=values.len()).map(|row| (row * size) as u64).collect();
    let nulls = values.nulls().cloned();
    column.expand(bytes_array(&DataType::BinaryView, job.sketches, &offsets, nulls)?)
}

struct SketchRows {
    parameters: Parameters,
    sketches: Vec<u8>,
}

impl Job<1> for SketchRows {
    const MODULE: &Module = &sketching::MODULE;

    fn name(&self) -> &'static str {
        ["sketch_dna", "sketch_bytes", "sketch_values", "sketch_text"]
            [self.parameters.kind as usize - 1]
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let (header, size) = (self.parameters.header(), self.parameters.sketch_bytes());
        self.sketches.truncate(rows.start * size);
        for value in values.iter(rows) {
            let start = self.sketches.len();
            self.sketches.extend_from_slice(&header);
            self.sketches.resize(start + size, 0);
            items::add_values(once(value), &self.parameters, &mut self.sketches[start..], 0);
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
        let sketches = sketching::sketch_rows(worker, column, &self.parameters)?;
        worker.download(&sketches, &mut self.sketches)
    }
}
