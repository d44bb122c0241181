//! `length`, `substr` and `position` for bytes.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryViewArray, Int64Array};
use arrow_schema::DataType;
use memchr::memmem::Finder;

use crate::column::{Column, Sources, Values, bytes_array, check_view_length, constant, reserved};
use crate::{Choice, Executor, Input, Result, bytes_result_type};

/// At most `count` bytes of each value from `pos` on, as the input's [`bytes_result_type`]. A
/// BinaryView shares the input's memory. LargeBinary has no gaps between its rows, so it is a copy.
pub fn byte_slice<'a>(
    executor: &mut Executor,
    array: &dyn Array,
    pos: impl Into<Choice<'a, i64>>,
    count: impl Into<Choice<'a, i64>>,
) -> Result<ArrayRef> {
    let (pos, count) = (pos.into(), count.into());
    let column = Column::with_choices(array.into(), &[pos, count])?;
    let (values, rows, options) = (&column.values, 0..column.values.len(), executor.options());
    pos.check("pos", 0..=i64::MAX, values)?;
    count.check("count", 0..=i64::MAX, values)?;
    let part = |row| {
        let within = |choice: Choice<i64>, bytes: &[u8]| {
            (choice.get(row).unwrap_or(0) as u64).min(bytes.len() as u64) as usize
        };
        let rest = &values.get(row)[within(pos, values.get(row))..];
        &rest[..within(count, rest)]
    };
    let slices = executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        let parts = Values::scattered(rows.map(part).collect(), values.nulls().cloned());
        match bytes_result_type(array.data_type()) {
            DataType::LargeBinary => {
                options.check_output(column.total(|value| parts.get(value).len() as u64))?;
                copied(&parts)
            }
            _ => shared(array, &parts),
        }
    });
    column.expand(slices?)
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
    let values = Column::of_rows(input)?.values;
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
    let [values, each] = Values::pair(array, needles)?;
    let constant = constant(needles);
    let column = if constant.is_some() { Column::new(array)? } else { values.into() };
    let (values, rows) = (&column.values, 0..column.values.len());
    let mut finder = Finder::new(constant.unwrap_or_default());
    let position = |row| {
        if constant.is_none() && finder.needle() != each.get(row) {
            finder = Finder::new(each.get(row));
        }
        Some(finder.find(values.get(row)).filter(|_| values.is_valid(row))? as i64)
    };
    let positions: Int64Array =
        executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
            rows.map(position).collect()
        });
    column.expand(Arc::new(positions))
}
