use bytefusion_kernels::bytes::{self, Histograms};

use crate::functions::adapter::{Aggregate, Definition, GroupState, Parameter, Runs, Scalar};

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
    plan: |_, _| Ok(Histograms::default().array_type()),
    run: |executor, arguments| bytes::byte_histogram(executor, arguments.input()),
};

pub(crate) static BYTE_HISTOGRAM_AGG: Aggregate<Histograms> = Aggregate {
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
    add: super::histograms::add,
    finish: |histograms, _, _| histograms.into_lists(),
};
