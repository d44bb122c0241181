//! Finds a stretch in the plan, and builds its pipeline.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytefusion_kernels::Device;
use bytefusion_kernels::pipeline::expect_work;
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Partitioning, PhysicalExprRef as Expr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::aggregate::{self, Aggregate};
use super::batches::{Batches, is_dealer};
use super::{Plan, scan};
use crate::cache::CachedTable;
use crate::pages::PagedScan;
use crate::pipeline::builder::{Builder, Scope};
use crate::pipeline::exec::{PipelineExec, Reading};
use crate::pipeline::expressions::{has_calls, is_supported, with_columns};
use crate::pipeline::morsel::Pipeline;
use crate::pipeline::program::{Id, Program, Stage, Step};
use crate::readers;
use crate::session::SessionOptions;

pub(super) struct Stretch {
    /// An aggregate, or a sort with a limit, that the pipeline does some of the work for.
    consumer: Option<Plan>,
    /// What that reads, or else the stretch's own top, as DataFusion planned it.
    top: Plan,
    /// Projections and filters, from the lowest up. A filter has a limit only if it was the top.
    nodes: Vec<Plan>,
    /// The highest node among them that deals batches out. It will stand above the pipeline.
    dealer: Option<Plan>,
    input: Plan,
}

fn expressions(node: &Plan) -> Vec<Expr> {
    match (node.downcast_ref::<FilterExec>(), node.downcast_ref::<ProjectionExec>()) {
        (Some(filter), _) => vec![Arc::clone(filter.predicate())],
        (_, Some(projection)) => {
            projection.expr().iter().map(|one| Arc::clone(&one.expr)).collect()
        }
        _ => Vec::new(),
    }
}

fn is_top_k(node: &Plan) -> bool {
    let is_plain = |expr: &Expr| !is_volatile(expr) && !has_calls(expr) && is_supported(expr);
    let sort = node.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_some());
    sort.is_some_and(|sort| sort.expr().iter().all(|key| is_plain(&key.expr)))
}

impl Stretch {
    /// The stretch that ends with `node`, if it has any of our functions.
    pub fn under(node: &Plan) -> Result<Option<Self>> {
        if is_dealer(node) {
            return Ok(None);
        }
        let aggregate =
            node.downcast_ref::<AggregateExec>().filter(|node| aggregate::is_plain(node));
        let consumer = (aggregate.is_some() || is_top_k(node)).then(|| Arc::clone(node));
        let top = Arc::clone(consumer.as_ref().map_or(node, |consumer| consumer.children()[0]));
        let (mut nodes, mut dealer, mut input) = (Vec::new(), None, Arc::clone(&top));
        loop {
            let is_first = consumer.is_none() && nodes.is_empty();
            let is_member = |node: &Plan| {
                (node.is::<ProjectionExec>()
                    || (node.is::<FilterExec>() && (is_first || node.fetch().is_none())))
                    && expressions(node).iter().all(is_supported)
            };
            // A filter that comes out of the scan lies under a projection, and takes the scan's limit.
            if let Some(lifted) = scan::with_calls_above(&input, is_first)? {
                let below = std::iter::successors(Some(&lifted), |node| node.children().pop());
                let mut below: Vec<_> = below.cloned().collect();
                input = below.pop().expect("the scan is there");
                nodes.splice(..0, below.into_iter().rev());
                break;
            }
            if is_dealer(&input) {
                dealer.get_or_insert_with(|| Arc::clone(&input));
            } else if is_member(&input) {
                nodes.insert(0, Arc::clone(&input));
            } else {
                break;
            }
            input = Arc::clone(input.children()[0]);
        }
        let is_ours = nodes.iter().flat_map(expressions).any(|expr| has_calls(&expr))
            || aggregate.is_some_and(aggregate::has_ours);
        Ok(is_ours.then_some(Self { consumer, top, nodes, dealer, input }))
    }

    /// The program, with these inputs as its sources.
    fn compile(
        &self,
        sources: &BTreeSet<usize>,
        scan: Option<&PagedScan>,
    ) -> Result<(Builder, Option<Aggregate<'_>>)> {
        let schema = self.input.schema();
        let mut builder = Builder::new(&schema, sources);
        let columns = (0..schema.fields().len())
            .map(|index| scan.map_or(index, |scan| scan.first_alike(index)));
        let mut scope = Scope { columns: columns.collect(), schema };
        for node in &self.nodes {
            let columns = match node.downcast_ref::<FilterExec>() {
                Some(filter) => {
                    builder.filter(filter.predicate(), &scope)?;
                    let kept = filter.projection().as_ref();
                    kept.map_or(scope.columns.clone(), |kept| {
                        kept.iter().map(|&index| scope.columns[index]).collect()
                    })
                }
                None => expressions(node)
                    .iter()
                    .map(|expr| builder.compile(expr, &scope))
                    .collect::<Result<_>>()?,
            };
            scope = Scope { schema: node.schema(), columns };
        }
        let consumer = self.consumer.as_ref();
        if let Some(old) = consumer.and_then(|node| node.downcast_ref()) {
            let aggregate = Aggregate::new(old, &scope, &mut builder)?;
            return Ok((builder, Some(aggregate)));
        }
        // Only the winners of each piece need their bytes fetched, or their other calls computed.
        if let Some(sort) = consumer.and_then(|node| node.downcast_ref::<SortExec>()) {
            let key = |key: &datafusion::physical_expr::PhysicalSortExpr| {
                Ok((builder.compile(&key.expr, &scope)?, key.options))
            };
            let keys: Vec<_> = sort.expr().iter().map(key).collect::<Result<_>>()?;
            let is_key = |id: &Id| keys.iter().any(|(key, _)| key == id);
            let is_costly =
                |id: &Id| sources.contains(id) || builder.program.nodes[*id].step != Step::Input;
            if scope.columns.iter().any(|id| is_costly(id) && !is_key(id)) {
                builder
                    .program
                    .stages
                    .push(Stage::Top { keys, count: sort.fetch().unwrap_or(usize::MAX) });
            }
        }
        builder.program.outputs = scope.columns;
        Ok((builder, None))
    }

    /// `None` if there is nothing to gain.
    pub fn replaced(self, config: &ConfigOptions) -> Result<Option<Plan>> {
        let all_inputs = (0..self.input.schema().fields().len()).collect();
        let scan = PagedScan::of(&self.input, config)?;
        let sources = self.compile(&all_inputs, scan.as_ref())?.0.program.sources();
        let (Builder { mut program, has_repeats, .. }, aggregate) =
            self.compile(&sources, scan.as_ref())?;
        let calls = program.calls();
        let (mut paged, mut unpaged) = (Vec::new(), Vec::new());
        for (&source, scan) in sources.iter().zip(scan.iter().cycle()) {
            match scan.obstacle(source) {
                None => paged.push(source),
                Some(reason) => {
                    unpaged.push(format!("{}: {reason}", program.nodes[source].field.name()))
                }
            }
        }
        let batches = Batches::of(&self.input, self.dealer.as_ref(), config)?;
        let session = SessionOptions::of(config)?;
        let has_kernel = calls.iter().any(|(_, function)| function.has_unary_kernel());
        let table = has_kernel
            .then(|| CachedTable::new(&session, &self.input, &Vec::from_iter(program.sources())))
            .flatten();
        if has_kernel && session.settings.kernels.device == Device::Auto {
            let is_cached = table.is_some() || (session.settings.caches() && !paged.is_empty());
            expect_work(batches.cpu_time(calls.len() + 2 * paged.len().min(1), is_cached, config));
        }
        let gains = table.is_some()
            || !(paged.is_empty() && unpaged.is_empty())
            || has_repeats
            || program.shares_bytes()
            || program.has_guards()
            || calls.iter().any(|(_, function)| function.properties().needs_pipeline)
            || batches.are_too_few
            || (batches.are_heavy && !program.stages.is_empty());
        if !gains || calls.is_empty() {
            return Ok(None);
        }

        let scan = scan.filter(|_| !paged.is_empty());
        let input = match &scan {
            Some(scan) => {
                with_first_filters(scan.with_addresses(&paged, config)?, &mut program, &paged)?
            }
            None => Arc::clone(&self.input),
        };
        let mut properties = match &aggregate {
            Some(aggregate) => aggregate.input_properties()?,
            None => (**self.top.properties()).clone(),
        };
        let partitions = input.output_partitioning().partition_count();
        if self.dealer.is_some() {
            properties =
                properties.with_partitioning(Partitioning::UnknownPartitioning(partitions));
        }
        let schema = Arc::clone(properties.eq_properties.schema());
        let pipeline = Pipeline::new(program, &paged, table.is_some(), schema, session);
        let paged = scan.map(|scan| scan.columns(&paged, &pipeline.session));
        let reading = Reading { paged, unpaged, table, busy_partitions: batches.busy_partitions };
        let mut plan: Plan = Arc::new(PipelineExec::new(input, pipeline, properties, reading));

        // Dealing out a reader's batches would merge them, and the pipeline has used the cores.
        if let Some(dealer) = self.dealer.as_ref().filter(|_| !readers::is_scan(&self.input)) {
            plan = replace_children_if_necessary(Arc::clone(dealer), vec![plan])?;
        }
        if let Some(rows) = self.nodes.iter().find_map(|node| node.fetch()) {
            plan = Arc::new(LocalLimitExec::new(plan, rows));
        }
        match (aggregate, &self.consumer) {
            (Some(aggregate), _) => aggregate.build(plan),
            (None, Some(sort)) => {
                replace_children_if_necessary(Arc::clone(sort), vec![plan]).map(Some)
            }
            (None, None) => Ok(Some(plan)),
        }
    }
}

/// Takes the first filters out of the program, as far as they read only other columns of the scan. A
/// page is then read only if one of its rows passes them.
fn with_first_filters(mut plan: Plan, program: &mut Program, paged: &[Id]) -> Result<Plan> {
    let schema = plan.schema();
    let column = |id: Id| Arc::new(Column::new(schema.field(id).name(), id)) as Expr;
    while let Some(&Stage::Filter(condition)) = program.stages.first() {
        let is_read = |id: &Id| program.nodes[*id].step == Step::Input && !paged.contains(id);
        let predicate = match &program.nodes[condition].step {
            Step::Input => column(condition),
            Step::Host { expr, arguments }
                if arguments.iter().all(is_read) && !is_volatile(expr) =>
            {
                with_columns(expr, |place| column(arguments[place]))?
            }
            _ => break,
        };
        plan = Arc::new(FilterExec::try_new(predicate, plan)?);
        program.stages.remove(0);
    }
    Ok(plan)
}
