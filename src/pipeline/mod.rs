//! Runs the calls of a query together, with the filters and expressions between them, so that bytes
//! stay on the device that works on them.
//!
//! The `rule` finds a stretch of projections and filters, has a `builder` turn it into a `program`,
//! and puts `PipelineExec` in its place. That node cuts its input into morsels, which its `scheduler`
//! hands to threads. The kernels cut a morsel into pieces and choose their device, and `evaluation`
//! computes the program for each.

mod batches;
mod builder;
mod description;
mod evaluation;
mod exec;
mod expressions;
mod morsel;
mod program;
mod rule;
mod scheduler;
mod selection;

pub(crate) use morsel::Morsel;
#[cfg(feature = "parquet")]
pub(crate) use morsel::Paged;
pub(crate) use rule::PipelineRule;
