//! Keeps DataFusion from rewriting a `CASE` or a `coalesce` that guards a call.
//!
//! It turns one that gives booleans into `AND` and `OR`, in an order that puts later conditions first.
//! It leaves `CASE true WHEN ...` alone, which means the same.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::optimizer::AnalyzerRule;

use crate::functions::Function;

/// It runs after DataFusion has settled the types.
#[derive(Debug)]
pub(super) struct Guards;

impl AnalyzerRule for Guards {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(in_node).data()
    }

    fn name(&self) -> &str {
        "bytefusion_guards"
    }
}

fn can_fail(expression: &Expr) -> bool {
    let is_fallible = |part: &Expr| {
        let Expr::ScalarFunction(call) = part else { return Ok(false) };
        Ok(Function::of_scalar(&call.func).is_some_and(|ours| ours.properties().can_fail))
    };
    expression.exists(is_fallible).unwrap_or(false)
}

fn in_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !node.expressions().iter().any(can_fail) {
        return Ok(Transformed::no(node));
    }
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    node.map_expressions(|expression| {
        let name = names.save(&expression);
        let kept = expression.transform_up(|part| {
            Ok(as_guard(&part, &schema).map_or(Transformed::no(part), Transformed::yes))
        })?;
        Ok(kept.update_data(|expression| name.restore(expression)))
    })
}

fn as_guard(expression: &Expr, schema: &DFSchema) -> Option<Expr> {
    let is_boolean = || expression.get_type(schema).is_ok_and(|found| found == DataType::Boolean);
    let (branches, otherwise) = match expression {
        Expr::Case(Case { expr: None, when_then_expr, else_expr }) => {
            // A comparison is moved into one that gives constants, which then gives booleans.
            let gives_constants = when_then_expr.iter().all(|(_, then)| !then.any_column_refs());
            if !can_fail(expression) || !(gives_constants || is_boolean()) {
                return None;
            }
            (when_then_expr.clone(), else_expr.clone())
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl") => {
            if !can_fail(expression) || !is_boolean() || expression.is_volatile() {
                return None;
            }
            let (last, first) = call.args.split_last().filter(|(_, first)| !first.is_empty())?;
            let branch = |value: &Expr| (value.clone().is_not_null().into(), value.clone().into());
            (first.iter().map(branch).collect(), Some(last.clone().into()))
        }
        _ => return None,
    };
    Some(Expr::Case(Case::new(Some(lit(true).into()), branches, otherwise)))
}
