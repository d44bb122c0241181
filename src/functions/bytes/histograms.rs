//! The state that the aggregates of this family share.

use bytefusion_kernels::bytes::Histograms;
use bytefusion_kernels::{Executor, Result};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;

use crate::functions::adapter::{GroupState, Retract, Rows};

/// The size of a histogram, and the most that a group's state takes.
pub(crate) const HISTOGRAM_BYTES: usize = 256 * size_of::<i64>();

/// For a result of `RESULT_BYTES` a group. DataFusion asks for all results at once, so the memory
/// pool is charged for them even while the states are smaller.
#[derive(Debug, Clone)]
pub(crate) struct Counted<const RESULT_BYTES: usize>(pub Histograms);

impl<const RESULT_BYTES: usize> Counted<RESULT_BYTES> {
    pub(super) fn add(&mut self, executor: &mut Executor, rows: &Rows) -> Result<()> {
        self.0.add(executor, rows.input, rows.groups)
    }
}

impl<const RESULT_BYTES: usize> GroupState for Counted<RESULT_BYTES> {
    const RETRACT: Option<Retract<Self>> =
        Some(|state, executor, values| state.0.retract(executor, values));

    fn new(_: &[DataType]) -> Self {
        Self(Histograms::default())
    }

    fn array_type(&self) -> DataType {
        DataType::LargeBinary
    }

    fn grow(&mut self, groups: usize) {
        self.0.grow(groups);
    }

    fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        self.0.merge(states, groups)
    }

    fn take_first(&mut self, groups: usize) -> Result<Self> {
        Ok(Self(self.0.take_first(groups)))
    }

    fn into_array(self) -> Result<ArrayRef> {
        self.0.into_states()
    }

    fn allocated_bytes(&self) -> usize {
        self.0.allocated_bytes().max(self.0.groups() * RESULT_BYTES)
    }
}
