//! A query on the cluster, which is cancelled there if the client stops waiting for it.

use std::sync::Arc;

use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::serde::protobuf::CancelJobParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;

#[derive(Debug, Clone)]
struct Job {
    query: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    scheduler_url: String,
}

pub fn cancellable(
    query: Arc<dyn ExecutionPlan>,
    scheduler_url: String,
) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = query.schema();
    let job = Arc::new(Job { query, schema: Arc::clone(&schema), scheduler_url });
    Ok(Arc::new(StreamingTableExec::try_new(schema, vec![job], None, [], false, None)?))
}

impl PartitionStream for Job {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let job = self.clone();
        let rows = async move {
            // The first answer comes when the job is over.
            let (over, is_over) = oneshot::channel();
            let mut rows = job.query.execute(0, task)?;
            bytefusion_standalone::clean_up(async move {
                if is_over.await.is_err() && job.cancel().await.is_none() {
                    log::warn!("the job could not be cancelled, and may still be running");
                }
            })
            .await;
            let first = rows.next().await;
            let _ = over.send(());
            Ok::<_, datafusion::error::DataFusionError>(stream::iter(first).chain(rows.fuse()))
        };
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            stream::once(rows).try_flatten(),
        ))
    }
}

impl Job {
    async fn cancel(self) -> Option<()> {
        let job_id =
            self.query.downcast_ref::<DistributedQueryExec<LogicalPlanNode>>()?.job_id()?.into();
        let mut scheduler = SchedulerGrpcClient::connect(self.scheduler_url).await.ok()?;
        scheduler.cancel_job(CancelJobParams { job_id }).await.ok().map(drop)
    }
}
