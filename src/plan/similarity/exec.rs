use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    ChildStats, ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan,
    ExecutionPlanProperties, InputDistributionRequirements, PlanProperties, ReplaceChildrenOptions,
    StatisticsArgs,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Plan;
use super::join::Join;
use super::left::LeftSide;
use super::sides::Expr;
use super::stream::{Shared, join_partition};
use super::unordered::without_order;

/// Gives the rows of a [`Join`], in no order.
#[derive(Debug)]
pub(super) struct SimilarityJoinExec {
    join: Arc<Join>,
    properties: Arc<PlanProperties>,
    /// Started by the first partition that runs, and how many have yet to take it.
    shared: Mutex<Option<(Shared, usize)>>,
    spare_threads: Mutex<Weak<Semaphore>>,
}

impl SimilarityJoinExec {
    pub fn new(join: Join) -> Self {
        let properties = without_order(join.replaced());
        Self {
            join: Arc::new(join),
            properties,
            shared: Mutex::default(),
            spare_threads: Mutex::default(),
        }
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
            Shared { left, alive, spare_threads }
        };
        if self.join.is_partitioned {
            return start(partition, 1);
        }
        let (mut slot, users) =
            (self.shared.lock(), self.join.inputs.right.output_partitioning().partition_count());
        let (shared, takers) = slot.take().unwrap_or_else(|| (start(0, users), users));
        *slot = (takers > 1).then(|| (shared.clone(), takers - 1));
        shared
    }
}

impl DisplayAs for SimilarityJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let sql = |expression: &Expr| fmt_sql(expression.as_ref()).to_string();
        let list = |items: Vec<String>| format!("[{}]", items.join(", "));
        let (comparison, rest) = &self.join.condition.spelled;
        let keys: Vec<_> = self
            .join
            .condition
            .keys
            .equalities()
            .map(|key| format!("{} = {}", sql(&key.left), sql(&key.right)))
            .collect();
        let outputs = match self.join.outputs() {
            Some(outputs) => outputs.iter().map(|output| sql(&output.expr)).collect(),
            None => self.schema().fields().iter().map(|field| field.name().clone()).collect(),
        };
        let parts = [
            ("join_type", Some(format!("{:?}", self.join.join_type))),
            ("keys", (!keys.is_empty()).then(|| list(keys))),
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
        self.join.original.input_distribution_requirements()
    }

    fn children(&self) -> Vec<&Plan> {
        self.join.original.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join.original.apply_expressions(visit)
    }

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        options: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let join = Join::of(&Arc::clone(&self.join.original).replace_children(children, options)?)?
            .ok_or_else(|| internal_datafusion_err!("a join lost its condition"))?;
        Ok(Arc::new(Self::new(match self.join.outputs() {
            Some(outputs) => join.with_outputs(outputs.to_vec())?,
            None => join,
        })))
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
        if !self.join.is_partitioned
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
        self.join.original.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let joined = self.join.original.statistics_from_inputs(inputs, args)?;
        match &self.join.projection {
            Some(projection) => projection.statistics_from_inputs(&[joined], args),
            None => Ok(joined),
        }
    }
}
