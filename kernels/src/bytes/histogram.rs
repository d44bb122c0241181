use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, cast::AsArray, types::Int64Type};
use arrow_buffer::NullBuffer;

use super::{BINS, Counts, cpu, gpu, logarithm};
use crate::column::{Finding, Operand, Values, list_array, list_items, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Executor, Input, Result};

/// How often each byte value occurs in each value, as a List of 256 Int64.
pub fn byte_histogram<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
) -> Result<ArrayRef> {
    let column = Operand::new(input)?;
    executor.check_output((column.rows() * size_of::<Counts>()) as u64)?;
    list_items((column.rows() * BINS) as u64)?;
    let mut job = RowHistograms(reserved(column.values.len() * BINS)?);
    executor.run_on(&mut job, &column)?;
    let lists = histogram_lists(job.0, column.values.nulls().cloned())?;
    column.note(HistogramLists(Arc::clone(&lists)));
    column.expand(lists)
}

pub(super) struct HistogramLists(ArrayRef);

impl HistogramLists {
    pub fn entropies(&self) -> Vec<f64> {
        let lists = self.0.as_list::<i32>();
        let counts: &[u64] =
            bytemuck::cast_slice(lists.values().as_primitive::<Int64Type>().values());
        let entropy = |bounds: &[i32]| {
            let counts = counts[bounds[0] as usize..bounds[1] as usize].first_chunk();
            counts.map_or(0.0, logarithm::entropy_from_counts)
        };
        lists.offsets().windows(2).map(entropy).collect()
    }
}

/// One list for each 256 `counts`. The list behind a NULL is empty.
pub(super) fn histogram_lists(mut counts: Vec<u64>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let rows = counts.len() / BINS;
    if let Some(nulls) = &nulls {
        for (kept, row) in nulls.valid_indices().enumerate() {
            counts.copy_within(row * BINS..(row + 1) * BINS, kept * BINS);
        }
        counts.truncate((rows - nulls.null_count()) * BINS);
    }
    let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    let lengths = (0..rows).map(|row| if is_null(row) { 0 } else { BINS });
    let counts = Int64Array::from(bytemuck::cast_vec::<u64, i64>(counts));
    list_array(counts, lengths, nulls.clone())
}

pub(super) struct RowHistograms(pub Vec<u64>);

impl Job<1> for RowHistograms {
    const MODULE: &Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "byte_histogram"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        self.0.truncate(rows.start * BINS);
        for value in values.iter(rows) {
            let mut counts = [0; BINS];
            cpu::count(value, &mut counts);
            self.0.extend_from_slice(&counts);
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        rows.len() * size_of::<Counts>()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        _: Range<usize>,
    ) -> Result<()> {
        worker.download(&gpu::count_rows(worker, column)?, &mut self.0)
    }
}

impl Finding for HistogramLists {}
