//! What the analyzer rules do to a node whose calls they have moved below it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Window};

/// `node` on a new input, with what `read` gives in place of an expression.
pub(super) fn rebuilt(
    node: &LogicalPlan,
    input: LogicalPlan,
    read: impl Fn(&Expr) -> Option<Expr>,
) -> Result<LogicalPlan> {
    let names = NamePreserver::new(node);
    let read_columns = |expression: Expr| {
        let saved = names.save(&expression);
        let replace = |part: Expr| Ok(read(&part).map_or(Transformed::no(part), Transformed::yes));
        expression.transform_down(replace).data().map(|expression| saved.restore(expression))
    };
    // A grouping set has no name of its own, but one for each of its members.
    let each = |expression: Expr| match expression {
        Expr::GroupingSet(_) => {
            expression.map_children(|key| read_columns(key).map(Transformed::yes)).data()
        }
        _ => read_columns(expression),
    };
    let expressions = node.expressions().into_iter().map(each).collect::<Result<_>>()?;
    match node {
        LogicalPlan::Window(_) => {
            Window::try_new(expressions, Arc::new(input)).map(LogicalPlan::Window)
        }
        _ => node.with_new_exprs(expressions, vec![input]),
    }
}

/// `new` without the columns that it has gained over `old`.
pub(super) fn with_columns_of(old: &LogicalPlan, new: LogicalPlan) -> Result<LogicalPlan> {
    if new.schema() == old.schema() {
        return Ok(new);
    }
    let columns = old.schema().columns().into_iter().map(Expr::Column).collect();
    Projection::try_new(columns, Arc::new(new)).map(LogicalPlan::Projection)
}
