//! The window functions that put similar rows into clusters.

use std::sync::Arc;

use bytefusion_kernels::search::{self, Criterion, Host, Linkage, Method, Metric, Threshold};
use bytefusion_kernels::sketch::Measure;
use bytefusion_kernels::{Error, Executor, Result};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;

use super::adapter::{Constants, Definition, Parameter, Runs, Takes, Window};
use super::bits::refuse_text;
use super::sketch::MIN_EQUAL;

const FAMILY: &str = "Clusters";

const LINKAGE: Parameter = Parameter {
    name: "linkage",
    takes: Takes::ConstantName { default: "single" },
    description: "A constant. With `'single'`, a chain of matches makes a cluster. With `'greedy'`, a \
        row joins the first earlier representative that it matches, or else becomes one.",
};

const OF_SKETCHES: &[Parameter] = &[
    Parameter::bytes("s", "A sketch."),
    Parameter {
        name: "least",
        takes: Takes::ConstantNumber { default: None },
        description: "A constant from 0 to 1: the least measure of a match.",
    },
    LINKAGE,
];

pub(crate) static CLUSTER_JACCARD: Window = Window {
    definition: Definition {
        name: "cluster_jaccard",
        family: FAMILY,
        description: "A window function: the row's cluster by `sketch_jaccard` within its whole \
            partition, as the `row_number()` of the cluster's first row. NULL is in no cluster.",
        parameters: OF_SKETCHES,
        runs: Runs::OnEitherDevice,
        example: "SELECT id, cluster_jaccard(sketch_text(body, 1), 0.7) OVER (ORDER BY id) AS cluster\n\
            FROM (VALUES (1, 'To be, or not to be'), (2, 'Words, words'), (3, 'to be or not')) AS t(id, body);",
    },
    plan: |_, constants| planned(least(constants), constants),
    run: |executor, values, constants, host| {
        run(
            executor,
            values,
            (Metric::Sketch(Measure::Jaccard), least(constants)?),
            constants,
            host,
        )
    },
};

pub(crate) static CLUSTER_ANI: Window = Window {
    definition: Definition {
        name: "cluster_ani",
        family: FAMILY,
        description: "Like `cluster_jaccard`, by `sketch_ani`. A fragment matches each genome that has \
            it, and under single linkage ties them together.",
        parameters: OF_SKETCHES,
        runs: Runs::OnEitherDevice,
        example: "SELECT name, cluster_ani(s, 0.95, 'greedy') OVER (ORDER BY name) AS cluster\n\
            FROM (SELECT filename AS name, sketch_dna_agg(sequence) AS s\n\
            \x20     FROM read_fasta('sql/genomes/*-[12].fa') GROUP BY filename);",
    },
    plan: CLUSTER_JACCARD.plan,
    run: |executor, values, constants, host| {
        let metric = Metric::Sketch(Measure::Ani { min_equal: MIN_EQUAL as u64 });
        run(executor, values, (metric, least(constants)?), constants, host)
    },
};

pub(crate) static CLUSTER_HAMMING: Window = Window {
    definition: Definition {
        name: "cluster_hamming",
        family: FAMILY,
        description: "Like `cluster_jaccard`, by `hamming`.",
        parameters: &[
            Parameter {
                name: "b",
                takes: Takes::BinaryOrInteger,
                description: "Binary of one length, or an integer.",
            },
            Parameter {
                name: "most",
                takes: Takes::ConstantInteger { default: None },
                description: "A constant: the most bits in which a match differs.",
            },
            LINKAGE,
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT h, cluster_hamming(h, 1) OVER (ORDER BY h) AS single,\n\
            \x20      cluster_hamming(h, 1, 'greedy') OVER (ORDER BY h) AS greedy\n\
            FROM (VALUES (0), (1), (3), (12)) AS t(h);",
    },
    plan: |types, constants| {
        refuse_text(&types[0]).and_then(|()| planned(most(constants), constants))
    },
    run: |executor, values, constants, host| {
        run(executor, values, (Metric::Hamming, most(constants)?), constants, host)
    },
};

/// A constant that is not known yet passes.
fn planned(threshold: Result<Threshold>, constants: &Constants) -> Result<DataType> {
    constants.get(1).map(|_| threshold).transpose()?;
    constants.name::<Linkage>(2).map(|_| DataType::Int64)
}

fn least(constants: &Constants) -> Result<Threshold> {
    match constants.number(1)? {
        least @ 0.0..=1.0 => Ok(Threshold::AtLeast(least)),
        other => Err(Error::Argument(format!("least must be from 0 to 1, got {other}"))),
    }
}

fn most(constants: &Constants) -> Result<Threshold> {
    Ok(Threshold::AtMost(constants.unsigned::<u64>(1)? as f64))
}

fn run(
    executor: &mut Executor,
    values: &dyn Array,
    (metric, threshold): (Metric, Threshold),
    constants: &Constants,
    host: &Arc<dyn Host>,
) -> Result<ArrayRef> {
    let criterion = Criterion { metric, threshold, method: Method::Cheapest };
    search::clusters(executor, values, criterion, constants.name(2)?, host)
}
