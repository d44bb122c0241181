//! Makes a plan compute each of our calls once, and those on one column together.
//!
//! The rule works on a *stretch*: neighbouring projections and filters, perhaps under an aggregate.
//! `scan` first moves our calls out of a file scan at its foot. `values` then gives a number to
//! everything that the stretch computes, and gathers the calls into groups. `stretch` feeds it the
//! nodes, and `layers` builds the new ones, with a fused function for each group. A
//! group whose root is a Parquet column may read that from its `pages` instead.
//!
//! Only a small call that cannot fail ever runs on other rows than before.

mod aggregate;
mod batches;
mod built;
mod conjunction;
mod expressions;
mod layers;
mod scan;
mod stretch;
mod values;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use crate::session::SessionOptions;
use stretch::Stretch;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct FusionRule;

impl PhysicalOptimizerRule for FusionRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !SessionOptions::of(config)?.settings.fuses() {
            return Ok(plan);
        }
        let fuse = |node: Plan| {
            let fused = Stretch::under(&node)?.map(|stretch| stretch.fused(config)).transpose()?;
            Ok(match fused.flatten().filter(|fused| can_replace(fused, &node)) {
                Some(fused) => Transformed::yes(fused),
                None => Transformed::no(node),
            })
        };
        let fused = Arc::clone(&plan).transform_down(fuse)?;
        if !fused.transformed {
            return Ok(plan);
        }
        // A sort leaves out a key that a filter makes constant, and fusion can hide that it is.
        let checked = SanityCheckPlan::new().optimize(fused.data, config);
        Ok(checked.inspect_err(|error| log::debug!("not fusing: {error}")).unwrap_or(plan))
    }

    fn name(&self) -> &str {
        "bytefusion_fusion"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The nodes above were planned for the old one's properties. DataFusion cannot always see that the
/// new one has them too, such as an order by one of our calls.
fn can_replace(new: &Plan, old: &Plan) -> bool {
    let is_unkeyed = matches!(
        old.output_partitioning(),
        Partitioning::RoundRobinBatch(_) | Partitioning::UnknownPartitioning(_)
    );
    new.schema() == old.schema()
        && new.output_ordering() == old.output_ordering()
        && (is_unkeyed || new.output_partitioning() == old.output_partitioning())
}
