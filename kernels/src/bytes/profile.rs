use std::ops::Range;

use arrow_array::{ArrayRef, Float64Array};

use super::{cpu, gpu};
use crate::column::{Operand, Values, list_array, list_items, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Choice, Executor, Input, Result};

/// The [`entropy`](super::entropy) of each consecutive `window` bytes of each value, as a List of
/// Float64. The last window may be shorter.
pub fn entropy_profile<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    window: impl Into<Choice<'a, i64>>,
) -> Result<ArrayRef> {
    let window = window.into();
    let column = Operand::with_choice(input, window)?;
    let values = &column.values;
    window.check("window", 1..=i64::MAX, values)?;
    let firsts =
        values.running_total(|row, bytes| bytes.div_ceil(window_bytes(window, row) as u64));
    let count = |value: usize| firsts[value + 1] - firsts[value];
    let items = column.total(count);
    executor.check_output(items * size_of::<f64>() as u64)?;
    list_items(items)?;

    let entropies = reserved(firsts[values.len()] as usize)?;
    let mut job = Profile { window, starts: values.offsets(), firsts: &firsts, entropies };
    executor.run_on(&mut job, &column)?;
    let lengths = (0..values.len()).map(|value| count(value) as usize);
    column.expand(list_array(Float64Array::from(job.entropies), lengths, values.nulls().cloned())?)
}

/// The window of a NULL row was not checked, and has no bytes to cut.
fn window_bytes(window: Choice<i64>, row: usize) -> usize {
    window.get(row).unwrap_or(1).max(1) as usize
}

struct Profile<'a> {
    window: Choice<'a, i64>,
    /// Where each row starts, in bytes and in windows.
    starts: &'a [u64],
    firsts: &'a [u64],
    entropies: Vec<f64>,
}

impl Profile<'_> {
    fn windows(&self, rows: Range<usize>) -> usize {
        (self.firsts[rows.end] - self.firsts[rows.start]) as usize
    }
}

impl Job<1> for Profile<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "entropy_profile"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        self.entropies.truncate(self.firsts[rows.start] as usize);
        for row in rows {
            let windows = values.get(row).chunks(window_bytes(self.window, row));
            self.entropies.extend(windows.map(cpu::entropy));
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        let windows = self.windows(rows);
        DeviceColumn::footprint(windows, 0) + gpu::entropy_bytes(windows, bytes)
    }

    /// The windows lie end to end, so they are just the rows of another column.
    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let mut offsets = reserved(self.windows(rows.clone()) + 1)?;
        for row in rows.clone() {
            let bytes = self.starts[row]..self.starts[row + 1];
            offsets.extend(bytes.step_by(window_bytes(self.window, row)));
        }
        offsets.push(self.starts[rows.end]);
        let windows = column.recut(worker, &offsets)?;
        worker.download(&gpu::entropy(worker, &windows)?, &mut self.entropies)
    }
}
