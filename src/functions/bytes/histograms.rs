//! The state that the aggregates of this family share.

use bytefusion_kernels::bytes::Histograms;
use bytefusion_kernels::{Executor, Result};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::GroupState;

impl GroupState for Histograms {
    fn array_type() -> DataType {
        DataType::new_list(DataType::Int64, true)
    }

    fn grow(&mut self, groups: usize) {
        self.grow(groups);
    }

    fn add(
        &mut self,
        executor: &mut Executor,
        values: &dyn Array,
        groups: Option<&[usize]>,
    ) -> Result<()> {
        self.add(executor, values, groups)
    }

    fn retract(&mut self, executor: &mut Executor, values: &dyn Array) -> Result<()> {
        self.retract(executor, values)
    }

    fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        self.merge(states, groups)
    }

    fn take_first(&mut self, groups: usize) -> Self {
        self.take_first(groups)
    }

    fn into_array(self) -> Result<ArrayRef> {
        self.into_lists()
    }

    fn allocated_bytes(&self) -> usize {
        self.allocated_bytes()
    }
}
