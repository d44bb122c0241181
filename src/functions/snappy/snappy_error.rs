use bytefusion_kernels::snappy::{self, Format};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Properties, Runs, Scalar};

pub(crate) static SNAPPY_ERROR: Scalar = Scalar {
    definition: Definition {
        name: "snappy_error",
        family: super::FAMILY,
        description: "Why `snappy_decode` fails on the value, or NULL if it succeeds. The text \
            starts with a kind, such as `truncated` or `bad_checksum`, and a colon.",
        parameters: super::PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT snappy_error(x'080c616263640e0500', 'raw') AS reason;",
    },
    properties: Properties { growth: super::GROWTH, ..Properties::SMALL },
    plan: |_, constants| constants.name::<Format>(1).map(|_| DataType::Utf8),
    run: |executor, arguments| {
        snappy::error(executor, arguments.input(), &arguments.names(1)?).map(Into::into)
    },
};
