use bytefusion_kernels::bytes;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, PerRow, Properties, Runs, Scalar, Takes};

pub(crate) static BYTE_FIND: Scalar = Scalar {
    definition: Definition {
        name: "byte_find",
        family: super::FAMILY,
        description: "The position of the first match, counted from 0, or NULL if there is none. \
            An empty needle is found where the search starts.",
        parameters: &[
            Parameter::VALUE,
            Parameter::bytes("needle", "Binary or text. It may differ per row."),
            Parameter {
                name: "from",
                takes: Takes::Integer { optional: true },
                description: "Where to start, or else at 0. A negative one counts from the end. It may \
                    differ per row.",
            },
        ],
        runs: Runs::OnCpu,
        example: "SELECT byte_find(x'00ff4d5a', 'MZ') AS found, byte_find('abc', 'x') AS missing;",
    },
    properties: Properties::ANY,
    plan: |_, _| Ok(DataType::Int64),
    run: |executor, arguments| {
        let from = if arguments.is_given(2) { arguments.integers(2)? } else { PerRow::All(0) };
        bytes::positions(executor, &arguments.column(0)?, &arguments.column(1)?, (&from).into())
            .map(Into::into)
    },
};
