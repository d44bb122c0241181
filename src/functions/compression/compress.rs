use bytefusion_kernels::bytes_result_type;
use bytefusion_kernels::codec::{self, check_level};

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar, Takes};

pub(crate) static COMPRESS: Scalar = Scalar {
    definition: Definition {
        name: "compress",
        family: super::FAMILY,
        description: "The value compressed, as the format's own tool reads it. The bytes may differ \
            between releases.",
        parameters: &[
            Parameter::VALUE,
            Parameter {
                name: "format",
                takes: Takes::RequiredName,
                description: "Any format of `decompress` but `'auto'`. It may differ by row.",
            },
            Parameter {
                name: "level",
                takes: Takes::OptionalConstantInteger,
                description: "A constant. It is from 0 to 9 for gzip, zlib, deflate and xz, and 6 if \
                    left out; -7 to 22 and 3 for zstd; 0 to 11 and 6 for Brotli; and 1 to 9 and 9 for \
                    bzip2. LZ4 and Snappy have none.",
            },
        ],
        runs: Runs::OnCpu,
        example: "SELECT compress('hi', 'zlib') AS zlib, compress('hi', 'lz4_raw') AS lz4_raw;",
    },
    properties: Properties::ANY,
    plan: |types, constants| {
        if constants.get(1).is_some() {
            check_level(constants.name(1)?, constants.known_integer(2)?)?;
        }
        Ok(bytes_result_type(&types[0]))
    },
    run: |executor, arguments| {
        let (format, level) = (arguments.names(1)?, arguments.constants.known_integer(2)?);
        codec::compress(executor, &arguments.column(0)?, (&format).into(), level).map(Into::into)
    },
};
