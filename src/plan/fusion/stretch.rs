//! Finds a stretch in the plan, and rewrites it if that saves work.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::aggregate::{self, Aggregate};
use super::batches::{Batches, only_moves_rows, without_idle_repartition};
use super::built::Built;
use super::conjunction::rewrite_predicate;
use super::expressions::{count_calls, fuse_chains, has_lambda, with_columns};
use super::layers::{Gate, Layers};
use super::values::{Runs, Values};
use super::{Plan, scan};
use crate::plan::pages::PagedScan;

pub(super) struct Stretch {
    aggregate: Option<AggregateExec>,
    /// Projections, filters and nodes that only move rows, from the lowest up.
    nodes: Vec<Plan>,
    input: Plan,
    schema: SchemaRef,
}

impl Stretch {
    /// The stretch whose top is `top`, if it has any of our functions.
    pub fn under(top: &Plan) -> Result<Option<Self>> {
        if only_moves_rows(top) {
            return Ok(None);
        }
        let aggregate =
            top.downcast_ref::<AggregateExec>().filter(|node| aggregate::is_plain(node));
        let (mut nodes, mut input) =
            (Vec::new(), Arc::clone(aggregate.map_or(top, |node| node.input())));
        loop {
            input = without_idle_repartition(input);
            input = scan::with_calls_above(&input)?.unwrap_or(input);
            if !input.is::<ProjectionExec>()
                && !input.is::<FilterExec>()
                && !only_moves_rows(&input)
            {
                break;
            }
            let below = Arc::clone(input.children()[0]);
            nodes.insert(0, std::mem::replace(&mut input, below));
        }
        let stretch = Self { aggregate: aggregate.cloned(), nodes, input, schema: top.schema() };
        let expressions = stretch.expressions();
        let is_ours = expressions.iter().any(|expr| count_calls(expr) > 0)
            || aggregate.is_some_and(aggregate::has_ours);
        Ok((is_ours && !expressions.iter().any(has_lambda)).then_some(stretch))
    }

    fn expressions(&self) -> Vec<Expr> {
        let own = |node: &Plan| match node.downcast_ref::<FilterExec>() {
            Some(filter) => vec![Arc::clone(filter.predicate())],
            None => projected(node).map(|(expr, _)| Arc::clone(expr)).collect(),
        };
        let aggregated = self.aggregate.iter().flat_map(aggregate::expressions);
        self.nodes.iter().flat_map(own).chain(aggregated).collect()
    }

    /// `None` if there is nothing to gain.
    pub fn fused(self, config: &ConfigOptions) -> Result<Option<Plan>> {
        let scan = PagedScan::of(&self.input, config)?;
        let paged = scan.as_ref().map(PagedScan::columns).unwrap_or_default();
        self.fused_with(scan.as_ref(), paged, &Arc::new(config.clone()))
    }

    /// Reads as many of the scan's `paged` columns from their pages as turn out to allow it.
    fn fused_with(
        &self,
        scan: Option<&PagedScan>,
        paged: Vec<usize>,
        config: &Arc<ConfigOptions>,
    ) -> Result<Option<Plan>> {
        let batches = Batches::of(&self.input, config)?;
        let mut values = Values::new(&self.input.schema(), paged);
        let mut columns: Vec<_> = (0..values.all.len()).map(|value| values.column(value)).collect();
        let (mut gates, mut threads, mut keeps_batches) =
            (Vec::new(), vec![batches.threads], false);
        for node in &self.nodes {
            if only_moves_rows(node) {
                gates.push(Gate::Mover(Arc::clone(node)));
                threads.push(Batches::of(node, config)?.threads);
                values.place.stage += 1;
                continue;
            }
            let over_values = |expr| with_columns(expr, |index| Arc::clone(&columns[index]));
            let Some(old) = node.downcast_ref::<FilterExec>() else {
                let number = |(expr, name)| {
                    let expr = values.rewrite(&over_values(expr)?, Runs::Certainly)?;
                    let value = values.number(expr, name);
                    Ok(values.column(value))
                };
                columns = projected(node).map(number).collect::<Result<_>>()?;
                continue;
            };
            let predicate = rewrite_predicate(&mut values, &over_values(old.predicate())?, config)?;
            let batch_size = if batches.are_heavy { 1 } else { old.batch_size() };
            keeps_batches |= batch_size != old.batch_size();
            let predicate = fuse_chains(predicate, config)?;
            gates.push(Gate::Filter { predicate, batch_size, old: Box::new(old.clone()) });
            threads.push(threads[values.place.stage]);
            values.place.stage += 1;
            if let Some(kept) = old.projection() {
                columns = kept.iter().map(|&index| Arc::clone(&columns[index])).collect();
            }
        }
        let aggregate = (self.aggregate.as_ref())
            .map(|old| Aggregate::new(old, &columns, &mut values, threads[gates.len()] > 1, config))
            .transpose()?;
        let results = aggregate.as_ref().map_or(columns, Aggregate::expressions);
        let layers = Layers::new(&values, &gates, &results, &threads, config)?;

        let mut paged = values.paged.clone();
        paged.retain(|&column| {
            layers.can_page(column, &results)
                && scan.is_some_and(|scan| scan.may_have_pages(column))
        });
        if paged != values.paged {
            return self.fused_with(scan, paged, config);
        }
        let scan = scan.filter(|_| !paged.is_empty());

        // A fused function is no call, so the count falls with each call that is shared or fused.
        let before: usize = self.expressions().iter().map(count_calls).sum();
        let after: usize = layers.expressions().chain(&results).map(count_calls).sum();
        let gains = after < before
            || aggregate.as_ref().is_some_and(|aggregate| aggregate.has_partials)
            || keeps_batches
            || scan.is_some();
        if !gains {
            return Ok(None);
        }
        let input = scan.map(|scan| scan.with_addresses(&paged, config)).transpose()?;
        let built = layers.build(input.unwrap_or(Arc::clone(&self.input)), scan, &results)?;
        match aggregate {
            Some(aggregate) => aggregate.build(&built),
            None => self.with_old_columns(&built, &results).map(Some),
        }
    }

    /// Gives the results their old order and names, in the last projection if that is on top.
    fn with_old_columns(&self, built: &Built, results: &[Expr]) -> Result<Plan> {
        let results: Vec<_> =
            results.iter().map(|result| built.resolve(result)).collect::<Result<_>>()?;
        let mut read: Vec<_> =
            results.iter().filter_map(|result| result.downcast_ref().map(Column::index)).collect();
        let last: Vec<_> = projected(&built.plan).map(|(expr, _)| expr).collect();
        read.sort_unstable();
        let reads_each_once = !last.is_empty() && read.into_iter().eq(0..last.len());
        let (results, input) = match reads_each_once {
            true => {
                let inline = |result| with_columns(result, |index| Arc::clone(last[index]));
                (results.iter().map(inline).collect::<Result<_>>()?, built.plan.children()[0])
            }
            false => (results, &built.plan),
        };
        let named =
            results.into_iter().zip(self.schema.fields().iter().map(|field| field.name().clone()));
        Ok(Arc::new(ProjectionExec::try_new_with_schema_metadata(
            named,
            Arc::clone(input),
            &self.schema,
        )?))
    }
}

fn projected(node: &Plan) -> impl Iterator<Item = (&Expr, &str)> {
    let expressions = node.downcast_ref().into_iter().flat_map(ProjectionExec::expr);
    expressions.map(|projected| (&projected.expr, projected.alias.as_str()))
}
