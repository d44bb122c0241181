//! Makes `COPY` and `INSERT` all or nothing.
//!
//! When a query fails, DataFusion's writers take that for the end of their rows, and finish files
//! that look complete. Here they write to a store that holds each file's last step back.

mod partitions;
mod staged;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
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

pub(crate) use partitions::check_plan;
use staged::Staged;

/// The rule that puts each sink behind a staging store.
#[derive(Debug)]
pub(crate) struct AllOrNothing;

impl PhysicalOptimizerRule for AllOrNothing {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wrap = |node: Arc<dyn ExecutionPlan>| {
            let Some(old) = node.downcast_ref::<DataSinkExec>() else {
                return Ok(Transformed::no(node));
            };
            let sink = Arc::new(Sink(old.clone()));
            let new = DataSinkExec::new(Arc::clone(old.input()), sink, old.sort_order().clone());
            Ok(Transformed::yes(Arc::new(new) as _))
        };
        plan.transform_up(wrap).data()
    }

    fn name(&self) -> &str {
        "bytefusion_all_or_nothing"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The sink of this node, which does not part with it.
#[derive(Debug)]
struct Sink(DataSinkExec);

impl DisplayAs for Sink {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.sink().fmt_as(format, f)
    }
}

#[async_trait]
impl DataSink for Sink {
    fn metrics(&self) -> Option<MetricsSet> {
        self.0.sink().metrics()
    }

    fn schema(&self) -> &SchemaRef {
        self.0.sink().schema()
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        task: &Arc<TaskContext>,
    ) -> Result<u64> {
        let staged = Arc::new(Staged::default());
        let (succeeded, outcome) = oneshot::channel();
        let staging = with_staging(task, Arc::clone(&staged));
        let ending = crate::clean_up(async move {
            let waiting: Option<oneshot::Sender<()>> = outcome.await.ok();
            staged.end(|| waiting.as_ref().is_some_and(|waiting| !waiting.is_closed())).await
        })
        .await;
        let written =
            self.0.sink().write_all(partitions::checked(self.0.sink(), rows), &staging).await;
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
        Ok(self.staged.in_front_of(self.real.get_store(url)?))
    }
}
