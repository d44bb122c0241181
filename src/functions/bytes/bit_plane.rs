use bytefusion_kernels::{bytes, bytes_result_type};

use crate::functions::adapter::{
    Definition, Parameter, Properties, Runs, Scalar, type_without_rows,
};

pub(crate) static BIT_PLANE: Scalar = Scalar {
    definition: Definition {
        name: "bit_plane",
        family: super::FAMILY,
        description: "One bit of every byte, packed with the first bit highest. The last byte is \
            padded with zeros. Plane 0 brings back what was hidden in the low bits of raw pixels or \
            samples.",
        parameters: &[
            Parameter::VALUE,
            Parameter::integer("bit", "From 0, the lowest, to 7. It may differ per row."),
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT to_utf8(bit_plane('01001000' || '01101001', 0)) AS hidden;",
    },
    properties: Properties::PART,
    plan: |types, constants| {
        let bit = constants.known_integer(1)?.unwrap_or(0);
        type_without_rows(|executor, none| bytes::bit_plane(executor, none, bit))?;
        Ok(bytes_result_type(&types[0]))
    },
    run: |executor, arguments| {
        bytes::planes(executor, arguments.input(), (&arguments.integers(1)?).into())
    },
};
