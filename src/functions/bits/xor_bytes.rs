use bytefusion_kernels::{bits, pair_result_type};

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static XOR_BYTES: Scalar = Scalar {
    definition: Definition {
        name: "xor_bytes",
        family: super::FAMILY,
        description: "The XOR of two values, byte by byte. It is LargeBinary if either of them is.",
        parameters: &[
            Parameter::bytes("a", "Binary or text."),
            Parameter::bytes("b", "Binary or text, as long as `a`."),
        ],
        runs: Runs::OnCpu,
        example: "SELECT xor_bytes(x'ff00', x'f00f') AS xor;",
    },
    properties: Properties::ANY,
    plan: |types, _| Ok(pair_result_type(&types[0], &types[1])),
    run: |executor, arguments| {
        bits::xor_bytes(executor, &arguments.column(0)?, &arguments.column(1)?).map(Into::into)
    },
};
