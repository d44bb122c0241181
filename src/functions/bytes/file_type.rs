use bytefusion_kernels::bytes::{self, Method};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar, Takes};

pub(crate) static FILE_TYPE: Scalar = Scalar {
    definition: Definition {
        name: "file_type",
        family: super::FAMILY,
        description: "The value's MIME type, or `application/octet-stream` if it is unknown.",
        parameters: &[
            Parameter::VALUE,
            Parameter {
                name: "method",
                takes: Takes::ConstantName { default: "signature" },
                description: "A constant. `'signature'` goes by the leading bytes. Plain text has no \
                    signature, and a format that is built on ZIP, such as DOCX, is `application/zip`. A \
                    script is named by its `#!` line, and SVG by its root element. `'magic'` applies the \
                    rules of `file --mime-type`, which know text and many more formats, and is much slower.",
            },
        ],
        runs: Runs::OnCpu,
        example: "SELECT file_type('%PDF-1.7') AS known, file_type('hello') AS unknown, file_type('hello', 'magic') AS magic;",
    },
    properties: Properties::SMALL,
    plan: |_, constants| constants.name::<Method>(1).map(|_| DataType::Utf8),
    run: |executor, arguments| {
        Ok(bytes::file_types(executor, arguments.input(), arguments.constants.name(1)?)?.into())
    },
};
