use bytefusion_kernels::bytes;
use datafusion::arrow::datatypes::DataType;

use super::histograms::Counted;
use crate::functions::adapter::{Aggregate, Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static ENTROPY: Scalar = Scalar {
    definition: Definition {
        name: "entropy",
        family: super::FAMILY,
        description: "Shannon entropy in bits per byte, from 0 to 8, and 0 for an empty value. It \
            is no test for encryption: compressed data comes as close to 8, and 256 random bytes \
            reach only about 7.2.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnEitherDevice,
        example: "SELECT entropy('aaaa') AS same, entropy('abcd') AS distinct_bytes;",
    },
    properties: Properties { is_by_product: true, ..Properties::SMALL },
    plan: |_, _| Ok(DataType::Float64),
    run: |executor, arguments| bytes::entropy(executor, arguments.input()).map(Into::into),
};

pub(crate) static ENTROPY_AGG: Aggregate<Counted<{ size_of::<f64>() }>> = Aggregate {
    definition: Definition {
        name: "entropy_agg",
        family: super::FAMILY,
        description: "The entropy of all the group's bytes together.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnEitherDevice,
        example: "SELECT entropy_agg(b) AS together FROM (VALUES ('aaaa'), ('bbbb')) AS t(b);",
    },
    plan: |_, _| Ok(DataType::Float64),
    add: Counted::add,
    state_bytes: Some(|_| Ok(super::histograms::HISTOGRAM_BYTES)),
    finish: |state, _, _| Ok(state.0.entropies()),
};
