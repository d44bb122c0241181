//! The functions as the `datafusion` package takes them, through DataFusion's C interface.
//!
//! That interface carries neither our settings nor which arguments are constants, and a panic that
//! reaches it aborts the process. The wrappers here make up for all three.

mod aggregate;
mod scalar;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytefusion::hosting;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion_ffi::udaf::FFI_AggregateUDF;
use datafusion_ffi::udf::FFI_ScalarUDF;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::{log_to_python, options_with, raised};

type Capsules<'py> = Vec<Bound<'py, PyCapsule>>;

/// The scalar functions, and the aggregates.
#[pyfunction]
pub fn functions(
    py: Python<'_>,
    settings: HashMap<String, String>,
) -> PyResult<(Capsules<'_>, Capsules<'_>)> {
    log_to_python(py)?;
    let options = Arc::new(options_with(settings).map_err(raised)?);
    let scalars = hosting::scalars().map(|function| {
        let wrapped =
            ScalarUDF::new_from_impl(scalar::Exported { function, options: Arc::clone(&options) });
        PyCapsule::new_with_value(
            py,
            FFI_ScalarUDF::from(Arc::new(wrapped)),
            c"datafusion_scalar_udf",
        )
    });
    let aggregates = hosting::aggregates(&options).map_err(raised)?.map(|function| {
        let wrapped = Arc::new(AggregateUDF::new_from_impl(aggregate::Exported(function)));
        PyCapsule::new_with_value(py, FFI_AggregateUDF::from(wrapped), c"datafusion_aggregate_udf")
    });
    Ok((scalars.collect::<PyResult<_>>()?, aggregates.collect::<PyResult<_>>()?))
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        internal_err!("a function of bytefusion panicked; standard error says where")
    })
}
