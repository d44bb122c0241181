mod snappy_decode;
mod snappy_decoded_length;
mod snappy_encode;
mod snappy_error;
mod snappy_format;

pub(super) use snappy_decode::{SNAPPY_DECODE, TRY_SNAPPY_DECODE};
pub(super) use snappy_decoded_length::SNAPPY_DECODED_LENGTH;
pub(super) use snappy_encode::SNAPPY_ENCODE;
pub(super) use snappy_error::SNAPPY_ERROR;
pub(super) use snappy_format::SNAPPY_FORMAT;

use super::adapter::{Parameter, Takes};

const FAMILY: &str = "Snappy";

const DATA: Parameter = Parameter::bytes("b", "Snappy data.");

const PARAMETERS: &[Parameter] = &[
    DATA,
    Parameter {
        name: "format",
        takes: Takes::Name { default: "auto" },
        description: "`'raw'`, `'framed'`, `'xerial'`, `'hadoop'`, `'iwa'`, `'avro'` or `'blocks'`; \
            or `'auto'`, which finds any but the last. It may differ by row.",
    },
];

/// Few columns are compressed more than this.
const GROWTH: usize = 3;
