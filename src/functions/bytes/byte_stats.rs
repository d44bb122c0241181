use bytefusion_kernels::Result;
use bytefusion_kernels::bytes::{self, Weights};

use crate::functions::adapter::{
    Constants, Definition, Parameter, Properties, Runs, Scalar, Takes, type_without_rows,
};

pub(crate) static BYTE_STATS: Scalar = Scalar {
    definition: Definition {
        name: "byte_stats",
        family: super::FAMILY,
        description: "A struct of `length`, `distinct_bytes`, `entropy`, `mean`, `chi_square`, \
            `serial_correlation`, `printable_ratio`, `control_ratio`, `max_null_run`, \
            `utf8_validity` and `score`, from one pass over the value. Random or encrypted data \
            has a `chi_square` near 255, and most compressed data a larger one.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnEitherDevice,
        example: "SELECT round(s['mean'], 2) AS mean, round(s['chi_square'], 2) AS chi_square, s['max_null_run'] AS nuls\n\
            FROM (SELECT byte_stats(x'68690000002100') AS s);",
    },
    properties: Properties::SMALL,
    plan: |_, _| type_without_rows(|executor, none| bytes::byte_stats(executor, none)),
    run: |executor, arguments| bytes::byte_stats(executor, arguments.input()).map(Into::into),
};

const fn weight(name: &'static str, default: f64, description: &'static str) -> Parameter {
    Parameter { name, takes: Takes::ConstantNumber { default: Some(default) }, description }
}

pub(crate) static BYTE_SCORE: Scalar = Scalar {
    definition: Definition {
        name: "byte_score",
        family: super::FAMILY,
        description: "How much the value looks like meaningful data, from 0 to 1: a sum of five \
            statistics with constant weights. It prefers text, and is no test for encryption. An \
            empty value scores 0.",
        parameters: &[
            Parameter::VALUE,
            weight(
                "w_entropy",
                Weights::DEFAULT.entropy,
                "For `entropy / 8`, halved where the entropy is below 0.5 or above 7.8.",
            ),
            weight("w_printable", Weights::DEFAULT.printable, "For `printable_ratio`."),
            weight("w_control", Weights::DEFAULT.control, "For `1 - control_ratio`."),
            weight("w_null", Weights::DEFAULT.null, "For `1 - min(1, 2 * max_null_run / length)`."),
            weight("w_utf8", Weights::DEFAULT.utf8, "For `utf8_validity`."),
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT round(byte_score('hello world'), 4) AS text, byte_score(x'00000000') AS nuls;",
    },
    properties: Properties::SMALL,
    plan: |_, constants| {
        let weights = weights(constants)?;
        type_without_rows(|executor, none| bytes::byte_score(executor, none, weights))
    },
    run: |executor, arguments| {
        bytes::byte_score(executor, arguments.input(), weights(&arguments.constants)?)
            .map(Into::into)
    },
};

fn weights(constants: &Constants) -> Result<Weights> {
    let mut weights = Weights::default();
    let Weights { entropy, printable, control, null, utf8, .. } = &mut weights;
    for (index, weight) in (1..).zip([entropy, printable, control, null, utf8]) {
        *weight = constants.number(index)?;
    }
    Ok(weights)
}
