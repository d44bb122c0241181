use std::fmt::Debug;
use std::sync::Arc;

use bytefusion_kernels as kernels;
use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::partial::unwrapped;
use super::{Aggregate, Constants, GroupState, Rows};
use crate::session::{SessionOptions, execution_error};

/// Serves as either of DataFusion's accumulators. As a plain one, it has one group.
pub(super) struct Groups<S: 'static> {
    pub function: &'static Aggregate<S>,
    pub session: SessionOptions,
    pub types: Vec<DataType>,
    pub constants: Vec<Option<ScalarValue>>,
    pub state: S,
}

impl<S: GroupState> Groups<S> {
    fn name(&self) -> &'static str {
        self.function.definition.name
    }

    fn named<T>(&self, result: kernels::Result<T>) -> Result<T> {
        result.map_err(|error| execution_error(self.name(), error))
    }

    fn emit(&mut self, emit_to: EmitTo) -> Result<S> {
        let emitted = match emit_to {
            EmitTo::All => Ok(std::mem::replace(&mut self.state, S::new(&self.types))),
            EmitTo::First(groups) => self.state.take_first(groups),
        };
        self.named(emitted)
    }

    fn add(
        &mut self,
        columns: &[ArrayRef],
        groups: Option<&[usize]>,
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        // A constant that is NULL makes every row so.
        if self.constants.iter().flatten().any(ScalarValue::is_null) {
            return Ok(());
        }
        let (states, values) = unwrapped(&columns[0]);
        if let Some(states) = states {
            let merged = self.state.merge(&filtered(states, filter)?, groups);
            self.named(merged)?;
            if values.logical_null_count() == values.len() {
                return Ok(());
            }
        }
        let columns = [&[filtered(values, filter)?], &columns[1..]].concat();
        let (input, constants) = ((&columns[0]).into(), self.function.constants(&self.constants));
        let rows = Rows { input, columns: &columns, groups, constants };
        let bytes = columns.iter().map(|column| column.get_buffer_memory_size()).sum();
        self.session.call(self.name(), bytes, |executor| {
            (self.function.add)(&mut self.state, executor, &rows)
        })
    }

    fn finish(&self, state: S) -> Result<ArrayRef> {
        let constants = self.function.constants(&self.constants);
        let bytes = state.allocated_bytes();
        self.session.call(self.name(), bytes, |executor| {
            (self.function.finish)(state, executor, &constants)
        })
    }
}

impl<S> Aggregate<S> {
    fn constants<'a>(&'static self, values: &'a [Option<ScalarValue>]) -> Constants<'a> {
        Constants {
            definition: &self.definition,
            values: values.iter().map(Option::as_ref).collect(),
        }
    }
}

impl<S: GroupState> Debug for Groups<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// `values` with NULL in the rows that `FILTER` does not keep.
fn filtered(values: &ArrayRef, filter: Option<&BooleanArray>) -> Result<ArrayRef> {
    let Some(filter) = filter else {
        return Ok(Arc::clone(values));
    };
    let dropped = match filter.nulls() {
        Some(nulls) => !&(filter.values() & nulls.inner()),
        None => !filter.values(),
    };
    Ok(nullif(values, &BooleanArray::new(dropped, None))?)
}

impl<S: GroupState> GroupsAccumulator for Groups<S> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.state.grow(group_count);
        self.add(values, Some(groups), filter)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.state.grow(group_count);
        let merged = self.state.merge(&states[0], Some(groups));
        self.named(merged)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut each_row = Self {
            function: self.function,
            session: self.session.clone(),
            types: self.types.clone(),
            constants: self.constants.clone(),
            state: S::new(&self.types),
        };
        let rows: Vec<_> = (0..values[0].len()).collect();
        GroupsAccumulator::update_batch(&mut each_row, values, &rows, filter, rows.len())?;
        GroupsAccumulator::state(&mut each_row, EmitTo::All)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let states = self.emit(emit_to)?.into_array();
        Ok(vec![self.named(states)?])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let state = self.emit(emit_to)?;
        self.finish(state)
    }

    fn size(&self) -> usize {
        self.state.allocated_bytes()
    }
}

impl<S: GroupState> Accumulator for Groups<S> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(values, None, None)
    }

    fn supports_retract_batch(&self) -> bool {
        S::RETRACT.is_some()
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let Some(retract) = S::RETRACT else {
            return internal_err!("{} cannot retract", self.name());
        };
        let bytes = values[0].get_buffer_memory_size();
        self.session
            .call(self.name(), bytes, |executor| retract(&mut self.state, executor, &values[0]))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let merged = self.state.merge(&states[0], None);
        self.named(merged)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let state = self.named(self.state.clone().into_array())?;
        Ok(vec![ScalarValue::try_from_array(&state, 0)?])
    }

    /// A window asks again after more rows, so the state stays.
    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.finish(self.state.clone())?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.state.allocated_bytes()
    }
}
