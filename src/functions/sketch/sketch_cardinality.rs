use bytefusion_kernels::sketch;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Properties, Runs, Scalar};

pub(crate) static SKETCH_CARDINALITY: Scalar = Scalar {
    definition: Definition {
        name: "sketch_cardinality",
        family: super::FAMILY,
        description: "An estimate of the number of distinct items. Its standard error is at most \
            about one over the root of the buckets: 2.2% for 2,048.",
        parameters: &[super::parameters::SKETCH],
        runs: Runs::OnCpu,
        example: "SELECT round(sketch_cardinality(sketch_bytes('hello world', 4))) AS windows;",
    },
    properties: Properties::ANY,
    plan: |_, _| Ok(DataType::Float64),
    run: |executor, arguments| sketch::cardinality(executor, &arguments.column(0)?).map(Into::into),
};
