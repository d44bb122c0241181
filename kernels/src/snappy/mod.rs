//! Snappy in the layouts that it is stored in.
//!
//! A format is one [`Format`] for the whole array, or a [`Choice`] with one for each row.

pub(crate) mod block;
mod checksum;
mod container;
mod cpu;
mod damage;
mod decoded;
mod encode;
mod explain;
mod format;
pub(crate) mod gpu;
mod headers;
mod job;
mod outlook;
mod plan;
mod raw;
mod timing;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array};

pub(crate) use cpu::Decoder;
#[doc(hidden)]
pub use decoded::decoded;
pub use format::Format;
use plan::Plan;
#[doc(hidden)]
pub use timing::time_kernels;

use crate::column::{Column, Operand, bytes_array, grow, text_array};
use crate::{Choice, Error, Executor, Input, Result, bytes_result_type};

/// Whether the value starts like one of the streams that have a signature.
pub(crate) fn has_signature(value: &[u8]) -> bool {
    [format::FRAMED_MAGIC, format::XERIAL_MAGIC].iter().any(|magic| value.starts_with(magic))
}

/// Why a value does not decode as [`Format::Auto`].
pub(crate) fn failure(value: &[u8]) -> Error {
    explain::failure(value, Format::Auto)
}

/// Decodes each value and verifies its checksums, as the input's [`bytes_result_type`]. The first
/// bad row fails the call.
pub fn decode<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    format: impl Into<Choice<'a, Format>>,
) -> Result<ArrayRef> {
    decoded(executor, input.into(), format.into(), true)?.array().cloned()
}

/// Like [`decode`], but a bad row gives NULL. Limits and faults of the GPU are still errors.
pub fn try_decode<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    format: impl Into<Choice<'a, Format>>,
) -> Result<ArrayRef> {
    decoded(executor, input.into(), format.into(), false)?.array().cloned()
}

/// Why each value does not decode, as Utf8, and NULL for one that does.
pub fn error<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    format: impl Into<Choice<'a, Format>>,
) -> Result<ArrayRef> {
    let format = format.into();
    let column = Operand::with_choice(input, format)?;
    let found = decoded::layouts(executor, &column, format)?;
    let is_bad = |row: usize| found[row].is_none() && column.values.is_valid(row);
    // Only the bad rows of a column on the GPU are fetched.
    let bad_rows =
        column.resident().map(|(all, _)| all.parts(all.data_type(), is_bad, |_, bytes| 0..bytes));
    let bad_rows = bad_rows.transpose()?;
    let fetched = bad_rows.as_ref().map(Column::values).transpose()?;
    let values = fetched.as_ref().unwrap_or(&column.values);
    let mut reasons = vec![None; values.len()];
    for row in (0..values.len()).filter(|&row| is_bad(row)) {
        let explanation = explain::explain(values.get(row), format.get(row).unwrap_or_default())?;
        reasons[row] = Some(format!("{} (at byte {})", explanation.cause, explanation.at));
    }
    column.expand(text_array(&reasons)?)
}

/// The name of the layout that [`Format::Auto`] decodes each value as, as Utf8, or NULL.
pub fn format<'a>(executor: &mut Executor, input: impl Into<Input<'a>>) -> Result<ArrayRef> {
    let column = Operand::new(input)?;
    let found = decoded::layouts(executor, &column, Format::Auto.into())?;
    let names: Vec<_> = found.into_iter().map(|layout| layout.map(Format::name)).collect();
    column.expand(text_array(&names)?)
}

/// The length that each value's headers declare, as Int64, or NULL if they are invalid.
pub fn decoded_length<'a>(
    executor: &mut Executor,
    array: &dyn Array,
    format: impl Into<Choice<'a, Format>>,
) -> Result<ArrayRef> {
    let format = format.into();
    let column = Operand::with_choice(array, format)?;
    let (values, rows) = (&column.values, 0..column.values.len());
    let length = |row| {
        let survey = container::survey(values.get(row), format.get(row)?, |_| 0)?;
        Some(survey.decoded_bytes as i64)
    };
    let lengths: Int64Array =
        executor
            .without_kernel(rows.len(), values.bytes(rows.clone()), || rows.map(length).collect());
    column.expand(Arc::new(lengths))
}

/// Compresses each value, as the input's [`bytes_result_type`]. [`Format::Auto`] writes a raw
/// block. The bytes may differ between releases, and always decode to the value.
pub fn encode<'a>(
    executor: &mut Executor,
    array: &dyn Array,
    format: impl Into<Choice<'a, Format>>,
) -> Result<ArrayRef> {
    let format = format.into();
    let column = Operand::with_choice(array, format)?;
    let (values, rows, options) = (&column.values, 0..column.values.len(), executor.options());
    let (mut encoder, mut data, mut offsets) = (encode::Encoder::new(), Vec::new(), vec![0]);
    executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        rows.into_iter().try_for_each(|row| -> Result<()> {
            if let Some(format) = format.get(row).filter(|_| values.is_valid(row)) {
                encoder.encode(values.get(row), format, |parts| {
                    let bytes: usize = parts.iter().map(|part| part.len()).sum();
                    options.check_output((data.len() + bytes) as u64)?;
                    grow(&mut data, bytes)?;
                    parts.iter().for_each(|part| data.extend_from_slice(part));
                    Ok(())
                })?;
            }
            offsets.push(data.len() as u64);
            Ok(())
        })
    })?;
    executor.check_output(column.total(|value| offsets[value + 1] - offsets[value]))?;
    data.shrink_to_fit();
    let data_type = bytes_result_type(array.data_type());
    column.expand(bytes_array(&data_type, data, &offsets, values.nulls().cloned())?)
}
