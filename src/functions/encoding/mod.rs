mod encoding_id;
mod encoding_name;

pub(super) use encoding_id::ENCODING_ID;
pub(super) use encoding_name::ENCODING_NAME;

const FAMILY: &str = "Text encodings";
