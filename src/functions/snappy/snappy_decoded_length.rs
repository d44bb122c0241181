use bytefusion_kernels::snappy::{self, Format};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Properties, Runs, Scalar};

pub(crate) static SNAPPY_DECODED_LENGTH: Scalar = Scalar {
    definition: Definition {
        name: "snappy_decoded_length",
        family: super::FAMILY,
        description: "The decoded length that the headers declare, or NULL if they are invalid. \
            Nothing is decoded, so a length does not show that the value is good.",
        parameters: super::PARAMETERS,
        runs: Runs::OnCpu,
        example: "SELECT snappy_decoded_length(x'09086861210903') AS bytes;",
    },
    properties: Properties::ANY,
    plan: |_, constants| constants.name::<Format>(1).map(|_| DataType::Int64),
    run: |executor, arguments| {
        snappy::decoded_length(executor, &arguments.column(0)?, &arguments.names(1)?)
            .map(Into::into)
    },
};
