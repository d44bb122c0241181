use bytefusion_kernels::bytes_result_type;
use bytefusion_kernels::snappy::{self, Format};

use super::PARAMETERS;
use crate::functions::adapter::{Definition, Properties, Runs, Scalar};

pub(crate) static SNAPPY_DECODE: Scalar = Scalar {
    definition: Definition {
        name: "snappy_decode",
        family: super::FAMILY,
        description: "The decoded bytes, with any checksums verified. Bad data fails the query, \
            unless `WHERE`, `CASE`, `AND` or `OR` keeps its row away from the call.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT CAST(snappy_decode(x'09086861210903') AS VARCHAR) AS text;",
    },
    properties: Properties { growth: super::GROWTH, ..Properties::ANY },
    plan: |types, constants| constants.name::<Format>(1).map(|_| bytes_result_type(&types[0])),
    run: |executor, arguments| {
        snappy::decoded(executor, arguments.input(), (&arguments.names(1)?).into(), true)
    },
};

pub(crate) static TRY_SNAPPY_DECODE: Scalar = Scalar {
    definition: Definition {
        name: "try_snappy_decode",
        family: super::FAMILY,
        description: "Like `snappy_decode`, but NULL for bad data. Limits and device faults are \
            still errors.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT b, try_snappy_decode(b) AS decoded\n\
            FROM (VALUES (x'02046869'), (x'6869')) AS t(b);",
    },
    properties: Properties { can_fail: false, ..SNAPPY_DECODE.properties },
    plan: |types, constants| constants.name::<Format>(1).map(|_| bytes_result_type(&types[0])),
    run: |executor, arguments| {
        snappy::decoded(executor, arguments.input(), (&arguments.names(1)?).into(), false)
    },
};
