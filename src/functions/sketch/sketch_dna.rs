use bytefusion_kernels::Result;
use bytefusion_kernels::sketch::{self, Parameters, Sketches};
use datafusion::arrow::datatypes::DataType;

use super::parameters::{SEED, buckets, constant, exponent_bits};
use crate::functions::adapter::{
    Aggregate, Constants, Definition, Parameter, Properties, Runs, Scalar,
};

pub(super) const SEQUENCE: Parameter =
    Parameter::bytes("seq", "A DNA or RNA sequence, in either letter case, without line breaks.");
pub(super) const K: Parameter = constant("k", 25, "The length of a k-mer, from 1 to 31.");
pub(super) const BUCKETS: Parameter = buckets(2048);
pub(super) const EXPONENT_BITS: Parameter = exponent_bits(5);

const PARAMETERS: &[Parameter] = &[SEQUENCE, K, BUCKETS, EXPONENT_BITS, SEED];

pub(crate) static SKETCH_DNA: Scalar = Scalar {
    definition: Definition {
        name: "sketch_dna",
        family: super::FAMILY,
        description: "A sketch of the sequence's k-mers on both strands, with the registers that \
            BBTools gives it. An `N` can only be a k-mer's first base, and a sequence shorter than \
            `k` has none. The parameters are constants.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_dna('GATTACAGATTACA', k => 5, buckets => 4) AS sketch;",
    },
    properties: Properties::ANY,
    plan: |_, constants| parameters(constants).map(|_| DataType::BinaryView),
    run: |executor, arguments| {
        sketch::sketch_rows(executor, arguments.input(), parameters(&arguments.constants)?)
            .map(Into::into)
    },
};

pub(crate) static SKETCH_DNA_AGG: Aggregate<Sketches> = Aggregate {
    definition: Definition {
        name: "sketch_dna_agg",
        family: super::FAMILY,
        description: "One sketch of all the group's sequences, such as the contigs of a genome or \
            the reads of a run. No k-mer spans two.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_dna_agg(seq, 5, 4) AS sketch\n\
            FROM (VALUES ('GATTACA'), ('ACAGATT')) AS t(seq);",
    },
    plan: SKETCH_DNA.plan,
    add: |sketches, executor, rows| {
        sketches.add(executor, rows.input, rows.groups, parameters(&rows.constants)?)
    },
    state_bytes: Some(super::parameters::state_bytes),
    finish: |sketches, _, _| sketches.into_array(),
};

fn parameters(constants: &Constants) -> Result<Parameters> {
    let [k, buckets, exponent_bits, seed] = [1, 2, 3, 4].map(|index| constants.integer(index));
    Parameters::dna(k?, buckets?, exponent_bits?, seed?)
}
