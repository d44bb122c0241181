//! An aggregate's work on one batch, as a call that gives states. That lets it be a step of a
//! pipeline, and leaves the accumulator only to merge them.

use std::sync::Arc;

use bytefusion_kernels::{Error, Executor, Result};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, StructArray, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::{Aggregate, Arguments, Definition, GroupState, Rows};

/// An aggregate that reads only its first argument, and whose state does not grow with its rows.
pub(crate) trait Partial: AsRef<Definition> + Sync {
    /// The type of [`Self::run`], for values of this type.
    fn result_type(&self, values: DataType) -> DataType;

    /// The state of each set of rows with equal keys, in its first row, and NULL in the others. If
    /// states would cost more than they save, it passes the values on instead. The
    /// keys are the arguments from `first_key` on.
    fn run(
        &self,
        executor: &mut Executor,
        arguments: &Arguments,
        first_key: usize,
    ) -> Result<ArrayRef>;
}

/// No aggregate takes a struct, so that tells this result from plain values.
fn wrapper(states: DataType, values: DataType) -> Fields {
    [Field::new("state", states, true), Field::new("value", values, true)].into_iter().collect()
}

/// The states in an aggregate's first argument if it has any, and the values.
pub(super) fn unwrapped(column: &ArrayRef) -> (Option<&ArrayRef>, &ArrayRef) {
    column.as_struct_opt().map_or((None, column), |both| (Some(both.column(0)), both.column(1)))
}

impl<S: GroupState> Partial for Aggregate<S> {
    fn result_type(&self, values: DataType) -> DataType {
        DataType::Struct(wrapper(S::new(&[]).array_type(), values))
    }

    fn run(
        &self,
        executor: &mut Executor,
        arguments: &Arguments,
        first_key: usize,
    ) -> Result<ArrayRef> {
        let (first, rows, mut state) = (arguments.first, arguments.first.rows(), S::new(&[]));
        let groups = number_groups(&arguments.values[first_key..], rows)
            .map_err(|error| Error::Argument(error.to_string()))?;
        let count = groups.iter().max().map_or(1, |last| last + 1);
        // A constant key must not stand in for an argument that is left out.
        let mut constants = arguments.constants.clone();
        constants.values.truncate(first_key);
        let state_bytes = self.state_bytes.map_or(Ok(0), |bytes| bytes(&constants))?;
        let (states, values) = if (2 * count * state_bytes) as u64 > first.offsets()?[rows] {
            (new_null_array(&state.array_type(), rows), Arc::clone(first.array()?))
        } else {
            state.grow(count);
            let input = arguments.input();
            (self.add)(
                &mut state,
                executor,
                &Rows { input, columns: &[], groups: Some(&groups), constants },
            )?;
            let mut is_new = vec![true; count];
            let place = |&group: &usize| std::mem::take(&mut is_new[group]).then_some(group as u32);
            let places: UInt32Array = groups.iter().map(place).collect();
            (take(&state.into_array()?, &places, None)?, new_null_array(first.data_type(), rows))
        };
        let fields = wrapper(states.data_type().clone(), values.data_type().clone());
        Ok(Arc::new(StructArray::try_new(fields, vec![states, values], None)?))
    }
}

fn number_groups(keys: &[ColumnarValue], rows: usize) -> datafusion::error::Result<Vec<usize>> {
    let column = |key: &ColumnarValue| match key {
        ColumnarValue::Array(key) => Some(Arc::clone(key)),
        ColumnarValue::Scalar(_) => None,
    };
    let (keys, mut groups): (Vec<_>, _) = (keys.iter().filter_map(column).collect(), vec![0; rows]);
    if !keys.is_empty() {
        let fields: Fields =
            keys.iter().map(|key| Field::new("", key.data_type().clone(), true)).collect();
        new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None)?
            .intern(&keys, &mut groups)?;
    }
    Ok(groups)
}
