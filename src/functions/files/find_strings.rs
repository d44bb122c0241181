use bytefusion_kernels::{Executor, Input, Result, files};
use datafusion::arrow::array::ArrayRef;

use crate::functions::adapter::{
    Constants, Definition, Parameter, Properties, Runs, Scalar, Takes, type_without_rows,
};

pub(crate) static FIND_STRINGS: Scalar = Scalar {
    definition: Definition {
        name: "find_strings",
        family: super::FAMILY,
        description: "The runs of printable characters and tabs, as `strings -a -t d` finds them: a \
            list of structs of `pos` and `text`.",
        parameters: &[
            Parameter::VALUE,
            Parameter {
                name: "min_length",
                takes: Takes::ConstantInteger { default: Some(4) },
                description: "A constant: the fewest characters.",
            },
            Parameter {
                name: "encoding",
                takes: Takes::ConstantName { default: "ascii" },
                description: "A constant: `'ascii'`; `'utf-8'`, for all its characters but the \
                    controls; or `'utf-16le'`, for ASCII in two bytes each, as with `strings -e l`.",
            },
        ],
        runs: Runs::OnCpu,
        example: "SELECT find_strings(x'00ff70617373776f726400616263') AS strings;",
    },
    properties: Properties { can_fail: false, ..Properties::ANY },
    plan: |_, constants| type_without_rows(|executor, none| find(executor, none.into(), constants)),
    run: |executor, arguments| {
        find(executor, arguments.input(), &arguments.constants).map(Into::into)
    },
};

fn find(executor: &mut Executor, input: Input, constants: &Constants) -> Result<ArrayRef> {
    files::find_strings(executor, input, constants.integer(1)?, constants.name(2)?)
}
