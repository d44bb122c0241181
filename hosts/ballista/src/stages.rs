//! Applies bytefusion's physical rules to each stage, as an executor gets it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::serde::protobuf::{
    RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport,
};
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use bytefusion::hosting;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, displayable};
use datafusion::prelude::SessionConfig;

#[derive(Default)]
pub struct Engine(DefaultExecutionEngine);

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let sent = measured_nodes(plan.as_ref());
        // The root writes the stage's output, and Ballista must find it as it is.
        let plan = plan.map_children(|input| optimized(input, config).map(Transformed::yes))?.data;
        log::debug!("stage {stage} of job {job}:\n{}", displayable(plan.as_ref()).indent(false));

        let run = measured_nodes(plan.as_ref());
        let inner =
            self.0.create_query_stage_exec(job, stage, task, partitions, plan, work_dir, config)?;
        Ok(Arc::new(Stage { inner, sent, run }))
    }
}

fn optimized(
    plan: Arc<dyn ExecutionPlan>,
    config: &SessionConfig,
) -> Result<Arc<dyn ExecutionPlan>> {
    // A task has a core for each of its partitions, and no more to spread over.
    let mut options = ConfigOptions::clone(config.options());
    options.execution.target_partitions = plan.output_partitioning().partition_count().max(1);
    hosting::PageChecksums.optimize(hosting::optimized(plan, &options)?, &options)
}

/// The names of the nodes that have metrics, in the order in which Ballista reports those.
fn measured_nodes(plan: &dyn ExecutionPlan) -> Vec<String> {
    let own = plan.metrics().map(|_| plan.name().to_owned());
    let below = plan.children().into_iter().flat_map(|input| measured_nodes(input.as_ref()));
    own.into_iter().chain(below).collect()
}

/// Reports metrics for the nodes that the scheduler sent, since it expects just those.
#[derive(Debug)]
struct Stage {
    inner: Arc<dyn QueryStageExecutor>,
    sent: Vec<String>,
    run: Vec<String>,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

#[async_trait]
impl QueryStageExecutor for Stage {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        self.inner.execute_query_stage(task, context).await
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        let mut measured: Vec<_> = self.run.iter().zip(self.inner.collect_plan_metrics()).collect();
        let first_alike = |name: &String| {
            let place = measured.iter().position(|&(run, _)| run == name);
            place.map(|place| measured.remove(place).1).unwrap_or_default()
        };
        self.sent.iter().map(first_alike).collect()
    }

    fn collect_runtime_stats_reports(&self) -> Vec<RuntimeStatsReport> {
        self.inner.collect_runtime_stats_reports()
    }

    fn collect_window_state_reports(&self) -> Result<Vec<WindowStateReport>> {
        self.inner.collect_window_state_reports()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.inner.collect_column_stats()
    }
}
