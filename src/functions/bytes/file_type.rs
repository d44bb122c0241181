use bytefusion_kernels::bytes;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar};

pub(crate) static FILE_TYPE: Scalar = Scalar {
    definition: Definition {
        name: "file_type",
        family: super::FAMILY,
        description: "The MIME type that the leading bytes show, or `application/octet-stream`. \
            Plain text has no signature, and a format that is built on ZIP, such as DOCX, is \
            `application/zip`. A script is named by its `#!` line, and SVG by its root element.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnCpu,
        example: "SELECT file_type('%PDF-1.7') AS known, file_type('hello') AS unknown;",
    },
    properties: Properties::SMALL,
    plan: |_, _| Ok(DataType::Utf8),
    run: |executor, arguments| Ok(bytes::file_types(executor, arguments.input())?.into()),
};
