use std::fmt::Debug;
use std::sync::Arc;

use bytefusion_kernels::{self as kernels, Device, Executor};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::{
    AccumulatorArgs, AggregateFunctionSimplification, StateFieldsArgs,
};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, GroupsAccumulator, Signature,
};

use super::accumulator::Groups;
use super::definition::{Declared, Definition};
use crate::Settings;
use crate::session::SessionOptions;

/// The state of an aggregate for all its groups at once, so that a batch costs one launch. Where
/// `groups` is `None`, every row belongs to group 0.
pub(crate) trait GroupState: Debug + Default + Clone + Send + Sync + 'static {
    /// The type of [`Self::into_array`].
    fn array_type() -> DataType;
    fn grow(&mut self, groups: usize);
    fn add(
        &mut self,
        executor: &mut Executor,
        values: &dyn Array,
        groups: Option<&[usize]>,
    ) -> kernels::Result<()>;
    fn retract(&mut self, executor: &mut Executor, values: &dyn Array) -> kernels::Result<()>;
    fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> kernels::Result<()>;
    fn take_first(&mut self, groups: usize) -> Self;
    fn into_array(self) -> kernels::Result<ArrayRef>;
    fn allocated_bytes(&self) -> usize;
}

/// An aggregate function of one column.
pub(crate) struct Aggregate<S> {
    pub definition: Definition,
    pub result_type: fn() -> DataType,
    /// A result for each group.
    pub finish: fn(S) -> kernels::Result<ArrayRef>,
}

impl<S: GroupState> Aggregate<S> {
    pub fn udf(&'static self) -> AggregateUDF {
        AggregateUDF::new_from_impl(Adapter { declared: Declared::new(self), session: None })
    }
}

impl<S> AsRef<Definition> for Aggregate<S> {
    fn as_ref(&self) -> &Definition {
        &self.definition
    }
}

#[derive(Debug)]
struct Adapter<S: 'static> {
    declared: Declared<Aggregate<S>>,
    /// DataFusion gives an accumulator no options, so the optimizer binds them to a copy of the
    /// function. It does not visit a call with `OVER`, which stays unbound and uses the CPU.
    session: Option<SessionOptions>,
}

impl<S: GroupState> Adapter<S> {
    fn start(&self, args: &AccumulatorArgs) -> Result<Groups<S>> {
        if args.is_distinct {
            return not_impl_err!(
                "{}: DISTINCT is not supported here; use a subquery with SELECT DISTINCT",
                self.name()
            );
        }
        let on_cpu = || SessionOptions::new(Settings::default().with_device(Device::Cpu));
        Ok(Groups {
            function: self.declared.function,
            session: self.session.clone().unwrap_or_else(on_cpu),
            state: S::default(),
        })
    }
}

impl<S: GroupState> AggregateUDFImpl for Adapter<S> {
    fn name(&self) -> &str {
        self.declared.definition().name
    }

    fn signature(&self) -> &Signature {
        &self.declared.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.declared.documentation)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.declared.definition().check_types(types)?;
        Ok((self.declared.function.result_type)())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format_state_name(args.name, "state"), S::array_type(), true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    /// A prepared statement is optimized again when it runs, and its settings may have changed.
    fn simplify(&self) -> Option<AggregateFunctionSimplification> {
        let (function, bound_to) = (self.declared.function, self.session.clone());
        Some(Box::new(move |mut call, context| {
            let session = Some(SessionOptions::of(context.config_options())?);
            if session != bound_to {
                let bound = Self { declared: Declared::new(function), session };
                call.func = Arc::new(AggregateUDF::new_from_impl(bound));
            }
            Ok(Expr::AggregateFunction(call))
        }))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let mut groups = self.start(&args)?;
        groups.state.grow(1);
        Ok(Box::new(groups))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.start(&args)?))
    }
}

impl<S> PartialEq for Adapter<S> {
    fn eq(&self, other: &Self) -> bool {
        self.declared == other.declared && self.session == other.session
    }
}

impl<S> Eq for Adapter<S> {}

impl<S> std::hash::Hash for Adapter<S> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.declared, &self.session).hash(state);
    }
}
