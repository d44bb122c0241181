use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::error::Result;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::start_server;

use crate::codec::{LogicalCodec, PhysicalCodec};
use crate::executor::HEARTBEAT_SECONDS;
use crate::{DEFAULT_SCHEDULER, server_config, server_state};

#[derive(clap::Args)]
pub struct Flags {
    /// Where to listen. Whoever can connect can read and write what the cluster can
    #[arg(long, value_name = "IP:PORT", default_value = DEFAULT_SCHEDULER)]
    bind: SocketAddr,

    /// The name by which executors reach this machine [default: the IP of --bind]
    #[arg(long, value_name = "HOST")]
    external_host: Option<String>,

    /// How long an executor may be silent before its tasks go to others
    #[arg(long, value_name = "SECONDS", default_value_t = 60,
          value_parser = clap::value_parser!(u64).range(2 * HEARTBEAT_SECONDS..))]
    executor_timeout: u64,
}

pub async fn run(flags: Flags) -> Result<()> {
    let (ip, session) = (flags.bind.ip().to_string(), server_config()?);
    let config = SchedulerConfig {
        external_host: flags.external_host.unwrap_or(ip.clone()),
        bind_host: ip,
        bind_port: flags.bind.port(),
        executor_timeout_seconds: flags.executor_timeout,
        expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
        override_config_producer: Some(Arc::new(move || session.clone())),
        override_session_builder: Some(Arc::new(server_state)),
        override_logical_codec: Some(Arc::new(LogicalCodec::default())),
        override_physical_codec: Some(Arc::new(PhysicalCodec::new()?)),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    log::info!("the scheduler starts on {}", flags.bind);
    start_server(cluster, flags.bind, Arc::new(config)).await
}
