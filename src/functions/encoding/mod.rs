mod encoding_confidence;
mod encoding_id;
mod encoding_name;
mod to_utf8;
mod utf8_error_offset;

pub(super) use encoding_confidence::ENCODING_CONFIDENCE;
pub(super) use encoding_id::ENCODING_ID;
pub(super) use encoding_name::ENCODING_NAME;
pub(super) use to_utf8::{TO_UTF8, TRY_TO_UTF8};
pub(super) use utf8_error_offset::UTF8_ERROR_OFFSET;

const FAMILY: &str = "Text encodings";
