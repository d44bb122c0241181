//! What the project's own hosts need beyond the public API. It can change in any release.

use std::sync::Arc;

use datafusion::common::config::{ConfigOptions, ExtensionOptions};
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;

#[cfg(feature = "parquet")]
pub use crate::pages::PageChecksums;
pub use crate::readers::{
    File, ReaderCall, ReaderScan, Tolerance, Unit, check_kind, check_url, keeping_escaped_slashes,
    list,
};
pub use crate::stats::Total;

use crate::session::SessionOptions;
use crate::{Settings, functions, plan};

/// The session's running totals, as `bytefusion_stats()` shows them.
pub fn totals(options: &ConfigOptions) -> Result<Vec<Total>> {
    Ok(SessionOptions::of(options)?.stats.totals())
}

/// `config` with `settings` and totals of its own, and nothing else of bytefusion.
pub fn with_settings(config: SessionConfig, settings: Settings) -> SessionConfig {
    config.with_option_extension(SessionOptions::new(settings))
}

/// The same, but this process's `BYTEFUSION_NAME` variables outlast whatever is set later.
pub fn with_pinned_environment(config: SessionConfig, settings: Settings) -> SessionConfig {
    let session = SessionOptions { environment_wins: true, ..SessionOptions::new(settings) };
    config.with_option_extension(session)
}

/// All scalar functions.
pub fn scalars() -> impl Iterator<Item = ScalarUDF> {
    functions::scalars()
}

/// The function that an analyzer rule puts into plans, and that no session knows by name.
pub fn planned_scalar() -> ScalarUDF {
    plan::computed()
}

/// Whether the argument at `index` must be a constant.
pub fn takes_constant(function: &ScalarUDF, index: usize) -> bool {
    functions::takes_constant(function, index)
}

/// All aggregates, bound to the settings in `options`.
pub fn aggregates(options: &ConfigOptions) -> Result<impl Iterator<Item = AggregateUDF> + use<>> {
    let session = SessionOptions::of(options)?;
    Ok(functions::aggregate_definitions().map(move |ours| ours.bound(Some(session.clone()))))
}

/// The keys and values of the settings that `function` is bound to, if it is one of ours and is.
pub fn bound_settings(function: &AggregateUDF) -> Option<Vec<(String, String)>> {
    let session = functions::aggregate_definitions().find_map(|ours| ours.session_of(function))?;
    let entries = session.entries().into_iter();
    Some(entries.map(|entry| (entry.key, entry.value.unwrap_or_default())).collect())
}

/// `plan` after the physical rules, which accept any finished plan and keep its properties.
pub fn optimized(
    plan: Arc<dyn ExecutionPlan>,
    options: &ConfigOptions,
) -> Result<Arc<dyn ExecutionPlan>> {
    plan::physical_rules().into_iter().try_fold(plan, |plan, rule| rule.optimize(plan, options))
}
