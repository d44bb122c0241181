//! What a join computes, as read from the node of DataFusion's that it replaces.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{JoinSide, JoinType, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlanProperties, ReplaceChildrenOptions,
};

use super::Plan;
use super::condition::{Condition, Layout, Source};
use super::keys::Keys;
use super::sides::{Expr, Sides};

#[derive(Debug)]
pub(super) struct Join {
    /// These answer for the children, schema and statistics.
    pub original: Plan,
    pub projection: Option<Plan>,
    /// Where each column of the original is from.
    columns: Vec<ColumnIndex>,
    /// Whether each partition has a left side of its own.
    pub is_partitioned: bool,
    pub join_type: JoinType,
    pub condition: Arc<Condition>,
    pub inputs: Sides<Plan>,
    pub output: Layout,
    pub metrics: ExecutionPlanMetricsSet,
}

impl Join {
    /// If the node is a join whose filter has a [`Condition`].
    pub fn of(node: &Plan) -> Result<Option<Self>> {
        let [left, right] = node.children()[..] else { return Ok(None) };
        let inputs = Sides { left: Arc::clone(left), right: Arc::clone(right) };
        let (filter, join_type, projection, keys, is_partitioned);
        if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            (filter, join_type, projection) =
                (join.filter(), *join.join_type(), join.projection().as_ref());
            (keys, is_partitioned) = (Some(Keys::default()), false);
        } else if left.boundedness().is_unbounded() || right.boundedness().is_unbounded() {
            return Ok(None);
        } else if let Some(join) =
            node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware)
        {
            (filter, join_type, projection) =
                (join.filter(), *join.join_type(), join.projection.as_ref());
            keys = Keys::of(join.on(), join.null_equality(), &inputs);
            is_partitioned = *join.partition_mode() == PartitionMode::Partitioned;
        } else {
            return Ok(None);
        }
        let Some((filter, keys)) = filter.zip(keys) else { return Ok(None) };
        let Some(condition) = Condition::find(filter, keys)? else { return Ok(None) };

        let (_, all) = build_join_schema(&left.schema(), &right.schema(), &join_type);
        let columns: Vec<_> = match projection {
            Some(projection) => projection.iter().map(|&index| all[index].clone()).collect(),
            None => all,
        };
        Ok(Some(Self {
            original: Arc::clone(node),
            projection: None,
            output: Layout {
                schema: node.schema(),
                sources: columns.iter().map(Source::of).collect(),
            },
            columns,
            is_partitioned,
            join_type,
            condition: Arc::new(condition),
            inputs,
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }

    /// Where a match has the value of an expression over the original's columns, if it has it.
    pub fn source_of(&self, expression: &Expr) -> Option<Source> {
        self.condition.source_of(expression, &self.columns)
    }

    /// Each of the outputs has a source.
    pub fn with_outputs(self, outputs: Vec<ProjectionExpr>) -> Result<Self> {
        let sources =
            outputs.iter().map(|output| self.source_of(&output.expr)).collect::<Option<_>>();
        let sources = sources.ok_or_else(|| internal_datafusion_err!("a join lost an output"))?;
        let projection: Plan =
            Arc::new(ProjectionExec::try_new(outputs, Arc::clone(&self.original))?);
        Ok(Self {
            output: Layout { schema: projection.schema(), sources },
            projection: Some(projection),
            ..self
        })
    }

    pub fn outputs(&self) -> Option<&[ProjectionExpr]> {
        self.projection.as_ref()?.downcast_ref().map(ProjectionExec::expr)
    }

    /// The topmost node that it stands for.
    pub fn replaced(&self) -> &Plan {
        self.projection.as_ref().unwrap_or(&self.original)
    }

    /// The columns of one side that are read for each match.
    pub fn gathered_columns(&self, side: JoinSide) -> Vec<usize> {
        let layouts = self.condition.rest.iter().map(|(_, layout)| layout).chain([&self.output]);
        let own = |source: &Source| match *source {
            Source::Column(of, index) if of == side => Some(index),
            _ => None,
        };
        layouts.flat_map(|layout| &layout.sources).filter_map(own).collect()
    }

    /// The nodes that it stands for, with these batches for one partition of the left side.
    pub fn original_over(&self, batches: Vec<RecordBatch>, partition: usize) -> Result<Plan> {
        let mut partitions =
            vec![Vec::new(); self.inputs.left.output_partitioning().partition_count()];
        partitions[partition] = batches;
        let left = MemorySourceConfig::try_new_exec(&partitions, self.inputs.left.schema(), None)?;
        let mut plan = Arc::clone(&self.original);
        if self.is_partitioned {
            // Its dynamic filter would wait for the other partitions.
            plan = plan.reset_state()?;
        }
        let options = || ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
        plan = plan.replace_children(vec![left, Arc::clone(&self.inputs.right)], options())?;
        match &self.projection {
            Some(projection) => Arc::clone(projection).replace_children(vec![plan], options()),
            None => Ok(plan),
        }
    }
}
