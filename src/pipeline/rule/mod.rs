//! Puts a pipeline in place of each *stretch* that gains from one: neighbouring projections and
//! filters, with the calls that DataFusion has pushed into the `scan` at their foot, and the arguments
//! of an `aggregate` above them.

mod aggregate;
mod batches;
mod scan;
mod stretch;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use crate::session::SessionOptions;
use stretch::Stretch;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct PipelineRule;

impl PhysicalOptimizerRule for PipelineRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let session = SessionOptions::of(config)?;
        session.cache.sweep();
        if !session.settings.fuses() {
            return Ok(plan);
        }
        let replace = |node: Plan| {
            let new = Stretch::under(&node)?.map(|stretch| stretch.replaced(config)).transpose()?;
            Ok(match new.flatten().filter(|new| new.schema() == node.schema()) {
                Some(new) => Transformed::yes(new),
                None => Transformed::no(node),
            })
        };
        plan.transform_down(replace).data()
    }

    fn name(&self) -> &str {
        "bytefusion_fusion"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
