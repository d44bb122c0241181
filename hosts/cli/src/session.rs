//! The command's DataFusion session.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use datafusion::common::config::{ConfigNonZeroUsize, ConfigOptions};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryPool, TrackConsumersPool,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{ExplainFormat, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion_cli::catalog::DynamicObjectStoreCatalog;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::functions::ParquetMetadataFunc;
use datafusion_cli::object_storage::StdinCarriesCommands;
use datafusion_cli::pool_type::PoolType;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use object_store::ObjectStore;
use parking_lot::Mutex;
use url::Url;

use crate::flags::Flags;
use crate::output;

pub struct Session {
    ctx: SessionContext,
    /// The prompt's commands can change these.
    pub print_options: Mutex<PrintOptions>,
}

impl Session {
    pub async fn new(flags: &Flags) -> Result<Self> {
        let ctx = SessionContext::new_with_config_rt(config(flags)?, runtime(flags).build_arc()?)
            .enable_url_table();
        ctx.refresh_catalogs().await?;
        let catalogs = Arc::clone(ctx.state_ref().read().catalog_list());
        ctx.register_catalog_list(Arc::new(DynamicObjectStoreCatalog::new(
            catalogs,
            ctx.state_weak_ref(),
        )));
        ctx.register_udtf("parquet_metadata", Arc::new(ParquetMetadataFunc {}));
        bytefusion::register_all(&ctx)?;

        let print_options = Mutex::new(PrintOptions {
            format: flags.format,
            quiet: flags.quiet,
            maxrows: flags.maxrows,
            color: flags.color,
            instrumented_registry: Arc::default(),
        });
        Ok(Self { ctx, print_options })
    }

    /// Runs a statement and prints its result.
    ///
    /// datafusion-cli plans it and registers the object stores that it names. Its printing loses
    /// rows and mixes notes into the results, so [`Self::execute_logical_plan`] prints instead and
    /// leaves it nothing to show.
    pub async fn execute(&self, sql: &str) -> Result<()> {
        let silent = PrintOptions { quiet: true, ..self.print_options.lock().clone() };
        exec_from_commands(self, vec![sql.to_owned()], &silent).await
    }
}

fn config(flags: &Flags) -> Result<SessionConfig> {
    let mut options = ConfigOptions::from_env()?;
    if let Some(rows) = flags.batch_size {
        options.execution.batch_size = ConfigNonZeroUsize::try_new(rows.get())?;
    }
    if std::env::var_os("DATAFUSION_EXPLAIN_FORMAT").is_none() {
        options.explain.format = ExplainFormat::Tree;
    }
    if std::env::var_os("DATAFUSION_FORMAT_NULL").is_none() {
        options.format.null = "NULL".into();
    }
    let config = SessionConfig::from(options).with_information_schema(true);
    Ok(match flags.reads_sql_from_stdin() {
        true => config.with_extension(Arc::new(StdinCarriesCommands)),
        false => config,
    })
}

fn runtime(flags: &Flags) -> RuntimeEnvBuilder {
    fn tracked(pool: impl MemoryPool + 'static, consumers: usize) -> Arc<dyn MemoryPool> {
        match NonZeroUsize::new(consumers) {
            Some(consumers) => Arc::new(TrackConsumersPool::new(pool, consumers)),
            None => Arc::new(pool),
        }
    }

    let mut runtime = RuntimeEnvBuilder::new();
    if let Some(bytes) = flags.memory_limit {
        let (bytes, consumers) = (bytes as usize, flags.top_memory_consumers);
        runtime = runtime.with_memory_pool(match flags.mem_pool_type {
            PoolType::Greedy => tracked(GreedyMemoryPool::new(bytes), consumers),
            PoolType::Fair => tracked(FairSpillPool::new(bytes), consumers),
        });
    }
    match flags.disk_limit {
        Some(bytes) => runtime.with_max_temp_directory_size(bytes),
        None => runtime,
    }
}

#[async_trait]
impl CliSessionContext for Session {
    fn task_ctx(&self) -> Arc<TaskContext> {
        self.ctx.task_ctx()
    }

    fn session_state(&self) -> SessionState {
        self.ctx.state()
    }

    fn register_object_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.ctx.register_object_store(url, store)
    }

    fn register_table_options_extension_from_scheme(&self, scheme: &str) {
        self.ctx.register_table_options_extension_from_scheme(scheme);
    }

    async fn execute_logical_plan(&self, plan: LogicalPlan) -> Result<DataFrame> {
        let started = Instant::now();
        let mut options = self.print_options.lock().clone();
        if matches!(
            plan,
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_)
        ) {
            options.maxrows = MaxRows::Unlimited;
        }
        let results = self.ctx.execute_logical_plan(plan).await?.execute_stream().await?;
        output::print(results, &options, &self.task_ctx(), started).await?;
        Ok(DataFrame::new(self.ctx.state(), LogicalPlanBuilder::empty(false).build()?))
    }
}
