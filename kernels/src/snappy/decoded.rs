//! Decodes a column, and leaves the bytes on the device that did it.

use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::headers::Survey;
use super::job::{Decode, Goal};
use super::{Format, Plan};
use crate::column::{Column, Operand, bytes_array, check_view_length};
use crate::device::{DeviceColumn, Worker};
use crate::{Choice, Device, Error, Executor, Input, Result, bytes_result_type};

/// [`decode`](super::decode) if it `is_strict`, and else [`try_decode`](super::try_decode).
pub fn decoded(
    executor: &mut Executor,
    input: Input,
    format: Choice<Format>,
    is_strict: bool,
) -> Result<Column> {
    let (operand, options) = (Operand::with_choice(input, format)?, executor.options());
    let data_type = bytes_result_type(input.data_type());
    let check_sizes = |all: u64, longest: &dyn Fn() -> u64| {
        options.check_output(all)?;
        match is_strict && data_type == DataType::BinaryView {
            true => check_view_length(longest()),
            false => Ok(()),
        }
    };
    let on_gpu = |worker: &Worker, input: &DeviceColumn| {
        let survey = Survey::new(worker, *input, format)?;
        check_sizes(survey.offsets[input.rows()], &|| survey.longest_row())?;
        let (output, found) = survey.decode(options.device == Device::Auto)?;
        let nulls = nulls(&found);
        let null_count = |nulls: Option<&NullBuffer>| nulls.map_or(0, NullBuffer::null_count);
        if is_strict && null_count(nulls.as_ref()) > null_count(operand.values.nulls()) {
            return Err(Error::Argument("a value does not decode".into()));
        }
        Ok(Column::with_gaps(data_type.clone(), worker, output, survey.offsets, nulls))
    };
    if let Some(decoded) = executor.on_device(&operand, on_gpu)? {
        return Ok(decoded);
    }
    let plan = Plan::new(&operand.values, format);
    check_sizes(operand.total(|value| plan.decoded_bytes(value)), &|| plan.longest_row())?;
    let mut job = Decode::new(&plan, if is_strict { Goal::Bytes } else { Goal::GoodBytes })?;
    executor.run(&mut job, [&operand.values])?;
    let decoded = bytes_array(&data_type, job.data, &plan.offsets, nulls(&job.found))?;
    operand.expand(decoded).map(Column::from)
}

/// The layout that each row decodes as. No bytes are kept, so the limit holds for each row alone.
pub(super) fn layouts(
    executor: &mut Executor,
    operand: &Operand,
    format: Choice<Format>,
) -> Result<Vec<Option<Format>>> {
    let options = executor.options();
    let on_gpu = |worker: &Worker, input: &DeviceColumn| {
        worker.with_scratch(|| {
            let survey = Survey::new(worker, *input, format)?;
            options.check_output(survey.longest_row())?;
            survey.decode(options.device == Device::Auto).map(|(_, found)| found)
        })
    };
    if let Some(found) = executor.on_device(operand, on_gpu)? {
        return Ok(found);
    }
    let plan = Plan::new(&operand.values, format);
    options.check_output(plan.longest_row())?;
    let mut job = Decode::new(&plan, Goal::Verdicts)?;
    executor.run(&mut job, [&operand.values])?;
    Ok(job.found)
}

fn nulls(found: &[Option<Format>]) -> Option<NullBuffer> {
    found.contains(&None).then(|| found.iter().map(Option::is_some).collect())
}
