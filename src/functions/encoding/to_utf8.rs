use bytefusion_kernels::encoding::{self, Encoding, Source};
use bytefusion_kernels::{Error, Result, is_bytes};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{
    Arguments, Constants, Definition, Parameter, PerRow, Properties, Runs, Scalar, Takes,
};

const PARAMETERS: &[Parameter] = &[
    Parameter::VALUE,
    Parameter {
        name: "encoding",
        takes: Takes::NameOrInteger { default: "auto" },
        description: "An id, name or alias from `encodings()`, a label of the WHATWG Encoding \
            Standard, or `'auto'` to have it detected. It may differ per row.",
    },
];

pub(crate) static TO_UTF8: Scalar = Scalar {
    definition: Definition {
        name: "to_utf8",
        family: super::FAMILY,
        description: "The text, without a byte-order mark. Bad sequences become U+FFFD, and \
            `binary` data gives NULL.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT to_utf8(x'4772fcdf65') AS detected, to_utf8(x'e4e0', 'cp1251') AS given;",
    },
    properties: Properties { can_fail: false, growth: 3, needs_pipeline: true, ..Properties::ANY },
    plan,
    run: |executor, arguments| {
        encoding::text(executor, arguments.input(), (&sources(arguments, Err)?).into(), false)
    },
};

pub(crate) static TRY_TO_UTF8: Scalar = Scalar {
    definition: Definition {
        name: "try_to_utf8",
        family: super::FAMILY,
        description: "Like `to_utf8`, but NULL if any sequence is bad, or if the row's encoding is unknown.",
        parameters: PARAMETERS,
        runs: Runs::OnEitherDevice,
        example: "SELECT try_to_utf8(x'636166e9', 'latin1') AS good, try_to_utf8(x'636166e9', 'utf-8') AS bad;",
    },
    properties: TO_UTF8.properties,
    plan,
    run: |executor, arguments| {
        encoding::text(
            executor,
            arguments.input(),
            (&sources(arguments, |_| Ok(None))?).into(),
            true,
        )
    },
};

fn by_id(id: i64) -> Result<Source> {
    Encoding::from_id(id).map(Source::Given)
}

fn plan(types: &[DataType], constants: &Constants) -> Result<DataType> {
    match constants.get(1).is_some() && !is_bytes(&types[1]) {
        true => by_id(constants.integer(1)?)?,
        false => constants.name(1)?,
    };
    Ok(DataType::Utf8View)
}

/// Like [`Arguments::names`], for ids too. `unknown` decides about a row whose own is not known.
fn sources(
    arguments: &Arguments,
    unknown: fn(Error) -> Result<Option<Source>>,
) -> Result<PerRow<Source>> {
    if !arguments.is_integer(1) {
        return arguments.names_or(1, unknown);
    }
    match arguments.integers(1)? {
        PerRow::All(id) => by_id(id).map(PerRow::All),
        PerRow::Each(ids) => {
            arguments.beside_values(ids, |id| by_id(id).map(Some).or_else(unknown))
        }
    }
}
