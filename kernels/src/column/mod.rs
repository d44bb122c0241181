//! Byte strings as kernels read and return them: Arrow's arrays, and columns that may be on the GPU.

mod gather;
mod operand;
mod output;
mod places;
mod resident;
mod sources;
mod values;

use arrow_schema::DataType;

pub use operand::Input;
pub(crate) use operand::Operand;
pub(crate) use output::{
    bytes_array, check_text_length, check_view_length, grow, list_array, list_items, reserved,
    structs, text_array,
};
pub use output::{bytes_result_type, pair_result_type};
pub use resident::Column;
pub(crate) use resident::Finding;
pub(crate) use sources::{INLINE_BYTES, MAX_BLOCK_BYTES, Sources};
pub(crate) use values::{Values, constant, running_total};

use crate::{Error, Result};

/// Whether kernels read arrays of this type: binary or text in any layout, a dictionary of
/// those, or NULL.
pub fn is_bytes(data_type: &DataType) -> bool {
    match data_type {
        DataType::FixedSizeBinary(_) | DataType::Null => true,
        DataType::Dictionary(_, values) => is_bytes(values),
        _ => is_plain_bytes(data_type),
    }
}

/// Whether it is binary or text with offsets or views, which a [`Column`] gathers without a copy.
pub fn is_plain_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Binary | LargeBinary | BinaryView | Utf8 | LargeUtf8 | Utf8View)
}

fn same_rows(left: usize, right: usize) -> Result<()> {
    match left == right {
        true => Ok(()),
        false => Err(Error::Argument(format!("the arguments have {left} and {right} rows"))),
    }
}
