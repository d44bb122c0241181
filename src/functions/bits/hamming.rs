use bytefusion_kernels::{Error, Result, bits};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar, Takes};

pub(crate) static HAMMING: Scalar = Scalar {
    definition: Definition {
        name: "hamming",
        family: super::FAMILY,
        description: "The number of bits in which two values differ. An integer is widened to 64 \
            bits, and stands for eight big-endian bytes. Text is refused: read hexadecimal with \
            `decode(h, 'hex')`. A join on this distance can use the GPU, unlike the function \
            alone.",
        parameters: &[
            Parameter {
                name: "a",
                takes: Takes::BinaryOrInteger,
                description: "Binary or an integer.",
            },
            Parameter {
                name: "b",
                takes: Takes::BinaryOrInteger,
                description: "Binary or an integer, as long as `a`.",
            },
        ],
        runs: Runs::OnCpu,
        example: "SELECT hamming(x'ff00', decode('f001', 'hex')) AS five, hamming(-1, 0) AS all_bits;",
    },
    properties: Properties::ANY,
    plan: |types, _| types.iter().try_for_each(refuse_text).map(|()| DataType::Int64),
    run: |executor, arguments| {
        bits::hamming(executor, &arguments.column(0)?, &arguments.column(1)?).map(Into::into)
    },
};

/// The distance of hexadecimal digits as text would look plausible, and be wrong.
pub(crate) fn refuse_text(data_type: &DataType) -> Result<()> {
    match data_type {
        DataType::Dictionary(_, values) => refuse_text(values),
        text if text.is_string() => Err(Error::Argument(format!(
            "the values must be binary or integers, not {text}; \
             read hexadecimal text with decode(h, 'hex')"
        ))),
        _ => Ok(()),
    }
}
