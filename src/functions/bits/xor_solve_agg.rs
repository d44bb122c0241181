use bytefusion_kernels::{Error, Executor, Result, bits};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{
    Aggregate, Constants, Definition, GroupState, Parameter, Runs, Takes, type_without_rows,
};
use crate::functions::members::Members;

pub(crate) static XOR_SOLVE_AGG: Aggregate<Members> = Aggregate {
    definition: Definition {
        name: "xor_solve_agg",
        family: super::FAMILY,
        description: "The sets of 2^k rows whose values XOR to zero and that Wagner's algorithm \
            finds, as a sorted list of lists of ids. A value is read as k + 1 equal steps, and each \
            round pairs the rows or sets that agree in the next one. No such set is lost. All rows \
            are held in memory, and a round whose pairs explode is an error.",
        parameters: &[
            Parameter::integer("id", "An integer, distinct within the group."),
            Parameter::bytes(
                "b",
                "Binary or text of one length, which gives each step 1 to 32 bits.",
            ),
            Parameter {
                name: "k",
                takes: Takes::ConstantInteger { default: None },
                description: "A constant from 1 to 9: the number of rounds.",
            },
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT xor_solve_agg(id, b, 2) AS solutions\n\
            FROM (VALUES (1, x'aa0102'), (2, x'bb1122'), (3, x'aa0304'), (4, x'bb1324'), (5, x'aa0000')) t(id, b);",
    },
    state_bytes: None,
    plan: |_, constants| {
        let (ids, k) = (Int64Array::new_null(0), rounds(constants)?);
        type_without_rows(|executor, none| bits::xor_solve(executor, &ids, none, &[], k))
    },
    add: |members, _, rows| members.add(rows.columns, rows.groups),
    finish,
};

/// Any will do for one that is not known yet, or is NULL and leaves no rows.
fn rounds(constants: &Constants) -> Result<i64> {
    Ok(constants.known_integer(2)?.unwrap_or(1))
}

fn finish(members: Members, executor: &mut Executor, constants: &Constants) -> Result<ArrayRef> {
    let lists = members.into_array()?;
    let lists = lists.as_list::<i32>();
    let (members, group_rows) =
        (lists.values().as_struct(), Vec::from_iter(lists.offsets().lengths()));
    let ids = cast(members.column(0), &DataType::Int64)?;
    if ids.null_count() > 0 {
        return Err(Error::Argument("id must fit a signed 64-bit integer".into()));
    }
    bits::xor_solve(
        executor,
        ids.as_primitive(),
        members.column(1),
        &group_rows,
        rounds(constants)?,
    )
}
