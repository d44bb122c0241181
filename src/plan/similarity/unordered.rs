//! Keeps DataFusion from relying on the order of a hash join that is going to be replaced.
//!
//! It drops a sort above a join whose input is sorted already, and afterwards nothing tells whether the
//! query wanted that order. So before its rules run, the join's inputs lose theirs.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::joins::{
    HashJoinExec, HashJoinExecBuilder, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
};

use super::Plan;
use super::join::Join;
use super::sides::Expr;
use crate::session::SessionOptions;

#[derive(Debug)]
pub(crate) struct UnorderedInputs;

impl PhysicalOptimizerRule for UnorderedInputs {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !SessionOptions::of(config)?.settings.optimizer_rules {
            return Ok(plan);
        }
        let mark = |node: Plan| match as_hash_join(&node)? {
            Some(join) if Join::of(&join)?.is_some() => {
                join.map_children(|input| Ok(Transformed::yes(UnorderedExec::above(input))))
            }
            _ => Ok(Transformed::no(node)),
        };
        plan.transform_up(mark).data()
    }

    fn name(&self) -> &str {
        "bytefusion_unordered_inputs"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A session may prefer merge joins, for their use of memory. Ours spills too, and needs no sort.
fn as_hash_join(node: &Plan) -> Result<Option<Plan>> {
    let Some(merge) = node.downcast_ref::<SortMergeJoinExec>() else {
        return Ok(node.downcast_ref::<HashJoinExec>().map(|_| Arc::clone(node)));
    };
    let (left, right) = (Arc::clone(merge.left()), Arc::clone(merge.right()));
    HashJoinExecBuilder::new(left, right, merge.on().to_vec(), merge.join_type())
        .with_filter(merge.filter().clone())
        .with_partition_mode(PartitionMode::Partitioned)
        .with_null_equality(merge.null_equality())
        .build_exec()
        .map(Some)
}

pub(super) fn without_order(plan: &Plan) -> Arc<PlanProperties> {
    let mut equivalences = plan.equivalence_properties().clone();
    equivalences.clear_orderings();
    Arc::new(PlanProperties::clone(plan.properties()).with_eq_properties(equivalences))
}

/// Its input as it is. The rule that replaces the join takes it out again.
#[derive(Debug)]
pub(super) struct UnorderedExec {
    pub input: Plan,
    properties: Arc<PlanProperties>,
}

impl UnorderedExec {
    fn above(input: Plan) -> Plan {
        Arc::new(Self { properties: without_order(&input), input })
    }
}

impl DisplayAs for UnorderedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for UnorderedExec {
    fn name(&self) -> &'static str {
        "UnorderedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        Ok(Self::above(Arc::clone(&children[0])))
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::above(Arc::clone(&children[0])))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&inputs[0]))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Expr>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }
}
