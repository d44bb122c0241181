use bytefusion_kernels::sketch;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static SKETCH_DELTA: Scalar = Scalar {
    definition: Definition {
        name: "sketch_delta",
        family: super::FAMILY,
        description: "How one sketch differs from another. `changed` counts the buckets that \
            differ. It is the sum of `zeros`, where one side is empty, and of the `increases` and \
            `decreases` among the rest. `patch` is what `sketch_patch` needs to rebuild the child.",
        parameters: &[
            Parameter::bytes("base", "A sketch."),
            Parameter::bytes("child", "A sketch with the same parameters."),
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_delta(sketch_bytes('the quick brown fox jumps'),\n                    \
            sketch_bytes('the quick brown fox jumped'))['changed'] AS changed;",
    },
    properties: Properties::ANY,
    plan: |types, _| Ok(DataType::Struct(sketch::delta_fields(&types[0], &types[1]))),
    run: |executor, arguments| {
        sketch::delta(executor, &arguments.column(0)?, &arguments.column(1)?).map(Into::into)
    },
};
