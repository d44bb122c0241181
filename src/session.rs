use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytefusion_kernels::{Device, Error, Executor};
use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionConfig;

use crate::Settings;
use crate::blocking::off_the_runtime;
use crate::cache::Cache;
use crate::stats::Stats;

/// On less input, the slowest function takes under a tenth of a second.
const LONG_CALL_BYTES: usize = 4 << 20;

/// bytefusion's part of a session. It lives in the session's options, because those are all that
/// DataFusion hands to a function.
#[derive(Debug, Clone)]
pub(crate) struct SessionOptions {
    pub settings: Settings,
    pub stats: Arc<Stats>,
    pub cache: Arc<Cache>,
    /// In a cluster's executor, which knows its own machine better than a job does.
    pub environment_wins: bool,
}

impl SessionOptions {
    pub fn new(settings: Settings) -> Self {
        let (stats, cache) = <(_, Arc<Cache>)>::default();
        cache.resize(settings.device_cache);
        Self { settings, stats, cache, environment_wins: false }
    }

    fn change(&mut self, settings: Settings) {
        self.cache.resize(settings.device_cache);
        self.settings = settings;
    }

    pub fn install(config: &mut SessionConfig, settings: Settings) {
        let extensions = &mut config.options_mut().extensions;
        match extensions.get_mut::<Self>() {
            Some(installed) => installed.change(settings),
            None => extensions.insert(Self::new(settings)),
        }
    }

    /// The Expr builders also work in a session that was never registered. There the environment
    /// decides, and the totals are not kept.
    pub fn of(options: &ConfigOptions) -> Result<Self> {
        match options.extensions.get::<Self>() {
            Some(installed) => Ok(installed.clone()),
            None => Settings::from_env().map(Self::new),
        }
    }

    /// Runs `work`, a call of `function` on about `bytes`, without stalling the runtime. Under `gpu`
    /// a function's first call is long whatever its size, since it waits for the GPU to start.
    pub fn patiently<T>(
        &self,
        function: &'static str,
        bytes: usize,
        work: impl FnOnce() -> T,
    ) -> T {
        let may_start_gpu =
            || self.settings.kernels.device == Device::Gpu && !self.stats.has_run_on_gpu(function);
        if bytes >= LONG_CALL_BYTES || may_start_gpu() { off_the_runtime(work) } else { work() }
    }

    /// Runs one call of `function` on about `bytes` under the session's settings, and counts it.
    pub fn call<T>(
        &self,
        function: &'static str,
        bytes: usize,
        work: impl FnOnce(&mut Executor) -> Result<T, Error>,
    ) -> Result<T> {
        let mut executor = Executor::new(self.settings.kernels);
        let result = self.patiently(function, bytes, || work(&mut executor));
        self.stats.record(function, [executor.cpu_usage(), executor.gpu_usage()]);
        result.map_err(|error| execution_error(function, error))
    }
}

pub(crate) fn execution_error(function: &str, error: Error) -> DataFusionError {
    DataFusionError::Execution(format!("{function}: {error}"))
}

impl PartialEq for SessionOptions {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings && Arc::ptr_eq(&self.stats, &other.stats)
    }
}

impl Eq for SessionOptions {}

impl Hash for SessionOptions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.settings.hash(state);
    }
}

impl ConfigExtension for SessionOptions {
    const PREFIX: &'static str = "bytefusion";
}

impl ExtensionOptions for SessionOptions {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let mut settings = self.settings.clone();
        settings.set(key, value)?;
        self.change(if self.environment_wins { settings.with_environment()? } else { settings });
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        self.settings.entries()
    }
}
