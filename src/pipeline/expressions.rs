//! What a pipeline needs to know and do about DataFusion's expressions.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::{
    HigherOrderFunctionExpr, PhysicalExprRef as Expr, ScalarFunctionExpr,
};

use crate::functions::Function;

macro_rules! is_one_of {
    ($expr:ident: $($kind:ty),*) => { $($expr.is::<$kind>())||* };
}

/// The function, if the expression calls one of ours.
pub(super) fn called(expr: &Expr) -> Option<Function> {
    Function::of_scalar(expr.downcast_ref::<ScalarFunctionExpr>()?.fun())
}

pub(super) fn has_calls(expr: &Expr) -> bool {
    called(expr).is_some() || expr.children().into_iter().any(has_calls)
}

/// Whether it is known on which rows the expression evaluates each child.
pub(super) fn is_known_kind(expr: &Expr) -> bool {
    is_one_of!(expr: BinaryExpr, CaseExpr, CastExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr)
        || is_one_of!(expr: NegativeExpr, NotExpr, ScalarFunctionExpr, TryCastExpr)
}

/// Whether a program can compute it. A lambda's variables are numbered after the columns, so those
/// must keep their number. And a call that the program could not see would wait for a second worker.
pub(super) fn is_supported(expr: &Expr) -> bool {
    !expr.is::<HigherOrderFunctionExpr>()
        && (is_known_kind(expr) || !has_calls(expr))
        && expr.children().into_iter().all(is_supported)
}

/// Whether it only compares and tests.
pub(super) fn cannot_fail(expr: &Expr) -> bool {
    use Operator::*;
    let is_test = match (expr.downcast_ref::<BinaryExpr>(), expr.downcast_ref::<LikeExpr>()) {
        (Some(binary), _) => matches!(
            binary.op(),
            Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | IsDistinctFrom | IsNotDistinctFrom
        ),
        (_, Some(like)) => like.pattern().is::<Literal>(),
        _ => is_one_of!(expr: Column, InListExpr, IsNotNullExpr, IsNullExpr, Literal, NotExpr),
    };
    is_test && expr.children().into_iter().all(cannot_fail)
}

pub(super) fn with_columns(expr: &Expr, mut replace: impl FnMut(usize) -> Expr) -> Result<Expr> {
    let visit = |part: Expr| {
        Ok(match part.downcast_ref::<Column>() {
            Some(column) => Transformed::yes(replace(column.index())),
            None => Transformed::no(part),
        })
    };
    Arc::clone(expr).transform_up(visit).data()
}
