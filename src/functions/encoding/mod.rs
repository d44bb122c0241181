mod encoding_confidence;
mod encoding_id;
mod encoding_name;
mod to_utf8;
mod utf8_error_offset;

use bytefusion_kernels::Result;
use datafusion::arrow::array::{Array, AsArray, Int64Array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::DataType;

pub(super) use encoding_confidence::ENCODING_CONFIDENCE;
pub(super) use encoding_id::ENCODING_ID;
pub(super) use encoding_name::ENCODING_NAME;
pub(super) use to_utf8::{TO_UTF8, TRY_TO_UTF8};
pub(super) use utf8_error_offset::UTF8_ERROR_OFFSET;

const FAMILY: &str = "Text encodings";

/// Integers of any type. One that does not fit is an error, where a plain cast gives NULL.
fn as_ids(integers: &dyn Array) -> Result<Int64Array> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok(cast_with_options(integers, &DataType::Int64, &strict)?.as_primitive().clone())
}
