//! Computes small calls on a reader's column right after the scan, if a sort, a window or a join
//! would otherwise gather that column into batches of thousands of files.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, Projection, Window};
use datafusion::optimizer::AnalyzerRule;

use crate::functions::cannot_fail;
use crate::readers;
use crate::session::SessionOptions;

#[derive(Debug)]
pub(super) struct EarlyCalls;

impl AnalyzerRule for EarlyCalls {
    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        if !SessionOptions::of(config)?.settings.fuses() {
            return Ok(plan);
        }
        let mut moved = 0;
        plan.transform_down_with_subqueries(|node| move_calls(node, &mut moved)).data()
    }

    fn name(&self) -> &str {
        "bytefusion_early_calls"
    }
}

fn gathers(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Sort(_) | LogicalPlan::Window(_) | LogicalPlan::Join(_))
}

/// `moved` counts the calls of the whole plan, to name their columns.
fn move_calls(node: LogicalPlan, moved: &mut usize) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Filter, Projection, Sort, Window};
    if !matches!(node, Aggregate(_) | Filter(_) | Projection(_) | Sort(_) | Window(_)) {
        return Ok(Transformed::no(node));
    }
    let (mut input, mut columns) = (None, Vec::<(Expr, Column)>::new());
    for expression in node.expressions() {
        expression.apply(|part| {
            let current = input.as_ref().unwrap_or(node.inputs()[0]);
            if let Some((call, subject)) = small_call(part, current)
                && columns.iter().all(|(known, _)| known != part)
                && let name = format!("__bytefusion_early_{moved}")
                && let Some(new) = with_column(current, call, subject, &name, gathers(&node))?
            {
                let index = new.schema().fields().find(&name).map(|(index, _)| index);
                columns.extend(
                    index.map(|index| (part.clone(), new.schema().qualified_field(index).into())),
                );
                (input, *moved) = (Some(new), *moved + 1);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    let Some(input) = input else { return Ok(Transformed::no(node)) };

    let read = |part: &Expr| {
        columns.iter().find(|(call, _)| call == part).map(|(_, column)| column.clone())
    };
    let new = rebuilt(&node, input, read)?;
    if new.schema() == node.schema() {
        return Ok(Transformed::yes(new));
    }
    let old_columns = node.schema().columns().into_iter().map(Expr::Column).collect();
    Ok(Transformed::yes(Projection(self::Projection::try_new(old_columns, Arc::new(new))?)))
}

/// `node` on a new input, with columns for the expressions that `read` has one for.
pub(super) fn rebuilt(
    node: &LogicalPlan,
    input: LogicalPlan,
    read: impl Fn(&Expr) -> Option<Column>,
) -> Result<LogicalPlan> {
    let names = NamePreserver::new(node);
    let read_columns = |expression: Expr| {
        let saved = names.save(&expression);
        let replace = |part: Expr| {
            Ok(read(&part).map_or(Transformed::no(part), |column| Transformed::yes(column.into())))
        };
        expression.transform_down(replace).data().map(|expression| saved.restore(expression))
    };
    let expressions = node.expressions().into_iter().map(read_columns).collect::<Result<_>>()?;
    match node {
        LogicalPlan::Window(_) => {
            Window::try_new(expressions, Arc::new(input)).map(LogicalPlan::Window)
        }
        _ => node.with_new_exprs(expressions, vec![input]),
    }
}

/// A call that cannot fail, and the column of bytes that it reads.
fn small_call<'a>(expr: &'a Expr, input: &LogicalPlan) -> Option<(&'a ScalarFunction, &'a Column)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let (subject @ Expr::Column(column), constants) = call.args.split_first()? else { return None };
    let is_bytes =
        subject.get_type(input.schema()).is_ok_and(|found| bytefusion_kernels::is_bytes(&found));
    let are_constant = constants.iter().all(|constant| constant.as_literal().is_some());
    (cannot_fail(&call.func) && is_bytes && are_constant).then_some((call, column))
}

/// `plan` with one more column, which is `call` on `subject`. It is `None` unless that comes from a
/// reader, through a node that gathers rows.
fn with_column(
    plan: &LogicalPlan,
    call: &ScalarFunction,
    subject: &Column,
    name: &str,
    is_gathered: bool,
) -> Result<Option<LogicalPlan>> {
    let Some(index) = plan.schema().maybe_index_of_column(subject) else { return Ok(None) };
    let (side, below) = match plan {
        LogicalPlan::TableScan(scan) if is_gathered && readers::is_table(scan) => {
            let mut call = call.clone();
            call.args[0] = subject.clone().into();
            let kept = plan.schema().columns().into_iter().map(Expr::Column);
            let all = kept.chain([Expr::ScalarFunction(call).alias(name)]).collect();
            return Ok(Some(LogicalPlan::Projection(Projection::try_new(
                all,
                Arc::new(plan.clone()),
            )?)));
        }
        LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Window(_) => {
            (0, subject.clone())
        }
        LogicalPlan::SubqueryAlias(alias) => {
            (0, alias.input.schema().qualified_field(index).into())
        }
        LogicalPlan::Projection(projection) => match projection.expr[index].clone().unalias() {
            Expr::Column(column) => (0, column),
            _ => return Ok(None),
        },
        // A call gives NULL for NULL, as the padding of an outer join does.
        LogicalPlan::Join(join)
            if join.join_type == JoinType::Inner || join.join_type.is_outer() =>
        {
            (usize::from(!join.left.schema().has_column(subject)), subject.clone())
        }
        _ => return Ok(None),
    };
    let mut inputs: Vec<_> = plan.inputs().into_iter().cloned().collect();
    match with_column(&inputs[side], call, &below, name, is_gathered || gathers(plan))? {
        Some(input) => inputs[side] = input,
        None => return Ok(None),
    }
    let mut expressions = plan.expressions();
    if let LogicalPlan::Projection(_) = plan {
        let added = inputs[0].schema().qualified_field_with_unqualified_name(name)?;
        expressions.push(Column::from(added).into());
    }
    plan.with_new_exprs(expressions, inputs).map(Some)
}
