use bytefusion_kernels::sketch;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static SKETCH_PATCH: Scalar = Scalar {
    definition: Definition {
        name: "sketch_patch",
        family: super::FAMILY,
        description: "The child that a patch was made from, byte for byte. A damaged patch, or \
            one that was made for another base, is an error.",
        parameters: &[
            Parameter::bytes("base", "A sketch."),
            Parameter::bytes("patch", "The `patch` of a `sketch_delta` from that base."),
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_patch(a, sketch_delta(a, b)['patch']) = b AS restored\n\
            FROM (SELECT sketch_bytes('first draft') AS a, sketch_bytes('final draft') AS b);",
    },
    properties: Properties::ANY,
    plan: |_, _| Ok(DataType::BinaryView),
    run: |executor, arguments| {
        sketch::patch(executor, &arguments.column(0)?, &arguments.column(1)?).map(Into::into)
    },
};
