//! The fused function as DataFusion sees it.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::{PhysicalExprRef as Expr, ScalarFunctionExpr};

use super::{Call, Function};
use crate::session::SessionOptions;

/// A tree of calls on the function's first argument. It gives the result of one of them, or a
/// struct of several.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Program {
    pub name: String,
    /// Each after its subject, and otherwise in the order of the plan that they came from.
    pub steps: Vec<Step>,
    pub outputs: Vec<usize>,
    /// How many threads may share a large batch.
    pub threads: usize,
    pub result: DataType,
    signature: Signature,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub function: Function,
    /// The step whose result it reads, or else it reads the first argument.
    pub subject: Option<usize>,
    /// Where its other arguments are among those of the program.
    pub arguments: Range<usize>,
    pub result: DataType,
}

pub(crate) struct ProgramBuilder {
    steps: Vec<Step>,
    arguments: Vec<Expr>,
}

impl ProgramBuilder {
    pub fn new(subject: Expr) -> Self {
        Self { steps: Vec::new(), arguments: vec![subject] }
    }

    /// Adds a step, and returns its number. `subject` replaces the call's first argument.
    pub fn push(&mut self, call: &Call, subject: Option<usize>) -> usize {
        let first = self.arguments.len();
        self.arguments.extend_from_slice(&call.arguments[1..]);
        let (arguments, result) = (first..self.arguments.len(), call.result.clone());
        self.steps.push(Step { function: call.function, subject, arguments, result });
        self.steps.len() - 1
    }

    /// The fields of a finished program with several outputs.
    pub fn fields(program: &Expr) -> Fields {
        match program.downcast_ref().map(ScalarFunctionExpr::return_type) {
            Some(DataType::Struct(fields)) => fields.clone(),
            _ => Fields::empty(),
        }
    }

    /// Of several `outputs`, each is a field of the result, named by its place from `1` on.
    pub fn finish(self, outputs: Vec<usize>, threads: usize, config: &Arc<ConfigOptions>) -> Expr {
        let Self { steps, arguments } = self;
        let field = |(place, &step): (usize, &usize)| {
            Field::new((place + 1).to_string(), steps[step].result.clone(), true)
        };
        let result = match outputs[..] {
            [only] => steps[only].result.clone(),
            _ => DataType::Struct(outputs.iter().enumerate().map(field).collect()),
        };
        let name = match threads {
            1 => format!("fused[{}]", describe(&steps, None)),
            _ => format!("fused[{}; up to {threads} threads]", describe(&steps, None)),
        };
        let field = Arc::new(Field::new(&name, result.clone(), true));
        let signature = Signature::variadic_any(Volatility::Immutable);
        let program = Program { name, steps, outputs, threads, result, signature };
        let function = Arc::new(ScalarUDF::new_from_impl(program));
        let name = function.name().to_owned();
        Arc::new(ScalarFunctionExpr::new(&name, function, arguments, field, Arc::clone(config)))
    }
}

fn reading(steps: &[Step], subject: Option<usize>) -> impl Iterator<Item = (usize, &Step)> {
    steps.iter().enumerate().filter(move |(_, step)| step.subject == subject)
}

/// Such as `snappy_decode($2) -> (entropy, encoding_id)`, where `$2` is the second argument.
fn describe(steps: &[Step], subject: Option<usize>) -> String {
    let each = |(index, step): (usize, &Step)| {
        let mut text = step.function.name().to_owned();
        if !step.arguments.is_empty() {
            let arguments: Vec<_> =
                step.arguments.clone().map(|at| format!("${}", at + 1)).collect();
            text += &format!("({})", arguments.join(", "));
        }
        match reading(steps, Some(index)).count() {
            0 => text,
            1 => format!("{text} -> {}", describe(steps, Some(index))),
            _ => format!("{text} -> ({})", describe(steps, Some(index))),
        }
    };
    reading(steps, subject).map(each).collect::<Vec<_>>().join(", ")
}

impl Program {
    /// The steps that read this subject.
    pub fn reading(&self, subject: Option<usize>) -> impl Iterator<Item = (usize, &Step)> {
        reading(&self.steps, subject)
    }

    /// The function of a program that [`Call::partial`] made.
    pub fn as_partial(&self) -> Option<Function> {
        match self.steps[..] {
            [Step { function: partial @ Function::Partial { .. }, .. }] if self.threads == 1 => {
                Some(partial)
            }
            _ => None,
        }
    }
}

impl ScalarUDFImpl for Program {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.evaluate(&SessionOptions::of(&args.config_options)?, &args.args, args.number_rows)
    }
}
