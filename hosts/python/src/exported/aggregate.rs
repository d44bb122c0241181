use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
};

use super::guarded;

/// Implements methods by calling those of the wrapped value, under [`guarded`].
macro_rules! forward {
    ($(fn $name:ident($this:ident: $receiver:ty $(, $argument:ident: $type:ty)*) -> $result:ty;)*) => {$(
        fn $name($this: $receiver $(, $argument: $type)*) -> Result<$result> {
            guarded(|| $this.0.$name($($argument),*))
        }
    )*};
}

/// It is bound to its settings already.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Exported(pub AggregateUDF);

impl AggregateUDFImpl for Exported {
    forward! {
        fn return_type(self: &Self, types: &[DataType]) -> DataType;
        fn state_fields(self: &Self, call: StateFieldsArgs) -> Vec<FieldRef>;
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Single(guarded(|| self.0.accumulator(call))?)))
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups(guarded(|| self.0.create_groups_accumulator(call))?)))
    }
}

#[derive(Debug)]
struct Single(Box<dyn Accumulator>);

impl Accumulator for Single {
    forward! {
        fn update_batch(self: &mut Self, values: &[ArrayRef]) -> ();
        fn retract_batch(self: &mut Self, values: &[ArrayRef]) -> ();
        fn merge_batch(self: &mut Self, states: &[ArrayRef]) -> ();
        fn state(self: &mut Self) -> Vec<ScalarValue>;
        fn evaluate(self: &mut Self) -> ScalarValue;
    }

    fn supports_retract_batch(&self) -> bool {
        self.0.supports_retract_batch()
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

struct Groups(Box<dyn GroupsAccumulator>);

impl GroupsAccumulator for Groups {
    forward! {
        fn update_batch(
            self: &mut Self, values: &[ArrayRef], groups: &[usize], filter: Option<&BooleanArray>, count: usize
        ) -> ();
        fn merge_batch(self: &mut Self, states: &[ArrayRef], groups: &[usize], count: usize) -> ();
        fn convert_to_state(self: &Self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Vec<ArrayRef>;
        fn state(self: &mut Self, emit_to: EmitTo) -> Vec<ArrayRef>;
        fn evaluate(self: &mut Self, emit_to: EmitTo) -> ArrayRef;
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
