//! The single measures, which can also be the condition of a similarity join.

use bytefusion_kernels::sketch::{self, Measure};
use bytefusion_kernels::{Executor, Result};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_expr::ScalarFunctionExpr;

use super::SKETCH_COMPARE;
use super::parameters::{A, B, constant};
use crate::functions::adapter::{Arguments, Constants, Definition, Properties, Runs, Scalar};

pub(crate) const MIN_EQUAL: i64 = 5;

pub(crate) static SKETCH_JACCARD: Scalar = Scalar {
    definition: Definition {
        name: "sketch_jaccard",
        family: super::FAMILY,
        description: "The share of all items that both have, from 0 to 1.",
        parameters: &[A, B],
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_jaccard(sketch_bytes('hello world', 4), sketch_bytes('hello', 4)) AS jaccard;",
    },
    properties: Properties::ANY,
    plan: |_, _| Ok(DataType::Float64),
    run: |executor, arguments| run(executor, arguments, Measure::Jaccard).map(Into::into),
};

pub(crate) static SKETCH_CONTAINMENT: Scalar = Scalar {
    definition: Definition {
        name: "sketch_containment",
        family: super::FAMILY,
        description: "The share of the items of `a` that `b` has too, from 0 to 1. It rests on few \
            buckets when `b` is many times larger.",
        parameters: &[A, B],
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_containment(sketch_bytes('hello', 4), sketch_bytes('hello world', 4)) AS share;",
    },
    properties: Properties::ANY,
    plan: |_, _| Ok(DataType::Float64),
    run: |executor, arguments| run(executor, arguments, Measure::Containment).map(Into::into),
};

pub(crate) static SKETCH_ANI: Scalar = Scalar {
    definition: Definition {
        name: "sketch_ani",
        family: super::FAMILY,
        description: "The average nucleotide identity, from 0 to 1, of what the two share. A \
            fragment of a genome scores 1 against it, so filter on `sketch_compare`'s completeness \
            where that matters.",
        parameters: &[
            A,
            B,
            constant(
                "min_equal",
                MIN_EQUAL,
                "A constant. With fewer equal buckets the result is 0, since one chance match \
                already reads as 0.76.",
            ),
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT round(sketch_ani(sketch_dna('GATTACAGGCTTAACGTCCATGAGT', 7),\n\
            \x20                       sketch_dna('GATTACAGGCTTCACGTCCATGAGT', 7)), 3) AS ani;",
    },
    properties: Properties::ANY,
    plan: |_, constants| ani(constants).map(|_| DataType::Float64),
    run: |executor, arguments| run(executor, arguments, ani(&arguments.constants)?).map(Into::into),
};

/// The name and measure of the function in `call`, if it is one of these.
pub(crate) fn measure_of(call: &ScalarFunctionExpr) -> Option<(&'static str, Measure)> {
    let measures: [(_, fn(&Constants) -> _); 3] = [
        (&SKETCH_JACCARD, |_| Ok(Measure::Jaccard)),
        (&SKETCH_CONTAINMENT, |_| Ok(Measure::Containment)),
        (&SKETCH_ANI, ani),
    ];
    measures.into_iter().find_map(|(function, measure)| {
        Some((function.definition.name, measure(&function.constants_of(call)?).ok()?))
    })
}

/// Whether it is a measure or `sketch_compare`. They all fail on the same pairs.
pub(crate) fn compares_sketches(function: &ScalarUDF) -> bool {
    [&SKETCH_JACCARD, &SKETCH_CONTAINMENT, &SKETCH_ANI, &SKETCH_COMPARE]
        .iter()
        .any(|known| known.is(function))
}

fn ani(constants: &Constants) -> Result<Measure> {
    Ok(Measure::Ani { min_equal: constants.unsigned(2)? })
}

fn run(executor: &mut Executor, arguments: &Arguments, measure: Measure) -> Result<ArrayRef> {
    sketch::similarity(executor, &arguments.column(0)?, &arguments.column(1)?, measure)
}
