//! Any of our functions as a step of a pipeline.

use std::hash::{Hash, Hasher};
use std::{fmt, ptr};

use bytefusion_kernels::pipeline::Column;
use bytefusion_kernels::{Executor, Result};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{AggregateUDF, ColumnarValue, ScalarUDF};

use super::adapter::{
    Arguments, Definition, Partial, Properties, Runs, Scalar, Takes, first_column,
};

#[derive(Clone, Copy)]
pub(crate) enum Function {
    Scalar(&'static Scalar),
    /// Most of an aggregate's work. Its arguments are followed by the keys of its groups.
    Partial {
        aggregate: &'static dyn Partial,
        first_key: usize,
    },
}

impl Function {
    pub fn of_scalar(function: &ScalarUDF) -> Option<Self> {
        Scalar::of(function).map(Self::Scalar)
    }

    /// The function that can stand for the first of an aggregate's `arguments`, and its result's type
    /// when that argument has the type `values`.
    pub fn of_aggregate(
        function: &AggregateUDF,
        arguments: usize,
        values: DataType,
    ) -> Option<(Self, DataType)> {
        let aggregate = super::aggregate_definitions().find_map(|ours| ours.partial(function))?;
        Some((Self::Partial { aggregate, first_key: arguments }, aggregate.result_type(values)))
    }

    fn definition(self) -> &'static Definition {
        match self {
            Self::Scalar(scalar) => scalar.as_ref(),
            Self::Partial { aggregate, .. } => aggregate.as_ref(),
        }
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    pub fn properties(self) -> Properties {
        match self {
            Self::Scalar(scalar) => scalar.properties,
            Self::Partial { .. } => Properties::SMALL,
        }
    }

    /// Whether it has a kernel that reads the first argument and no other column.
    pub fn has_unary_kernel(self) -> bool {
        let Definition { runs, parameters, .. } = self.definition();
        matches!(runs, Runs::OnEitherDevice)
            && !parameters[1..].iter().any(|parameter| matches!(parameter.takes, Takes::Bytes))
    }

    /// A constant first argument as a column.
    pub fn constant_subject(
        self,
        value: &ColumnarValue,
        rows: usize,
    ) -> datafusion::error::Result<Column> {
        match self {
            Self::Scalar(_) => first_column(value, rows)
                .map_err(|error| crate::session::execution_error(self.name(), error)),
            // It may pass the values on, in their own type.
            Self::Partial { .. } => value.to_array(rows).map(Column::from),
        }
    }

    /// `subject` is the first argument. In `values` that is a constant, or else any array.
    pub fn call(
        self,
        executor: &mut Executor,
        subject: &Column,
        values: &[ColumnarValue],
        result: &DataType,
    ) -> Result<Column> {
        match self {
            Self::Scalar(scalar) => scalar.call(executor, subject, values, result),
            Self::Partial { aggregate, first_key } => {
                let arguments = Arguments::new(self.definition(), subject, values);
                aggregate.run(executor, &arguments, first_key).map(Column::from)
            }
        }
    }

    fn identity(self) -> (*const Definition, usize) {
        let first_key = if let Self::Partial { first_key, .. } = self { first_key } else { 0 };
        (ptr::from_ref(self.definition()), first_key)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
