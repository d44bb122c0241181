//! Stands in for the module without the feature `parquet`, where no scan has pages.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_plan::ExecutionPlan;

type Plan = Arc<dyn ExecutionPlan>;

pub(super) enum PagedScan {}

impl PagedScan {
    pub fn of(_: &Plan, _: &ConfigOptions) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn columns(&self) -> Vec<usize> {
        match *self {}
    }

    pub fn may_have_pages(&self, _: usize) -> bool {
        match *self {}
    }

    pub fn with_addresses(&self, _: &[usize], _: &Arc<ConfigOptions>) -> Result<Plan> {
        match *self {}
    }

    pub fn reading(&self, _: usize, _: Plan, _: usize, _: ProjectionExpr) -> Result<Plan> {
        match *self {}
    }
}
