use bytefusion_kernels::sketch::{Parameters, Reads};
use bytefusion_kernels::{Error, Result};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;

use super::parameters::{SEED, constant};
use super::sketch_dna::{BUCKETS, EXPONENT_BITS, K, SEQUENCE};
use crate::functions::adapter::{Aggregate, Constants, Definition, GroupState, Runs};

pub(crate) static SKETCH_READS_AGG: Aggregate<Reads> = Aggregate {
    definition: Definition {
        name: "sketch_reads_agg",
        family: super::FAMILY,
        description: "Like `sketch_dna_agg`, of only the k-mers that the group's reads have at least \
            `min_count` times, since sequencing errors make k-mers that occur once. It compares with \
            the sketches of assemblies. While it runs, a group takes up to 5 KiB for each bucket.",
        parameters: &[
            SEQUENCE,
            constant(
                "min_count",
                2,
                "From 1 up. In deep runs errors repeat, so ask for a thirtieth of the coverage.",
            ),
            K,
            BUCKETS,
            EXPONENT_BITS,
            SEED,
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT sketch_reads_agg(seq, 2, 5) = sketch_dna('GATTACA', 5) AS same\n\
            FROM (VALUES ('GATTACA'), ('GATTACA'), ('GATTCCA')) AS t(seq);",
    },
    plan: |_, constants| {
        min_count(constants).and(parameters(constants)).map(|_| DataType::BinaryView)
    },
    add: |reads, executor, rows| {
        reads.add(executor, rows.input, rows.groups, parameters(&rows.constants)?)
    },
    state_bytes: None,
    finish: |reads, _, constants| reads.into_sketches(min_count(constants)?),
};

fn min_count(constants: &Constants) -> Result<u32> {
    let given = constants.integer(1)?;
    let refusal =
        || Error::Argument(format!("min_count must be from 1 to {}, got {given}", u32::MAX));
    u32::try_from(given).ok().filter(|&count| count > 0).ok_or_else(refusal)
}

fn parameters(constants: &Constants) -> Result<Parameters> {
    let [k, buckets, exponent_bits, seed] = [2, 3, 4, 5].map(|index| constants.integer(index));
    Parameters::dna(k?, buckets?, exponent_bits?, seed?)
}

impl GroupState for Reads {
    fn new(_: &[DataType]) -> Self {
        Self::default()
    }

    fn array_type(&self) -> DataType {
        DataType::LargeBinary
    }

    fn grow(&mut self, groups: usize) {
        self.grow(groups);
    }

    fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        self.merge(states, groups)
    }

    fn take_first(&mut self, groups: usize) -> Result<Self> {
        Ok(self.take_first(groups))
    }

    fn into_array(self) -> Result<ArrayRef> {
        self.into_states()
    }

    fn allocated_bytes(&self) -> usize {
        self.allocated_bytes()
    }
}
