use bytefusion_kernels::files;

use crate::functions::adapter::{
    Definition, Parameter, Properties, Runs, Scalar, type_without_rows,
};

pub(crate) static FIND_FILES: Scalar = Scalar {
    definition: Definition {
        name: "find_files",
        family: super::FAMILY,
        description: "The whole files that lie in the value, as a list of structs of `pos`, `length` \
            and `type`, a MIME type. Each is confirmed by its own structure, and one inside another \
            is left out. [Triage](triage.md#carving) lists the formats.",
        parameters: &[Parameter::VALUE],
        runs: Runs::OnEitherDevice,
        example: "SELECT find_files(x'ffff789ccbc80400013b00d2ffff') AS whole, find_files('%PDF-1.7') AS bare;",
    },
    properties: Properties { can_fail: false, ..Properties::ANY },
    plan: |_, _| type_without_rows(|executor, none| files::find_files(executor, none.into())),
    run: |executor, arguments| files::find_files(executor, arguments.input()).map(Into::into),
};
