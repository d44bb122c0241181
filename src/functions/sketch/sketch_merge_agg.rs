use bytefusion_kernels::sketch::Sketches;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Aggregate, Definition, Runs};

pub(crate) static SKETCH_MERGE_AGG: Aggregate<Sketches> = Aggregate {
    definition: Definition {
        name: "sketch_merge_agg",
        family: super::FAMILY,
        description: "The sketch of the union, exactly as if all items had been sketched together. \
            The sketches of a group must have the same parameters.",
        parameters: &[super::parameters::SKETCH],
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_merge_agg(sketch_bytes(b)) = sketch_bytes_agg(b) AS same\n\
            FROM (VALUES ('hello'), ('world')) AS t(b);",
    },
    plan: |_, _| Ok(DataType::BinaryView),
    add: |sketches, executor, rows| sketches.merge(executor, &rows.columns[0], rows.groups),
    state_bytes: None,
    finish: |sketches, _, _| sketches.into_array(),
};
