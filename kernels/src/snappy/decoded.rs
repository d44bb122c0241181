//! Decodes a column, and leaves the bytes on the device that the column is on.

use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::job::{Decode, Goal};
use super::{Format, Plan, with_headers};
use crate::column::{SharedColumn, bytes_array, check_view_length};
use crate::device::{DeviceColumn, Worker};
use crate::{Choice, Executor, Input, Result, bytes_result_type};

/// [`decode`](super::decode) if it `is_strict`, and else [`try_decode`](super::try_decode).
pub fn decode_shared<'a>(
    executor: &mut Executor,
    input: Input<'a>,
    format: Choice<Format>,
    is_strict: bool,
) -> Result<SharedColumn<'a>> {
    let column = with_headers(input, format)?;
    let (plan, rows) = (Plan::new(&column.values, format), 0..column.values.len());
    executor.check_output(column.total(|value| plan.decoded_bytes(value)))?;
    let data_type = bytes_result_type(input.data_type());
    if is_strict && data_type == DataType::BinaryView {
        check_view_length(plan.longest_row())?;
    }
    let goal = if is_strict { Goal::Bytes } else { Goal::GoodBytes };

    let room = plan.device_bytes(rows.clone()) + DeviceColumn::footprint(rows.len(), 0);
    let keep = |worker, input: &DeviceColumn| kept(&plan, goal, data_type.clone(), worker, input);
    if let Some(decoded) = executor.keep_on_device(&column, room, keep)? {
        return Ok(decoded);
    }
    let mut job = Decode::new(&plan, goal)?;
    executor.run_on(&mut job, &column)?;
    let decoded = bytes_array(&data_type, job.data, &plan.offsets, nulls(&job.found))?;
    column.expand(decoded).map(SharedColumn::from)
}

/// The offsets of the result for an input that is no dictionary, and the rows that only one warp
/// could decode.
pub(crate) fn forecast(input: Input, format: Choice<Format>) -> Result<(Vec<u64>, Vec<usize>)> {
    let column = with_headers(input, format)?;
    let plan = Plan::new(&column.values, format);
    Ok((plan.offsets, plan.serial_rows))
}

fn nulls(found: &[Option<Format>]) -> Option<NullBuffer> {
    found.contains(&None).then(|| found.iter().map(Option::is_some).collect())
}

fn kept<'w>(
    plan: &Plan,
    goal: Goal,
    data_type: DataType,
    worker: &'w Worker,
    input: &DeviceColumn,
) -> Result<SharedColumn<'w>> {
    let rows = 0..plan.values.len();
    let mark = worker.room();
    let (output, found) = plan.decode_on_gpu(worker, input, rows.clone())?;
    let mut bad_rows = rows.filter(|&row| found[row].is_none() && plan.values.is_valid(row));
    if goal == Goal::Bytes
        && let Some(row) = bad_rows.next()
    {
        return Err(plan.failure(row));
    }
    // The next kernel would read the room of a bad row as its bytes. Decoding the others once more
    // closes the gaps, and takes a fraction of the time that their upload took.
    if bad_rows.any(|row| plan.decoded_bytes(row) > 0) {
        worker.take_back(mark);
        return kept(&plan.only(&found), goal, data_type, worker, input);
    }
    let column = DeviceColumn::adopt(worker, &output, &plan.offsets)?;
    Ok(SharedColumn::produced(data_type, worker, column, plan.offsets.clone(), nulls(&found)))
}
