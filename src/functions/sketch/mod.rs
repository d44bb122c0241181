mod measures;
mod parameters;
mod sketch_bytes;
mod sketch_cardinality;
mod sketch_compare;
mod sketch_delta;
mod sketch_delta_agg;
mod sketch_dna;
mod sketch_merge_agg;
mod sketch_patch;
mod sketch_reads_agg;
mod sketch_registers;
mod sketch_text;
mod sketch_values_agg;
mod sketches;

pub(crate) use measures::compares_sketches;
pub(super) use measures::{MIN_EQUAL, SKETCH_ANI, SKETCH_CONTAINMENT, SKETCH_JACCARD, measure_of};
pub(super) use sketch_bytes::{SKETCH_BYTES, SKETCH_BYTES_AGG};
pub(super) use sketch_cardinality::SKETCH_CARDINALITY;
pub(super) use sketch_compare::SKETCH_COMPARE;
pub(super) use sketch_delta::SKETCH_DELTA;
pub(super) use sketch_delta_agg::SKETCH_DELTA_AGG;
pub(super) use sketch_dna::{SKETCH_DNA, SKETCH_DNA_AGG};
pub(super) use sketch_merge_agg::SKETCH_MERGE_AGG;
pub(super) use sketch_patch::SKETCH_PATCH;
pub(super) use sketch_reads_agg::SKETCH_READS_AGG;
pub(super) use sketch_registers::SKETCH_REGISTERS;
pub(super) use sketch_text::{SKETCH_TEXT, SKETCH_TEXT_AGG};
pub(super) use sketch_values_agg::SKETCH_VALUES_AGG;

const FAMILY: &str = "Sketches";

/// Whether it is one of the functions that take any bytes and give a sketch.
pub(crate) fn makes_sketches(function: &datafusion::logical_expr::ScalarUDF) -> bool {
    [&SKETCH_BYTES, &SKETCH_DNA, &SKETCH_TEXT].iter().any(|known| known.is(function))
}
