//! Joins on a measure of similarity, computed in tiles of all pairs.
//!
//! `condition` finds the measure in a nested loop's filter. `exec` is the plan node, which collects
//! its left side in chunks (`left`). Each partition of the right side passes them in blocks
//! (`tiles`), and `stream` turns the matches of each tile into rows.

mod condition;
mod early_measures;
mod exec;
mod left;
mod part;
mod stream;
mod tiles;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::{ProjectionExec, try_embed_projection};

use crate::session::SessionOptions;
pub(super) use early_measures::EarlyMeasures;
use exec::SimilarityJoinExec;

#[derive(Debug)]
pub(super) struct SimilarityJoinRule;

impl PhysicalOptimizerRule for SimilarityJoinRule {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if !SessionOptions::of(config)?.settings.optimizer_rules {
            return Ok(plan);
        }
        let replace = |node: Arc<dyn ExecutionPlan>| {
            // DataFusion leaves the arguments of a value that it computes below the join in the
            // output, where whole files would be copied for each match.
            if let Some(projection) = node.downcast_ref::<ProjectionExec>()
                && let Some(join) = projection.input().downcast_ref::<SimilarityJoinExec>()
                && let Some(narrower) = try_embed_projection(projection, join)?
            {
                return Ok(Transformed::yes(narrower));
            }
            Ok(match SimilarityJoinExec::replacing(&node)? {
                Some(join) => Transformed::yes(Arc::new(join) as _),
                None => Transformed::no(node),
            })
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &str {
        "bytefusion_similarity_join"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
