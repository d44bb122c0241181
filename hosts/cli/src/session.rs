//! The command's DataFusion session.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use bytefusion::Settings;
use bytefusion_standalone as standalone;
use datafusion::common::config::{ConfigNonZeroUsize, ConfigOptions};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryPool, TrackConsumersPool,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{ExplainFormat, LogicalPlan};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Statement::ShowVariable;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::object_storage::{StdinCarriesCommands, is_stdin_location};
use datafusion_cli::pool_type::PoolType;
use datafusion_cli::print_options::PrintOptions;
use parking_lot::Mutex;

use crate::flags::Flags;
use crate::output;
use crate::progress::Progress;

pub struct Session {
    pub ctx: SessionContext,
    /// The prompt's commands can change these.
    pub print_options: Mutex<PrintOptions>,
}

impl Session {
    pub fn new(flags: &Flags, adapt: impl FnOnce(&SessionContext) -> Result<()>) -> Result<Self> {
        let ctx = standalone::session(config(flags)?, runtime(flags), Settings::from_env()?)?;
        adapt(&ctx)?;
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
    pub async fn execute(&self, sql: &str) -> Result<()> {
        let (started, state) = (Instant::now(), self.ctx.state());
        let mut options = self.print_options.lock().clone();
        let statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
        if let Statement::CreateExternalTable(table) = &statement
            && table.locations.iter().any(|location| is_stdin_location(location))
        {
            // Only datafusion-cli can make a store of standard input.
            options.quiet = true;
            return exec_from_commands(&self.ctx, vec![sql.to_owned()], &options).await;
        }

        let _progress = (!options.quiet).then(|| Progress::start(state.config_options()));
        let is_show = matches!(&statement, Statement::Statement(inner) if matches!(**inner, ShowVariable { .. }));
        let plan = standalone::plan(&self.ctx, statement).await?;
        let is_whole = is_show
            || matches!(
                plan,
                LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_)
            );
        let results = self.ctx.execute_logical_plan(plan).await?.execute_stream().await?;
        output::print(results, &options, is_whole, &self.ctx.task_ctx(), started).await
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
    let config = SessionConfig::from(options);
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

    let mut runtime = standalone::runtime();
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
