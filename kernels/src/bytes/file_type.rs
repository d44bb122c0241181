use arrow_array::{Array, ArrayRef};
use file_format::FileFormat;

use crate::column::{Column, text_array};
use crate::{Executor, Result};

/// Each value's MIME type from its leading bytes, as Utf8. It is `application/octet-stream` for a
/// value that is empty or unknown.
pub fn file_type(executor: &mut Executor, array: &dyn Array) -> Result<ArrayRef> {
    let column = Column::new(array)?;
    let (values, rows) = (&column.values, 0..column.values.len());
    let format = |row| match FileFormat::from_bytes(values.get(row)) {
        FileFormat::Empty => FileFormat::ArbitraryBinaryData,
        format => format,
    };
    let formats: Vec<_> = executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        rows.map(|row| values.is_valid(row).then(|| format(row))).collect()
    });
    let names: Vec<_> =
        formats.iter().map(|format| format.as_ref().map(FileFormat::media_type)).collect();
    column.expand(text_array(&names)?)
}
