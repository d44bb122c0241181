use bytefusion_kernels::Result;
use bytefusion_kernels::sketch::{self, Parameters};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Constants, Definition, Parameter, Runs, Scalar, Takes};

const fn constant(name: &'static str, default: i64, description: &'static str) -> Parameter {
    Parameter { name, takes: Takes::ConstantInteger { default }, description }
}

pub(crate) static SKETCH_BYTES: Scalar = Scalar {
    definition: Definition {
        name: "sketch_bytes",
        family: super::FAMILY,
        description: "A small, fixed-size summary in which near copies agree: a DynamicDemiLog \
            sketch of all windows of `k` bytes. A shorter value that is not empty is one item. \
            The sketch takes 16 bytes and 2 for each bucket, and can be stored for later releases \
            to read. The parameters are constants.",
        parameters: &[
            Parameter::VALUE,
            constant("k", 8, "The window, from 1 to 8 bytes."),
            constant("buckets", 256, "A power of two from 4 to 65,536."),
            constant("exponent_bits", 6, "How many of a register's 16 bits are exponent: 5 or 6."),
            constant("seed", 12345, "The seed of the hash, from 0 up."),
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_bytes('hello world', k => 4, buckets => 4) AS sketch;",
    },
    plan: |_, constants| parameters(constants).map(|_| DataType::BinaryView),
    run: |executor, arguments| {
        sketch::sketch_bytes(executor, &arguments.column(0)?, parameters(&arguments.constants)?)
    },
};

fn parameters(constants: &Constants) -> Result<Parameters> {
    let [k, buckets, exponent_bits, seed] = [1, 2, 3, 4].map(|index| constants.integer(index));
    Parameters::bytes(k?, buckets?, exponent_bits?, seed?)
}
