use bytefusion_kernels::bytes_result_type;
use bytefusion_kernels::snappy::{self, Format};

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar, Takes};

pub(crate) static SNAPPY_ENCODE: Scalar = Scalar {
    definition: Definition {
        name: "snappy_encode",
        family: super::FAMILY,
        description: "The value compressed with Snappy, in the given layout.",
        parameters: &[
            Parameter::VALUE,
            Parameter {
                name: "format",
                takes: Takes::Name { default: "raw" },
                description: "Any format of `snappy_decode`; `'auto'` writes `'raw'`. It may differ \
                    by row.",
            },
        ],
        runs: Runs::OnCpu,
        example: "SELECT snappy_encode('hi') AS raw, snappy_encode('hi', 'hadoop') AS hadoop;",
    },
    properties: Properties::ANY,
    plan: |types, constants| constants.name::<Format>(1).map(|_| bytes_result_type(&types[0])),
    run: |executor, arguments| {
        snappy::encode(executor, &arguments.column(0)?, &arguments.names(1)?).map(Into::into)
    },
};
