use bytefusion_kernels::snappy;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Properties, Runs, Scalar};

pub(crate) static SNAPPY_FORMAT: Scalar = Scalar {
    definition: Definition {
        name: "snappy_format",
        family: super::FAMILY,
        description: "The layout that `'auto'` decodes the value as, or NULL if it decodes as none. \
            The whole value is checked, so this can guard `snappy_decode`.",
        parameters: &[super::DATA],
        runs: Runs::OnEitherDevice,
        example: "SELECT b, snappy_format(b) AS format\n\
            FROM (VALUES (x'02046869'), (x'000000020000000402046869'), (x'6869')) AS t(b);",
    },
    properties: Properties { growth: super::GROWTH, ..Properties::SMALL },
    plan: |_, _| Ok(DataType::Utf8),
    run: |executor, arguments| snappy::format(executor, arguments.input()).map(Into::into),
};
