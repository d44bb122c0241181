//! Stands in for the module without the feature `parquet`, where no scan has pages.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::Count;
use futures::stream::BoxStream;

use crate::pipeline::Morsel;
use crate::session::SessionOptions;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) enum PagedScan {}

#[derive(Debug, Clone)]
pub(crate) enum PagedColumns {}

impl PagedScan {
    pub fn of(_: &Plan, _: &ConfigOptions) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn first_alike(&self, _: usize) -> usize {
        match *self {}
    }

    pub fn obstacle(&self, _: usize) -> Option<String> {
        match *self {}
    }

    pub fn with_addresses(&self, _: &[usize], _: &ConfigOptions) -> Result<Plan> {
        match *self {}
    }

    pub fn columns(self, _: &[usize], _: &SessionOptions) -> PagedColumns {
        match self {}
    }
}

impl PagedColumns {
    pub fn names(&self) -> Vec<String> {
        match *self {}
    }

    pub fn are_cached(&self) -> bool {
        match *self {}
    }

    pub fn uncached(&self) -> Self {
        match *self {}
    }

    pub fn morsels(
        &self,
        _: SendableRecordBatchStream,
        _: Arc<TaskContext>,
        _: Count,
        _: bool,
        _: impl Fn() -> usize,
    ) -> BoxStream<'static, Result<Morsel>> {
        match *self {}
    }
}
