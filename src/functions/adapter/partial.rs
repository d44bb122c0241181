//! An aggregate's work on one batch, as a call that gives states. That lets it be fused like a
//! scalar function, and leaves the accumulator only to merge them.

use std::sync::Arc;

use bytefusion_kernels::{Error, Executor, Result};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::logical_expr::{AggregateUDF, ColumnarValue};
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::{Aggregate, Arguments, Definition, GroupState, Rows};

/// An aggregate that reads only its first argument, and whose state does not grow with its rows.
pub(crate) trait Partial: AsRef<Definition> + Sync {
    fn is(&self, function: &AggregateUDF) -> bool;

    /// The type of [`Self::states`].
    fn states_type(&self) -> DataType;

    /// The state of each set of rows with equal keys, in its first row, and NULL in the others. The
    /// keys are the arguments from `first_key` on.
    fn states(
        &self,
        executor: &mut Executor,
        arguments: &Arguments,
        first_key: usize,
    ) -> Result<ArrayRef>;
}

/// No aggregate takes a struct, so that tells states from values.
fn wrapper(state: DataType) -> Fields {
    [Field::new("state", state, true)].into_iter().collect()
}

/// The states in an aggregate's first argument, if it holds those.
pub(super) fn states_in(column: &ArrayRef) -> Option<&ArrayRef> {
    column.as_struct_opt().map(|wrapper| wrapper.column(0))
}

impl<S: GroupState> Partial for Aggregate<S> {
    fn is(&self, function: &AggregateUDF) -> bool {
        self.is(function)
    }

    fn states_type(&self) -> DataType {
        DataType::Struct(wrapper(S::new(&[]).array_type()))
    }

    fn states(
        &self,
        executor: &mut Executor,
        arguments: &Arguments,
        first_key: usize,
    ) -> Result<ArrayRef> {
        let groups = number_groups(&arguments.values[first_key..], arguments.rows)
            .map_err(|error| Error::Argument(error.to_string()))?;
        let count = groups.iter().max().map_or(1, |last| last + 1);
        let mut state = S::new(&[]);
        state.grow(count);
        let (input, constants) = (arguments.input(), arguments.constants.clone());
        let rows = Rows { input, columns: &[], groups: Some(&groups), constants };
        (self.add)(&mut state, executor, &rows)?;

        let mut is_new = vec![true; count];
        let first = |&group: &usize| std::mem::take(&mut is_new[group]).then_some(group as u32);
        let states =
            take(&state.into_array()?, &groups.iter().map(first).collect::<UInt32Array>(), None)?;
        Ok(Arc::new(StructArray::try_new(wrapper(states.data_type().clone()), vec![states], None)?))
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
