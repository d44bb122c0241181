//! The state that the aggregates of this family share.

use bytefusion_kernels::bytes::Histograms;
use bytefusion_kernels::{Executor, Result};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{GroupState, Retract, Rows};

pub(super) fn add(histograms: &mut Histograms, executor: &mut Executor, rows: &Rows) -> Result<()> {
    histograms.add(executor, rows.input, rows.groups)
}

impl GroupState for Histograms {
    const RETRACT: Option<Retract<Self>> = Some(Self::retract);

    fn new(_: &[DataType]) -> Self {
        Self::default()
    }

    fn array_type(&self) -> DataType {
        DataType::new_list(DataType::Int64, true)
    }

    fn grow(&mut self, groups: usize) {
        self.grow(groups);
    }

    fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        self.merge(states, groups)
    }

    fn take_first(&mut self, groups: usize) -> Result<Self> {
        Ok(self.take_first(groups))
    }

    fn into_array(self) -> Result<ArrayRef> {
        self.into_lists()
    }

    fn allocated_bytes(&self) -> usize {
        self.allocated_bytes()
    }
}
