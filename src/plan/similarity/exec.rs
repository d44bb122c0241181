use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinSide, Statistics, internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::EmbeddedProjection;
use datafusion::physical_plan::{
    ChildStats, ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan,
    ExecutionPlanProperties, InputDistributionRequirements, PlanProperties, ReplaceChildrenOptions,
    StatisticsArgs,
};

use super::condition::Condition;
use super::left::{LeftSide, Loading};
use super::stream::join_partition;

/// Gives the rows of a nested loop whose filter has a [`Condition`].
#[derive(Debug)]
pub(super) struct SimilarityJoinExec {
    /// The nested loop. It is never run, but answers for the children, schema and statistics.
    nested: Arc<dyn ExecutionPlan>,
    pub condition: Arc<Condition>,
    /// Started by the first partition that runs.
    left: OnceLock<Loading>,
    pub metrics: ExecutionPlanMetricsSet,
}

impl SimilarityJoinExec {
    pub fn replacing(node: &Arc<dyn ExecutionPlan>) -> Result<Option<Self>> {
        let Some(filter) = node.downcast_ref().and_then(NestedLoopJoinExec::filter) else {
            return Ok(None);
        };
        Ok(Condition::find(filter)?.map(|condition| Self {
            nested: Arc::clone(node),
            condition: Arc::new(condition),
            left: OnceLock::new(),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }

    fn around(nested: &Arc<dyn ExecutionPlan>) -> Result<Self> {
        Self::replacing(nested)?
            .ok_or_else(|| internal_datafusion_err!("a join lost its condition"))
    }

    /// Where each column of the output is from.
    pub fn output_columns(&self) -> Vec<ColumnIndex> {
        let join = self.join();
        let (_, all) =
            build_join_schema(&join.left().schema(), &join.right().schema(), join.join_type());
        match join.projection() {
            Some(projection) => projection.iter().map(|&index| all[index].clone()).collect(),
            None => all,
        }
    }

    /// The columns of one side that are read for each match.
    pub fn gathered_columns(&self, side: JoinSide) -> Vec<usize> {
        let rest = self.condition.rest.iter().flat_map(|rest| rest.column_indices()).cloned();
        let all = self.output_columns().into_iter().chain(rest);
        all.filter(|column| column.side == side).map(|column| column.index).collect()
    }

    pub fn join(&self) -> &NestedLoopJoinExec {
        self.nested.downcast_ref().expect("`replacing` checked the type")
    }
}

impl EmbeddedProjection for SimilarityJoinExec {
    fn with_projection(&self, projection: Option<Vec<usize>>) -> Result<Self> {
        Self::around(&(Arc::new(self.join().with_projection(projection)?) as _))
    }
}

impl DisplayAs for SimilarityJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let (join, condition) = (self.join(), &self.condition);
        let rest =
            condition.rest.as_ref().map(|rest| fmt_sql(rest.expression().as_ref()).to_string());
        let names = |_| {
            self.schema()
                .fields()
                .iter()
                .map(|field| field.name().as_str())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let parts = [
            ("join_type", Some(format!("{:?}", join.join_type()))),
            ("on", Some(fmt_sql(condition.comparison.as_ref()).to_string())),
            ("filter", rest),
            ("projection", join.projection().as_ref().map(names).map(|names| format!("[{names}]"))),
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
        self.nested.properties()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.nested.input_distribution_requirements()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.nested.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.nested.apply_expressions(visit)
    }

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
        options: ReplaceChildrenOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::around(&Arc::clone(&self.nested).replace_children(children, options)?)?))
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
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
        if self.join().left().output_partitioning().partition_count() != 1 {
            return internal_err!("{} needs its left side in one partition", self.name());
        }
        let left = self.left.get_or_init(|| LeftSide::load(self, Arc::clone(&context))).clone();
        join_partition(self, left, partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.nested.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.nested.statistics_from_inputs(inputs, args)
    }
}
