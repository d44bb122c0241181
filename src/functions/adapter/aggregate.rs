use std::fmt::Debug;
use std::sync::Arc;

use bytefusion_kernels::{self as kernels, Device, Executor, Input};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{
    AccumulatorArgs, AggregateFunctionSimplification, StateFieldsArgs,
};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, GroupsAccumulator, Signature,
};

use super::accumulator::Groups;
use super::arguments::Constants;
use super::definition::{Declared, Definition, Plan, types_of};
use super::partial::Partial;
use crate::Settings;
use crate::session::SessionOptions;

/// The state of an aggregate for all its groups at once, so that a batch costs one launch. Where
/// `groups` is `None`, every row belongs to group 0.
pub(crate) trait GroupState: Debug + Clone + Send + Sync + 'static {
    /// Whether a repeated row changes nothing, so that `DISTINCT` needs no work.
    const IGNORES_REPEATS: bool = false;
    /// Takes rows back from group 0, as a sliding window does, if that is possible.
    const RETRACT: Option<Retract<Self>> = None;

    /// With no groups, for arguments of these types.
    fn new(types: &[DataType]) -> Self;
    /// The type of [`Self::into_array`].
    fn array_type(&self) -> DataType;
    fn grow(&mut self, groups: usize);
    fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> kernels::Result<()>;
    /// `groups` may be more than there are.
    fn take_first(&mut self, groups: usize) -> kernels::Result<Self>;
    fn into_array(self) -> kernels::Result<ArrayRef>;
    fn allocated_bytes(&self) -> usize;
}

pub(crate) type Retract<S> = fn(&mut S, &mut Executor, &dyn Array) -> kernels::Result<()>;

/// The rows of one batch. Those that `FILTER` drops are NULL in the first column.
pub(crate) struct Rows<'a> {
    /// The first argument, wherever it is.
    pub input: Input<'a>,
    /// All arguments, except for a [`Partial`].
    pub columns: &'a [ArrayRef],
    pub groups: Option<&'a [usize]>,
    pub constants: Constants<'a>,
}

/// An aggregate function.
pub(crate) struct Aggregate<S> {
    pub definition: Definition,
    pub plan: Plan,
    pub add: fn(&mut S, &mut Executor, &Rows) -> kernels::Result<()>,
    /// The most that a group's state takes, if that is fixed and only the first argument is read. It
    /// can then do most of its work in a pipeline.
    pub state_bytes: Option<fn(&Constants) -> kernels::Result<usize>>,
    /// A result for each group.
    pub finish: fn(S, &mut Executor, &Constants) -> kernels::Result<ArrayRef>,
}

impl<S: GroupState> Aggregate<S> {
    pub fn udf(&'static self) -> AggregateUDF {
        self.bound(None)
    }

    pub fn of(function: &AggregateUDF) -> Option<&'static Self> {
        function.inner().downcast_ref::<Adapter<S>>().map(|adapter| adapter.declared.function)
    }

    fn planned(
        &'static self,
        types: &[DataType],
        values: Vec<Option<&ScalarValue>>,
    ) -> Result<DataType> {
        self.definition.result_type(self.plan, types, values)
    }
}

/// An aggregate, whatever its state.
pub(crate) trait Bindable {
    fn bound(&'static self, session: Option<SessionOptions>) -> AggregateUDF;
    /// What `function` is bound to, if it has this one's kind of state.
    fn session_of<'a>(&self, function: &'a AggregateUDF) -> Option<&'a SessionOptions>;
    /// Itself, if it is `function` and can be a step of a pipeline.
    fn partial(&'static self, function: &AggregateUDF) -> Option<&'static dyn Partial>;
}

impl<S: GroupState> Bindable for Aggregate<S> {
    fn bound(&'static self, session: Option<SessionOptions>) -> AggregateUDF {
        AggregateUDF::new_from_impl(Adapter { declared: Declared::new(self), session })
    }

    fn session_of<'a>(&self, function: &'a AggregateUDF) -> Option<&'a SessionOptions> {
        function.inner().downcast_ref::<Adapter<S>>()?.session.as_ref()
    }

    fn partial(&'static self, function: &AggregateUDF) -> Option<&'static dyn Partial> {
        let is_it = Self::of(function).is_some_and(|function| std::ptr::eq(function, self));
        (is_it && self.state_bytes.is_some()).then_some(self)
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
        if args.is_distinct && !S::IGNORES_REPEATS {
            return not_impl_err!(
                "{}: DISTINCT is not supported here; use a subquery with SELECT DISTINCT",
                self.name()
            );
        }
        let function = self.declared.function;
        let constants = function.definition.constants_of(args.exprs)?;
        let types = types_of(args.expr_fields);
        function.planned(&types, constants.iter().map(Option::as_ref).collect())?;

        let on_cpu = || SessionOptions::new(Settings::default().with_device(Device::Cpu));
        let session = self.session.clone().unwrap_or_else(on_cpu);
        Ok(Groups { function, session, constants, state: S::new(&types), types })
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
        self.declared.function.planned(types, Vec::new())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let data_type = S::new(&types_of(args.input_fields)).array_type();
        Ok(vec![Arc::new(Field::new(format_state_name(args.name, "state"), data_type, true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    /// A prepared statement is optimized again when it runs, and its settings may have changed.
    fn simplify(&self) -> Option<AggregateFunctionSimplification> {
        let (function, bound_to) = (self.declared.function, self.session.clone());
        Some(Box::new(move |mut call, context| {
            let arguments = &call.params.args;
            let types: Result<Vec<_>> =
                arguments.iter().map(|argument| context.get_data_type(argument)).collect();
            function.planned(&types?, arguments.iter().map(Expr::as_literal).collect())?;

            let session = Some(SessionOptions::of(context.config_options())?);
            if session != bound_to {
                call.func = Arc::new(function.bound(session));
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
