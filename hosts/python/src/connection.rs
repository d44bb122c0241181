use std::collections::HashMap;
use std::sync::Arc;

use bytefusion::Settings;
use bytefusion_standalone as standalone;
use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use datafusion::catalog::MemTable;
use datafusion::common::{TableReference, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::parameters::{Parameters, statements};
use crate::query::{Query, Rows, STREAM};
use crate::waiting::wait;
use crate::{apply, log_to_python, raised};

#[pyclass(frozen)]
pub struct Connection(SessionContext);

#[pymethods]
impl Connection {
    #[new]
    fn new(py: Python<'_>, settings: HashMap<String, String>) -> PyResult<Self> {
        log_to_python(py)?;
        let open = || -> Result<Self> {
            let (config, runtime) = (SessionConfig::from_env()?, standalone::runtime());
            let ctx = standalone::session(config, runtime, Settings::from_env()?)?;
            apply(settings, ctx.state_ref().write().config_mut().options_mut())?;
            Ok(Self(ctx))
        };
        open().map_err(raised)
    }

    fn register(&self, name: &str, stream: &Bound<'_, PyCapsule>) -> PyResult<()> {
        let pointer = stream.pointer_checked(Some(STREAM))?.cast().as_ptr();
        // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
        let moved = unsafe { FFI_ArrowArrayStream::from_raw(pointer) };
        let table = stream.py().detach(|| self.table_of(moved)).map_err(raised)?;
        self.unregister(name)?;
        self.0.register_table(TableReference::bare(name), Arc::new(table)).map(drop).map_err(raised)
    }

    fn unregister(&self, name: &str) -> PyResult<()> {
        self.0.deregister_table(TableReference::bare(name)).map(drop).map_err(raised)
    }

    fn sql(&self, py: Python<'_>, text: String, parameters: Parameters) -> PyResult<Query> {
        let ctx = self.0.clone();
        wait(py, async move {
            let mut last = None;
            for statement in
                statements(&text, &parameters, &ctx.copied_config().options().sql_parser)?
            {
                if let Some(Rows::Planned(earlier)) = last.take() {
                    DataFrame::clone(&earlier)
                        .execute_stream()
                        .await?
                        .try_for_each(async |_| Ok(()))
                        .await?;
                }
                let plan = standalone::plan(&ctx, statement).await?;
                last = Some(started(ctx.execute_logical_plan(plan).await?).await?);
            }
            last.map(Query).ok_or_else(|| plan_datafusion_err!("the SQL has no statement"))
        })
    }
}

impl Connection {
    /// Nothing is copied. A data frame is often one batch, which is sliced so that all cores get some.
    fn table_of(&self, stream: FFI_ArrowArrayStream) -> Result<MemTable> {
        let (reader, config) = (ArrowArrayStreamReader::try_new(stream)?, self.0.copied_config());
        let (schema, rows) = (reader.schema(), config.batch_size());
        let mut batches: Vec<RecordBatch> = Vec::new();
        for batch in reader {
            // Polars gives such a column a buffer, which Arrow refuses.
            let batch = batch.map_err(|error| {
                match schema.fields().iter().find(|field| field.data_type().is_null()) {
                    Some(field) => DataFusionError::from(error)
                        .context(format!("give the column '{}' a type", field.name())),
                    None => error.into(),
                }
            })?;
            let slice = |start: usize| batch.slice(start, rows.min(batch.num_rows() - start));
            batches.extend((0..batch.num_rows()).step_by(rows).map(slice));
        }
        let each = batches.len().div_ceil(config.target_partitions()).max(1);
        let mut partitions: Vec<_> = batches.chunks(each).map(<[_]>::to_vec).collect();
        partitions.resize(partitions.len().max(1), Vec::new());
        MemTable::try_new(schema, partitions)
    }
}

/// A statement that changes something runs now and once. A query waits to be read.
async fn started(frame: DataFrame) -> Result<Rows> {
    let writes = matches!(
        frame.logical_plan(),
        LogicalPlan::Copy(_) | LogicalPlan::Dml(_) | LogicalPlan::Analyze(_)
    );
    let rows = Rows::Planned(frame.into());
    if writes { rows.collected().await } else { Ok(rows) }
}
