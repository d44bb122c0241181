//! A Ballista cluster with bytefusion built in: its scheduler, its executors and a client.
//!
//! The client plans SQL and the scheduler cuts the plan into stages, as in any Ballista. Each
//! executor then applies bytefusion's physical rules to the stages that it gets, so their nodes
//! never travel.

mod client;
mod codec;
mod executor;
mod scheduler;
mod stages;

use std::process::ExitCode;
use std::str::FromStr;

use ballista_core::error::BallistaError;
use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::default_session_builder;
use bytefusion::{Settings, WithBytefusion, hosting};
use clap::Parser;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DEFAULT_SCHEDULER: &str = "127.0.0.1:50050";

const EXAMPLES: &str = "\
Examples:
  bytefusion-ballista scheduler
  bytefusion-ballista executor
  bytefusion-ballista sql -c \"SELECT avg(entropy(content)) FROM read_blob('s3://bucket/')\"";

/// SQL over binary columns on a Ballista cluster.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
enum Role {
    /// Plan jobs and hand their tasks to executors
    Scheduler(scheduler::Flags),
    /// Run tasks, on this machine's GPU if it has one
    Executor(executor::Flags),
    /// Submit SQL, with the flags of the `bytefusion` command
    #[command(name = "sql")]
    Client {
        /// Where the scheduler listens
        #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_SCHEDULER)]
        scheduler: Address,
        #[command(flatten)]
        flags: bytefusion_cli::Flags,
    },
}

#[derive(Debug, Clone)]
struct Address {
    host: String,
    port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').unwrap_or_default();
        let port = port.parse().ok().filter(|_| !host.is_empty() && !host.contains('/'));
        Ok(Self {
            host: host.into(),
            port: port.ok_or("expected a host and a port, such as head:50050")?,
        })
    }
}

fn main() -> ExitCode {
    ExitCode::from(match Role::parse_from(bytefusion_cli::arguments(std::env::args_os())) {
        Role::Scheduler(flags) => serve(scheduler::run(flags)),
        Role::Executor(flags) => serve(executor::run(flags)),
        Role::Client { scheduler, flags } => {
            bytefusion_cli::run(flags, |ctx| client::connect(ctx, &scheduler))
        }
    })
}

fn serve(server: impl Future<Output = Result<(), BallistaError>>) -> u8 {
    bytefusion_cli::start_logging("warn,bytefusion_ballista=info");
    let run = || {
        let outcome = bytefusion_standalone::threads()?.block_on(server);
        outcome.map_err(|error| DataFusionError::External(error.into()))
    };
    bytefusion_cli::exit_status(run())
}

/// What a server knows before a job's settings arrive.
fn server_config() -> Result<SessionConfig> {
    Ok(hosting::with_pinned_environment(SessionConfig::new_with_ballista(), Settings::from_env()?))
}

/// Ballista's session with every function and store, and without bytefusion's rules.
fn server_state(config: SessionConfig) -> Result<SessionState> {
    let mut state =
        SessionStateBuilder::new_from_existing(default_session_builder(config.clone())?)
            .with_bytefusion(Settings::default().without_optimizer_rules())
            .with_config(config)
            .with_runtime_env(bytefusion_standalone::runtime().build_arc()?)
            .build();
    bytefusion_standalone::add_json(&mut state)?;
    state.register_udf(hosting::planned_scalar().into())?;
    Ok(state)
}
