use bytefusion_kernels::files::archive::archive_members;
use bytefusion_kernels::{Executor, bytes_result_type};
use datafusion::arrow::array::new_empty_array;

use crate::functions::adapter::{Definition, Parameter, Properties, Runs, Scalar};

const PARAMETERS: &[Parameter] =
    &[Parameter::bytes("b", "A ZIP, or a tar that may be compressed.")];

pub(crate) static ARCHIVE_MEMBERS: Scalar = Scalar {
    definition: Definition {
        name: "archive_members",
        family: super::FAMILY,
        description: "The regular files in an archive, as a list of structs of `member` and `content`, \
            or NULL if the value is no archive. One that is cut, damaged or encrypted fails the query, \
            as does one whose members pass `max_decompressed_bytes` together.",
        parameters: PARAMETERS,
        runs: Runs::OnCpu,
        example: "SELECT file['member'] AS member, byte_length(file['content']) AS bytes\n\
            FROM (SELECT unnest(archive_members(content)) AS file FROM read_blob('sql/unknown/6.bin'));",
    },
    properties: Properties::ANY,
    plan: |types, _| {
        let none = new_empty_array(&bytes_result_type(&types[0]));
        Ok(archive_members(&mut Executor::default(), none.as_ref().into(), true)?
            .data_type()
            .clone())
    },
    run: |executor, arguments| archive_members(executor, arguments.input(), true).map(Into::into),
};

pub(crate) static TRY_ARCHIVE_MEMBERS: Scalar = Scalar {
    definition: Definition {
        name: "try_archive_members",
        family: super::FAMILY,
        description: "Like `archive_members`, but NULL for an archive that cannot be read.",
        parameters: PARAMETERS,
        runs: Runs::OnCpu,
        example: "SELECT try_archive_members(x'504b03041400') AS cut;",
    },
    properties: Properties { can_fail: false, ..Properties::ANY },
    plan: ARCHIVE_MEMBERS.plan,
    run: |executor, arguments| archive_members(executor, arguments.input(), false).map(Into::into),
};
