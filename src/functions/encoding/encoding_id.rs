use bytefusion_kernels::encoding::{self, Method};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Runs, Scalar, Takes};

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
                description: "`'auto'` goes by certain evidence: a byte-order mark, ISO-2022-JP \
                    escapes, UTF-16 or UTF-32 in an alphabetic script, strictly valid ASCII or \
                    UTF-8, or the control bytes of `binary` data. It calls any other text \
                    `windows-1252`. `'histogram'` is the compact rule of vyre's `encodex`, for \
                    those who depend on it; it ignores byte order and is often wrong. The method \
                    may differ per row.",
            },
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT encoding_id('café') AS auto, encoding_id(x'00000041', 'histogram') AS histogram;",
    },
    plan: |_, constants| constants.name::<Method>(1).map(|_| DataType::Int32),
    run: |executor, arguments| {
        arguments.for_each_name(1, |values, method| encoding::encoding_id(executor, values, method))
    },
};
