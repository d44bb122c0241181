use bytefusion_kernels::encoding;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static ENCODING_CONFIDENCE: Scalar = Scalar {
    definition: Definition {
        name: "encoding_confidence",
        family: super::FAMILY,
        description: "How sure `encoding_id` is: 1 for certain evidence, and otherwise about the \
            share of such answers that give the right text.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnEitherDevice,
        example: "SELECT encoding_confidence('café') AS valid_utf8, encoding_confidence(x'636166e9') AS one_accent;",
    },
    properties: Properties::SMALL,
    plan: |_, _| Ok(DataType::Float64),
    run: |executor, arguments| {
        encoding::encoding_confidence(executor, arguments.input()).map(Into::into)
    },
};
