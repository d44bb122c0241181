use bytefusion_kernels::encoding;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static UTF8_ERROR_OFFSET: Scalar = Scalar {
    definition: Definition {
        name: "utf8_error_offset",
        family: super::FAMILY,
        description: "The byte offset of the first sequence that is invalid or cut off as UTF-8, \
            or NULL if there is none.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnCpu,
        example: "SELECT utf8_error_offset(x'636166e9') AS legacy, utf8_error_offset('café') AS valid;",
    },
    properties: Properties::SMALL,
    plan: |_, _| Ok(DataType::Int64),
    run: |executor, arguments| {
        encoding::utf8_error_offset(executor, &arguments.column(0)?).map(Into::into)
    },
};
