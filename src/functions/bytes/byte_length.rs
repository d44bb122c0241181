use bytefusion_kernels::bytes;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static BYTE_LENGTH: Scalar = Scalar {
    definition: Definition {
        name: "byte_length",
        family: super::FAMILY,
        description: "The size in bytes. DataFusion's own `length` works only on text.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnCpu,
        example: "SELECT byte_length(x'00ff00') AS three, byte_length('é') AS two;",
    },
    properties: Properties::SMALL,
    plan: |_, _| Ok(DataType::Int64),
    run: |executor, arguments| bytes::byte_length(executor, arguments.input()).map(Into::into),
};
