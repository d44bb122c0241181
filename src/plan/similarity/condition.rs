//! Takes a join's condition apart into a thresholded measure of the two sides, keys, and the rest.

use std::sync::Arc;

use bytefusion_kernels::search::{Criterion, Method, Report};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::JoinSide;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{ScalarFunctionExpr, conjunction_opt, split_conjunction};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use super::comparison::Comparison;
use super::keys::Keys;
use super::sides::{Expr, Sides, with_inputs};
use crate::functions::report_of;

/// Where a column of a match comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Source {
    Column(JoinSide, usize),
    /// Whether the row has a match.
    Mark,
    /// Of the left and the right value, in that order.
    Report(Report),
}

/// The columns of a batch of matches.
#[derive(Debug, Clone)]
pub(super) struct Layout {
    pub schema: SchemaRef,
    pub sources: Vec<Source>,
}

#[derive(Debug)]
pub(super) struct Condition {
    /// Of a left and a right value, in that order.
    criterion: Criterion,
    /// The name of the metric's function.
    pub function: &'static str,
    pub values: Sides<Expr>,
    pub keys: Keys,
    /// The comparison and the rest, as the query has them.
    pub spelled: (Expr, Option<Expr>),
    /// What a match must pass as well.
    pub rest: Option<(Expr, Layout)>,
}

impl Condition {
    /// Of several comparisons, it takes one that asks for similar pairs. `keys` has the equalities.
    pub fn find(filter: &JoinFilter, keys: Keys) -> Result<Option<Self>> {
        let (mut conjuncts, columns) =
            (split_conjunction(filter.expression()), filter.column_indices());
        let candidates = conjuncts.iter().enumerate().filter_map(|(index, conjunct)| {
            let found = Comparison::of(conjunct)?;
            Some((index, Sides::of(&found.call.args()[0], &found.call.args()[1], columns)?, found))
        });
        let Some((index, (values, is_swapped), found)) =
            candidates.min_by_key(|(.., found)| !found.wants_alike())
        else {
            return Ok(None);
        };
        let comparison =
            Arc::clone(if found.is_exact { conjuncts.remove(index) } else { conjuncts[index] });
        let metric = if is_swapped { found.metric.swapped() } else { found.metric };
        let mut condition = Self {
            criterion: Criterion { metric, threshold: found.threshold, method: Method::Cheapest },
            function: found.function,
            values,
            keys: keys.with_order(&conjuncts, filter),
            spelled: (comparison, conjunction_opt(conjuncts.into_iter().cloned())),
            rest: None,
        };
        condition.rest = condition
            .spelled
            .1
            .as_ref()
            .map(|rest| condition.narrowed(rest, filter))
            .transpose()?;
        Ok(Some(condition))
    }

    /// For queries from the side that is not `held`.
    pub fn criterion(&self, held: JoinSide) -> Criterion {
        let Criterion { metric, .. } = self.criterion;
        Criterion {
            metric: if held == JoinSide::Left { metric.swapped() } else { metric },
            ..self.criterion
        }
    }

    /// Where a match has the value of an expression over these columns, if it needs no computing.
    pub fn source_of(&self, expression: &Expr, columns: &[ColumnIndex]) -> Option<Source> {
        if let Some(column) = expression.downcast_ref::<Column>() {
            return Some(Source::of(&columns[column.index()]));
        }
        let call = expression.downcast_ref::<ScalarFunctionExpr>()?;
        let (_, report) = report_of(call)?;
        let (values, is_swapped) = Sides::of(&call.args()[0], &call.args()[1], columns)?;
        let is_distance = matches!(report, Report::Metric(metric) if metric.is_distance());
        let is_known =
            values.are(&self.values) && is_distance == self.criterion.metric.is_distance();
        is_known.then(|| Source::Report(if is_swapped { report.swapped() } else { report }))
    }

    /// `expression` over only what it reads, so that nothing else is gathered.
    fn narrowed(&self, expression: &Expr, filter: &JoinFilter) -> Result<(Expr, Layout)> {
        let (mut sources, mut fields) = (Vec::new(), Vec::new());
        let expression = with_inputs(expression, |part| {
            let source = self.source_of(part, filter.column_indices())?;
            if !sources.contains(&source) {
                fields.push(Field::new("", part.data_type(filter.schema()).ok()?, true));
                sources.push(source);
            }
            sources.iter().position(|&known| known == source).map(|place| Column::new("", place))
        })?;
        Ok((expression, Layout { schema: Arc::new(Schema::new(fields)), sources }))
    }
}

impl Source {
    pub fn of(column: &ColumnIndex) -> Self {
        match column.side {
            JoinSide::None => Self::Mark,
            side => Self::Column(side, column.index),
        }
    }
}
