use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, LargeBinaryType, LargeUtf8Type, Utf8Type};
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, GenericByteArray, ListArray, StringArray, StructArray,
};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field};

use crate::{Error, Result};

/// Arrow reads the lengths and offsets of views and lists as signed 32-bit numbers.
pub(super) const MAX_OFFSET: u64 = i32::MAX as u64;

/// The type of bytes computed from bytes of type `input`: LargeBinary when the input is, and
/// otherwise BinaryView.
pub fn bytes_result_type(input: &DataType) -> DataType {
    match input {
        DataType::LargeBinary => DataType::LargeBinary,
        DataType::Dictionary(_, values) => bytes_result_type(values),
        _ => DataType::BinaryView,
    }
}

/// The same for bytes computed from two values: LargeBinary when either is.
pub fn pair_result_type(a: &DataType, b: &DataType) -> DataType {
    match bytes_result_type(a) {
        DataType::BinaryView => bytes_result_type(b),
        large => large,
    }
}

/// An empty vector with room for `items`, or an error where `Vec` would abort the process.
pub(crate) fn reserved<T>(items: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    grow(&mut vector, items).map(|()| vector)
}

/// Makes room for `items` more, or fails where `Vec` would abort the process.
pub(crate) fn grow<T>(vector: &mut Vec<T>, items: usize) -> Result<()> {
    vector.try_reserve(items).map_err(|_| {
        let bytes = vector.len().saturating_add(items).saturating_mul(size_of::<T>());
        Error::TooLarge(format!("there is no memory for a result of {bytes} bytes"))
    })
}

/// A Utf8 array, or an error where Arrow would panic.
pub(crate) fn text_array(rows: &[Option<impl AsRef<str>>]) -> Result<ArrayRef> {
    check_text_length(rows.iter().flatten().map(|text| text.as_ref().len() as u64).sum())?;
    Ok(Arc::new(rows.iter().map(Option::as_ref).collect::<StringArray>()))
}

/// Checks that one Utf8 array can hold this much text in all.
pub(crate) fn check_text_length(bytes: u64) -> Result<()> {
    if bytes > MAX_OFFSET {
        return Err(Error::TooLarge(format!(
            "one batch's text does not fit a Utf8 array, which holds {MAX_OFFSET} bytes"
        )));
    }
    Ok(())
}

/// Wraps values that lie end to end in `data`, without a copy, as binary or text in any layout with
/// offsets or views.
pub(crate) fn bytes_array(
    data_type: &DataType,
    data: Vec<u8>,
    offsets: &[u64],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = Buffer::from_vec(data);
    match data_type {
        DataType::Binary => offset_array::<BinaryType>(data, offsets, nulls),
        DataType::LargeBinary => offset_array::<LargeBinaryType>(data, offsets, nulls),
        DataType::Utf8 => offset_array::<Utf8Type>(data, offsets, nulls),
        DataType::LargeUtf8 => offset_array::<LargeUtf8Type>(data, offsets, nulls),
        DataType::Utf8View => {
            let views = view_array(&data, offsets, nulls, MAX_OFFSET)?.as_binary_view().clone();
            let is_text = simdutf8::basic::from_utf8(&data)
                .is_ok_and(|text| offsets.iter().all(|&at| text.is_char_boundary(at as usize)));
            Ok(Arc::new(match is_text {
                // SAFETY: each value lies between two character boundaries of valid UTF-8.
                true => unsafe { views.to_string_view_unchecked() },
                false => views.to_string_view()?,
            }))
        }
        _ => view_array(&data, offsets, nulls, MAX_OFFSET),
    }
}

fn offset_array<T: ByteArrayType>(
    data: Buffer,
    offsets: &[u64],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    T::Offset::from_usize(data.len()).ok_or(ArrowError::OffsetOverflowError(data.len()))?;
    let offsets = offsets.iter().map(|&offset| T::Offset::usize_as(offset as usize));
    Ok(Arc::new(GenericByteArray::<T>::try_new(OffsetBuffer::new(offsets.collect()), data, nulls)?))
}

/// Checks that BinaryView can hold a value of this length.
pub(crate) fn check_view_length(bytes: u64) -> Result<()> {
    check_length(bytes, MAX_OFFSET)
}

#[inline]
fn check_length(bytes: u64, most: u64) -> Result<()> {
    if bytes > most {
        return Err(Error::TooLarge(format!(
            "a value of {bytes} bytes does not fit BinaryView, which holds {most}; \
             cast the input to LargeBinary"
        )));
    }
    Ok(())
}

/// Views into `data`, which is cut between values into blocks of at most `max_block` bytes.
fn view_array(
    data: &Buffer,
    offsets: &[u64],
    nulls: Option<NullBuffer>,
    max_block: u64,
) -> Result<ArrayRef> {
    let slice = |from: u64, to: u64| data.slice_with_length(from as usize, (to - from) as usize);
    let mut views = Vec::with_capacity(offsets.len() - 1);
    let mut blocks = Vec::new();
    let mut block_start = 0;
    for (row, bounds) in offsets.windows(2).enumerate() {
        let (start, end) = (bounds[0], bounds[1]);
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            views.push(0);
            continue;
        }
        check_length(end - start, max_block)?;
        if end - block_start > max_block {
            blocks.push(slice(block_start, start.min(block_start + max_block)));
            block_start = start;
        }
        let value = &data[start as usize..end as usize];
        views.push(make_view(value, blocks.len() as u32, (start - block_start) as u32));
    }
    let end = (data.len() as u64).min(block_start + max_block);
    blocks.push(slice(block_start, end));
    Ok(Arc::new(BinaryViewArray::try_new(views.into(), blocks, nulls)?))
}

/// Checks that one List array can hold this many items in all.
pub(crate) fn list_items(items: u64) -> Result<()> {
    if items > MAX_OFFSET {
        return Err(Error::TooLarge(format!(
            "{items} items do not fit one List array, which holds {MAX_OFFSET}"
        )));
    }
    Ok(())
}

/// The items of a result's lists.
pub(crate) fn structs<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<StructArray> {
    let field =
        |(name, array): &(&str, ArrayRef)| Field::new(*name, array.data_type().clone(), true);
    let fields = columns.iter().map(field).collect();
    Ok(StructArray::try_new(fields, columns.map(|(_, array)| array).into(), None)?)
}

/// Cuts `items` into lists of the given lengths.
pub(crate) fn list_array(
    items: impl Array + 'static,
    lengths: impl IntoIterator<Item = usize>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    list_items(items.len() as u64)?;
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(field, offsets, Arc::new(items), nulls)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_start_a_new_block_before_an_offset_overflows() {
        let data = Buffer::from_iter(0..200u8);
        let nulls = NullBuffer::from(vec![true, true, false, true, true]);
        let array = view_array(&data, &[0, 30, 60, 160, 180, 200], Some(nulls), 50).unwrap();
        let array = array.as_binary_view();
        let expected = [Some(0..30), Some(30..60), None, Some(160..180), Some(180..200)];
        assert!(array.iter().eq(expected.map(|bytes| Some(&data[bytes?]))));
        assert!(array.data_buffers().iter().all(|block| block.len() <= 50));
    }

    #[test]
    fn a_value_longer_than_a_block_is_an_error() {
        let error = view_array(&Buffer::from_iter(0..60u8), &[0, 60], None, 50).unwrap_err();
        assert!(error.to_string().contains("LargeBinary"), "{error}");
    }
}
