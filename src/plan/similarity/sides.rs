//! Which side of a join an expression reads.

use std::ops::Index;
use std::sync::Arc;

use datafusion::common::JoinSide;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::ColumnIndex;

pub(super) type Expr = Arc<dyn PhysicalExpr>;

#[derive(Debug, Clone)]
pub(super) struct Sides<T> {
    pub left: T,
    pub right: T,
}

impl<T> Index<JoinSide> for Sides<T> {
    type Output = T;

    fn index(&self, side: JoinSide) -> &T {
        if side == JoinSide::Left { &self.left } else { &self.right }
    }
}

impl Sides<Expr> {
    /// Two expressions over the `columns` of a join, if one reads just each side, and whether the
    /// first is the right one. They are then over the columns of their own sides.
    pub fn of(first: &Expr, second: &Expr, columns: &[ColumnIndex]) -> Option<(Self, bool)> {
        match (one_sided(first, columns)?, one_sided(second, columns)?) {
            ((JoinSide::Left, left), (JoinSide::Right, right)) => {
                Some((Self { left, right }, false))
            }
            ((JoinSide::Right, right), (JoinSide::Left, left)) => {
                Some((Self { left, right }, true))
            }
            _ => None,
        }
    }

    pub fn are(&self, other: &Self) -> bool {
        self.left.eq(&other.left) && self.right.eq(&other.right)
    }
}

fn one_sided(value: &Expr, columns: &[ColumnIndex]) -> Option<(JoinSide, Expr)> {
    let read = collect_columns(value);
    let side = columns[read.iter().next()?.index()].side;
    if is_volatile(value) || read.iter().any(|column| columns[column.index()].side != side) {
        return None;
    }
    // One column can have several names in a plan.
    let own =
        |part: &Expr| Some(Column::new("", columns[part.downcast_ref::<Column>()?.index()].index));
    Some((side, with_inputs(value, own).ok()?))
}

/// `expression` with a column in place of each outermost part for which `input` gives one.
pub(super) fn with_inputs(
    expression: &Expr,
    mut input: impl FnMut(&Expr) -> Option<Column>,
) -> Result<Expr> {
    let replace = |part: Expr| {
        Ok(match input(&part) {
            Some(column) => Transformed::new(Arc::new(column) as _, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    };
    Arc::clone(expression).transform_down(replace).data()
}
