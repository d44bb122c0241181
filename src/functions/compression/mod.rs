mod compress;
mod compression_format;
mod decompress;
mod decompress_error;

use bytefusion_kernels::Result;
use bytefusion_kernels::codec::Request;

pub(super) use compress::COMPRESS;
pub(super) use compression_format::COMPRESSION_FORMAT;
pub(super) use decompress::{DECOMPRESS, TRY_DECOMPRESS};
pub(super) use decompress_error::DECOMPRESS_ERROR;

use super::adapter::{Arguments, Parameter, Properties, Takes};

const FAMILY: &str = "Compression";

const DATA: Parameter = Parameter::bytes("b", "Compressed data.");

const PARAMETERS: &[Parameter] = &[
    DATA,
    Parameter {
        name: "format",
        takes: Takes::Name { default: "auto" },
        description: "`'gzip'`, `'zlib'`, `'zstd'`, `'lz4'`, `'snappy'`, `'bzip2'` or `'xz'`, which \
            `'auto'` finds; `'deflate'`, `'lz4_raw'`, `'lz4_hadoop'`, `'brotli'` or `'none'`; or HTTP's \
            `'br'`, `'x-gzip'` or `'identity'`. It may differ by row.",
    },
    Parameter {
        name: "dictionary",
        takes: Takes::ConstantBytes,
        description: "A constant: the dictionary of zstd or zlib values. An empty one is none.",
    },
];

/// Elements take about 7 times the input, and the bytes of text about 4.
const DECODING: Properties =
    Properties { growth: 12, needs_pipeline: true, can_fail: false, ..Properties::ANY };

fn with_request<T>(arguments: &Arguments, call: impl FnOnce(Request) -> Result<T>) -> Result<T> {
    call(Request {
        format: (&arguments.names(1)?).into(),
        dictionary: arguments.constants.bytes(2),
    })
}
