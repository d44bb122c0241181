use std::sync::Arc;

use bytefusion_kernels::{self as kernels, Executor};
use datafusion::arrow::array::{new_empty_array, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Column, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::arguments::{Arguments, Constants, bytes_in, constant, first_column};
use super::definition::{Declared, Definition, Parameter, Plan, types_of};
use super::properties::Properties;
use crate::session::SessionOptions;

/// DataFusion makes a repeated expression a column of this name, even a parameter such as `$1`. One
/// that reads the table's columns has been refused by then.
const REPEATED_PREFIX: &str = "__common_expr";

/// A scalar function.
pub(crate) struct Scalar {
    pub definition: Definition,
    pub properties: Properties,
    pub plan: Plan,
    pub run: fn(&mut Executor, &Arguments) -> kernels::Result<kernels::pipeline::Column>,
}

impl Scalar {
    pub fn udf(&'static self) -> ScalarUDF {
        ScalarUDF::new_from_impl(Declared::new(self))
    }

    pub fn of(function: &ScalarUDF) -> Option<&'static Self> {
        function.inner().downcast_ref::<Declared<Self>>().map(|declared| declared.function)
    }

    pub fn is(&self, function: &ScalarUDF) -> bool {
        Self::of(function).is_some_and(|function| std::ptr::eq(function, self))
    }

    /// The name of a parameter that needs a constant, given whether each argument after the first
    /// varies.
    fn varying_constant(&self, varies: impl Iterator<Item = bool>) -> Option<&str> {
        let mut pairs = self.definition.parameters[1..].iter().zip(varies);
        pairs
            .find(|(parameter, varies)| parameter.takes.is_constant() && *varies)
            .map(|(parameter, _)| parameter.name)
    }

    /// The one way that it runs, alone or in a pipeline. `first` has at least a row.
    pub fn call(
        &'static self,
        executor: &mut Executor,
        first: &kernels::pipeline::Column,
        values: &[ColumnarValue],
        result_type: &DataType,
    ) -> kernels::Result<kernels::pipeline::Column> {
        if self
            .varying_constant(values[1..].iter().map(|value| constant(value).is_none()))
            .is_some()
        {
            return self.call(executor, first, &self.with_constants(values)?, result_type);
        }
        if values.iter().filter_map(constant).any(ScalarValue::is_null) {
            return Ok(new_null_array(result_type, first.rows()).into());
        }
        (self.run)(executor, &Arguments::new(&self.definition, first, values))
    }

    /// Calls it by itself, for one batch.
    fn invoke(
        &'static self,
        session: &SessionOptions,
        values: &[ColumnarValue],
        rows: usize,
        result_type: &DataType,
    ) -> Result<ColumnarValue> {
        let all_constant = values.iter().all(|value| constant(value).is_some());
        let rows = if all_constant { 1 } else { rows };
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(result_type)));
        }
        let result = session.call(self.definition.name, bytes_in(values), |executor| {
            self.call(executor, &first_column(&values[0], rows)?, values, result_type)?
                .array()
                .cloned()
        })?;
        match all_constant {
            true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(result)),
        }
    }

    /// Undoes the optimizer's putting a column in place of a constant that it equals, or that is
    /// repeated. There is at least one row.
    fn with_constants(&self, values: &[ColumnarValue]) -> kernels::Result<Vec<ColumnarValue>> {
        let restored = |(parameter, value): (&Parameter, &ColumnarValue)| match value {
            ColumnarValue::Array(column) if parameter.takes.is_constant() => {
                let others = column.len() - 1;
                let first = ScalarValue::try_from_array(column, 0).ok();
                let constant =
                    first.filter(|_| *column.slice(0, others) == *column.slice(1, others));
                let varies =
                    || kernels::Error::Argument(format!("{} must be a constant", parameter.name));
                constant.map(ColumnarValue::Scalar).ok_or_else(varies)
            }
            _ => Ok(value.clone()),
        };
        self.definition.parameters.iter().zip(values).map(restored).collect()
    }

    /// The constants of `call`, if it calls this function with a literal that is not NULL for each.
    pub fn constants_of<'a>(&'static self, call: &'a ScalarFunctionExpr) -> Option<Constants<'a>> {
        if !self.is(call.fun()) {
            return None;
        }
        let value = |(parameter, argument): (&Parameter, &'a Arc<dyn PhysicalExpr>)| {
            if !parameter.takes.is_constant() {
                return Some(None);
            }
            let value = argument.downcast_ref::<Literal>()?.value();
            (!value.is_null()).then_some(Some(value))
        };
        let definition = &self.definition;
        let values =
            definition.parameters.iter().zip(call.args()).map(value).collect::<Option<_>>()?;
        Some(Constants { definition, values })
    }
}

impl AsRef<Definition> for Scalar {
    fn as_ref(&self) -> &Definition {
        &self.definition
    }
}

impl Declared<Scalar> {
    fn plan(&self, types: &[DataType], values: Vec<Option<&ScalarValue>>) -> Result<DataType> {
        self.definition().result_type(self.function.plan, types, values)
    }
}

impl ScalarUDFImpl for Declared<Scalar> {
    fn name(&self) -> &str {
        self.definition().name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.plan(types, Vec::new())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let data_type = self.plan(&types_of(args.arg_fields), args.scalar_arguments.to_vec())?;
        Ok(Arc::new(Field::new(self.name(), data_type, true)))
    }

    /// This is the only planning step that can tell a column from a constant yet to be folded.
    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let is_data = |column: &&Column| !column.name().starts_with(REPEATED_PREFIX);
        let varies = |arg: &Expr| arg.column_refs().iter().any(is_data) || arg.is_volatile();
        let varies = args.iter().skip(1).map(varies);
        match self.function.varying_constant(varies) {
            Some(parameter) => plan_err!("{}: {parameter} must be a constant", self.name()),
            None => Ok(ExprSimplifyResult::Original(args)),
        }
    }

    /// DataFusion can order by a comparison only if the bounds of both sides have their type.
    fn evaluate_bounds(&self, arguments: &[&Interval]) -> Result<Interval> {
        let types: Vec<_> = arguments.iter().map(|bounds| bounds.data_type()).collect();
        Interval::make_unbounded(&self.return_type(&types).unwrap_or(DataType::Null))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let session = SessionOptions::of(&args.config_options)?;
        self.function.invoke(&session, &args.args, args.number_rows, args.return_field.data_type())
    }
}
