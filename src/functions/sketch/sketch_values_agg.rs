use bytefusion_kernels::Result;
use bytefusion_kernels::sketch::{Parameters, Sketches};
use datafusion::arrow::datatypes::DataType;

use super::parameters::{SEED, buckets, exponent_bits};
use crate::functions::adapter::{Aggregate, Constants, Definition, Parameter, Runs, Takes};

pub(crate) static SKETCH_VALUES_AGG: Aggregate<Sketches> = Aggregate {
    definition: Definition {
        name: "sketch_values_agg",
        family: super::FAMILY,
        description: "A sketch of the set of the group's values. An integer is widened to 64 bits, \
            and bytes or text stand as their XXH64.",
        parameters: &[
            Parameter {
                name: "v",
                takes: Takes::BytesOrInteger,
                description: "An integer, binary or text.",
            },
            buckets(2048),
            exponent_bits(6),
            SEED,
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT round(sketch_cardinality(sketch_values_agg(value % 500))) AS distinct_values\n\
            FROM range(10000);",
    },
    plan: |_, constants| parameters(constants).map(|_| DataType::BinaryView),
    add: |sketches, executor, rows| {
        sketches.add(executor, &rows.columns[0], rows.groups, parameters(&rows.constants)?)
    },
    state_bytes: None,
    finish: |sketches, _, _| sketches.into_array(),
};

fn parameters(constants: &Constants) -> Result<Parameters> {
    Parameters::values(constants.integer(1)?, constants.integer(2)?, constants.integer(3)?)
}
