//! Takes a join's filter apart into a thresholded measure of the two sides, and the rest.

use std::sync::Arc;

use bytefusion_kernels::sketch::{self, Measure};
use bytefusion_kernels::{self as kernels, Executor, Matches, Threshold, bits};
use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{
    PhysicalExpr, ScalarFunctionExpr, conjunction_opt, split_conjunction,
};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::JoinFilter;

use crate::functions::{HAMMING, measure_of};

type Expr = Arc<dyn PhysicalExpr>;

/// A function of two values that has an all-pairs kernel. A new one needs a variant and these four
/// methods.
#[derive(Debug, Clone, Copy)]
enum Metric {
    Sketch(Measure),
    Hamming,
}

impl Metric {
    /// The function that is called and its metric. The first two arguments are the values.
    fn of(call: &ScalarFunctionExpr) -> Option<(&'static str, Self)> {
        if HAMMING.is(call.fun()) {
            return Some((HAMMING.definition.name, Self::Hamming));
        }
        measure_of(call).map(|(function, measure)| (function, Self::Sketch(measure)))
    }

    /// Whether similar values have a low measure.
    fn is_distance(self) -> bool {
        matches!(self, Self::Hamming)
    }

    fn swapped(self) -> Self {
        match self {
            Self::Sketch(measure) => Self::Sketch(measure.swapped()),
            Self::Hamming => self,
        }
    }

    fn join(
        self,
        executor: &mut Executor,
        [left, right]: [&dyn Array; 2],
        threshold: Threshold,
    ) -> kernels::Result<Matches> {
        match self {
            Self::Sketch(measure) => sketch::join(executor, left, right, measure, threshold),
            Self::Hamming => bits::join(executor, left, right, threshold),
        }
    }
}

#[derive(Debug)]
pub(super) struct Condition {
    metric: Metric,
    threshold: Threshold,
    /// The name of the metric's function.
    pub function: &'static str,
    /// The values, each over the columns of its own side.
    pub left: Expr,
    pub right: Expr,
    /// The comparison, over the filter's columns.
    pub comparison: Expr,
    /// What a match must pass as well.
    pub rest: Option<JoinFilter>,
}

impl Condition {
    /// Of several comparisons, it takes one that asks for similar pairs, since those are few.
    pub fn find(filter: &JoinFilter) -> Result<Option<Self>> {
        let conjuncts = split_conjunction(filter.expression());
        let candidates = conjuncts.iter().enumerate().filter_map(|(index, conjunct)| {
            let (condition, is_exact) = Self::of(conjunct, filter)?;
            Some((index, condition, is_exact))
        });
        let wants_unlike = |condition: &Self| {
            matches!(condition.threshold, Threshold::Below(_) | Threshold::AtMost(_))
                != condition.metric.is_distance()
        };
        let Some((index, condition, is_exact)) =
            candidates.min_by_key(|(_, found, _)| wants_unlike(found))
        else {
            return Ok(None);
        };
        let others = conjuncts.iter().enumerate().filter(|&(other, _)| other != index || !is_exact);
        let rest = conjunction_opt(others.map(|(_, &conjunct)| Arc::clone(conjunct)));
        Ok(Some(Self { rest: rest.map(|rest| narrowed(rest, filter)).transpose()?, ..condition }))
    }

    pub fn join(
        &self,
        executor: &mut Executor,
        left: &dyn Array,
        right: &dyn Array,
    ) -> kernels::Result<Matches> {
        self.metric.join(executor, [left, right], self.threshold)
    }

    /// The condition in one conjunct, and whether it is all that the conjunct says.
    fn of(conjunct: &Expr, filter: &JoinFilter) -> Option<(Self, bool)> {
        let comparison = conjunct.downcast_ref::<BinaryExpr>()?;
        let (call, operator, bound) = match comparison.right().downcast_ref::<Literal>() {
            Some(bound) => (comparison.left(), *comparison.op(), bound),
            None => {
                (comparison.right(), comparison.op().swap()?, comparison.left().downcast_ref()?)
            }
        };
        // SQL orders NaN and the negative zero in a way of its own.
        let bound = match *bound.value() {
            ScalarValue::Float64(Some(bound))
                if bound < 0.0 || bound.total_cmp(&0.0).is_ge() && !bound.is_nan() =>
            {
                bound
            }
            // No measure is large enough for the rounding to matter.
            ScalarValue::Int64(Some(bound)) => bound as f64,
            _ => return None,
        };
        // A count that is compared with a fraction has been cast.
        let call = match call.downcast_ref::<CastExpr>() {
            Some(cast) if *cast.cast_type() == DataType::Float64 => cast.expr(),
            _ => call,
        };
        let call = call.downcast_ref::<ScalarFunctionExpr>()?;
        let (function, metric) = Metric::of(call)?;
        let threshold = match operator {
            Operator::Eq if metric.is_distance() => Threshold::AtMost(bound),
            Operator::Gt => Threshold::Above(bound),
            Operator::GtEq | Operator::Eq => Threshold::AtLeast(bound),
            Operator::Lt => Threshold::Below(bound),
            Operator::LtEq => Threshold::AtMost(bound),
            _ => return None,
        };

        let (metric, left, right) =
            match (one_sided(&call.args()[0], filter)?, one_sided(&call.args()[1], filter)?) {
                ((JoinSide::Left, left), (JoinSide::Right, right)) => (metric, left, right),
                ((JoinSide::Right, right), (JoinSide::Left, left)) => {
                    (metric.swapped(), left, right)
                }
                _ => return None,
            };
        let comparison = Arc::clone(conjunct);
        Some((
            Self { metric, threshold, function, left, right, comparison, rest: None },
            operator != Operator::Eq,
        ))
    }
}

/// The side that all columns of `value` are from, and `value` over that side's columns.
fn one_sided(value: &Expr, filter: &JoinFilter) -> Option<(JoinSide, Expr)> {
    let source = |column: &Column| &filter.column_indices()[column.index()];
    let columns = collect_columns(value);
    let side = source(columns.iter().next()?).side;
    if is_volatile(value) || columns.iter().any(|column| source(column).side != side) {
        return None;
    }
    Some((side, renumbered(Arc::clone(value), |column| source(column).index).ok()?))
}

/// `expression` as a filter with only the columns that it reads, so that no others are gathered.
fn narrowed(expression: Expr, filter: &JoinFilter) -> Result<JoinFilter> {
    let mut used: Vec<_> = collect_columns(&expression).iter().map(Column::index).collect();
    used.sort_unstable();
    used.dedup();
    let expression =
        renumbered(expression, |column| used.partition_point(|&index| index < column.index()))?;
    let sources = used.iter().map(|&index| filter.column_indices()[index].clone()).collect();
    Ok(JoinFilter::new(expression, sources, Arc::new(filter.schema().project(&used)?)))
}

fn renumbered(expression: Expr, place: impl Fn(&Column) -> usize) -> Result<Expr> {
    let renumber = |node: Expr| {
        Ok(match node.downcast_ref::<Column>() {
            Some(column) => {
                Transformed::yes(Arc::new(Column::new(column.name(), place(column))) as _)
            }
            None => Transformed::no(node),
        })
    };
    expression.transform_up(renumber).data()
}
