//! Computes a program whose first argument is read from Parquet pages, not from the batch.

use std::sync::Arc;

use bytefusion_kernels::fusion::PagedFusion;
use bytefusion_kernels::pages::Pages;
use datafusion::arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::{PhysicalExprRef as Expr, ScalarFunctionExpr};

use super::Function;
use super::program::Program;
use crate::session::SessionOptions;

pub(crate) struct PagedCall {
    program: Program,
    arguments: Vec<Expr>,
    session: SessionOptions,
}

impl PagedCall {
    /// For what a [`ProgramBuilder`](super::ProgramBuilder) has finished.
    pub fn new(expr: &Expr) -> Result<Self> {
        let call = expr.downcast_ref::<ScalarFunctionExpr>();
        let program = call.and_then(|call| call.fun().inner().downcast_ref::<Program>());
        let (call, program) =
            call.zip(program).ok_or_else(|| internal_datafusion_err!("{expr} is not fused"))?;
        let session = SessionOptions::of(call.config_options())?;
        Ok(Self { program: program.clone(), arguments: call.args().to_vec(), session })
    }

    /// What stands for the first argument.
    pub fn subject(&self) -> &Expr {
        &self.arguments[0]
    }

    /// Whether a row's results can be much larger than a number.
    pub fn has_large_results(&self) -> bool {
        self.program.outputs.iter().map(|&step| &self.program.steps[step]).any(|step| {
            let is_state = matches!(step.function, Function::Partial { .. });
            !(is_state || step.function.is_small() || step.result.is_primitive())
        })
    }

    pub fn no_results(&self) -> ArrayRef {
        new_empty_array(&self.program.result)
    }

    fn values(&self, batch: &RecordBatch, subject: ColumnarValue) -> Result<Vec<ColumnarValue>> {
        let others = self.arguments[1..].iter().map(|argument| argument.evaluate(batch));
        [Ok(subject)].into_iter().chain(others).collect()
    }

    pub fn on_array(&self, batch: &RecordBatch, subject: &ArrayRef) -> Result<ArrayRef> {
        let values = self.values(batch, ColumnarValue::Array(Arc::clone(subject)))?;
        self.program.evaluate(&self.session, &values, subject.len())?.into_array(subject.len())
    }

    /// `None` if it cannot be done so. [`Self::on_array`] then has the real outcome, error or not.
    pub fn on_pages(&self, batch: &RecordBatch, pages: &Pages) -> Result<Option<ArrayRef>> {
        let Self { program, session, .. } = self;
        let values = self.values(batch, ColumnarValue::Scalar(ScalarValue::Null)).ok();
        let Some(values) = values.filter(|values| program.runs_in_pieces(values)) else {
            return Ok(None);
        };
        let fusion = PagedFusion {
            options: session.settings.kernels,
            name: &program.name,
            calls: program.steps.len(),
            grows: program.steps.iter().any(|step| step.function.may_grow()),
            pages,
        };
        let outputs = fusion
            .run(|piece, column| program.on_piece(piece, column, &values))
            .and_then(|outcome| program.joined_outputs(session, outcome));
        let result = |outputs: Vec<ArrayRef>| {
            let outputs = outputs.into_iter().map(ColumnarValue::Array).collect();
            program.result_of(outputs, batch.num_rows())?.into_array(batch.num_rows())
        };
        program.unless_in_vain(outputs)?.map(result).transpose()
    }
}
