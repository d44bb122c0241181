use std::sync::Arc;
use std::thread::available_parallelism;

use bytefusion_kernels::search::{Host, Threads};
use bytefusion_kernels::{self as kernels, Device, Executor};
use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{
    PartitionEvaluatorArgs, WindowFunctionSimplification, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{
    Documentation, Expr, PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::PhysicalExpr;

use super::arguments::Constants;
use super::definition::{Declared, Definition, Plan, types_of};
use crate::Settings;
use crate::session::SessionOptions;

/// A row is about as much work as a call on this many bytes.
const BYTES_PER_ROW: usize = 4096;

type Run = fn(&mut Executor, &dyn Array, &Constants, &Arc<dyn Host>) -> kernels::Result<ArrayRef>;

/// A window function that gives Int64 from a whole partition of its first argument. The others are
/// constants.
pub(crate) struct Window {
    pub definition: Definition,
    pub plan: Plan,
    pub run: Run,
}

impl Window {
    pub fn udf(&'static self) -> WindowUDF {
        WindowUDF::new_from_impl(Declared::new(self))
    }

    pub fn of(function: &WindowUDF) -> Option<&'static Self> {
        function.inner().downcast_ref::<Declared<Self>>().map(|declared| declared.function)
    }

    pub fn call(&'static self, arguments: &[Arc<dyn PhysicalExpr>]) -> Result<WindowCall> {
        Ok(WindowCall { function: self, constants: self.definition.constants_of(arguments)? })
    }
}

impl AsRef<Definition> for Window {
    fn as_ref(&self) -> &Definition {
        &self.definition
    }
}

/// One with its constants.
pub(crate) struct WindowCall {
    function: &'static Window,
    constants: Vec<Option<ScalarValue>>,
}

impl WindowCall {
    pub fn run(
        &self,
        session: &SessionOptions,
        values: &ArrayRef,
        host: &Arc<dyn Host>,
    ) -> Result<ArrayRef> {
        if self.constants.iter().flatten().any(ScalarValue::is_null) {
            return Ok(new_null_array(&DataType::Int64, values.len()));
        }
        let Window { definition, run, .. } = self.function;
        let constants =
            Constants { definition, values: self.constants.iter().map(Option::as_ref).collect() };
        session.call(definition.name, values.len() * BYTES_PER_ROW, |executor| {
            run(executor, values, &constants, host)
        })
    }
}

impl std::fmt::Debug for WindowCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.function.definition.name)
    }
}

/// This runs only without the optimizer rules, and then knows no session.
impl PartitionEvaluator for WindowCall {
    fn evaluate_all(&mut self, values: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let session = SessionOptions::new(Settings::default().with_device(Device::Cpu));
        self.run(
            &session,
            &values[0],
            &(Arc::new(Threads(available_parallelism().map_or(1, usize::from))) as _),
        )
    }
}

impl WindowUDFImpl for Declared<Window> {
    fn name(&self) -> &str {
        self.definition().name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        let result = self.definition().result_type(
            self.function.plan,
            &types_of(args.input_fields()),
            Vec::new(),
        )?;
        Ok(Arc::new(Field::new(args.name(), result, true)))
    }

    /// It only checks the constants, which nothing else sees while a query is planned.
    fn simplify(&self) -> Option<WindowFunctionSimplification> {
        let Window { definition, plan, .. } = self.function;
        Some(Box::new(move |call, context| {
            let arguments = &call.params.args;
            let types: Result<Vec<_>> =
                arguments.iter().map(|argument| context.get_data_type(argument)).collect();
            definition.result_type(
                *plan,
                &types?,
                arguments.iter().map(Expr::as_literal).collect(),
            )?;
            Ok(call.into())
        }))
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.function.call(args.input_exprs())?))
    }
}
