//! Runs a window that has a cluster function.
//!
//! DataFusion shows a window function neither the session nor the memory pool, and runs it on one of
//! the runtime's workers. This node stands in for its own, and computes the same columns.

use std::fmt;
use std::sync::Arc;

use bytefusion_kernels::search::Host;
use datafusion::arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_expr::{OrderingRequirements, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::{WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{
    ChildStats, ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan,
    InputDistributionRequirements, PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
    WindowExpr,
};
use futures::{TryStreamExt, stream};

use crate::blocking::on_a_thread;
use crate::functions::{Window, WindowCall};
use crate::search_host::SearchHost;
use crate::session::SessionOptions;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct ClusterRule;

impl PhysicalOptimizerRule for ClusterRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !SessionOptions::of(config)?.settings.optimizer_rules {
            return Ok(plan);
        }
        let replace = |node: Plan| {
            let calls = node.downcast_ref().map(WindowAggExec::window_expr).unwrap_or_default();
            Ok(match calls.iter().any(|call| ours(call.as_ref()).is_some()) {
                true => Transformed::yes(Arc::new(ClusterExec::new(node)) as _),
                false => Transformed::no(node),
            })
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &str {
        "bytefusion_clusters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn ours(call: &dyn WindowExpr) -> Option<Result<WindowCall>> {
    let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    let call = standard.as_any().downcast_ref::<WindowUDFExpr>()?;
    Window::of(call.fun()).map(|function| function.call(call.args()))
}

#[derive(Debug)]
struct ClusterExec {
    /// It is never run, but answers for all else.
    original: Plan,
    metrics: ExecutionPlanMetricsSet,
}

impl ClusterExec {
    fn new(original: Plan) -> Self {
        Self { original, metrics: ExecutionPlanMetricsSet::new() }
    }
}

fn window_of(original: &Plan) -> &WindowAggExec {
    original.downcast_ref().expect("the rule checked the type")
}

/// All rows in one batch, with blanks for the columns that the window does not read.
fn whole(window: &WindowAggExec, batches: &[RecordBatch]) -> Result<RecordBatch> {
    let of_call = |call: &Arc<dyn WindowExpr>| {
        let all = call.all_expressions();
        [all.args, all.partition_by_exprs, all.order_by_exprs].concat()
    };
    let read: Vec<_> = window
        .window_expr()
        .iter()
        .flat_map(of_call)
        .flat_map(|one| collect_columns(&one))
        .collect();
    let (schema, rows) = (window.input().schema(), batches.iter().map(RecordBatch::num_rows).sum());
    let column = |(index, field): (usize, &FieldRef)| {
        let column: ArrayRef = match read.iter().any(|column| column.index() == index) {
            true => {
                concat(&Vec::from_iter(batches.iter().map(|batch| batch.column(index).as_ref())))?
            }
            false => Arc::new(NullArray::new(rows)),
        };
        Ok((Field::new(field.name(), column.data_type().clone(), true), column))
    };
    let (fields, columns): (Vec<_>, _) =
        schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}

/// The window's own columns.
fn computed(
    window: &WindowAggExec,
    rows: RecordBatch,
    session: &SessionOptions,
    host: &Arc<dyn Host>,
) -> Result<Vec<ArrayRef>> {
    let keys = window.partition_by_sort_keys()?;
    let keys: Vec<_> =
        keys.iter().map(|key| key.evaluate_to_sort_column(&rows)).collect::<Result<_>>()?;
    let partitions = evaluate_partition_ranges(rows.num_rows(), &keys)?;
    let mut columns = Vec::new();
    for call in window.window_expr() {
        let own = ours(call.as_ref()).transpose()?;
        let of_partition = |partition: RecordBatch| match &own {
            Some(own) => {
                let values =
                    call.expressions()[0].evaluate(&partition)?.into_array(partition.num_rows())?;
                own.run(session, &values, host)
            }
            None => call.evaluate(&partition),
        };
        let parts =
            partitions.iter().map(|range| of_partition(rows.slice(range.start, range.len())));
        let parts: Vec<ArrayRef> = parts.collect::<Result<_>>()?;
        columns.push(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?);
    }
    Ok(columns)
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let calls: Vec<_> =
            window_of(&self.original).window_expr().iter().map(|call| call.name()).collect();
        match format {
            DisplayFormatType::TreeRender => write!(f, "select_list={}", calls.join(", ")),
            _ => write!(f, "{}: wdw=[{}]", self.name(), calls.join(", ")),
        }
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &'static str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.original.input_distribution_requirements()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.original.required_input_ordering()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.original.maintains_input_order()
    }

    fn children(&self) -> Vec<&Plan> {
        self.original.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        options: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        Ok(Arc::new(Self::new(Arc::clone(&self.original).replace_children(children, options)?)))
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
        let (original, baseline) =
            (Arc::clone(&self.original), BaselineMetrics::new(&self.metrics, partition));
        let mut input = window_of(&original).input().execute(partition, Arc::clone(&context))?;
        let session = SessionOptions::of(context.session_config().options())?;
        let reservation = MemoryConsumer::new(format!("ClusterExec[{partition}]"))
            .register(context.memory_pool());
        let all = async move {
            let (mut batches, mut counter, alive) =
                (Vec::new(), RecordBatchMemoryCounter::new(), Arc::new(()));
            while let Some(batch) = input.try_next().await? {
                reservation.try_grow(counter.count_batch(&batch))?;
                batches.extend((batch.num_rows() > 0).then_some(batch));
            }
            // The sort below has memory until its stream is gone.
            drop(input);
            let host =
                Arc::new(SearchHost::new(&context, &reservation, Arc::downgrade(&alive))) as _;
            let (schema, time, copy) =
                (original.schema(), baseline.elapsed_compute().clone(), reservation.new_empty());
            let (batches, own) = on_a_thread(move || {
                if batches.is_empty() {
                    return Ok((batches, Vec::new()));
                }
                let (_timer, window) = (time.timer(), window_of(&original));
                let rows = whole(window, &batches)?;
                copy.try_grow(counter.count_batch(&rows))?;
                Ok((batches, computed(window, rows, &session, &host)?))
            })
            .await?;
            let mut start = 0;
            Result::<_>::Ok(stream::iter(batches.into_iter().map(move |batch| {
                let (_, rows) = (&reservation, batch.num_rows());
                let added = own.iter().map(|column| column.slice(start, rows));
                let columns = batch.columns().iter().cloned().chain(added).collect();
                start += rows;
                Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?.record_output(&baseline))
            })))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(all).try_flatten())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.original.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.original.statistics_from_inputs(inputs, args)
    }
}
