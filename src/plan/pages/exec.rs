//! The plan node, which computes a fused call on windows of its input.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan,
    PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
};

use super::cursor::Cursor;
use super::windows::{BATCHES_OF_LARGE_RESULTS, Windows};
use super::work::{Share, Work};
use super::{PagedColumn, Plan};
use crate::functions::PagedCall;

/// Replaces a column of addresses with what a call gives for the values at them.
#[derive(Debug)]
pub(super) struct ParquetPagesExec {
    /// The same as a projection. It is never run, but answers for the properties and statistics.
    projection: ProjectionExec,
    place: usize,
    column: Arc<PagedColumn>,
    /// How many of its partitions have ended.
    finished: Arc<AtomicUsize>,
    metrics: ExecutionPlanMetricsSet,
}

impl ParquetPagesExec {
    pub fn new(
        input: Plan,
        place: usize,
        call: ProjectionExpr,
        column: Arc<PagedColumn>,
    ) -> Result<Self> {
        let schema = input.schema();
        let names = schema.fields().iter().map(|field| field.name()).enumerate();
        let kept = |(index, name): (_, &String)| {
            ProjectionExpr::new(Arc::new(Column::new(name, index)), name)
        };
        let mut results: Vec<_> = names.map(kept).collect();
        results[place] = call;
        let projection = ProjectionExec::try_new(results, input)?;
        let (finished, metrics) = (Arc::default(), ExecutionPlanMetricsSet::new());
        Ok(Self { projection, place, column, finished, metrics })
    }

    fn call(&self) -> &ProjectionExpr {
        &self.projection.expr()[self.place]
    }
}

impl DisplayAs for ParquetPagesExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let (column, ProjectionExpr { expr, alias }) = (self.column.field.name(), self.call());
        match format {
            DisplayFormatType::TreeRender => {
                writeln!(f, "column={column}\n{alias}={}", fmt_sql(expr.as_ref()))
            }
            _ => write!(f, "{}: column={column}, expr={expr} as {alias}", self.name()),
        }
    }
}

impl ExecutionPlan for ParquetPagesExec {
    fn name(&self) -> &'static str {
        "ParquetPagesExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.projection.properties()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    /// Batches that are dealt out would each need the same pages.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Plan> {
        self.projection.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.projection.apply_expressions(visit)
    }

    fn replace_children(
        self: Arc<Self>,
        mut children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let (call, column) = (self.call().clone(), Arc::clone(&self.column));
        Ok(Arc::new(Self::new(children.swap_remove(0), self.place, call, column)?))
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        self.replace_children(children, options)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        let cores = context.session_config().target_partitions();
        let work = Arc::new(Work {
            call: PagedCall::new(&self.call().expr)?,
            place: self.place,
            schema: self.schema(),
            batch_rows: context.session_config().batch_size(),
            baseline: BaselineMetrics::new(&self.metrics, partition),
            pages: counter("pages"),
            redone_windows: counter("redone_windows"),
        });
        let row_limit =
            work.call.has_large_results().then(|| BATCHES_OF_LARGE_RESULTS * work.batch_rows);
        let windows = Windows {
            input: self.projection.input().execute(partition, Arc::clone(&context))?,
            addresses: Arc::clone(work.call.subject()),
            cursor: Cursor::new(
                Arc::clone(&self.column),
                context,
                counter("ordinary_row_groups"),
                row_limit,
            ),
            data_type: self.column.field.data_type().clone(),
            rest: None,
            done_bytes: 0,
        };
        let partitions = self.properties().partitioning.partition_count();
        let share = Share { cores, partitions, finished: Arc::clone(&self.finished) };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), work.batches(windows, share))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.projection.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.projection.statistics_from_inputs(inputs, args)
    }
}
