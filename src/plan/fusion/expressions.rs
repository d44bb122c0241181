//! What the rule needs to know and do about any expression.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::{
    HigherOrderFunctionExpr, PhysicalExprRef as Expr, ScalarFunctionExpr,
};

use crate::functions::{Call, ProgramBuilder};

pub(super) fn count_calls(expr: &Expr) -> usize {
    usize::from(Call::of(expr).is_some())
        + expr.children().into_iter().map(count_calls).sum::<usize>()
}

/// A lambda's variables are numbered after the columns, so those must keep their number.
pub(super) fn has_lambda(expr: &Expr) -> bool {
    expr.is::<HigherOrderFunctionExpr>() || expr.children().into_iter().any(has_lambda)
}

/// How many of its first children are evaluated on all the rows that it is.
pub(super) fn certain_children(expr: &Expr) -> usize {
    if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        return if matches!(binary.op(), Operator::And | Operator::Or) { 1 } else { 2 };
    }
    macro_rules! is_one_of {
        ($($kind:ty),*) => { $(expr.is::<$kind>())||* };
    }
    if is_one_of!(ScalarFunctionExpr, LikeExpr) {
        return usize::MAX;
    }
    usize::from(is_one_of!(
        CaseExpr,
        CastExpr,
        InListExpr,
        IsNotNullExpr,
        IsNullExpr,
        NegativeExpr,
        NotExpr,
        TryCastExpr
    ))
}

pub(super) fn has_certain_calls(expr: &Expr) -> bool {
    Call::of(expr).is_some()
        || expr.children().into_iter().take(certain_children(expr)).any(has_certain_calls)
}

pub(super) fn column_numbers(expr: &Expr) -> Vec<usize> {
    match expr.downcast_ref::<Column>() {
        Some(column) => vec![column.index()],
        None => expr.children().into_iter().flat_map(column_numbers).collect(),
    }
}

pub(super) fn with_columns(expr: &Expr, replace: impl Fn(usize) -> Expr) -> Result<Expr> {
    let visit = |part: Expr| {
        Ok(match part.downcast_ref::<Column>() {
            Some(column) => Transformed::yes(replace(column.index())),
            None => Transformed::no(part),
        })
    };
    Arc::clone(expr).transform_up(visit).data()
}

/// Fuses each chain of calls where it stands, so that it keeps its guard.
pub(super) fn fuse_chains(expr: Expr, config: &Arc<ConfigOptions>) -> Result<Expr> {
    let visit = |part: Expr| {
        let mut chain: Vec<_> =
            std::iter::successors(Call::of(&part), |call| Call::of(&call.arguments[0])).collect();
        while chain.last().is_some_and(|first| !first.function.shares_uploads()) {
            chain.pop();
        }
        let [_, .., first] = &chain[..] else { return Ok(Transformed::no(part)) };
        let mut program = ProgramBuilder::new(Arc::clone(&first.arguments[0]));
        let last = chain.iter().rev().fold(None, |subject, call| Some(program.push(call, subject)));
        Ok(Transformed::yes(program.finish(last.into_iter().collect(), 1, config)))
    };
    expr.transform_down(visit).data()
}
