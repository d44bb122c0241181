use bytefusion_kernels::sketch;
use datafusion::arrow::datatypes::DataType;

use super::parameters::SKETCH;
use crate::functions::adapter::{Definition, Properties, Runs, Scalar};

pub(crate) static SKETCH_REGISTERS: Scalar = Scalar {
    definition: Definition {
        name: "sketch_registers",
        family: super::FAMILY,
        description: "The register of each bucket, from 0 for an empty one to 65,535.",
        parameters: &[SKETCH],
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_registers(sketch_bytes('hello world', 8, 8)) AS registers;",
    },
    properties: Properties::ANY,
    plan: |_, _| Ok(DataType::new_list(DataType::Int32, true)),
    run: |executor, arguments| sketch::registers(executor, &arguments.column(0)?).map(Into::into),
};
