//! The aggregate at the top of a stretch.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, PhysicalGroupBy};

use super::Plan;
use super::built::Built;
use super::expressions::{fuse_chains, with_columns};
use super::values::{Runs, Values};
use crate::functions::{Call, is_fusible_aggregate};

/// Whether it reads rows, not states, and asks for no order of them.
pub(super) fn is_plain(node: &AggregateExec) -> bool {
    let is_unordered =
        |call: &Arc<AggregateFunctionExpr>| call.order_bys().is_empty() && !call.is_reversed();
    node.mode().input_mode() == AggregateInputMode::Raw && node.aggr_expr().iter().all(is_unordered)
}

pub(super) fn has_ours(node: &AggregateExec) -> bool {
    node.aggr_expr().iter().any(|call| is_fusible_aggregate(call.fun()))
}

fn keys(node: &AggregateExec) -> impl Iterator<Item = Expr> {
    node.group_expr().expr().iter().map(|(key, _)| Arc::clone(key))
}

pub(super) fn expressions(node: &AggregateExec) -> impl Iterator<Item = Expr> {
    let arguments = node.aggr_expr().iter().flat_map(|call| call.expressions());
    keys(node).chain(node.filter_expr().iter().flatten().cloned()).chain(arguments)
}

/// The expressions of an aggregate, over values.
pub(super) struct Aggregate<'a> {
    old: &'a AggregateExec,
    keys: Vec<Expr>,
    filters: Vec<Option<Expr>>,
    arguments: Vec<Vec<Expr>>,
    pub has_partials: bool,
}

impl<'a> Aggregate<'a> {
    /// One of our aggregates does its work on the batch as a call, if that can be fused with others,
    /// reads pages or `is_spread` over threads.
    pub fn new(
        old: &'a AggregateExec,
        columns: &[Expr],
        values: &mut Values,
        is_spread: bool,
        config: &Arc<ConfigOptions>,
    ) -> Result<Self> {
        let over_values = |expr: &Expr| with_columns(expr, |index| Arc::clone(&columns[index]));
        let mut rewrite = |expr: &Expr, runs| values.rewrite(&over_values(expr)?, runs);
        // Without groups, DataFusion applies FILTER before it evaluates the arguments.
        let runs = |filter: &Option<Expr>| match filter.is_some()
            && old.group_expr().is_true_no_grouping()
        {
            true => Runs::Perhaps,
            false => Runs::Certainly,
        };
        let mut new = Self {
            old,
            keys: Vec::new(),
            filters: Vec::new(),
            arguments: Vec::new(),
            has_partials: false,
        };
        for key in keys(old) {
            new.keys.push(rewrite(&key, Runs::Certainly)?);
        }
        for (call, filter) in old.aggr_expr().iter().zip(old.filter_expr()) {
            new.filters
                .push(filter.as_ref().map(|filter| rewrite(filter, Runs::Certainly)).transpose()?);
            let arguments = call.expressions().into_iter();
            new.arguments.push(
                arguments
                    .map(|argument| rewrite(&argument, runs(filter)))
                    .collect::<Result<_>>()?,
            );
        }

        let partial = |index: usize| {
            let filter =
                new.filters[index].clone().filter(|_| runs(&new.filters[index]) == Runs::Certainly);
            let keys = new.keys.iter().cloned().chain(filter);
            let call = &old.aggr_expr()[index];
            let values = call.expressions().first()?.data_type(&old.input().schema()).ok()?;
            Call::partial(call, values, new.arguments[index].clone(), keys, config)
                .filter(|partial| !is_volatile(partial))
        };
        let partials: Vec<_> = (0..new.arguments.len()).map(partial).collect();
        let calls: Vec<_> = partials.iter().flatten().filter_map(Call::of).collect();
        for (index, partial) in partials.iter().enumerate() {
            let Some((partial, call)) =
                partial.as_ref().and_then(|partial| Some((partial, Call::of(partial)?)))
            else {
                continue;
            };
            let (subject, runs) = (&call.arguments[0], runs(&new.filters[index]));
            let pays = match runs {
                Runs::Perhaps => {
                    Call::of(subject).is_some_and(|call| call.function.shares_uploads())
                }
                Runs::Certainly => {
                    is_spread
                        || calls.iter().filter(|other| &other.arguments[0] == subject).count() > 1
                        || values.find(subject).is_some_and(|subject| {
                            values.paged.contains(&subject)
                                || values.group_to_join(&call, subject, runs).is_some()
                        })
                }
            };
            if pays {
                new.arguments[index][0] = values.rewrite(partial, runs)?;
                new.has_partials = true;
            }
        }
        let filters = new.filters.iter_mut().flatten();
        for expr in new.keys.iter_mut().chain(filters).chain(new.arguments.iter_mut().flatten()) {
            *expr = fuse_chains(Arc::clone(expr), config)?;
        }
        Ok(new)
    }

    pub fn expressions(&self) -> Vec<Expr> {
        let filters = self.filters.iter().flatten();
        self.keys.iter().chain(filters).chain(self.arguments.iter().flatten()).cloned().collect()
    }

    /// `None` if DataFusion no longer sees the order of the keys.
    pub fn build(&self, input: &Built) -> Result<Option<Plan>> {
        let (old, schema) = (self.old, input.plan.schema());
        let resolve = |exprs: &[Expr]| {
            exprs.iter().map(|expr| input.resolve(expr)).collect::<Result<Vec<_>>>()
        };
        let by = old.group_expr();
        let names = by.expr().iter().map(|(_, name)| name.clone());
        let keys = resolve(&self.keys)?.into_iter().zip(names).collect();
        let by = PhysicalGroupBy::new(
            keys,
            by.null_expr().to_vec(),
            by.groups().to_vec(),
            by.has_grouping_set(),
        );

        let mut calls = Vec::new();
        for (call, arguments) in old.aggr_expr().iter().zip(&self.arguments) {
            // This keeps the argument types of ours, which may now get states. But it also keeps the
            // old schema, in which another's accumulator might look its arguments up.
            let ours = is_fusible_aggregate(call.fun()).then_some(resolve(arguments)?);
            calls.push(Arc::new(
                match ours.and_then(|arguments| call.with_new_expressions(arguments, Vec::new())) {
                    Some(ours) => ours,
                    None => {
                        AggregateExprBuilder::new(Arc::new(call.fun().clone()), resolve(arguments)?)
                            .schema(Arc::clone(&schema))
                            .alias(call.name())
                            .human_display(call.human_display().unwrap_or(call.name()))
                            .with_distinct(call.is_distinct())
                            .with_ignore_nulls(call.ignore_nulls())
                            .build()?
                    }
                },
            ));
        }
        let filter =
            |filter: &Option<Expr>| filter.as_ref().map(|filter| input.resolve(filter)).transpose();
        let filters = self.filters.iter().map(filter).collect::<Result<_>>()?;
        let new = AggregateExec::try_new(
            *old.mode(),
            by,
            calls,
            filters,
            Arc::clone(&input.plan),
            schema,
        )?
        .with_limit_options(old.limit_options());
        Ok((new.input_order_mode() == old.input_order_mode()).then(|| Arc::new(new) as _))
    }
}
