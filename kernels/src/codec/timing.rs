//! Lets the benchmark time the kernels alone.

use std::time::{Duration, Instant};

use arrow_array::Array;

use super::Format;
use super::gpu::Elements;
use crate::column::Values;
use crate::device::{DeviceColumn, Gpu, Worker};
use crate::{Error, Result};

/// Decompresses a whole array `runs` times on the first GPU, with input and output on the device.
/// Returns the time of each run, and the values end to end.
pub fn time_kernels(
    array: &dyn Array,
    format: Format,
    runs: usize,
) -> Result<(Vec<Duration>, Vec<u8>)> {
    let (values, gpu) = (Values::new(array)?, Gpu::open(0)?);
    let budget = gpu.default_budget();
    let worker = Worker::hire(gpu, budget / 2, budget, true)?.expect("it may wait");
    let input = DeviceColumn::upload(&worker, &values, 0..values.len())?;
    let (mut times, mark) = (Vec::new(), worker.mark());
    loop {
        worker.wait()?;
        let start = Instant::now();
        let mut elements = Elements::new(&worker, &input, (format as u8).into(), u64::MAX)?;
        let output = elements.write(&elements.offsets())?;
        times.push(start.elapsed());
        if elements.rows.iter().any(|row| !row.is_decoded()) {
            return Err(Error::Argument("the kernels refuse the data to time".into()));
        }
        if times.len() == runs {
            return Ok((times, worker.fetch(&output.data())?));
        }
        worker.take_back(mark);
    }
}
