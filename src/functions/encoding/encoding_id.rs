use bytefusion_kernels::encoding::{self, Method};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar, Takes};

pub(crate) static ENCODING_ID: Scalar = Scalar {
    definition: Definition {
        name: "encoding_id",
        family: super::FAMILY,
        description: "The id of the detected text encoding. Any bytes get one, and ids never change.",
        parameters: &[
            Parameter::VALUE,
            Parameter {
                name: "method",
                takes: Takes::Name { default: "auto" },
                description: "`'auto'` goes by certain evidence first, such as a byte-order mark \
                    or valid UTF-8. Otherwise it gives the encoding in which the bytes are \
                    likeliest as text of some language, or `binary`. UTF-8 with a few bad bytes is \
                    `utf-8`, with a confidence below 1. `'histogram'` is the compact rule of \
                    vyre's `encodex`, for those who depend on it; it ignores byte order and is \
                    often wrong. The method may differ per row.",
            },
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT encoding_id('café') AS auto, encoding_id(x'00000041', 'histogram') AS histogram;",
    },
    properties: Properties::SMALL,
    plan: |_, constants| constants.name::<Method>(1).map(|_| DataType::Int32),
    run: |executor, arguments| {
        encoding::encoding_id(executor, arguments.input(), &arguments.names(1)?).map(Into::into)
    },
};
