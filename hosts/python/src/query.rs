//! The result of a statement, as Arrow streams and as text.

use std::ffi::CStr;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchIterator};
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ffi::FFI_ArrowSchema;
use datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt, stream};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::raised;
use crate::waiting::wait;

pub const STREAM: &CStr = c"arrow_array_stream";

#[derive(Clone)]
pub enum Rows {
    /// Shared, since copying a plan recurses and a Python thread may have little stack.
    Planned(Arc<DataFrame>),
    Collected(SchemaRef, Vec<RecordBatch>),
}

impl Rows {
    async fn stream(self) -> Result<SendableRecordBatchStream> {
        match self {
            Self::Planned(frame) => Arc::unwrap_or_clone(frame).execute_stream().await,
            Self::Collected(schema, batches) => {
                Ok(Box::pin(RecordBatchStreamAdapter::new(schema, stream::iter(batches).map(Ok))))
            }
        }
    }

    pub async fn collected(self) -> Result<Self> {
        let stream = self.stream().await?;
        Ok(Self::Collected(stream.schema(), stream.try_collect().await?))
    }
}

#[pyclass(frozen)]
pub struct Query(pub Rows);

/// Each column's name and type, and each row's cells.
type Preview = (Vec<(String, String)>, Vec<Vec<Option<String>>>);

#[pymethods]
impl Query {
    fn collected(&self, py: Python<'_>) -> PyResult<Self> {
        wait(py, self.0.clone().collected()).map(Self)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let stream = wait(py, self.0.clone().stream())?;
        let (schema, mut rest) = (stream.schema(), Some(stream));
        // Arrow aborts on a schema or a message that C cannot hold, such as one with a NUL.
        FFI_ArrowSchema::try_from(schema.as_ref()).map_err(raised)?;
        let next = move || {
            let mut stream = rest.take()?;
            let step = async move { Ok(stream.try_next().await?.map(|batch| (batch, stream))) };
            match Python::try_attach(|py| wait(py, step).map_err(|error| error.to_string()))? {
                Ok(step) => step.map(|(batch, stream)| {
                    rest = Some(stream);
                    Ok(batch)
                }),
                Err(message) => {
                    Some(Err(ArrowError::ExternalError(message.replace('\0', "\\0").into())))
                }
            }
        };
        let reader = RecordBatchIterator::new(std::iter::from_fn(next), schema);
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }

    /// Up to `rows` rows, with cells of up to `width` characters. A plan is shown whole.
    fn preview(&self, py: Python<'_>, mut rows: usize, mut width: usize) -> PyResult<Preview> {
        let mut source = self.0.clone();
        wait(py, async move {
            if let Rows::Planned(frame) = source {
                source = Rows::Planned(match frame.logical_plan() {
                    LogicalPlan::Explain(_) | LogicalPlan::DescribeTable(_) => frame,
                    _ => Arc::unwrap_or_clone(frame).limit(0, Some(rows))?.into(),
                });
            }
            let mut stream = source.stream().await?;
            let (fields, mut cells) = (stream.schema().fields().clone(), Vec::new());
            if fields.first().is_some_and(|field| field.name() == "plan_type") {
                (rows, width) = (usize::MAX, usize::MAX);
            }
            while cells.len() < rows
                && let Some(batch) = stream.try_next().await?
            {
                for row in 0..batch.num_rows().min(rows - cells.len()) {
                    let shown = batch.columns().iter().map(|column| cell(column, row, width));
                    cells.push(shown.collect::<Result<_>>()?);
                }
            }
            let column = |field: &FieldRef| (field.name().clone(), field.data_type().to_string());
            Ok((fields.iter().map(column).collect(), cells))
        })
    }
}

fn cell(column: &ArrayRef, row: usize, width: usize) -> Result<Option<String>> {
    /// Stops the formatter early, since one value can be gigabytes.
    struct Short(String, usize);

    impl std::fmt::Write for Short {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            for character in text.chars() {
                self.1 = self.1.checked_sub(1).ok_or(std::fmt::Error)?;
                self.0.push(character);
            }
            Ok(())
        }
    }

    if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
        return Ok(None);
    }
    let mut text = Short(String::new(), width);
    match ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?
        .value(row)
        .write(&mut text)
    {
        Ok(()) => Ok(Some(text.0)),
        Err(_) if text.1 == 0 => Ok(Some(text.0 + "…")),
        Err(error) => Err(error.into()),
    }
}
