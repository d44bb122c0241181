//! The DataFusion session behind bytefusion's command, Python package and cluster. It adds what an
//! app would bring itself: object stores, files as tables, and writes that are all or nothing.
//!
//! This crate serves those hosts, and can change in any release. Apps use the crate `bytefusion`.

mod cleanup;
mod file_tables;
mod formats;
mod places;
mod statements;
mod stores;
mod writes;

use std::sync::Arc;

use bytefusion::{Settings, WithBytefusion};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cli::functions::ParquetMetadataFunc;
use tokio::runtime::{Builder, Runtime};

pub use cleanup::{clean_up, cleaned_up};
pub use statements::{HasStoreOptions, plan};
use stores::Stores;
use writes::AllOrNothing;

/// Threads for queries. Planning recurses, so each gets a deep stack, which costs memory only as it
/// is used.
pub fn threads() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().thread_stack_size(128 << 20).enable_all().build()?)
}

/// A runtime that opens an object store when a URL first names it.
pub fn runtime() -> RuntimeEnvBuilder {
    // A cached listing would hide the files that a later statement writes.
    RuntimeEnvBuilder::new()
        .with_object_store_registry(Arc::new(Stores::default()))
        .with_object_list_cache_limit(0)
}

/// A session with every feature, given a [`runtime`].
pub fn session(
    config: SessionConfig,
    runtime: RuntimeEnvBuilder,
    settings: Settings,
) -> Result<SessionContext> {
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(config.with_information_schema(true))
        .with_runtime_env(runtime.build_arc()?)
        .with_bytefusion(settings)
        .with_physical_optimizer_rule(Arc::new(AllOrNothing));
    let ctx = SessionContext::new_with_state(state.build());
    ctx.register_udtf("parquet_metadata", Arc::new(ParquetMetadataFunc {}));
    file_tables::enable(&ctx);
    Ok(ctx)
}
