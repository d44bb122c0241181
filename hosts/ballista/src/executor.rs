use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::error::Result;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::prelude::SessionContext;

use crate::codec::{LogicalCodec, PhysicalCodec};
use crate::stages::Engine;
use crate::{Address, DEFAULT_SCHEDULER, server_config, server_state};

pub const HEARTBEAT_SECONDS: u64 = 2;

#[derive(clap::Args)]
pub struct Flags {
    /// Where the scheduler listens
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_SCHEDULER)]
    scheduler: Address,

    /// Where to serve results to other executors and to clients
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50051")]
    bind: SocketAddr,

    /// The port on which the scheduler sends tasks
    #[arg(long, value_name = "PORT", default_value_t = 50052)]
    task_port: u16,

    /// The name by which others reach this machine [default: the address that the scheduler sees]
    #[arg(long, value_name = "HOST")]
    external_host: Option<String>,

    /// How many partitions to work on at once [default: all cores]
    #[arg(long, value_name = "COUNT")]
    cores: Option<usize>,

    /// The most memory for sorts, joins and aggregates, such as 10g [default: most of the machine's]
    #[arg(short, long, value_name = "SIZE", value_parser = bytefusion_cli::size)]
    memory_limit: Option<u64>,

    /// Where to keep intermediate results [default: a temporary folder]
    #[arg(long, value_name = "FOLDER")]
    work_dir: Option<PathBuf>,
}

pub async fn run(flags: Flags) -> Result<()> {
    let (session, defaults) = (server_config()?, ExecutorProcessConfig::default());
    let state = server_state(session.clone())?;
    let devices = SessionContext::new_with_state(state.clone());
    let devices = devices.sql("SELECT * FROM bytefusion_devices()").await?.collect().await?;
    log::info!("the executor starts on {} with\n{}", flags.bind, pretty_format_batches(&devices)?);

    // An executor lists no files, so it would not notice that a cached footer is stale.
    let mut runtime = bytefusion_standalone::runtime().with_metadata_cache_limit(0);
    if let Some(folder) = &flags.work_dir {
        runtime = runtime.with_temp_file_path(folder);
    }
    let runtime = runtime.build_arc()?;
    let config = ExecutorProcessConfig {
        scheduler_host: flags.scheduler.host,
        scheduler_port: flags.scheduler.port,
        // It may start before the scheduler does.
        scheduler_connect_timeout_seconds: 60,
        bind_host: flags.bind.ip().to_string(),
        port: flags.bind.port(),
        grpc_port: flags.task_port,
        external_host: flags.external_host,
        vcores: flags.cores.unwrap_or(defaults.vcores),
        memory_pool_size: flags.memory_limit,
        work_dir: flags.work_dir.map(|folder| folder.display().to_string()),
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        override_execution_engine: Some(Arc::new(Engine::default())),
        override_function_registry: Some(Arc::new((&state).into())),
        override_runtime_producer: Some(Arc::new(move |_| Ok(Arc::clone(&runtime)))),
        override_config_producer: Some(Arc::new(move || session.clone())),
        override_logical_codec: Some(Arc::new(LogicalCodec::default())),
        override_physical_codec: Some(Arc::new(PhysicalCodec::new()?)),
        ..defaults
    };
    start_executor_process(Arc::new(config)).await
}
