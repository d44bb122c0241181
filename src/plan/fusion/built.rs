//! The new plan so far.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::expressions::Column;

use super::Plan;
use super::expressions::with_columns;

/// A plan, and the value in each of its columns.
pub(super) struct Built {
    pub plan: Plan,
    pub columns: Vec<usize>,
}

impl Built {
    /// An expression over values as one over the plan's columns.
    pub fn resolve(&self, expr: &Expr) -> Result<Expr> {
        let schema = self.plan.schema();
        with_columns(expr, |value| {
            let index = self.index(value);
            Arc::new(Column::new(schema.field(index).name(), index))
        })
    }

    pub fn index(&self, value: usize) -> usize {
        self.columns.iter().position(|&held| held == value).expect("a needed value is carried")
    }
}
