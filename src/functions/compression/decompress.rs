use bytefusion_kernels::bytes_result_type;
use bytefusion_kernels::codec::{Format, decompress};

use super::{DECODING, PARAMETERS, with_request};
use crate::functions::adapter::{Definition, Properties, Runs, Scalar};

pub(crate) static DECOMPRESS: Scalar = Scalar {
    definition: Definition {
        name: "decompress",
        family: super::FAMILY,
        description: "The decompressed bytes, with any checksums verified. Bad data fails the query, \
            unless `WHERE`, `CASE`, `AND` or `OR` keeps its row away from the call.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT CAST(decompress(x'789ccbc80400013b00d2') AS VARCHAR) AS text;",
    },
    properties: Properties { can_fail: true, ..DECODING },
    plan: |types, constants| constants.name::<Format>(1).map(|_| bytes_result_type(&types[0])),
    run: |executor, arguments| {
        with_request(arguments, |request| decompress(executor, arguments.input(), request, true))
    },
};

pub(crate) static TRY_DECOMPRESS: Scalar = Scalar {
    definition: Definition {
        name: "try_decompress",
        family: super::FAMILY,
        description: "Like `decompress`, but NULL for bad data and for a value in no known format. \
            The limits of a batch and device faults are still errors.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT b, try_decompress(b) AS decompressed\n\
            FROM (VALUES (x'789ccbc80400013b00d2'), (x'6869')) AS t(b);",
    },
    properties: DECODING,
    plan: DECOMPRESS.plan,
    run: |executor, arguments| {
        with_request(arguments, |request| decompress(executor, arguments.input(), request, false))
    },
};
