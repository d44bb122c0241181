//! The plan node, which runs a program on its input.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef as Expr};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, ReplaceChildrenOptions, apply_expression_roots,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::batches;
use super::description::Description;
use super::morsel::{Morsel, Pipeline, Reread, Runner};
use super::program::Step;
use super::scheduler::{self, Share};
use crate::cache::CachedTable;
use crate::pages::PagedColumns;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug, Clone)]
pub(super) struct PipelineExec {
    input: Plan,
    pipeline: Arc<Pipeline>,
    /// Those of the nodes that it stands for.
    properties: Arc<PlanProperties>,
    reading: Reading,
    /// How many of its partitions have ended.
    finished: Arc<AtomicUsize>,
    metrics: ExecutionPlanMetricsSet,
}

/// How a pipeline gets its sources.
#[derive(Debug, Clone)]
pub(super) struct Reading {
    /// The columns for which the input has only addresses.
    pub paged: Option<PagedColumns>,
    /// The other sources of a Parquet scan, each with the reason.
    pub unpaged: Vec<String>,
    /// Those of a table in memory, if the session has a cache.
    pub table: Option<Arc<CachedTable>>,
    pub busy_partitions: usize,
}

impl Reading {
    fn cached_names(&self) -> Vec<String> {
        let paged =
            self.paged.iter().filter(|paged| paged.are_cached()).flat_map(PagedColumns::names);
        paged.chain(self.table.iter().flat_map(|table| table.names())).collect()
    }
}

impl PipelineExec {
    pub fn new(
        input: Plan,
        pipeline: Pipeline,
        properties: PlanProperties,
        reading: Reading,
    ) -> Self {
        let (finished, metrics) = Default::default();
        Self {
            input,
            pipeline: pipeline.into(),
            properties: properties.into(),
            reading,
            finished,
            metrics,
        }
    }
}

impl DisplayAs for PipelineExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Description { steps, outputs } = Description::of(&self.pipeline.prepared.program);
        let names = self.pipeline.schema.fields().iter().map(|field| field.name());
        let named = |(text, name): (String, &String)| match text == *name || name.is_empty() {
            true => text,
            false => format!("{text} as {name}"),
        };
        let lists = [
            ("pages", self.reading.paged.iter().flat_map(PagedColumns::names).collect()),
            ("no_pages", self.reading.unpaged.clone()),
            ("cache", self.reading.cached_names()),
            ("steps", steps),
            ("output", outputs.into_iter().zip(names).map(named).collect()),
        ];
        let mut lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
        if format == DisplayFormatType::TreeRender {
            // A value there is cut at its first `=`.
            return lists.try_for_each(|(key, items)| {
                writeln!(f, "{key}={}", items.join("; ").replace(" = ", ": "))
            });
        }
        let lists: Vec<_> =
            lists.map(|(key, items)| format!("{key}=[{}]", items.join("; "))).collect();
        write!(f, "{}: {}", self.name(), lists.join(", "))
    }
}

impl ExecutionPlan for PipelineExec {
    fn name(&self) -> &'static str {
        "PipelineExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    /// It shares its morsels among the cores itself, and batches that were dealt out would each need
    /// the same pages.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let exprs =
            self.pipeline.prepared.program.nodes.iter().filter_map(|node| match &node.step {
                Step::Host { expr, .. } => Some(expr),
                _ => None,
            });
        apply_expression_roots(exprs, visit)
    }

    /// What is known of its rows holds as long as the input has the same partitions and order.
    fn replace_children(
        self: Arc<Self>,
        mut children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let (finished, metrics) = Default::default();
        let mut new = Self { input: children.swap_remove(0), finished, metrics, ..(*self).clone() };
        let partitions = new.input.output_partitioning().partition_count();
        if partitions != self.properties.partitioning.partition_count()
            || new.input.output_ordering() != self.input.output_ordering()
        {
            let properties = (*self.properties)
                .clone()
                .with_eq_properties(EquivalenceProperties::new(self.schema()));
            new.properties =
                properties.with_partitioning(Partitioning::UnknownPartitioning(partitions)).into();
            new.reading.busy_partitions = partitions;
        }
        Ok(Arc::new(new))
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
        let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        let paged_counter =
            |name| self.reading.paged.as_ref().map(|_| counter(name)).unwrap_or_default();
        let batch_rows = context.session_config().batch_size();
        let is_large = self.pipeline.prepared.program.has_large_results();
        let reread = |paged: &PagedColumns| -> Reread {
            let (paged, context, schema) =
                (paged.uncached(), Arc::clone(&context), self.input.schema());
            Box::new(move |batch| {
                let rows = Box::pin(RecordBatchStreamAdapter::new(
                    Arc::clone(&schema),
                    stream::iter([Ok(batch)]),
                ));
                paged.morsels(rows, Arc::clone(&context), Default::default(), is_large, || 1)
            })
        };
        let is_cached = !self.reading.cached_names().is_empty();
        let runner = Arc::new(Runner {
            pipeline: Arc::clone(&self.pipeline),
            batch_rows,
            baseline: BaselineMetrics::new(&self.metrics, partition),
            pages: paged_counter("pages"),
            redone: counter("redone_morsels"),
            cached_rows: if is_cached { counter("cached_rows") } else { Default::default() },
            reread: self.reading.paged.as_ref().filter(|_| is_cached).map(reread),
        });
        let share = Arc::new(Share {
            cores: context.session_config().target_partitions(),
            partitions: self.properties.partitioning.partition_count(),
            busy: self.reading.busy_partitions,
            finished: Arc::clone(&self.finished),
        });
        let input = self.input.execute(partition, Arc::clone(&context))?;
        let mut morsels = match &self.reading.paged {
            None => batches::morsels(input, Arc::clone(&self.pipeline), Arc::clone(&share)),
            Some(paged) => {
                let share = Arc::clone(&share);
                paged.morsels(
                    input,
                    context,
                    paged_counter("ordinary_row_groups"),
                    is_large,
                    move || share.threads(),
                )
            }
        };
        if let Some(table) = self.reading.table.clone() {
            let mut origins = table.origins(partition);
            morsels = morsels
                .map_ok(move |morsel| Morsel { origins: origins(&morsel.batches), ..morsel })
                .boxed();
        }
        let batches = scheduler::run(runner, morsels, share, self.reading.paged.is_some());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
