//! Joins on a measure of similarity, as a search of one side for the rows of the other.
//!
//! `join` reads DataFusion's node, and `condition` takes it apart: `comparison` finds the measure, and `keys` what narrows each row's
//! search to a range. `exec` is the plan node. It collects its `left` side, and `stream` has blocks of
//! one side's rows meet the `held` rows of the other. A `meeting` turns its matches into rows.

mod census;
mod comparison;
mod condition;
mod early_measures;
mod exec;
mod held;
mod join;
mod keys;
mod left;
mod meeting;
mod part;
mod sides;
mod stream;
mod unordered;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use crate::session::SessionOptions;
pub(super) use early_measures::EarlyMeasures;
use exec::SimilarityJoinExec;
use join::Join;
use sides::{Expr, with_inputs};
use unordered::UnorderedExec;
pub(super) use unordered::UnorderedInputs;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct SimilarityJoinRule;

impl PhysicalOptimizerRule for SimilarityJoinRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !SessionOptions::of(config)?.settings.optimizer_rules {
            return Ok(plan);
        }
        plan.transform_down(|node| {
            Ok(replaced(&node)?.map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "bytefusion_similarity_join"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A join takes in what the projection above it reads: some columns, and measures that it knows from
/// its own counts. The sketches, or whole files, would otherwise be copied for each match.
fn replaced(node: &Plan) -> Result<Option<Plan>> {
    if let Some(UnorderedExec { input, .. }) = node.downcast_ref() {
        return Ok(replaced(input)?.or_else(|| Some(Arc::clone(input))));
    }
    let projection = node.downcast_ref::<ProjectionExec>();
    let original = projection.map_or(node, ProjectionExec::input);
    let Some(join) = Join::of(original)? else { return Ok(None) };
    let Some(projection) = projection else { return finished(join).map(Some) };
    if projection.expr().iter().all(|output| join.source_of(&output.expr).is_some()) {
        return finished(join.with_outputs(projection.expr().to_vec())?).map(Some);
    }

    let mut read = Vec::<ProjectionExpr>::new();
    let mut input_for = |part: &Expr| {
        join.source_of(part)?;
        let place = read.iter().position(|known| known.expr.eq(part)).unwrap_or_else(|| {
            let name = part.downcast_ref::<Column>().map(|column| column.name().to_owned());
            let name = name.unwrap_or_else(|| format!("__bytefusion_count_{}", read.len()));
            read.push(ProjectionExpr::new(Arc::clone(part), name));
            read.len() - 1
        });
        Some(Column::new(&read[place].alias, place))
    };
    let output = |old: &ProjectionExpr| {
        Ok(ProjectionExpr::new(with_inputs(&old.expr, &mut input_for)?, &old.alias))
    };
    let outputs: Vec<_> = projection.expr().iter().map(output).collect::<Result<_>>()?;
    Ok(Some(Arc::new(ProjectionExec::try_new(outputs, finished(join.with_outputs(read)?)?)?)))
}

/// The original may have promised an order after all, or a limit.
fn finished(join: Join) -> Result<Plan> {
    let (order, fetch) = (join.replaced().output_ordering().cloned(), join.original.fetch());
    let join = Arc::new(SimilarityJoinExec::new(join));
    Ok(match (order, fetch) {
        (Some(order), _) => {
            Arc::new(SortExec::new(order, join).with_preserve_partitioning(true).with_fetch(fetch))
        }
        (None, Some(fetch)) => Arc::new(LocalLimitExec::new(join, fetch)),
        (None, None) => join,
    })
}
