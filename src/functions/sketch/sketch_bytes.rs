use bytefusion_kernels::Result;
use bytefusion_kernels::sketch::{self, Parameters, Sketches};
use datafusion::arrow::datatypes::DataType;

use super::parameters::{SEED, buckets, constant, exponent_bits};
use crate::functions::adapter::{
    Aggregate, Constants, Definition, Parameter, Properties, Runs, Scalar,
};

const PARAMETERS: &[Parameter] = &[
    Parameter::VALUE,
    constant("k", 8, "The window, from 1 to 8 bytes."),
    buckets(256),
    exponent_bits(6),
    SEED,
];

pub(crate) static SKETCH_BYTES: Scalar = Scalar {
    definition: Definition {
        name: "sketch_bytes",
        family: super::FAMILY,
        description: "A small, fixed-size summary in which near copies agree: a DynamicDemiLog \
            sketch of all windows of `k` bytes. A shorter value that is not empty is one item. \
            The sketch takes 16 bytes and 2 for each bucket, and can be stored for later releases \
            to read. The parameters are constants.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_bytes('hello world', k => 4, buckets => 4) AS sketch;",
    },
    properties: Properties::ANY,
    plan: |_, constants| parameters(constants).map(|_| DataType::BinaryView),
    run: |executor, arguments| {
        sketch::sketch_rows(executor, arguments.input(), parameters(&arguments.constants)?)
            .map(Into::into)
    },
};

pub(crate) static SKETCH_BYTES_AGG: Aggregate<Sketches> = Aggregate {
    definition: Definition {
        name: "sketch_bytes_agg",
        family: super::FAMILY,
        description: "One sketch of the windows of all the group's values. No window spans two.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_bytes_agg(b, 4, 4) AS sketch FROM (VALUES ('hello'), ('world')) AS t(b);",
    },
    plan: SKETCH_BYTES.plan,
    add: |sketches, executor, rows| {
        sketches.add(executor, rows.input, rows.groups, parameters(&rows.constants)?)
    },
    state_bytes: Some(super::parameters::state_bytes),
    finish: |sketches, _, _| sketches.into_array(),
};

fn parameters(constants: &Constants) -> Result<Parameters> {
    let [k, buckets, exponent_bits, seed] = [1, 2, 3, 4].map(|index| constants.integer(index));
    Parameters::bytes(k?, buckets?, exponent_bits?, seed?)
}
