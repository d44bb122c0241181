//! Computes a program for one batch.

use std::sync::Arc;

use bytefusion_kernels::fusion::{Forecast, Fusion, Outcome, Piece, SharedColumn};
use bytefusion_kernels::{self as kernels, is_bytes};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::Function;
use super::program::{Program, Step};
use crate::functions::adapter::{Arguments, bytes_in};
use crate::session::{SessionOptions, execution_error};

impl Step {
    /// Its own arguments, with a blank for the subject.
    fn values(&self, all: &[ColumnarValue], rows: std::ops::Range<usize>) -> Vec<ColumnarValue> {
        let part = |value: &ColumnarValue| match value {
            ColumnarValue::Array(array) => {
                ColumnarValue::Array(array.slice(rows.start, rows.len()))
            }
            constant => constant.clone(),
        };
        let blank = ColumnarValue::Scalar(ScalarValue::Null);
        [blank].into_iter().chain(all[self.arguments.clone()].iter().map(part)).collect()
    }
}

impl Program {
    /// Whatever cannot be done in pieces is done as the plan without fusion would do it. That
    /// includes failing, so the error is that plan's too.
    pub fn evaluate(
        &self,
        session: &SessionOptions,
        values: &[ColumnarValue],
        rows: usize,
    ) -> Result<ColumnarValue> {
        let in_pieces = self.subject(values).map(|subject| {
            let (first, bytes) = (self.steps[0].function.name(), bytes_in(values));
            self.unless_in_vain(
                session.patiently(first, bytes, || self.in_pieces(session, subject, values)),
            )
        });
        let results = match in_pieces.transpose()?.flatten() {
            Some(arrays) => arrays.into_iter().map(ColumnarValue::Array).collect(),
            None => self.one_by_one(session, values, rows)?,
        };
        self.result_of(results, rows)
    }

    /// `None` for an error that the calls may not have one by one. A fault of the GPU stands, and
    /// only comes this far if the session insists on the GPU.
    pub fn unless_in_vain<T>(&self, attempt: kernels::Result<T>) -> Result<Option<T>> {
        match attempt {
            Ok(results) => Ok(Some(results)),
            Err(fault @ kernels::Error::GpuFault(_)) => {
                Err(execution_error(self.steps[0].function.name(), fault))
            }
            Err(error) => {
                log::debug!("{}: {error}; calling one by one", self.name);
                Ok(None)
            }
        }
    }

    /// The only output, or a struct of all.
    pub fn result_of(&self, mut results: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        match &self.result {
            DataType::Struct(fields) if results.len() > 1 => {
                let arrays = results.into_iter().map(|result| result.into_array(rows));
                let all =
                    StructArray::try_new(fields.clone(), arrays.collect::<Result<_>>()?, None);
                Ok(ColumnarValue::Array(Arc::new(all?)))
            }
            _ => Ok(results.remove(0)),
        }
    }

    fn one_by_one(
        &self,
        session: &SessionOptions,
        all: &[ColumnarValue],
        rows: usize,
    ) -> Result<Vec<ColumnarValue>> {
        let mut results: Vec<ColumnarValue> = Vec::new();
        for step in &self.steps {
            let mut values = step.values(all, 0..rows);
            values[0] = step.subject.map_or(&all[0], |subject| &results[subject]).clone();
            results.push(match step.function {
                Function::Scalar(scalar) => scalar.invoke(session, &values, rows, &step.result)?,
                partial => {
                    let subject = values[0].to_array(rows)?.into();
                    let arguments = Arguments::new(partial.definition(), &subject, &values, rows);
                    let run =
                        |executor: &mut _| partial.run(executor, &arguments)?.array().cloned();
                    ColumnarValue::Array(session.call(partial.name(), bytes_in(&values), run)?)
                }
            });
        }
        Ok(self.outputs.iter().map(|&step| results[step].clone()).collect())
    }

    /// The first argument, unless the batch has a short cut that pieces would miss.
    fn subject<'a>(&self, values: &'a [ColumnarValue]) -> Option<&'a ArrayRef> {
        let ColumnarValue::Array(subject) = &values[0] else { return None };
        let is_dictionary = subject.as_any_dictionary_opt().is_some();
        (is_bytes(subject.data_type())
            && !is_dictionary
            && !subject.is_empty()
            && self.runs_in_pieces(values))
        .then_some(subject)
    }

    /// Whether the other arguments let each step run.
    pub fn runs_in_pieces(&self, values: &[ColumnarValue]) -> bool {
        self.steps.iter().all(|step| match step.function {
            Function::Scalar(scalar) => scalar.runs_with(&values[step.arguments.clone()]),
            Function::Partial { .. } => true,
        })
    }

    fn in_pieces(
        &self,
        session: &SessionOptions,
        subject: &ArrayRef,
        values: &[ColumnarValue],
    ) -> kernels::Result<Vec<ArrayRef>> {
        let fusion = Fusion {
            options: session.settings.kernels,
            name: &self.name,
            calls: self.steps.len(),
            threads: self.threads,
            input: subject,
            forecast: self.forecast(subject, values)?,
        };
        let outcome = fusion.run(|piece, column| self.on_piece(piece, column, values))?;
        self.joined_outputs(session, outcome)
    }

    /// The outputs for one piece.
    pub fn on_piece(
        &self,
        piece: &mut Piece,
        column: &SharedColumn,
        values: &[ColumnarValue],
    ) -> kernels::Result<Vec<Option<ArrayRef>>> {
        let mut outputs = vec![None; self.outputs.len()];
        self.read(None, column, values, piece, &mut outputs).map(|()| outputs)
    }

    /// The outputs for all pieces, whose work is then counted.
    pub fn joined_outputs(
        &self,
        session: &SessionOptions,
        outcome: Outcome<Vec<Option<ArrayRef>>>,
    ) -> kernels::Result<Vec<ArrayRef>> {
        let output = |place: usize| {
            joined(
                &outcome
                    .results
                    .iter()
                    .flat_map(|piece| piece[place].as_deref())
                    .collect::<Vec<_>>(),
            )
        };
        let outputs = (0..self.outputs.len()).map(output).collect::<kernels::Result<_>>()?;
        for (step, usages) in self.steps.iter().zip(outcome.usages) {
            session.stats.record(step.function.name(), usages);
        }
        Ok(outputs)
    }

    /// What the steps on the first argument will make of it.
    fn forecast(&self, subject: &ArrayRef, all: &[ColumnarValue]) -> kernels::Result<Forecast> {
        let (rows, subject) = (subject.len(), Arc::clone(subject).into());
        let mut forecast = Forecast::default();
        for (_, step) in self.reading(None) {
            let values = step.values(all, 0..rows);
            let arguments = Arguments::new(step.function.definition(), &subject, &values, rows);
            step.function.forecast(&mut forecast, &arguments)?;
        }
        Ok(forecast)
    }

    /// Runs the steps that read `column`, which is `subject`'s result, and all that follow them.
    fn read(
        &self,
        subject: Option<usize>,
        column: &SharedColumn,
        all: &[ColumnarValue],
        piece: &mut Piece,
        outputs: &mut [Option<ArrayRef>],
    ) -> kernels::Result<()> {
        let mut steps: Vec<_> = self.reading(subject).collect();
        steps.sort_by_key(|(_, step)| step.function.goes_last());
        steps.into_iter().try_for_each(|(index, step)| {
            let (values, rows) = (step.values(all, piece.rows()), piece.rows().len());
            let arguments = Arguments::new(step.function.definition(), column, &values, rows);
            piece.with_intermediates(|piece| {
                let result =
                    piece.call(index, |executor| step.function.run(executor, &arguments))?;
                if let Some(place) = self.outputs.iter().position(|&output| output == index) {
                    outputs[place] = Some(piece.call(index, |_| result.array().cloned())?);
                }
                self.read(Some(index), &result, all, piece, outputs)
            })
        })
    }
}

fn joined(pieces: &[&dyn Array]) -> kernels::Result<ArrayRef> {
    let items = pieces.iter().filter_map(|piece| piece.as_list_opt::<i32>());
    if items.map(|lists| lists.values().len()).sum::<usize>() > i32::MAX as usize {
        return Err(kernels::Error::TooLarge("the lists do not fit one array".into()));
    }
    Ok(concat(pieces)?)
}
