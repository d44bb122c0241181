use bytefusion_kernels::bits;

use crate::functions::adapter::{
    Definition, Parameter, Properties, Runs, Scalar, type_without_rows,
};

pub(crate) static BIT_SLICE: Scalar = Scalar {
    definition: Definition {
        name: "bit_slice",
        family: super::FAMILY,
        description: "Some consecutive bits as an integer, the most significant first. It makes a \
            join key of a part of a hash. A bit past the value's end is an error.",
        parameters: &[
            Parameter::VALUE,
            Parameter::integer("pos", "The first bit. Bit 0 is the highest of the first byte."),
            Parameter::integer("bits", "How many, from 1 to 63."),
        ],
        runs: Runs::OnCpu,
        example: "SELECT to_hex(bit_slice(x'abcdef', 4, 12)) AS bcd;",
    },
    properties: Properties::ANY,
    plan: |_, constants| {
        let pos = constants.known_integer(1)?.unwrap_or(0);
        let bits = constants.known_integer(2)?.unwrap_or(1);
        type_without_rows(|executor, none| bits::bit_slice(executor, none, pos, bits))
    },
    run: |executor, arguments| {
        let (pos, bits) = (arguments.integers(1)?, arguments.integers(2)?);
        bits::bit_slice(executor, &arguments.column(0)?, &pos, &bits).map(Into::into)
    },
};
