//! The aggregate at the top of a stretch. The pipeline computes its keys, filters and arguments, and
//! for some of our aggregates the state of each group in a piece.

use std::sync::Arc;

use bytefusion_kernels::pipeline::is_plain_bytes;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::Count;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::projection::ProjectionMapping;
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, PhysicalGroupBy};

use super::Plan;
use crate::functions::Function;
use crate::pipeline::builder::{Builder, Scope};
use crate::pipeline::expressions::{has_calls, is_supported};
use crate::pipeline::program::{Id, Step};

fn expressions(node: &AggregateExec) -> impl Iterator<Item = Expr> {
    let keys = node.group_expr().expr().iter().map(|(key, _)| Arc::clone(key));
    let arguments = node.aggr_expr().iter().flat_map(|call| call.expressions());
    keys.chain(node.filter_expr().iter().flatten().cloned()).chain(arguments)
}

/// Whether it reads rows, not states, and asks for no order of them.
pub(super) fn is_plain(node: &AggregateExec) -> bool {
    let is_unordered =
        |call: &Arc<AggregateFunctionExpr>| call.order_bys().is_empty() && !call.is_reversed();
    node.mode().input_mode() == AggregateInputMode::Raw
        && node.aggr_expr().iter().all(is_unordered)
        && expressions(node).all(|expr| is_supported(&expr))
}

pub(super) fn has_ours(node: &AggregateExec) -> bool {
    node.aggr_expr().iter().any(|call| partial(call, DataType::Null).is_some())
        || expressions(node).any(|expr| has_calls(&expr))
}

/// The function that gives the call's states for `values`, and their type.
fn partial(call: &AggregateFunctionExpr, values: DataType) -> Option<(Function, DataType)> {
    let arguments = call.expressions();
    let is_given = |constant: &Expr| {
        constant.downcast_ref::<Literal>().is_some_and(|it| !it.value().is_null())
    };
    let (subject, constants) = arguments.split_first()?;
    let will_do = !call.is_distinct() && !subject.is::<Literal>() && constants.iter().all(is_given);
    Function::of_aggregate(call.fun(), arguments.len(), values).filter(|_| will_do)
}

/// Whether it reads a column, or gives another value each time.
fn varies(expr: &Expr) -> bool {
    expr.is::<Column>() || expr.is_volatile_node() || expr.children().into_iter().any(varies)
}

/// The expressions of an aggregate, over the pipeline's outputs.
pub(super) struct Aggregate<'a> {
    old: &'a AggregateExec,
    /// Those of the outputs. The keys come first.
    fields: Vec<Field>,
    keys: Vec<Expr>,
    filters: Vec<Option<Expr>>,
    /// With whether the first is a state.
    arguments: Vec<(Vec<Expr>, bool)>,
}

impl<'a> Aggregate<'a> {
    pub fn new(old: &'a AggregateExec, scope: &Scope, builder: &mut Builder) -> Result<Self> {
        let (fields, keys, filters, arguments) = Default::default();
        let mut new = Self { old, fields, keys, filters, arguments };
        let mut keys = Vec::new();
        for (key, _) in old.group_expr().expr() {
            keys.push(builder.compile(key, scope)?);
            let column = new.output(
                builder,
                keys[keys.len() - 1],
                key.return_field(&scope.schema)?.as_ref(),
            );
            new.keys.push(column);
        }
        for (call, filter) in old.aggr_expr().iter().zip(old.filter_expr()) {
            let filter =
                filter.as_ref().map(|filter| builder.condition(filter, scope)).transpose()?;
            let column = filter.map(|filter| new.computed(builder, filter));
            new.filters.push(column);
            let arguments = new.arguments_of(call, filter, &keys, scope, builder)?;
            new.arguments.push(arguments);
        }
        Ok(new)
    }

    fn arguments_of(
        &mut self,
        call: &AggregateFunctionExpr,
        filter: Option<Id>,
        keys: &[Id],
        scope: &Scope,
        builder: &mut Builder,
    ) -> Result<(Vec<Expr>, bool)> {
        let (mut arguments, mut is_state) = (call.expressions(), false);
        let ids: Vec<_> =
            arguments.iter().map(|one| builder.compile(one, scope)).collect::<Result<_>>()?;
        for (place, argument) in
            arguments.iter_mut().enumerate().filter(|(_, argument)| varies(argument))
        {
            let (mut id, data_type) = (ids[place], builder.data_type(ids[place]).clone());
            if let Some((function, result)) = partial(call, data_type.clone()) {
                // A state is for the rows that asked for it, so calls with other filters share none.
                let arguments = [&ids, keys, filter.as_slice()].concat();
                let step = Step::Call { function, arguments };
                (id, is_state) = (builder.add(step, Field::new("", result, true).into()), true);
            } else if call.fun().inner().is::<Count>()
                && !call.is_distinct()
                && is_plain_bytes(&data_type)
            {
                id = builder.length(id);
            }
            // A row that `FILTER` drops must not make the argument fail.
            if let Some(filter) = filter.filter(|_| builder.program.nodes[id].step != Step::Input) {
                id = builder.guarded(filter, id);
            }
            *argument = match id == ids[place] {
                true => self.output(builder, id, argument.return_field(&scope.schema)?.as_ref()),
                false => self.computed(builder, id),
            };
        }
        Ok((arguments, is_state))
    }

    fn computed(&mut self, builder: &mut Builder, id: Id) -> Expr {
        let field = Field::new("", builder.data_type(id).clone(), true);
        self.output(builder, id, &field)
    }

    fn output(&mut self, builder: &mut Builder, id: Id, field: &Field) -> Expr {
        let (node, place) = (&builder.program.nodes[id], self.fields.len());
        let name = if node.step == Step::Input {
            node.field.name().clone()
        } else {
            format!("value_{}", place + 1)
        };
        builder.program.outputs.push(id);
        self.fields.push(field.clone().with_name(&name));
        Arc::new(Column::new(&name, place))
    }

    /// What was known of the old input's rows, as far as it is about the keys.
    pub fn input_properties(&self) -> Result<PlanProperties> {
        let old = self.old.input().properties();
        let schema = Schema::new_with_metadata(
            self.fields.clone(),
            self.old.input().schema().metadata().clone(),
        );
        let keys = self.old.group_expr().expr().iter().zip(&self.fields);
        let keys = keys.map(|((key, _), field)| (Arc::clone(key), field.name().clone()));
        let mapping = ProjectionMapping::try_new(keys, &self.old.input().schema())?;
        let partitioning = old.partitioning.project(&mapping, &old.eq_properties);
        let known = old.eq_properties.project(&mapping, schema.into());
        Ok((**old).clone().with_eq_properties(known).with_partitioning(partitioning))
    }

    /// `None` if DataFusion no longer sees the order of the keys.
    pub fn build(self, input: Plan) -> Result<Option<Plan>> {
        let (old, schema) = (self.old, input.schema());
        let by = old.group_expr();
        let keys =
            self.keys.into_iter().zip(by.expr().iter().map(|(_, name)| name.clone())).collect();
        let by = PhysicalGroupBy::new(
            keys,
            by.null_expr().to_vec(),
            by.groups().to_vec(),
            by.has_grouping_set(),
        );

        let rebuilt =
            |(call, (arguments, is_state)): (&Arc<AggregateFunctionExpr>, (Vec<Expr>, bool))| {
                // This keeps the argument types of ours, which now gets states. But it also keeps the old
                // schema, in which another's accumulator might look its arguments up.
                if let Some(ours) = is_state
                    .then(|| call.with_new_expressions(arguments.clone(), Vec::new()))
                    .flatten()
                {
                    return Ok(Arc::new(ours));
                }
                AggregateExprBuilder::new(Arc::new(call.fun().clone()), arguments)
                    .schema(Arc::clone(&schema))
                    .alias(call.name())
                    .human_display(call.human_display().unwrap_or(call.name()))
                    .with_distinct(call.is_distinct())
                    .with_ignore_nulls(call.ignore_nulls())
                    .build()
                    .map(Arc::new)
            };
        let calls =
            old.aggr_expr().iter().zip(self.arguments).map(rebuilt).collect::<Result<_>>()?;
        let new = AggregateExec::try_new(
            *old.mode(),
            by,
            calls,
            self.filters,
            input,
            Arc::clone(&schema),
        )?
        .with_limit_options(old.limit_options());
        Ok((new.input_order_mode() == old.input_order_mode()).then(|| Arc::new(new) as _))
    }
}
