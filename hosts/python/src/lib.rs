//! The native half of the Python package. `bytefusion/_native.pyi` gives its types, and the modules
//! beside that are what users call.

mod connection;
mod exported;
mod parameters;
mod query;
mod waiting;

use std::collections::HashMap;
use std::ffi::OsString;

use bytefusion::{Settings, hosting};
use datafusion::common::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionConfig;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(bytefusion, Error, PyException, "A statement or a setting has failed.");

fn raised(error: impl Into<DataFusionError>) -> PyErr {
    Error::new_err(bytefusion_standalone::message(&error.into()))
}

/// The names of `settings` lack the prefix.
fn apply(settings: HashMap<String, String>, options: &mut ConfigOptions) -> Result<()> {
    settings.iter().try_for_each(|(name, value)| options.set(&format!("bytefusion.{name}"), value))
}

fn options_with(settings: HashMap<String, String>) -> Result<ConfigOptions> {
    let mut config = hosting::with_settings(SessionConfig::new(), Settings::from_env()?);
    apply(settings, config.options_mut())?;
    Ok(ConfigOptions::clone(config.options()))
}

/// A process has one logger, and the command brings its own, so this waits for the first session.
fn log_to_python(py: Python<'_>) -> PyResult<()> {
    let logger = pyo3_log::Logger::new(py, pyo3_log::Caching::Loggers)?;
    // A worker thread waits for the GIL to log, so only what a user should see is passed on.
    drop(logger.filter(log::LevelFilter::Warn).set_prefix("bytefusion").install());
    Ok(())
}

#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| bytefusion_cli::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DATAFUSION_VERSION", datafusion::DATAFUSION_VERSION)?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<query::Query>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(exported::functions, module)?)
}
