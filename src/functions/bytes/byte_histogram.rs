use bytefusion_kernels::bytes;
use datafusion::arrow::datatypes::DataType;

use super::histograms::{Counted, HISTOGRAM_BYTES};
use crate::functions::adapter::{Aggregate, Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static BYTE_HISTOGRAM: Scalar = Scalar {
    definition: Definition {
        name: "byte_histogram",
        family: super::FAMILY,
        description: "How often each byte value occurs, as a list of 256 counts. SQL lists count \
            from 1, so byte value `v` is at `[v + 1]`.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnEitherDevice,
        example: "SELECT byte_histogram(x'00000201')[1:4] AS first_four;",
    },
    properties: Properties::ANY,
    plan: |_, _| Ok(DataType::new_list(DataType::Int64, true)),
    run: |executor, arguments| bytes::byte_histogram(executor, arguments.input()).map(Into::into),
};

pub(crate) static BYTE_HISTOGRAM_AGG: Aggregate<Counted<HISTOGRAM_BYTES>> = Aggregate {
    definition: Definition {
        name: "byte_histogram_agg",
        family: super::FAMILY,
        description: "How often each byte value occurs in the whole group, as a list of 256 counts.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnEitherDevice,
        example: "SELECT byte_histogram_agg(b)[1:4] AS first_four\n\
            FROM (VALUES (x'0001'), (x'0003')) AS t(b);",
    },
    plan: BYTE_HISTOGRAM.plan,
    add: Counted::add,
    state_bytes: Some(|_| Ok(super::histograms::HISTOGRAM_BYTES)),
    finish: |state, _, _| state.0.into_lists(),
};
