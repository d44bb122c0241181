use bytefusion_kernels::Result;
use bytefusion_kernels::sketch::{self, Parameters, Sketches};
use datafusion::arrow::datatypes::DataType;

use super::parameters::{SEED, buckets, constant, exponent_bits};
use crate::functions::adapter::{
    Aggregate, Constants, Definition, Parameter, Properties, Runs, Scalar,
};

const PARAMETERS: &[Parameter] = &[
    Parameter::bytes("text", "UTF-8. An invalid byte counts as a letter."),
    constant("words", 5, "The words in a run, from 1 to 16."),
    buckets(256),
    exponent_bits(6),
    SEED,
];

pub(crate) static SKETCH_TEXT: Scalar = Scalar {
    definition: Definition {
        name: "sketch_text",
        family: super::FAMILY,
        description: "A sketch of all runs of `words` words, whatever the white space, the punctuation \
            and the case of ASCII letters. In scripts without spaces each character is a word. A text \
            with fewer words is one item, and one with none matches nothing. The parameters are \
            constants.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_text('Hello,   World!') = sketch_text('hello world') AS same;",
    },
    properties: Properties::ANY,
    plan: |_, constants| parameters(constants).map(|_| DataType::BinaryView),
    run: |executor, arguments| {
        sketch::sketch_rows(executor, arguments.input(), parameters(&arguments.constants)?)
            .map(Into::into)
    },
};

pub(crate) static SKETCH_TEXT_AGG: Aggregate<Sketches> = Aggregate {
    definition: Definition {
        name: "sketch_text_agg",
        family: super::FAMILY,
        description: "One sketch of the runs of words in all the group's texts. No run spans two.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_text_agg(line, 2, 4) AS sketch\n\
            FROM (VALUES ('to be or not'), ('not to be')) AS t(line);",
    },
    plan: SKETCH_TEXT.plan,
    add: |sketches, executor, rows| {
        sketches.add(executor, rows.input, rows.groups, parameters(&rows.constants)?)
    },
    state_bytes: Some(super::parameters::state_bytes),
    finish: |sketches, _, _| sketches.into_array(),
};

fn parameters(constants: &Constants) -> Result<Parameters> {
    let [words, buckets, exponent_bits, seed] = [1, 2, 3, 4].map(|index| constants.integer(index));
    Parameters::text(words?, buckets?, exponent_bits?, seed?)
}
