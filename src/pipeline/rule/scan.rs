//! Moves our calls out of a file scan, into which DataFusion has pushed them.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef as Expr};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use crate::pipeline::expressions::{has_calls, is_supported};
use crate::readers;

/// The same rows from a scan that only reads, under a projection and perhaps a filter. It is `None`
/// if `plan` is no file scan with calls of ours, or if the filter needs a limit and `may_limit` is
/// false.
pub(super) fn with_calls_above(plan: &Plan, may_limit: bool) -> Result<Option<Plan>> {
    let source = plan.downcast_ref().map(DataSourceExec::data_source);
    let Some(config) = source.and_then(|source| source.downcast_ref::<FileScanConfig>()) else {
        return Ok(None);
    };
    let Some(projection) = config.file_source.projection() else { return Ok(None) };
    let (mut source, filter) = readers::taken_apart(&config.file_source, has_calls);
    let all = || projection.iter().map(|projected| &projected.expr).chain(&filter);
    if !all().any(has_calls)
        || !all().all(is_supported)
        || (filter.is_some() && config.limit.is_some() && !may_limit)
    {
        return Ok(None);
    }

    let mut leaves = Vec::new();
    let filter = filter.map(|filter| over_leaves(filter, &mut leaves)).transpose()?;
    let mut expressions = Vec::new();
    for ProjectionExpr { expr, alias } in projection.iter() {
        expressions.push((over_leaves(Arc::clone(expr), &mut leaves)?, alias.clone()));
    }

    let table = source.table_schema().table_schema();
    let present = source.projection().unwrap_or(projection);
    let read = |leaf: &Expr| {
        let expr: Expr = match present.iter().enumerate().find(|(_, present)| &present.expr == leaf)
        {
            Some((index, present)) => Arc::new(Column::new(&present.alias, index)),
            None if leaf.is::<Column>() => Unprojected::of(Arc::new(CastExpr::new(
                Arc::clone(leaf),
                leaf.data_type(table)?,
                None,
            ))),
            None => Unprojected::of(Arc::clone(leaf)),
        };
        Ok(ProjectionExpr::new(expr, name(leaf)))
    };
    let reading = ProjectionExprs::new(leaves.iter().map(read).collect::<Result<Vec<_>>>()?);
    source = match source.try_pushdown_projection(&reading) {
        Ok(Some(source)) if !Unprojected::is_in(source.projection()) => source,
        _ => return Ok(None),
    };

    let mut config = config.clone();
    config.file_source = source;
    let fetch = config.limit.take_if(|_| filter.is_some());
    let mut scan: Plan = DataSourceExec::from_data_source(config);
    if let Some(filter) = filter {
        scan = Arc::new(
            FilterExecBuilder::new(filter, scan).with_batch_size(1).with_fetch(fetch).build()?,
        );
    }
    Ok(Some(Arc::new(ProjectionExec::try_new_with_schema_metadata(
        expressions,
        scan,
        &plan.schema(),
    )?)))
}

fn name(leaf: &Expr) -> String {
    fmt_sql(leaf.as_ref()).to_string()
}

/// `expr` over a list of what only the scan can give cheaply: columns, and fields of them.
fn over_leaves(expr: Expr, leaves: &mut Vec<Expr>) -> Result<Expr> {
    let visit = |part: Expr| {
        if part.is::<Literal>() || !part.placement().should_push_to_leaves() {
            return Ok(Transformed::no(part));
        }
        if !leaves.contains(&part) {
            leaves.push(Arc::clone(&part));
        }
        let index = leaves.iter().take_while(|&leaf| leaf != &part).count();
        Ok(Transformed::new(
            Arc::new(Column::new(&name(&part), index)) as _,
            true,
            TreeNodeRecursion::Jump,
        ))
    };
    expr.transform_down(visit).data()
}

/// Gets an expression over the table's own columns into a source that already has a projection.
///
/// A source can only be given a projection of its projection, which it merges by replacing columns.
/// This has a column as its child, and turns into the expression when that is replaced. The
/// expression must be no column itself, or it would be replaced in turn.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Unprojected([Expr; 2]);

impl Unprojected {
    fn of(expr: Expr) -> Expr {
        Arc::new(Self([Arc::new(Column::new("", 0)), expr]))
    }

    fn is_in(projection: Option<&ProjectionExprs>) -> bool {
        projection
            .is_none_or(|projection| projection.iter().any(|projected| projected.expr.is::<Self>()))
    }
}

impl fmt::Display for Unprojected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0[1].fmt(f)
    }
}

impl PhysicalExpr for Unprojected {
    fn children(&self) -> Vec<&Expr> {
        vec![&self.0[0]]
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Expr>) -> Result<Expr> {
        Ok(Arc::clone(&self.0[1]))
    }

    fn evaluate(&self, _: &RecordBatch) -> Result<ColumnarValue> {
        internal_err!("{self} was not merged into its scan")
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0[1].fmt_sql(f)
    }
}
