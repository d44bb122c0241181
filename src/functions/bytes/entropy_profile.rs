use bytefusion_kernels::bytes;

use crate::functions::adapter::{
    Definition, Parameter, Properties, Runs, Scalar, type_without_rows,
};

pub(crate) static ENTROPY_PROFILE: Scalar = Scalar {
    definition: Definition {
        name: "entropy_profile",
        family: super::FAMILY,
        description: "The entropy of each consecutive `window` bytes, as a list. The last window \
            may be shorter. A window of `n` bytes cannot pass `log2(n)`.",
        parameters: &[
            Parameter::VALUE,
            Parameter::integer("window", "At least 1. It may differ per row."),
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT entropy_profile('aaaaabcdab', 4) AS profile;",
    },
    properties: Properties::ANY,
    plan: |_, constants| {
        let window = constants.known_integer(1)?.unwrap_or(1);
        type_without_rows(|executor, none| bytes::entropy_profile(executor, none, window))
    },
    run: |executor, arguments| {
        bytes::entropy_profile(executor, arguments.input(), &arguments.integers(1)?).map(Into::into)
    },
};
