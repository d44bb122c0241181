//! The state of the aggregates that give a sketch.

use bytefusion_kernels::sketch::Sketches;
use bytefusion_kernels::{Executor, Result};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::GroupState;

impl GroupState for Sketches {
    const IGNORES_REPEATS: bool = true;

    fn new(_: &[DataType]) -> Self {
        Self::default()
    }

    fn array_type(&self) -> DataType {
        DataType::BinaryView
    }

    fn grow(&mut self, groups: usize) {
        self.grow(groups);
    }

    /// Gathering the partitions' states is no call of the user's, so it stays on the CPU.
    fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        self.merge(&mut Executor::for_cpu(), states, groups)
    }

    fn take_first(&mut self, groups: usize) -> Result<Self> {
        Ok(self.take_first(groups))
    }

    fn into_array(self) -> Result<ArrayRef> {
        self.into_array()
    }

    fn allocated_bytes(&self) -> usize {
        self.allocated_bytes()
    }
}
