use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};

use super::histogram::HistogramLists;
use super::{cpu, gpu, stats};
use crate::column::{Operand, Values};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Executor, Input, Result};

/// Each value's Shannon entropy in bits per byte, as Float64. It is within 1e-12 of the exact
/// value, exactly 0 for an empty value or one repeated byte, and exactly 8 for a flat histogram.
pub fn entropy<'a>(executor: &mut Executor, input: impl Into<Input<'a>>) -> Result<ArrayRef> {
    let column = Operand::new(input)?;
    let entropies = if let Some(tallies) = executor.recall::<stats::Tallies>(&column, |_| true) {
        tallies.entropies()
    } else if let Some(lists) = executor.recall::<HistogramLists>(&column, |_| true) {
        lists.entropies()
    } else {
        let mut job = Entropy(Vec::with_capacity(column.values.len()));
        executor.run_on(&mut job, &column)?;
        job.0
    };
    column.expand(Arc::new(Float64Array::new(entropies.into(), column.values.nulls().cloned())))
}

struct Entropy(Vec<f64>);

impl Job<1> for Entropy {
    const MODULE: &Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "entropy"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        self.0.truncate(rows.start);
        self.0.extend(values.iter(rows).map(cpu::entropy));
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        gpu::entropy_bytes(rows.len(), bytes)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        _: Range<usize>,
    ) -> Result<()> {
        worker.download(&gpu::entropy(worker, column)?, &mut self.0)
    }
}
