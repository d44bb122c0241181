//! Computes a join's measures before a window function, instead of in and after it.
//!
//! Ranking the hits of a query by `sketch_ani(q.s, r.s)` would otherwise carry both sketches of
//! every match through a repartition and a sort.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, ident};
use datafusion::optimizer::AnalyzerRule;

use crate::functions::{HAMMING, compares_sketches};
use crate::plan::rebuilding::rebuilt;
use crate::session::SessionOptions;

#[derive(Debug)]
pub(crate) struct EarlyMeasures;

impl AnalyzerRule for EarlyMeasures {
    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        if !SessionOptions::of(config)?.settings.optimizer_rules {
            return Ok(plan);
        }
        plan.transform_up_with_subqueries(rewrite_select).data()
    }

    fn name(&self) -> &str {
        "bytefusion_early_measures"
    }
}

fn rewrite_select(select: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    // The nodes from a projection down to its first window, with QUALIFY between them.
    let mut nodes = vec![&select];
    while let [input @ (LogicalPlan::Window(_) | LogicalPlan::Filter(_))] =
        nodes[nodes.len() - 1].inputs()[..]
    {
        nodes.push(input);
    }
    let first_window = nodes.iter().rposition(|node| matches!(node, LogicalPlan::Window(_)));
    let (LogicalPlan::Projection(_), Some(depth)) = (&select, first_window) else {
        return Ok(Transformed::no(select));
    };

    // The join has compared these values in every row, so a like measure of them cannot fail.
    let compared = compared_pairs(nodes[depth].inputs()[0]);
    let mut calls = Vec::new();
    for expression in nodes[..=depth].iter().flat_map(|node| node.expressions()) {
        expression.apply(|part| {
            let is_safe = pair(part).is_some_and(|pair| compared.contains(&pair));
            calls.extend((is_safe && !calls.contains(part)).then(|| part.clone()));
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    match calls.is_empty() {
        true => Ok(Transformed::no(select)),
        false => with_columns_for(&calls, select, depth).map(Transformed::yes),
    }
}

/// What a measure compares. Measures of the same pair fail on the same rows.
#[derive(PartialEq)]
enum Pair<'a> {
    Sketches([&'a Column; 2]),
    Bits([&'a Column; 2]),
}

fn pair(call: &Expr) -> Option<Pair<'_>> {
    let Expr::ScalarFunction(call) = call else { return None };
    let [Expr::Column(a), Expr::Column(b), ..] = &call.args[..] else { return None };
    let columns = [a.min(b), a.max(b)];
    match compares_sketches(&call.func) {
        true => Some(Pair::Sketches(columns)),
        false => HAMMING.is(&call.func).then_some(Pair::Bits(columns)),
    }
}

/// The pairs in the comparisons of a `WHERE` and of the joins below it.
fn compared_pairs(plan: &LogicalPlan) -> Vec<Pair<'_>> {
    let condition = match plan {
        LogicalPlan::Filter(filter) => Some(&filter.predicate),
        LogicalPlan::Join(join) => join.filter.as_ref(),
        _ => return Vec::new(),
    };
    let own =
        condition.into_iter().flat_map(split_conjunction).filter_map(|conjunct| match conjunct {
            Expr::BinaryExpr(comparison) => {
                pair(&comparison.left).or_else(|| pair(&comparison.right))
            }
            Expr::Between(between) => pair(&between.expr),
            _ => None,
        });
    own.chain(plan.inputs().into_iter().flat_map(compared_pairs)).collect()
}

/// Computes `calls` below the node that is `depth` levels down, and reads them as columns above.
fn with_columns_for(calls: &[Expr], node: LogicalPlan, depth: usize) -> Result<LogicalPlan> {
    let name = |index: usize| format!("__bytefusion_measure_{index}");
    let input = node.inputs()[0].clone();
    let input = match depth {
        0 => {
            let kept = input.schema().columns().into_iter().map(Expr::Column);
            let added =
                calls.iter().enumerate().map(|(index, call)| call.clone().alias(name(index)));
            LogicalPlan::Projection(Projection::try_new(
                kept.chain(added).collect(),
                Arc::new(input),
            )?)
        }
        _ => with_columns_for(calls, input, depth - 1)?,
    };

    let read = |part: &Expr| calls.iter().position(|call| call == part).map(name).map(ident);
    rebuilt(&node, input, read)
}
