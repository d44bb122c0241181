use bytefusion_kernels::{Executor, bits};
use datafusion::arrow::array::NullArray;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Runs, Scalar};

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
    plan: |_, constants| {
        // A call without rows checks the constants.
        let pos = constants.known_integer(1)?.unwrap_or(0);
        let bits = constants.known_integer(2)?.unwrap_or(1);
        bits::bit_slice(&mut Executor::default(), &NullArray::new(0), pos, bits)?;
        Ok(DataType::Int64)
    },
    run: |executor, arguments| {
        let (pos, bits) = (arguments.integers(1)?, arguments.integers(2)?);
        bits::bit_slice(executor, &arguments.column(0)?, &pos, &bits)
    },
};
