//! Computes each key of a sort, a window or an ordered aggregate, and each argument of a window, in a
//! projection below if it has one of our calls. There it can join a pipeline.
//!
//! DataFusion would compute a key again in each step of the sort. It also loses track of an order whose
//! key compares a computed value, as `ORDER BY entropy(b) * 2 > 1` does, and then refuses the plan.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, ident};
use datafusion::optimizer::AnalyzerRule;

use super::rebuilding::{rebuilt, with_columns_of};
use crate::functions::Function;

#[derive(Debug)]
pub(super) struct SortKeys;

impl AnalyzerRule for SortKeys {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(compute_keys).data()
    }

    fn name(&self) -> &str {
        "bytefusion_sort_keys"
    }
}

fn keys_of(node: &LogicalPlan) -> Vec<&Expr> {
    fn of_call(call: &Expr) -> Vec<&Expr> {
        match call {
            Expr::Alias(alias) => of_call(&alias.expr),
            Expr::AggregateFunction(call) => {
                call.params.order_by.iter().map(|key| &key.expr).collect()
            }
            Expr::WindowFunction(call) => {
                let order = call.params.order_by.iter().map(|key| &key.expr);
                // Each call draws its own random numbers.
                let arguments = call.params.args.iter().filter(|argument| !argument.is_volatile());
                call.params.partition_by.iter().chain(order).chain(arguments).collect()
            }
            _ => Vec::new(),
        }
    }

    match node {
        LogicalPlan::Sort(sort) => sort.expr.iter().map(|key| &key.expr).collect(),
        LogicalPlan::Window(window) => window.window_expr.iter().flat_map(of_call).collect(),
        LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.iter().flat_map(of_call).collect(),
        _ => Vec::new(),
    }
}

fn compute_keys(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_ours = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if Function::of_scalar(&call.func).is_some()))
    };
    let mut keys = Vec::new();
    for key in keys_of(&node) {
        if key.any_column_refs() && key.exists(is_ours)? && !keys.contains(&key) {
            keys.push(key);
        }
    }
    if keys.is_empty() {
        return Ok(Transformed::no(node));
    }
    let name = |place| format!("__bytefusion_key_{place}");
    let input = Arc::new(node.inputs()[0].clone());
    let kept = input.schema().columns().into_iter().map(Expr::Column);
    let added = keys.iter().enumerate().map(|(place, &key)| key.clone().alias(name(place)));
    let input = LogicalPlan::Projection(Projection::try_new(kept.chain(added).collect(), input)?);
    let read = |part: &Expr| keys.iter().position(|&key| key == part).map(name).map(ident);
    with_columns_of(&node, rebuilt(&node, input, read)?).map(Transformed::yes)
}
