use std::sync::Arc;

use bytefusion_kernels::encoding::{self, Method};
use bytefusion_kernels::{Error, Result, is_bytes};
use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Int64Type};

use crate::functions::adapter::{Definition, Parameter, Runs, Scalar, Takes};

pub(crate) static ENCODING_NAME: Scalar = Scalar {
    definition: Definition {
        name: "encoding_name",
        family: super::FAMILY,
        description: "The name of an encoding: the one that `encoding_id` detects in bytes, or \
            the one with an integer id.",
        parameters: &[Parameter {
            name: "b",
            takes: Takes::BytesOrInteger,
            description: "Binary, text or an id.",
        }],
        runs: Runs::OnEitherDevice,
        example: "SELECT encoding_name(x'636166e9') AS detected, encoding_name(2) AS by_id;",
    },
    plan: |types, constants| {
        if !is_bytes(&types[0]) && constants.get(0).is_some() {
            name(constants.integer(0)?)?;
        }
        Ok(DataType::Utf8)
    },
    run: |executor, arguments| {
        let mut ids = arguments.column(0)?;
        if is_bytes(ids.data_type()) {
            ids = encoding::encoding_id(executor, &ids, Method::Auto)?;
        }
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let ids = cast_with_options(&ids, &DataType::Int64, &strict)?;
        let names = ids.as_primitive::<Int64Type>().iter().map(|id| id.map(name).transpose());
        Ok(Arc::new(names.collect::<Result<StringArray>>()?))
    },
};

fn name(id: i64) -> Result<&'static str> {
    encoding::name(id).ok_or_else(|| {
        let last = (0..).take_while(|&id| encoding::name(id).is_some()).last().unwrap_or(0);
        Error::Argument(format!("no encoding has the id {id}; the ids are 0 to {last}, and 255"))
    })
}
