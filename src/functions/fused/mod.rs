//! Several calls on one column as a single function, which the fusion rule puts into plans.
//!
//! Any function can be part of one. `roles` lists the few things that are known about some.

mod evaluate;
#[cfg(feature = "parquet")]
mod paged;
mod program;
mod roles;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExprRef as Expr, ScalarFunctionExpr};

#[cfg(feature = "parquet")]
pub(crate) use paged::PagedCall;
pub(crate) use program::ProgramBuilder;
pub(crate) use roles::{Function, is_fusible_aggregate, is_small, only_shrinks};

use super::adapter::Scalar;
use program::Program;

/// A call of one of our functions in a physical plan. Its first argument is its *subject*.
#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub function: Function,
    pub arguments: Vec<Expr>,
    pub result: DataType,
}

impl Call {
    pub fn of(expr: &Expr) -> Option<Self> {
        let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
        let function = match Scalar::of(call.fun()) {
            Some(scalar) => Function::Scalar(scalar),
            None => call.fun().inner().downcast_ref::<Program>()?.as_partial()?,
        };
        Some(Self { function, arguments: call.args().to_vec(), result: call.return_type().clone() })
    }

    /// A call that can stand for the first of an aggregate's `arguments`, whose type is `values`, and
    /// does most of its work. Rows with equal `keys` must be aggregated together.
    pub fn partial(
        aggregate: &AggregateFunctionExpr,
        values: DataType,
        mut arguments: Vec<Expr>,
        keys: impl IntoIterator<Item = Expr>,
        config: &Arc<ConfigOptions>,
    ) -> Option<Expr> {
        let fusible = roles::aggregate(aggregate.fun()).filter(|_| !aggregate.is_distinct())?;
        let is_given = |constant: &Expr| {
            constant.downcast_ref::<Literal>().is_some_and(|constant| !constant.value().is_null())
        };
        if !arguments[1..].iter().all(is_given) {
            return None;
        }
        let function = Function::Partial { aggregate: fusible, first_key: arguments.len() };
        arguments.extend(keys);
        let mut program = ProgramBuilder::new(Arc::clone(&arguments[0]));
        let step = program
            .push(&Self { function, arguments, result: fusible.partial.result_type(values) }, None);
        Some(program.finish(vec![step], 1, config))
    }

    /// Whether it cannot fail, and costs so little that it may run on rows that a filter drops.
    pub fn is_small(&self) -> bool {
        self.function.is_small()
            && self.arguments[1..].iter().all(|argument| argument.is::<Literal>())
    }
}
