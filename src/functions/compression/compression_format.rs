use bytefusion_kernels::codec;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Properties, Runs, Scalar, Size};

pub(crate) static COMPRESSION_FORMAT: Scalar = Scalar {
    definition: Definition {
        name: "compression_format",
        family: super::FAMILY,
        description: "The format that `'auto'` decompresses the value as, or NULL if none does. The \
            whole value is checked, so this costs as much as `decompress`.",
        parameters: &[super::DATA],
        runs: Runs::OnEitherDevice,
        example: "SELECT compression_format(compress('hi', 'zstd')) AS format, compression_format('hi') AS plain;",
    },
    properties: Properties { result: Size::Small, ..super::DECODING },
    plan: |_, _| Ok(DataType::Utf8),
    run: |executor, arguments| codec::format(executor, arguments.input()).map(Into::into),
};
