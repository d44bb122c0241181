use bytefusion_kernels::{bytes, bytes_result_type};

use crate::functions::adapter::{
    Definition, Parameter, PerRow, Properties, Runs, Scalar, Takes, type_without_rows,
};

pub(crate) static BYTE_SLICE: Scalar = Scalar {
    definition: Definition {
        name: "byte_slice",
        family: super::FAMILY,
        description: "The part from `pos` on. It stops at the value's end, so it may be empty. No \
            bytes are copied, except from LargeBinary, which cannot share them.",
        parameters: &[
            Parameter::VALUE,
            Parameter::integer(
                "pos",
                "Counted from 0, or from the end if it is negative. It may differ per row.",
            ),
            Parameter {
                name: "count",
                takes: Takes::Integer { optional: true },
                description: "The most bytes to take, or else all. It may differ per row.",
            },
        ],
        runs: Runs::OnCpu,
        example: "SELECT byte_slice(x'00112233', 1) AS rest, byte_slice(x'00112233', 1, 2) AS two;",
    },
    properties: Properties::PART,
    plan: |types, constants| {
        let [pos, count] = [constants.known_integer(1)?, constants.known_integer(2)?];
        let [pos, count] = [pos, count].map(Option::unwrap_or_default);
        type_without_rows(|executor, none| bytes::byte_slice(executor, none, pos, count))?;
        Ok(bytes_result_type(&types[0]))
    },
    run: |executor, arguments| {
        let pos = arguments.integers(1)?;
        let count =
            if arguments.is_given(2) { arguments.integers(2)? } else { PerRow::All(i64::MAX) };
        bytes::slices(executor, arguments.input(), (&pos).into(), (&count).into())
    },
};
