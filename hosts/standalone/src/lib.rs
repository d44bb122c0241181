//! The DataFusion session behind bytefusion's command, Python package and cluster. It adds what an
//! app would bring itself: object stores, files as tables, and writes that are all or nothing.
//!
//! This crate serves those hosts, and can change in any release. Apps use the crate `bytefusion`.

mod cleanup;
mod file_tables;
mod formats;
mod grouping_sets;
mod hints;
mod json;
mod places;
mod statements;
mod stores;
mod writes;

use std::sync::Arc;

use bytefusion::{Settings, WithBytefusion};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::cache::cache_manager::CacheManagerConfig;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cli::functions::ParquetMetadataFunc;
use tokio::runtime::{Builder, Runtime};

pub use cleanup::{clean_up, cleaned_up};
pub use datafusion_functions_json::register_all as add_json;
use grouping_sets::OpaqueGroupingKeys;
pub use hints::message;
pub use statements::{HasStoreOptions, plan};
use stores::Stores;
use writes::{AllOrNothing, Blob};

/// Threads for queries. Planning recurses, so each gets a deep stack, which costs memory only as it
/// is used.
pub fn threads() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().thread_stack_size(128 << 20).enable_all().build()?)
}

/// A runtime that opens an object store when a URL first names it.
pub fn runtime() -> RuntimeEnvBuilder {
    let stores = Stores::default();
    // A cached listing would hide the files that a later statement writes, and cached statistics
    // would outlast their file. They come from the footers, which the stores keep current.
    let caches = CacheManagerConfig::default()
        .with_list_files_cache_limit(0)
        .with_file_statistics_cache_limit(0)
        .with_file_metadata_cache(Some(stores.footers()));
    RuntimeEnvBuilder::new().with_cache_manager(caches).with_object_store_registry(Arc::new(stores))
}

/// A session with every feature, given a [`runtime`].
pub fn session(
    mut config: SessionConfig,
    runtime: RuntimeEnvBuilder,
    settings: Settings,
) -> Result<SessionContext> {
    // Otherwise DataFusion cuts a large CSV file at any line break, also at one inside quotes.
    if std::env::var_os("DATAFUSION_CATALOG_NEWLINES_IN_VALUES").is_none() {
        config.options_mut().catalog.newlines_in_values = true;
    }
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(config.with_information_schema(true))
        .with_runtime_env(runtime.build_arc()?)
        .with_table_factory("CSV".into(), Arc::new(file_tables::CsvTables))
        .with_bytefusion(settings)
        .with_analyzer_rule(Arc::new(OpaqueGroupingKeys))
        .with_physical_optimizer_rule(Arc::new(bytefusion::hosting::PageChecksums))
        .with_physical_optimizer_rule(Arc::new(AllOrNothing));
    let mut state = state.build();
    state.register_file_format(Arc::new(Blob::REPLACING), true)?;
    add_json(&mut state)?;
    let ctx = SessionContext::new_with_state(state);
    ctx.register_udtf("parquet_metadata", Arc::new(ParquetMetadataFunc {}));
    Ok(ctx)
}
