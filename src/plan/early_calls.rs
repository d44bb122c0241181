//! Computes small calls on a reader's column right after the scan, if a sort, a window or a join
//! would otherwise gather that column into batches of thousands of files.

use std::iter::successors;
use std::sync::Arc;

use bytefusion_kernels::is_bytes;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};
use datafusion::optimizer::AnalyzerRule;

use super::computed::computed;
use super::rebuilding::{rebuilt, with_columns_of};
use crate::functions::{Function, Size};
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

/// A subquery in a filter becomes a join.
fn gathers(node: &LogicalPlan) -> bool {
    let is_subquery = |part: &Expr| {
        Ok(matches!(
            part,
            Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::ScalarSubquery(_)
        ))
    };
    match node {
        LogicalPlan::Filter(filter) => filter.predicate.exists(is_subquery).unwrap_or(false),
        _ => matches!(node, LogicalPlan::Sort(_) | LogicalPlan::Window(_) | LogicalPlan::Join(_)),
    }
}

/// `moved` counts the calls of the whole plan, to name their columns.
fn move_calls(node: LogicalPlan, moved: &mut usize) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Filter, Projection, Sort, Window};
    if !matches!(node, Aggregate(_) | Filter(_) | Projection(_) | Sort(_) | Window(_)) {
        return Ok(Transformed::no(node));
    }
    let (mut input, mut columns) = (None, Vec::<(Expr, Expr)>::new());
    for expression in node.expressions() {
        expression.apply(|part| {
            let current = input.as_ref().unwrap_or(node.inputs()[0]);
            if let Some(subject) = small_call(part, current)
                && columns.iter().all(|(known, _)| known != part)
                && let name = format!("__bytefusion_early_{moved}")
                && let Some(new) = with_column(current, part, subject, &name, gathers(&node))?
            {
                let added = new.schema().qualified_field_with_unqualified_name(&name)?;
                columns
                    .push((part.clone(), opaque(Column::from(added).into(), added.1.data_type())));
                (input, *moved) = (Some(new), *moved + 1);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    let Some(input) = input else { return Ok(Transformed::no(node)) };

    let read = |part: &Expr| {
        columns.iter().find(|(call, _)| call == part).map(|(_, column)| column.clone())
    };
    with_columns_of(&node, rebuilt(&node, input, read)?).map(Transformed::yes)
}

/// DataFusion pushes a field of a struct column toward the scan, and fails on some projections on
/// the way. Behind a function, the column is left alone as the call was.
fn opaque(column: Expr, of: &DataType) -> Expr {
    if matches!(of, DataType::Struct(_)) { computed().call(vec![column]) } else { column }
}

/// The column of bytes that `expr` reads, if it is a small call on that or on parts of it.
fn small_call<'a>(expr: &'a Expr, input: &LogicalPlan) -> Option<&'a Column> {
    let subject = |expr: &'a Expr, size: Size| {
        let Expr::ScalarFunction(call) = expr else { return None };
        let (subject, constants) = call.args.split_first()?;
        let are_constant = constants.iter().all(|constant| constant.as_literal().is_some());
        let properties = Function::of_scalar(&call.func)?.properties();
        // One that decompresses is too costly for rows that a join may drop.
        let is_cheap = !properties.can_fail && properties.growth <= 1;
        (properties.result == size && is_cheap && are_constant).then_some(subject)
    };
    let first = successors(subject(expr, Size::Small), |part| subject(part, Size::Part)).last()?;
    first
        .try_as_col()
        .filter(|_| first.get_type(input.schema()).is_ok_and(|found| is_bytes(&found)))
}

/// `plan` with one more column, which is `call` on `subject`. It is `None` unless that comes from a
/// reader, through a node that gathers rows.
fn with_column(
    plan: &LogicalPlan,
    call: &Expr,
    subject: &Column,
    name: &str,
    is_gathered: bool,
) -> Result<Option<LogicalPlan>> {
    let Some(index) = plan.schema().maybe_index_of_column(subject) else { return Ok(None) };
    let (side, below) = match plan {
        LogicalPlan::TableScan(scan) if is_gathered && readers::is_table(scan) => {
            let on_subject = |part: Expr| {
                Ok(match part {
                    Expr::Column(_) => Transformed::yes(subject.clone().into()),
                    _ => Transformed::no(part),
                })
            };
            let kept = plan.schema().columns().into_iter().map(Expr::Column);
            let all = kept.chain([call.clone().transform(on_subject)?.data.alias(name)]).collect();
            return Ok(Some(LogicalPlan::Projection(Projection::try_new(
                all,
                Arc::new(plan.clone()),
            )?)));
        }
        LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Window(_) => (0, subject.clone()),
        LogicalPlan::SubqueryAlias(alias) => {
            (0, alias.input.schema().qualified_field(index).into())
        }
        LogicalPlan::Projection(projection) => match projection.expr[index].clone().unalias() {
            Expr::Column(column) => (0, column),
            _ => return Ok(None),
        },
        // A call gives NULL for NULL, as the padding of an outer join does.
        LogicalPlan::Join(join) => {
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
