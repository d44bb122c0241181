//! Lets later nodes share a call on the right of a filter's `AND`.
//!
//! DataFusion evaluates that side on all rows of a batch, unless the left passes few of them. Such a
//! call is guarded so that it sees those same rows, and so fails or costs just as it did.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator, ScalarUDF, Volatility, create_udf};
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, lit};
use datafusion::physical_expr::{
    PhysicalExprRef as Expr, ScalarFunctionExpr, conjunction, conjunction_opt,
};
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::expressions::{column_numbers, count_calls, has_certain_calls};
use super::values::{Runs, Values};

/// DataFusion's own threshold, which it does not export.
const FEW: f32 = 0.2;

/// Like [`Values::rewrite`], for the predicate of a filter.
pub(super) fn rewrite_predicate(
    values: &mut Values,
    predicate: &Expr,
    config: &Arc<ConfigOptions>,
) -> Result<Expr> {
    let and = predicate.downcast_ref::<BinaryExpr>().filter(|and| *and.op() == Operator::And);
    let Some(and) = and else { return values.rewrite(predicate, Runs::Certainly) };
    let mut left = rewrite_predicate(values, and.left(), config)?;
    let mut right = values.rewrite(and.right(), Runs::Perhaps)?;
    // A value with a guard of this filter is NULL in rows that are already lost. Whatever reads it
    // must not run there, since it could take a branch that fails.
    let guards: BTreeSet<_> =
        column_numbers(&right).into_iter().filter_map(|value| values.guard_here(value)).collect();
    let is_known = conjunction_opt(guards.into_iter().map(|guard| values.column(guard)));
    if has_certain_calls(&right) {
        // Otherwise it stays in the filter too, where DataFusion learns from its equalities.
        if is_volatile(&left) || count_calls(&left) > 0 {
            let condition = values.number(left, "condition");
            left = values.column(condition);
        }
        let reached = is_known.iter().cloned().chain([reached_after(Arc::clone(&left), config)]);
        values.place.guard = Some(values.number(conjunction(reached), "is_reached"));
        right = values.rewrite(&right, Runs::Certainly)?;
        values.place.guard = None;
    }
    if let Some(is_known) = is_known {
        right = Arc::new(CaseExpr::try_new(None, vec![(is_known, right)], Some(lit(false)))?);
    }
    Ok(Arc::new(BinaryExpr::new(left, Operator::And, right)))
}

/// True in the rows for which `left AND right` evaluates `right`.
fn reached_after(left: Expr, config: &Arc<ConfigOptions>) -> Expr {
    const NAME: &str = "reached_after";
    let reached = Arc::new(|arguments: &[ColumnarValue]| {
        let passes_few = match &arguments[0] {
            ColumnarValue::Scalar(left) => *left == ScalarValue::from(false),
            ColumnarValue::Array(left) => left.as_boolean_opt().is_some_and(|left| {
                left.null_count() == 0 && left.true_count() as f32 / left.len() as f32 <= FEW
            }),
        };
        Ok(if passes_few { arguments[0].clone() } else { ColumnarValue::Scalar(true.into()) })
    });
    let function: ScalarUDF = create_udf(
        NAME,
        vec![DataType::Boolean],
        DataType::Boolean,
        Volatility::Immutable,
        reached,
    );
    let field = Arc::new(Field::new(NAME, DataType::Boolean, false));
    Arc::new(ScalarFunctionExpr::new(NAME, function.into(), vec![left], field, Arc::clone(config)))
}
