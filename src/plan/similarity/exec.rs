use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, JoinType, Statistics, internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::{
    ChildStats, ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan,
    ExecutionPlanProperties, InputDistributionRequirements, PlanProperties, ReplaceChildrenOptions,
    StatisticsArgs,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Plan;
use super::condition::{Condition, Layout, Source};
use super::keys::Keys;
use super::left::LeftSide;
use super::sides::{Expr, Sides};
use super::stream::{Shared, join_partition};
use crate::functions::makes_sketches;

/// What a join computes.
#[derive(Debug, Clone)]
pub(super) struct Join {
    pub join_type: JoinType,
    pub condition: Arc<Condition>,
    pub inputs: Sides<Plan>,
    pub output: Layout,
    pub metrics: ExecutionPlanMetricsSet,
}

impl Join {
    /// The columns of one side that are read for each match.
    pub fn gathered_columns(&self, side: JoinSide) -> Vec<usize> {
        let layouts = self.condition.rest.iter().map(|(_, layout)| layout).chain([&self.output]);
        let own = |source: &Source| match *source {
            Source::Column(of, index) if of == side => Some(index),
            _ => None,
        };
        layouts.flat_map(|layout| &layout.sources).filter_map(own).collect()
    }
}

/// Gives the rows of a nested loop or a hash join whose filter has a [`Condition`].
#[derive(Debug)]
pub(super) struct SimilarityJoinExec {
    /// Neither is ever run, but they answer for the children, schema and statistics.
    pub original: Plan,
    projection: Option<Plan>,
    /// Where each column of the original is from.
    columns: Vec<ColumnIndex>,
    properties: Arc<PlanProperties>,
    join: Arc<Join>,
    /// Whether each partition has a left side of its own.
    is_partitioned: bool,
    /// Started by the first partition that runs, and how many have yet to take it.
    shared: Mutex<Option<(Shared, usize)>>,
    spare_threads: Mutex<Weak<Semaphore>>,
}

/// A hash join computes values only for rows with equal keys, so on the others they must not fail.
fn cannot_fail(value: &Expr) -> bool {
    let may_fail = |part: &Expr| {
        let is_sketch = part
            .downcast_ref::<ScalarFunctionExpr>()
            .is_some_and(|call| makes_sketches(call.fun()));
        Ok(!is_sketch
            && part.downcast_ref::<Column>().is_none()
            && part.downcast_ref::<Literal>().is_none())
    };
    value.exists(may_fail).is_ok_and(|found| !found)
}

impl SimilarityJoinExec {
    pub fn replacing(node: &Plan) -> Result<Option<Self>> {
        let (filter, join_type, projection, keys, is_partitioned) =
            if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
                (join.filter(), *join.join_type(), join.projection(), Some(Keys::default()), false)
            } else if let Some(join) =
                node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware)
            {
                let is_partitioned = *join.partition_mode() == PartitionMode::Partitioned;
                (join.filter(), *join.join_type(), &join.projection, Keys::of(join), is_partitioned)
            } else {
                return Ok(None);
            };
        let Some((filter, keys)) = filter.zip(keys) else { return Ok(None) };
        let Some(condition) = Condition::find(filter, keys)? else { return Ok(None) };
        let Sides { left, right } = &condition.values;
        let inputs =
            Sides { left: Arc::clone(node.children()[0]), right: Arc::clone(node.children()[1]) };
        let is_endless =
            inputs.left.boundedness().is_unbounded() || inputs.right.boundedness().is_unbounded();
        if condition.keys.has_equalities()
            && (is_endless || !(cannot_fail(left) && cannot_fail(right)))
        {
            return Ok(None);
        }

        let (_, all) = build_join_schema(&inputs.left.schema(), &inputs.right.schema(), &join_type);
        let columns: Vec<_> = match projection {
            Some(projection) => projection.iter().map(|&index| all[index].clone()).collect(),
            None => all,
        };
        let output =
            Layout { schema: node.schema(), sources: columns.iter().map(Source::of).collect() };
        let join = Join {
            join_type,
            condition: Arc::new(condition),
            inputs,
            output,
            metrics: Default::default(),
        };
        Ok(Some(Self {
            original: Arc::clone(node),
            projection: None,
            columns,
            properties: without_order(node),
            join: Arc::new(join),
            is_partitioned,
            shared: Mutex::default(),
            spare_threads: Mutex::default(),
        }))
    }

    /// Where a match has the value of an expression over the original's columns, if it has it.
    pub fn source_of(&self, expression: &Expr) -> Option<Source> {
        self.join.condition.source_of(expression, &self.columns)
    }

    /// Each of the outputs has a source.
    pub fn with_outputs(self, outputs: Vec<ProjectionExpr>) -> Result<Self> {
        let sources =
            outputs.iter().map(|output| self.source_of(&output.expr)).collect::<Option<_>>();
        let sources = sources.ok_or_else(|| internal_datafusion_err!("a join lost an output"))?;
        let projection: Plan =
            Arc::new(ProjectionExec::try_new(outputs, Arc::clone(&self.original))?);
        let join = Arc::new(Join {
            output: Layout { schema: projection.schema(), sources },
            ..Join::clone(&self.join)
        });
        Ok(Self {
            properties: without_order(&projection),
            projection: Some(projection),
            join,
            ..self
        })
    }

    /// The topmost node that it stands for.
    pub fn replaced(&self) -> &Plan {
        self.projection.as_ref().unwrap_or(&self.original)
    }

    fn outputs(&self) -> Option<&[ProjectionExpr]> {
        self.projection.as_ref()?.downcast_ref().map(ProjectionExec::expr)
    }

    /// What a partition shares with others. The node keeps none of it once all have started.
    fn share(&self, partition: usize, context: &Arc<TaskContext>) -> Shared {
        let start = |partition, users| {
            let (mut known, alive) = (self.spare_threads.lock(), Arc::new(()));
            let threads = context.session_config().target_partitions();
            let spare_threads =
                known.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(threads)));
            *known = Arc::downgrade(&spare_threads);
            let left = LeftSide::load(&self.join, partition, users, context, &alive);
            Shared { left, alive, spare_threads, is_partitioned: self.is_partitioned }
        };
        if self.is_partitioned {
            return start(partition, 1);
        }
        let (mut slot, users) =
            (self.shared.lock(), self.join.inputs.right.output_partitioning().partition_count());
        let (shared, takers) = slot.take().unwrap_or_else(|| (start(0, users), users));
        *slot = (takers > 1).then(|| (shared.clone(), takers - 1));
        shared
    }
}

fn without_order(plan: &Plan) -> Arc<PlanProperties> {
    let mut equivalences = plan.equivalence_properties().clone();
    equivalences.clear_orderings();
    Arc::new(PlanProperties::clone(plan.properties()).with_eq_properties(equivalences))
}

impl DisplayAs for SimilarityJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let sql = |expression: &Expr| fmt_sql(expression.as_ref()).to_string();
        let list = |items: Vec<String>| format!("[{}]", items.join(", "));
        let (comparison, rest) = &self.join.condition.spelled;
        let equality = |(left, right): &(Expr, Expr)| format!("{} = {}", sql(left), sql(right));
        let keys = self.original.downcast_ref().map(HashJoinExec::on);
        let outputs = match self.outputs() {
            Some(outputs) => outputs.iter().map(|output| sql(&output.expr)).collect(),
            None => self.schema().fields().iter().map(|field| field.name().clone()).collect(),
        };
        let parts = [
            ("join_type", Some(format!("{:?}", self.join.join_type))),
            ("keys", keys.map(|keys| list(keys.iter().map(equality).collect()))),
            ("on", Some(sql(comparison))),
            ("filter", rest.as_ref().map(sql)),
            ("projection", Some(list(outputs))),
        ];
        let parts: Vec<_> = parts
            .into_iter()
            .filter_map(|(key, value)| Some(format!("{key}={}", value?)))
            .collect();
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{}", parts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), parts.join(", ")),
        }
    }
}

impl ExecutionPlan for SimilarityJoinExec {
    fn name(&self) -> &'static str {
        "SimilarityJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.original.input_distribution_requirements()
    }

    fn children(&self) -> Vec<&Plan> {
        self.original.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        options: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let join =
            Self::replacing(&Arc::clone(&self.original).replace_children(children, options)?)?
                .ok_or_else(|| internal_datafusion_err!("a join lost its condition"))?;
        Ok(Arc::new(match self.outputs() {
            Some(outputs) => join.with_outputs(outputs.to_vec())?,
            None => join,
        }))
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        self.replace_children(
            children,
            ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute),
        )
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if !self.is_partitioned
            && self.join.inputs.left.output_partitioning().partition_count() != 1
        {
            return internal_err!("{} needs its left side in one partition", self.name());
        }
        join_partition(&self.join, self.share(partition, &context), partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.join.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.original.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let joined = self.original.statistics_from_inputs(inputs, args)?;
        match &self.projection {
            Some(projection) => projection.statistics_from_inputs(&[joined], args),
            None => Ok(joined),
        }
    }
}
