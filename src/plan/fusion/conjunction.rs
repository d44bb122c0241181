//! Lets later nodes share a call on the right of a filter's `AND`.
//!
//! DataFusion evaluates that side on all rows of a batch, unless the left passes few of them. Such a
//! call is guarded so that it sees those same rows, and so fails or costs just as it did.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator, ScalarUDF, Volatility, create_udf};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExprRef as Expr, ScalarFunctionExpr};

use super::expressions::has_certain_calls;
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
    if has_certain_calls(&right) {
        let condition = values.number(left, "condition");
        left = values.column(condition);
        let guard = values.number(reached_after(Arc::clone(&left), config), "is_reached");
        values.place.guard = Some(guard);
        right = values.rewrite(&right, Runs::Certainly)?;
        values.place.guard = None;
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
