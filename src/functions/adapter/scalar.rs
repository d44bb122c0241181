use std::sync::Arc;

use bytefusion_kernels::{self as kernels, Executor};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::arguments::{Arguments, Constants};
use super::definition::{Declared, Definition, Parameter, Plan, types_of};
use crate::session::SessionOptions;

/// A scalar function.
pub(crate) struct Scalar {
    pub definition: Definition,
    pub plan: Plan,
    pub run: fn(&mut Executor, &Arguments) -> kernels::Result<ArrayRef>,
}

impl Scalar {
    pub fn udf(&'static self) -> ScalarUDF {
        ScalarUDF::new_from_impl(Declared::new(self))
    }

    pub fn is(&self, function: &ScalarUDF) -> bool {
        let declared = function.inner().downcast_ref::<Declared<Self>>();
        declared.is_some_and(|declared| std::ptr::eq(declared.function, self))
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

    /// The name of a parameter that needs a constant, where `varies` holds for its argument.
    fn varying_constant<T>(&self, arguments: &[T], varies: impl Fn(&T) -> bool) -> Option<&str> {
        let mut pairs = self.definition().parameters.iter().zip(arguments);
        let (parameter, _) = pairs
            .find(|(parameter, argument)| parameter.takes.is_constant() && varies(argument))?;
        Some(parameter.name)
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
        match self.varying_constant(&args, |arg| arg.any_column_refs() || arg.is_volatile()) {
            Some(parameter) => plan_err!("{}: {parameter} must be a constant", self.name()),
            None => Ok(ExprSimplifyResult::Original(args)),
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_array = |arg: &ColumnarValue| matches!(arg, ColumnarValue::Array(_));
        if let Some(parameter) = self.varying_constant(&args.args, is_array) {
            return exec_err!("{}: {parameter} must be a constant", self.name());
        }
        let constants: Vec<_> = (args.args.iter())
            .map(|arg| match arg {
                ColumnarValue::Scalar(value) => Some(value),
                ColumnarValue::Array(_) => None,
            })
            .collect();
        let result_type = args.return_field.data_type();
        if constants.iter().flatten().any(|value| value.is_null()) {
            return ScalarValue::try_new_null(result_type).map(ColumnarValue::Scalar);
        }

        let all_constant = constants.iter().all(Option::is_some);
        let definition = self.definition();
        let arguments = Arguments {
            constants: Constants { definition, values: constants },
            values: &args.args,
            rows: if all_constant { 1 } else { args.number_rows },
            result_type,
        };
        let result = SessionOptions::of(&args.config_options)?
            .call(definition.name, |executor| (self.function.run)(executor, &arguments))?;
        match all_constant {
            true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(result)),
        }
    }
}
