//! Casts FixedSizeBinary to Binary where a `CASE` or a `UNION` mixes it with other bytes. DataFusion
//! finds a common type for every other mix.

use std::sync::Arc;

use bytefusion_kernels::is_bytes;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, Union, cast};
use datafusion::optimizer::AnalyzerRule;

/// It runs before DataFusion's own rules.
#[derive(Debug)]
pub(super) struct FixedSizes;

impl AnalyzerRule for FixedSizes {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mend = |node| match node {
            LogicalPlan::Union(union) => in_union(union),
            _ => in_cases(node),
        };
        plan.transform_up_with_subqueries(mend).data()
    }

    fn name(&self) -> &str {
        "bytefusion_fixed_sizes"
    }
}

/// Whether a branch of the type `own` needs the cast, among branches of the types `all`.
fn needs_cast<'a>(own: &DataType, mut all: impl Iterator<Item = &'a DataType>) -> bool {
    let values = if let DataType::Dictionary(_, values) = own { values } else { own };
    matches!(values, DataType::FixedSizeBinary(_))
        && all.any(|other| other != own && !other.is_null() && is_bytes(other))
}

fn in_cases(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    node.map_expressions(|expression| {
        if !expression.exists(|part| Ok(matches!(part, Expr::Case(_))))? {
            return Ok(Transformed::no(expression));
        }
        let name = names.save(&expression);
        let mended = expression.transform_up(|part| Ok(in_case(part, &schema)))?;
        Ok(mended.update_data(|expression| name.restore(expression)))
    })
}

fn in_case(expression: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let Expr::Case(mut case) = expression else { return Transformed::no(expression) };
    let thens = case.when_then_expr.iter_mut().map(|(_, then)| then);
    let branches: Vec<_> = thens.chain(&mut case.else_expr).collect();
    // What is wrong with a branch is for DataFusion to say.
    let types: Vec<_> =
        branches.iter().map(|branch| branch.get_type(schema).unwrap_or(DataType::Null)).collect();
    let mut is_changed = false;
    for (branch, own) in branches.into_iter().zip(&types) {
        if needs_cast(own, types.iter()) {
            (**branch, is_changed) = (cast(std::mem::take(branch), DataType::Binary), true);
        }
    }
    Transformed::new_transformed(Expr::Case(case), is_changed)
}

fn in_union(mut union: Union) -> Result<Transformed<LogicalPlan>> {
    let schemas: Vec<_> = union.inputs.iter().map(|input| Arc::clone(input.schema())).collect();
    let mut is_changed = false;
    for (input, schema) in union.inputs.iter_mut().zip(&schemas) {
        let mut columns: Vec<_> = schema.columns().into_iter().map(Expr::Column).collect();
        for (index, (table, field)) in schema.iter().enumerate() {
            let all = schemas.iter().filter_map(|schema| schema.fields().get(index));
            if needs_cast(field.data_type(), all.map(|field| field.data_type())) {
                columns[index] = cast(columns[index].clone(), DataType::Binary)
                    .alias_qualified(table.cloned(), field.name());
            }
        }
        if columns.iter().any(|column| column.try_as_col().is_none()) {
            let projection = Projection::try_new(columns, Arc::clone(input))?;
            (*input, is_changed) = (Arc::new(LogicalPlan::Projection(projection)), true);
        }
    }
    Ok(Transformed::new_transformed(LogicalPlan::Union(union), is_changed))
}
