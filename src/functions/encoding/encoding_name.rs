use std::sync::Arc;

use bytefusion_kernels::encoding::{self, Encoding, Method};
use bytefusion_kernels::{Result, is_bytes};
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Int64Type};

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar, Takes};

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
    properties: Properties::SMALL,
    plan: |types, constants| {
        if !is_bytes(&types[0]) && constants.get(0).is_some() {
            Encoding::from_id(constants.integer(0)?)?;
        }
        Ok(DataType::Utf8)
    },
    run: |executor, arguments| {
        let ids = match arguments.is_integer(0) {
            true => arguments.column(0)?,
            false => encoding::encoding_id(executor, arguments.input(), Method::Auto)?,
        };
        // A plain cast would give NULL for an id that does not fit.
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let ids = cast_with_options(&ids, &DataType::Int64, &strict)?;
        let name = |id| Encoding::from_id(id).map(Encoding::name);
        let names = ids.as_primitive::<Int64Type>().iter().map(|id| id.map(name).transpose());
        Ok((Arc::new(names.collect::<Result<StringArray>>()?) as ArrayRef).into())
    },
};
