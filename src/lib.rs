//! GPU-backed SQL functions over binary columns for [Apache DataFusion](datafusion). Every
//! function gives the same answer with or without a GPU.
//!
//! ```
//! use datafusion::prelude::SessionContext;
//!
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! let ctx = SessionContext::new();
//! bytefusion::register_all(&ctx)?;
//! ctx.sql("SELECT entropy(snappy_decode(x'040c61626364'))").await?.show().await?;
//! # Ok(())
//! # }
//! ```
//!
//! [`functions`] builds the same calls for the DataFrame API, and [`Settings`] says where they run.

pub mod functions;
#[doc(hidden)]
pub mod hosting;

mod batch_bytes;
mod blocking;
mod cache;
mod dictionaries;
mod introspection;
#[cfg_attr(not(feature = "parquet"), path = "pages/absent.rs")]
mod pages;
mod pipeline;
mod plan;
mod readers;
mod search_host;
mod session;
mod settings;
mod stats;

use std::sync::Arc;

use datafusion::catalog::{TableFunction, TableFunctionImpl};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;

pub use bytefusion_kernels::Device;
pub use settings::Settings;

use session::SessionOptions;

/// Adds all functions, readers and optimizer rules to a context, with [`Settings::from_env`].
/// A context that already has bytefusion keeps its settings.
///
/// The context keeps its planner, object stores and functions of other names. DataFusion can add
/// a rule only by rebuilding the state, so statements prepared before the first call are lost.
pub fn register_all(ctx: &SessionContext) -> Result<()> {
    let existing = ctx
        .state_ref()
        .read()
        .config_options()
        .extensions
        .get::<SessionOptions>()
        .map(|options| options.settings.clone());
    register(ctx, existing.map_or_else(Settings::from_env, Ok)?)
}

/// Like [`register_all`], with the given settings.
pub fn register(ctx: &SessionContext, settings: Settings) -> Result<()> {
    SessionOptions::install(ctx.state_ref().write().config_mut(), settings.clone());
    let known = ctx.state_ref().read().scalar_functions().clone();
    for function in
        known.values().filter_map(functions::taking_any_bytes).chain(functions::scalars())
    {
        ctx.register_udf(function);
    }
    for function in functions::aggregates() {
        ctx.register_udaf(function);
    }
    for function in functions::windows() {
        ctx.register_udwf(function);
    }
    if !settings.readers {
        let known = ctx.state_ref().read().table_functions().clone();
        let ours = known.iter().filter(|(_, function)| readers::is_reader(function));
        ours.for_each(|(name, _)| ctx.deregister_udtf(name));
    }
    for (name, function) in table_functions(&settings) {
        ctx.register_udtf(name, function);
    }
    if settings.optimizer_rules {
        plan::add_rules(&mut ctx.state_ref().write())?;
    }
    Ok(())
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::SessionStateBuilder {}
}

/// Adds bytefusion to a [`SessionStateBuilder`].
pub trait WithBytefusion: sealed::Sealed {
    /// Adds all functions, and the readers and optimizer rules unless `settings` leaves them out.
    /// Call it last, because the builder's own `with_` methods replace what is there.
    fn with_bytefusion(self, settings: Settings) -> Self;
}

impl WithBytefusion for SessionStateBuilder {
    fn with_bytefusion(mut self, settings: Settings) -> Self {
        SessionOptions::install(self.config().get_or_insert_default(), settings.clone());
        let scalars = self.scalar_functions().get_or_insert_default();
        for known in scalars.iter_mut() {
            *known = functions::taking_any_bytes(known).map_or(Arc::clone(known), Arc::new);
        }
        scalars.extend(functions::scalars().map(Arc::new));
        let aggregates = functions::aggregates().map(Arc::new);
        self.aggregate_functions().get_or_insert_default().extend(aggregates);
        self.window_functions().get_or_insert_default().extend(functions::windows().map(Arc::new));
        let tables = table_functions(&settings).map(|(name, function)| {
            (name.to_owned(), Arc::new(TableFunction::new(name.to_owned(), function)))
        });
        let known = self.table_functions().get_or_insert_default();
        known.retain(|_, function| !readers::is_reader(function));
        known.extend(tables);
        if settings.optimizer_rules { plan::with_rules(self) } else { self }
    }
}

type NamedTableFunction = (&'static str, Arc<dyn TableFunctionImpl>);

fn table_functions(settings: &Settings) -> impl Iterator<Item = NamedTableFunction> + use<> {
    let readers = settings.readers.then(readers::all).into_iter().flatten();
    introspection::all().into_iter().chain(readers)
}
