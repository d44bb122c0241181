//! The parser binds JSON's arrows more loosely than comparisons, so that it reads `j->>'a' = 'x'` as
//! `j->>('a' = 'x')`. This regroups them as PostgreSQL has them.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::BinaryOperator::{self, *};
use datafusion::sql::sqlparser::ast::{Expr, Value, VisitMut, visit_expressions_mut};

pub(crate) fn regroup_arrows(statement: &mut Statement) {
    match statement {
        Statement::Statement(statement) => regroup_in(statement),
        Statement::CopyTo(copy) => {
            if let CopyToSource::Query(query) = &mut copy.source {
                regroup_in(query);
            }
        }
        _ => {}
    }
}

fn regroup_in(tree: &mut impl VisitMut) {
    let ControlFlow::Continue(()) = visit_expressions_mut(tree, |expr| {
        if let Expr::BinaryOp { left, op: arrow @ (Arrow | LongArrow), right } = expr {
            *expr = joined(taken(left), arrow.clone(), taken(right));
        }
        ControlFlow::<Infallible>::Continue(())
    });
}

fn taken(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// With the arrow between the two operands that stand next to it in the text.
fn joined(mut left: Expr, arrow: BinaryOperator, mut right: Expr) -> Expr {
    if let Some([_, Some(last)]) = ends(&mut left) {
        *last = joined(taken(last), arrow, right);
        return left;
    }
    if let Some([Some(first), _]) = ends(&mut right) {
        *first = joined(left, arrow, taken(first));
        return right;
    }
    Expr::BinaryOp { left: left.into(), op: arrow, right: right.into() }
}

/// The first and the last operand of what should bind more loosely than an arrow.
fn ends(expr: &mut Expr) -> Option<[Option<&mut Expr>; 2]> {
    Some(match expr {
        Expr::BinaryOp {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | StringConcat,
            right,
        }
        | Expr::BinaryOp {
            left,
            op: PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch,
            right,
        }
        | Expr::BinaryOp {
            left,
            op: PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch,
            right,
        }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right)
        | Expr::Like { expr: left, pattern: right, .. }
        | Expr::ILike { expr: left, pattern: right, .. }
        | Expr::SimilarTo { expr: left, pattern: right, .. }
        | Expr::Between { expr: left, high: right, .. } => [Some(left), Some(right)],
        Expr::IsNull(first)
        | Expr::IsNotNull(first)
        | Expr::AnyOp { left: first, .. }
        | Expr::AllOp { left: first, .. }
        | Expr::IsUnknown(first)
        | Expr::IsNotUnknown(first)
        | Expr::IsTrue(first)
        | Expr::IsNotTrue(first)
        | Expr::IsFalse(first)
        | Expr::IsNotFalse(first)
        | Expr::InList { expr: first, .. }
        | Expr::InSubquery { expr: first, .. } => [Some(first), None],
        _ => return None,
    })
}
