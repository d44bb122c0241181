//! Lets the benchmark time the kernels alone.

use std::time::{Duration, Instant};

use arrow_array::Array;

use super::format::Format;
use super::headers::Survey;
use super::plan::Plan;
use crate::column::Values;
use crate::device::{DeviceColumn, Gpu, Worker};
use crate::{Error, Result};

/// Decodes a whole array `runs` times on the first GPU, with input and output on the device.
/// Returns the time of each run, and the decoded values end to end.
pub fn time_kernels(array: &dyn Array, runs: usize) -> Result<(Vec<Duration>, Vec<u8>)> {
    let values = Values::new(array)?;
    let (plan, rows) = (Plan::new(&values, Format::Auto.into()), 0..values.len());
    let bytes = DeviceColumn::footprint(rows.len(), values.bytes(rows.clone()))
        + plan.device_bytes(rows.clone())
        + Worker::OVERHEAD_BYTES;
    let gpu = Gpu::open(0)?;
    let worker = Worker::hire(gpu, bytes, gpu.default_budget(), true)?.expect("it may wait");
    let input = DeviceColumn::upload(&worker, &values, rows.clone())?;
    let survey = Survey::new(&worker, input, Format::Auto.into())?;
    let output = survey.output()?;
    // SAFETY: the output was made for this survey.
    let (decoding, _) = unsafe { survey.list(&output) }?;

    let time = |_| {
        worker.wait()?;
        let start = Instant::now();
        decoding.launch()?;
        worker.wait().map(|()| start.elapsed())
    };
    let times = (0..runs).map(time).collect::<Result<_>>()?;
    if !decoding.bad_pieces()?.is_empty() {
        return Err(Error::Argument("the data to time is damaged".into()));
    }
    let decoded = worker.fetch(&output.data())?;
    Ok((times, decoded))
}
