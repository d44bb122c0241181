//! The DataFusion session behind bytefusion's command, Python package and cluster. It adds what an
//! app would bring itself: object stores, files as tables, and writes that are all or nothing.
//!
//! This crate serves those hosts, and can change in any release. Apps use the crate `bytefusion`.

mod file_tables;
mod stores;
mod writes;

use std::sync::Arc;

use bytefusion::hosting::check_url;
use bytefusion::{Settings, WithBytefusion};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion_cli::functions::ParquetMetadataFunc;
use tokio::runtime::{Builder, Runtime};

use stores::Stores;
pub use writes::{AllOrNothing, writes_settled};

/// Threads for queries. Planning recurses, so each gets as much stack as a main thread has.
pub fn threads() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().thread_stack_size(8 << 20).enable_all().build()?)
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

/// Plans a statement. Options such as `aws.region` go to the store that it names.
pub async fn plan(ctx: &SessionContext, mut statement: Statement) -> Result<LogicalPlan> {
    let mut inner = &mut statement;
    while let Statement::Explain(explain) = inner {
        inner = &mut explain.statement;
    }
    let places = match inner {
        Statement::CopyTo(copy) => {
            Some((std::slice::from_mut(&mut copy.target), &mut copy.options))
        }
        Statement::CreateExternalTable(table) => {
            Some((&mut table.locations[..], &mut table.options))
        }
        _ => None,
    };
    if let Some((places, options)) = places {
        let options = stores::take_options(options);
        for place in places {
            check_url(place)?;
            let url = file_tables::url_of(place)?;
            if !options.is_empty() {
                ctx.register_object_store(url.as_ref(), stores::open(url.as_ref(), &options)?);
            }
            if url.scheme() != "file" {
                *place = url.to_string();
            }
        }
    }
    ctx.state().statement_to_plan(statement).await
}
