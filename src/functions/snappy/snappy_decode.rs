use bytefusion_kernels::{bytes_result_type, snappy};

use crate::functions::adapter::{Definition, Parameter, Runs, Scalar};

const BLOCK: Parameter = Parameter::bytes("b", "A raw Snappy block, without any framing.");

pub(crate) static SNAPPY_DECODE: Scalar = Scalar {
    definition: Definition {
        name: "snappy_decode",
        family: super::FAMILY,
        description: "The decoded bytes. Bad data fails the query with one of `truncated`, \
            `bad_varint`, `bad_offset`, `length_mismatch` and `trailing_bytes`. Only `CASE` keeps \
            a row away from the call; `WHERE` may not.",
        parameters: &[BLOCK],
        runs: Runs::OnEitherDevice,
        example: "SELECT CAST(snappy_decode(x'09086861210903') AS VARCHAR) AS text;",
    },
    plan: |types, _| Ok(bytes_result_type(&types[0])),
    run: |executor, arguments| snappy::decode(executor, &arguments.column(0)?),
};

pub(crate) static TRY_SNAPPY_DECODE: Scalar = Scalar {
    definition: Definition {
        name: "try_snappy_decode",
        family: super::FAMILY,
        description: "Like `snappy_decode`, but NULL for bad data. Limits and device faults are \
            still errors.",
        parameters: &[BLOCK],
        runs: Runs::OnEitherDevice,
        example: "SELECT b, try_snappy_decode(b) AS decoded\n\
            FROM (VALUES (x'02046869'), (x'6869')) AS t(b);",
    },
    plan: |types, _| Ok(bytes_result_type(&types[0])),
    run: |executor, arguments| snappy::try_decode(executor, &arguments.column(0)?),
};
