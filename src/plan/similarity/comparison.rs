//! Reads a condition as a threshold on a measure, however it is spelled.

use bytefusion_kernels::search::{Metric, Report, Threshold};
use bytefusion_kernels::sketch::Measure;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Literal, NegativeExpr};

use super::sides::Expr;
use crate::functions::report_of;

/// Arithmetic with larger integers could overflow.
const MAX_CONSTANT: f64 = 1e6;

/// Far more than the rounding of one operation.
const SLACK: f64 = 1e-12;

pub(super) struct Comparison<'a> {
    /// Its first two arguments are the values.
    pub call: &'a ScalarFunctionExpr,
    pub function: &'static str,
    pub metric: Metric,
    pub threshold: Threshold,
    /// If not, the threshold lets a few more pairs pass than the condition.
    pub is_exact: bool,
}

/// `value <= limit` or `value >= limit`.
#[derive(Clone, Copy)]
struct Bound {
    limit: f64,
    is_upper: bool,
}

impl<'a> Comparison<'a> {
    pub fn of(condition: &'a Expr) -> Option<Self> {
        let comparison = condition.downcast_ref::<BinaryExpr>()?;
        let (mut value, operator, limit) = match number(comparison.right()) {
            Some(limit) => (comparison.left(), *comparison.op(), limit),
            None => (comparison.right(), comparison.op().swap()?, number(comparison.left())?),
        };
        let is_upper = match operator {
            Operator::Lt | Operator::LtEq => true,
            Operator::Gt | Operator::GtEq | Operator::Eq => false,
            _ => return None,
        };
        // An equality gives both bounds.
        let mut bounds = [is_upper, is_upper || operator == Operator::Eq]
            .map(|is_upper| Bound { limit, is_upper });
        let mut is_exact = operator != Operator::Eq;
        let (call, function, metric) = loop {
            if let Some(found) = measure(value) {
                break found;
            }
            // A count that is compared with a fraction has been cast.
            if let Some(cast) = value
                .downcast_ref::<CastExpr>()
                .filter(|cast| *cast.cast_type() == DataType::Float64)
            {
                value = cast.expr();
                continue;
            }
            (value, bounds) = match rounded(value) {
                Some((inner, step)) => {
                    (inner, bounds.map(|bound| bound.widened(step).before(1.0, 0.0)))
                }
                None => {
                    let (inner, factor, offset) = linear(value)?;
                    (inner, bounds.map(|bound| bound.before(factor, offset)))
                }
            };
            is_exact = false;
        };
        let bound = bounds[usize::from(bounds[1].is_upper == metric.is_distance())];
        let threshold =
            match (bound.is_upper, is_exact && matches!(operator, Operator::Lt | Operator::Gt)) {
                (true, true) => Threshold::Below(bound.limit),
                (true, false) => Threshold::AtMost(bound.limit),
                (false, true) => Threshold::Above(bound.limit),
                (false, false) => Threshold::AtLeast(bound.limit),
            };
        (!bound.limit.is_nan()).then_some(Self { call, function, metric, threshold, is_exact })
    }

    /// Whether it asks for similar pairs, which are few.
    pub fn wants_alike(&self) -> bool {
        self.threshold.wants_low_values() == self.metric.is_distance()
    }
}

impl Bound {
    fn widened(self, by: f64) -> Self {
        Self { limit: self.limit + if self.is_upper { by } else { -by }, ..self }
    }

    /// The bound on `x`, given this one on `factor * x + offset`.
    fn before(self, factor: f64, offset: f64) -> Self {
        let slack = SLACK * (self.limit.abs() + offset.abs() + f64::MIN_POSITIVE.sqrt());
        let Self { limit, .. } = self.widened(slack);
        Self { limit: (limit - offset) / factor, is_upper: self.is_upper == (factor > 0.0) }
    }
}

/// SQL orders NaN and the negative zero in a way of its own. No measure is large enough for the rounding
/// of an integer to matter.
fn number(expression: &Expr) -> Option<f64> {
    match *expression.downcast_ref::<Literal>()?.value() {
        ScalarValue::Float64(Some(number))
            if number < 0.0 || number.is_sign_positive() && !number.is_nan() =>
        {
            Some(number)
        }
        ScalarValue::Int64(Some(number)) => Some(number as f64),
        ScalarValue::Decimal128(Some(digits), _, scale) => {
            Some(digits as f64 / 10f64.powi(scale.into()))
        }
        _ => None,
    }
}

/// What an expression rounds, and by how much at most.
fn rounded(expression: &Expr) -> Option<(&Expr, f64)> {
    let (inner, digits) = match expression.downcast_ref::<CastExpr>() {
        Some(cast) => match *cast.cast_type() {
            DataType::Decimal128(_, scale) => (cast.expr(), scale.into()),
            _ => return None,
        },
        None => match expression
            .downcast_ref::<ScalarFunctionExpr>()
            .filter(|call| call.name() == "round")?
            .args()
        {
            [inner] => (inner, 0),
            [inner, digits] => (
                inner,
                i32::try_from(
                    digits.downcast_ref::<Literal>()?.value().cast_to(&DataType::Int32).ok()?,
                )
                .ok()?,
            ),
            _ => return None,
        },
    };
    (0..=30).contains(&digits).then(|| (inner, 0.5 * 10f64.powi(-digits)))
}

/// An expression as `factor * inner + offset`.
fn linear(expression: &Expr) -> Option<(&Expr, f64, f64)> {
    if let Some(negative) = expression.downcast_ref::<NegativeExpr>() {
        return Some((negative.arg(), -1.0, 0.0));
    }
    let binary = expression.downcast_ref::<BinaryExpr>()?;
    let is_first = number(binary.right()).is_none();
    let (constant, inner) =
        if is_first { (binary.left(), binary.right()) } else { (binary.right(), binary.left()) };
    // Arithmetic on decimals rounds more.
    let of = constant.downcast_ref::<Literal>()?.value().data_type();
    let is_float = (of.is_floating() || of.is_integer()).then(|| of.is_floating())?;
    let constant = number(constant).filter(|constant| constant.abs() <= MAX_CONSTANT)?;
    let (factor, offset) = match binary.op() {
        Operator::Plus => (1.0, constant),
        Operator::Minus if is_first => (-1.0, constant),
        Operator::Minus => (1.0, -constant),
        Operator::Multiply => (constant, 0.0),
        Operator::Divide if is_float && !is_first => (1.0 / constant, 0.0),
        _ => return None,
    };
    (1.0 / MAX_CONSTANT..=MAX_CONSTANT).contains(&factor.abs()).then_some((inner, factor, offset))
}

/// A call of a measure, or a field of `sketch_compare` that is one.
fn measure(expression: &Expr) -> Option<(&ScalarFunctionExpr, &'static str, Metric)> {
    let call = expression.downcast_ref::<ScalarFunctionExpr>()?;
    if let Some((function, Report::Metric(metric))) = report_of(call) {
        return Some((call, function, metric));
    }
    let ("get_field", [whole, field]) = (call.name(), call.args()) else { return None };
    let whole = whole.downcast_ref::<ScalarFunctionExpr>()?;
    let (function, Report::Comparison { .. }) = report_of(whole)? else { return None };
    let measure = match field.downcast_ref::<Literal>()?.value().try_as_str()?? {
        "jaccard" => Measure::Jaccard,
        "containment_ab" => Measure::Containment,
        "containment_ba" => Measure::ReverseContainment,
        "ani" => Measure::Ani { min_equal: 0 },
        "wkid" => Measure::Wkid,
        "equal" => Measure::Equal,
        _ => return None,
    };
    Some((whole, function, Metric::Sketch(measure)))
}
