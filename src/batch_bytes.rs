use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;

/// The size of a batch's values. A slice counts for its own rows, unless it is nested.
pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    let size = |column: &ArrayRef| {
        let viewed = match column.data_type() {
            DataType::BinaryView => column.as_binary_view().total_buffer_bytes_used(),
            DataType::Utf8View => column.as_string_view().total_buffer_bytes_used(),
            DataType::Dictionary(..) => return None,
            other if other.is_nested() => return None,
            _ => 0,
        };
        Some(viewed + column.to_data().get_slice_memory_size().ok()?)
    };
    let columns = batch.columns().iter();
    columns.map(|column| size(column).unwrap_or_else(|| column.get_array_memory_size())).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::{BinaryArray, BinaryViewArray, StructArray};

    use super::*;

    #[test]
    fn a_batch_counts_its_bytes_in_every_layout() {
        let rows = || std::iter::repeat_n([7; 1000], 100);
        let views: ArrayRef = Arc::new(BinaryViewArray::from_iter_values(rows()));
        let nested = Arc::new(StructArray::try_from(vec![("b", Arc::clone(&views))]).unwrap());
        for column in [Arc::new(BinaryArray::from_iter_values(rows())) as ArrayRef, views, nested] {
            let batch = RecordBatch::try_from_iter([("b", column)]).unwrap();
            assert!((100_000..300_000).contains(&batch_bytes(&batch)), "{}", batch.schema());
        }
    }
}
