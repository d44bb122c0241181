//! `length`, `substr` and `position` for bytes.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryViewArray, Int64Array};
use arrow_schema::DataType;
use memchr::memmem::Finder;

use crate::column::{
    Column, Operand, Sources, Values, bytes_array, check_view_length, constant, reserved,
};
use crate::{Choice, Executor, Input, Result, bytes_result_type};

/// At most `count` bytes of each value from `pos` on, as the input's [`bytes_result_type`]. A negative
/// `pos` counts from the end. A BinaryView shares the input's memory. LargeBinary has no gaps between
/// its rows, so it is a copy.
pub fn byte_slice<'a>(
    executor: &mut Executor,
    array: &dyn Array,
    pos: impl Into<Choice<'a, i64>>,
    count: impl Into<Choice<'a, i64>>,
) -> Result<ArrayRef> {
    slices(executor, array.into(), pos.into(), count.into())?.array().cloned()
}

/// Like [`byte_slice`], but the bytes of a column stay where they are.
pub fn slices(
    executor: &mut Executor,
    input: Input,
    pos: Choice<i64>,
    count: Choice<i64>,
) -> Result<Column> {
    let operand = Operand::with_choices(input, &[pos, count])?;
    let (values, rows, options) = (&operand.values, 0..operand.values.len(), executor.options());
    count.check("count", 0..=i64::MAX, values)?;
    let part = |row, length: u64| {
        let start = from_start(pos.get(row).unwrap_or(0), length).min(length);
        start..start + (count.get(row).unwrap_or(0) as u64).min(length - start)
    };
    let bytes = |row| part(row, values.bytes(row..row + 1) as u64);
    let data_type = bytes_result_type(input.data_type());
    if data_type == DataType::LargeBinary {
        options.check_output(operand.total(|value| bytes(value).end - bytes(value).start))?;
    }
    executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        if let Some(column) = operand.column() {
            return column.parts(&data_type, |_| true, part);
        }
        let part = |row| &values.get(row)[bytes(row).start as usize..bytes(row).end as usize];
        let parts = Values::scattered(rows.map(part).collect(), values.nulls().cloned());
        let slices = match data_type {
            DataType::LargeBinary => copied(&parts),
            _ => shared(input.array()?, &parts),
        };
        operand.expand(slices?).map(Column::from)
    })
}

/// A negative position counts from the end, and stops at the start.
fn from_start(position: i64, length: u64) -> u64 {
    u64::try_from(position).unwrap_or(length.saturating_add_signed(position))
}

fn copied(parts: &Values) -> Result<ArrayRef> {
    let mut data = reserved(parts.bytes(0..parts.len()))?;
    parts.iter(0..parts.len()).for_each(|part| data.extend_from_slice(part));
    bytes_array(&DataType::LargeBinary, data, parts.offsets(), parts.nulls().cloned())
}

fn shared(input: &dyn Array, parts: &Values) -> Result<ArrayRef> {
    let (mut sources, mut blocks) = (Sources::new(input), Vec::new());
    let view = |part: &[u8]| {
        check_view_length(part.len() as u64)?;
        Ok(sources.view(part, &mut blocks).expect("a part of a value lies in its array"))
    };
    let views: Vec<_> = parts.iter(0..parts.len()).map(view).collect::<Result<_>>()?;
    Ok(Arc::new(BinaryViewArray::try_new(views.into(), blocks, parts.nulls().cloned())?))
}

/// Each value's size in bytes, as Int64.
pub fn byte_length<'a>(executor: &mut Executor, input: impl Into<Input<'a>>) -> Result<ArrayRef> {
    let values = Operand::of_rows(input)?.values;
    let lengths = executor.without_kernel(values.len(), values.bytes(0..values.len()), || {
        let bounds = values.offsets().windows(2);
        bounds.map(|bounds| (bounds[1] - bounds[0]) as i64).collect()
    });
    Ok(Arc::new(Int64Array::new(lengths, values.nulls().cloned())))
}

/// Where the row's needle first occurs in each value, as Int64, or NULL if it does not.
pub fn byte_find(
    executor: &mut Executor,
    array: &dyn Array,
    needles: &dyn Array,
) -> Result<ArrayRef> {
    positions(executor, array, needles, Choice::All(0))
}

/// Like [`byte_find`], from a position on. A negative one counts from the end.
pub fn positions(
    executor: &mut Executor,
    array: &dyn Array,
    needles: &dyn Array,
    from: Choice<i64>,
) -> Result<ArrayRef> {
    let [values, each] = Values::pair(array, needles)?;
    let constant = constant(needles);
    let column =
        if constant.is_some() { Operand::with_choice(array, from)? } else { values.into() };
    let (values, rows) = (&column.values, 0..column.values.len());
    let mut finder = Finder::new(constant.unwrap_or_default());
    let position = |row| {
        if constant.is_none() && finder.needle() != each.get(row) {
            finder = Finder::new(each.get(row));
        }
        let value = values.is_valid(row).then(|| values.get(row))?;
        let start = from_start(from.get(row)?, value.len() as u64) as usize;
        Some((start + finder.find(value.get(start..)?)?) as i64)
    };
    let positions: Int64Array =
        executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
            rows.map(position).collect()
        });
    column.expand(Arc::new(positions))
}
