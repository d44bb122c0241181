use bytefusion_kernels::codec::{self, Format};
use datafusion::arrow::datatypes::DataType;

use super::{DECODING, PARAMETERS, with_request};
use crate::functions::adapter::{Definition, Properties, Runs, Scalar, Size};

pub(crate) static DECOMPRESS_ERROR: Scalar = Scalar {
    definition: Definition {
        name: "decompress_error",
        family: super::FAMILY,
        description: "Why `decompress` fails on the value, or NULL if it succeeds. The text starts \
            with a kind, such as `truncated` or `bad_checksum`, and a colon.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT decompress_error(x'789ccbc804') AS reason;",
    },
    properties: Properties { result: Size::Small, ..DECODING },
    plan: |_, constants| constants.name::<Format>(1).map(|_| DataType::Utf8),
    run: |executor, arguments| {
        with_request(arguments, |request| codec::error(executor, arguments.input(), request))
            .map(Into::into)
    },
};
