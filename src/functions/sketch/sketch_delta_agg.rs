use std::sync::Arc;

use bytefusion_kernels::{Error, Executor, Result, sketch};
use datafusion::arrow::array::{
    ArrayRef, AsArray, DictionaryArray, Int64Array, ListArray, StructArray, UInt32Array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{partition, sort_to_indices, take};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::arrow::util::display::array_value_to_string;

use super::parameters::{SKETCH, constant};
use crate::functions::adapter::{
    Aggregate, Constants, Definition, GroupState, Parameter, Runs, Takes,
};
use crate::functions::members::{Members, id_type};

pub(crate) static SKETCH_DELTA_AGG: Aggregate<Members> = Aggregate {
    definition: Definition {
        name: "sketch_delta_agg",
        family: super::FAMILY,
        description: "Sorts the group's sketches into bases and their near copies, as cuDDL does. \
            It gives a list, by ascending id, of structs of `id`, `base_id` and the number of \
            `changed` buckets. A base has a NULL `base_id` and 0 changes, and a higher id than its \
            children. The sketches need at least 64 buckets, and are all held in memory.",
        parameters: &[
            Parameter {
                name: "id",
                takes: Takes::BytesOrInteger,
                description: "An integer, text or binary, distinct within the group.",
            },
            SKETCH,
            constant(
                "change_limit",
                160,
                "A constant: the most buckets in which a child may differ.",
            ),
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT unnest(sketch_delta_agg(name, sketch_bytes(payload), 20)) AS member\n\
            FROM 'sql/sample.parquet' WHERE name LIKE 'firmware%' OR name = 'key.bin';",
    },
    state_bytes: None,
    plan: |types, constants| {
        change_limit(constants)?;
        Ok(DataType::new_list(DataType::Struct(fields(id_type(&types[0]))), true))
    },
    add: |members, _, rows| members.add(rows.columns, rows.groups),
    finish,
};

fn fields(id: &DataType) -> Fields {
    let fields = [("id", id), ("base_id", id), ("changed", &DataType::Int64)];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type.clone(), true)).collect()
}

fn change_limit(constants: &Constants) -> Result<usize> {
    constants.unsigned(2)
}

fn finish(members: Members, executor: &mut Executor, constants: &Constants) -> Result<ArrayRef> {
    let lists = members.into_array()?;
    let (offsets, members) =
        (lists.as_list::<i32>().offsets(), lists.as_list::<i32>().values().as_struct());
    let groups = || offsets.iter().map(|&start| start as usize).zip(offsets.lengths());

    let mut order = Vec::new();
    for (start, length) in groups() {
        let sorted = sort_to_indices(&members.column(0).slice(start, length), None, None)?;
        order.extend(sorted.values().iter().map(|row| start as u32 + row));
    }
    let order = UInt32Array::from(order);
    let ids = take(members.column(0), &order, None)?;
    // As a dictionary, the sketches are put in order without a copy.
    let sketches = DictionaryArray::try_new(order, Arc::clone(members.column(1)))?;

    let (mut bases, mut changes) = (Vec::new(), Vec::new());
    for (start, length) in groups() {
        check_distinct(&ids.slice(start, length))?;
        for base in
            sketch::bases(executor, &sketches.slice(start, length), change_limit(constants)?)?
        {
            bases.push(base.map(|base| (start + base.row) as u32));
            changes.push(base.map_or(0, |base| base.changed as i64));
        }
    }

    let base_ids = take(&ids, &UInt32Array::from(bases), None)?;
    let columns = vec![Arc::clone(&ids), base_ids, Arc::new(Int64Array::from(changes))];
    let fields = fields(ids.data_type());
    let item = Arc::new(Field::new_list_field(DataType::Struct(fields.clone()), true));
    let nulls: NullBuffer = offsets.lengths().map(|length| length > 0).collect();
    let items = Arc::new(StructArray::try_new(fields, columns, None)?);
    Ok(Arc::new(ListArray::try_new(item, offsets.clone(), items, Some(nulls))?))
}

fn check_distinct(sorted: &ArrayRef) -> Result<()> {
    let runs = partition(std::slice::from_ref(sorted))?.ranges();
    match runs.into_iter().find(|run| run.len() > 1) {
        None => Ok(()),
        Some(run) => Err(Error::Argument(format!(
            "ids must be distinct, but {} occurs {} times",
            array_value_to_string(sorted, run.start)?,
            run.len()
        ))),
    }
}
