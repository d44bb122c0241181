//! Makes `COPY` and `INSERT` all or nothing.
//!
//! When a query fails, DataFusion's writers take that for the end of their rows, and finish files
//! that look complete. Here they write to a store that holds each file's last step back.

mod blob;
mod copy;
mod disk;
mod earlier;
mod names;
mod parquet;
mod partitions;
mod staged;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::file_format::csv::CsvSink;
use datafusion::datasource::file_format::json::JsonSink;
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use object_store::ObjectStore;
use tokio::sync::oneshot;
use url::Url;

pub(crate) use blob::Blob;
pub(crate) use copy::planned;
use earlier::Earlier;
use staged::{Place, Staged};

const CONCURRENT_FILES: usize = 16;

/// The rule that puts each sink behind a staging store.
#[derive(Debug)]
pub(crate) struct AllOrNothing;

impl PhysicalOptimizerRule for AllOrNothing {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| guarded(node, None, Earlier::Kept)).data()
    }

    fn name(&self) -> &str {
        "bytefusion_all_or_nothing"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Puts a sink behind a staging store, unless it is there. Most sinks of files tell their `config`.
fn guarded(
    node: Arc<dyn ExecutionPlan>,
    config: Option<FileSinkConfig>,
    earlier: Earlier,
) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let Some(old) = node.downcast_ref::<DataSinkExec>().filter(|old| !old.sink().is::<Sink>())
    else {
        return Ok(Transformed::no(node));
    };
    let told = (old.sink().downcast_ref::<ParquetSink>().map(FileSink::config))
        .or(old.sink().downcast_ref::<CsvSink>().map(FileSink::config))
        .or(old.sink().downcast_ref::<JsonSink>().map(FileSink::config));
    let config = config.or_else(|| told.cloned());
    let sink = Arc::new(Sink { node: parquet::with_plain_types(old)?, config, earlier });
    let new = DataSinkExec::new(Arc::clone(old.input()), sink, old.sort_order().clone());
    Ok(Transformed::yes(Arc::new(new)))
}

#[derive(Debug)]
struct Sink {
    /// It has the real sink, and does not part with it.
    node: DataSinkExec,
    config: Option<FileSinkConfig>,
    earlier: Earlier,
}

impl DisplayAs for Sink {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.node.sink().fmt_as(format, f)
    }
}

#[async_trait]
impl DataSink for Sink {
    fn metrics(&self) -> Option<MetricsSet> {
        self.node.sink().metrics()
    }

    fn schema(&self) -> &SchemaRef {
        self.node.sink().schema()
    }

    async fn write_all(
        &self,
        mut rows: SendableRecordBatchStream,
        task: &Arc<TaskContext>,
    ) -> Result<u64> {
        let staged = Arc::new(Staged::new(self.earlier != Earlier::Overwritten));
        if let Some(config) = &self.config {
            let store = task.runtime_env().object_store(&config.object_store_url)?;
            let earlier = self.earlier.settle(store.as_ref(), config).await?;
            staged.replace(Place::new(store, config.object_store_url.as_ref()), earlier);
            rows = partitions::checked(config, rows);
        }
        let (succeeded, outcome) = oneshot::channel();
        let staging = with_staging(task, Arc::clone(&staged));
        let ending = crate::clean_up(async move {
            let waiting: Option<oneshot::Sender<()>> = outcome.await.ok();
            staged.end(|| waiting.as_ref().is_some_and(|waiting| !waiting.is_closed())).await
        })
        .await;
        let written = self.node.sink().write_all(rows, &staging).await;
        let (waiting, _is_waiting) = oneshot::channel();
        match written {
            Ok(_) => drop(succeeded.send(waiting)),
            Err(_) => drop(succeeded),
        }
        ending.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
        written
    }
}

fn with_staging(task: &TaskContext, staged: Arc<Staged>) -> Arc<TaskContext> {
    let mut runtime = RuntimeEnv::clone(&task.runtime_env());
    runtime.object_store_registry =
        Arc::new(Staging { real: runtime.object_store_registry, staged });
    Arc::new(TaskContext::new(
        task.task_id(),
        task.session_id(),
        task.session_config().clone(),
        task.scalar_functions().clone(),
        task.higher_order_functions().clone(),
        task.aggregate_functions().clone(),
        task.window_functions().clone(),
        Arc::new(runtime),
    ))
}

#[derive(Debug)]
struct Staging {
    real: Arc<dyn ObjectStoreRegistry>,
    staged: Arc<Staged>,
}

impl ObjectStoreRegistry for Staging {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.real.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        Ok(self.staged.in_front_of(Place::new(self.real.get_store(url)?, url)))
    }
}
