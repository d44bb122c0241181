//! Turns DataFusion's expressions into the steps of a program. Equal steps become one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bytefusion_kernels::pipeline::is_plain_bytes;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions::core::nullif::NullIfFunc;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, IsNotNullExpr, IsNullExpr, Literal,
};
use datafusion::physical_expr::{PhysicalExprRef as Expr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::{
    is_volatile, with_new_children_if_necessary,
};

use super::expressions::{called, is_known_kind, with_columns};
use super::program::{Id, Node, Program, Stage, Step};

/// The columns that an expression reads, and the step that gives each.
#[derive(Clone)]
pub(super) struct Scope {
    pub schema: SchemaRef,
    pub columns: Vec<Id>,
}

pub(super) struct Builder {
    pub program: Program,
    /// For each step, whether it needs a call or a source. The others are left to DataFusion whole.
    is_ours: Vec<bool>,
    /// With their types, since constants that differ only in a time zone count as equal.
    known: HashMap<(Step, DataType), Id>,
    /// Whether some call was written more than once.
    pub has_repeats: bool,
}

fn argument(place: usize) -> Expr {
    Arc::new(Column::new("", place))
}

fn nullable(data_type: DataType) -> FieldRef {
    Arc::new(Field::new("", data_type, true))
}

impl Builder {
    /// The bytes of the inputs in `sources` will be fetched only for what has to read them.
    pub fn new(input: &Schema, sources: &BTreeSet<usize>) -> Self {
        let node = |field: &FieldRef| Node { step: Step::Input, field: Arc::clone(field) };
        Self {
            program: Program {
                nodes: input.fields().iter().map(node).collect(),
                ..Program::default()
            },
            is_ours: (0..input.fields().len()).map(|input| sources.contains(&input)).collect(),
            known: HashMap::new(),
            has_repeats: false,
        }
    }

    pub fn add(&mut self, step: Step, field: FieldRef) -> Id {
        let step = match step {
            Step::And(left, right) if self.goes_first(right, left) => Step::And(right, left),
            Step::Or(left, right) if self.goes_first(right, left) => Step::Or(right, left),
            step => step,
        };
        let (is_call, key) =
            (matches!(step, Step::Call { .. }), (step.clone(), field.data_type().clone()));
        if let Some(&id) = self.known.get(&key) {
            self.has_repeats |= is_call;
            return id;
        }
        let id = self.program.nodes.len();
        if !matches!(&step, Step::Host { expr, .. } if is_volatile(expr)) {
            self.known.insert(key, id);
        }
        let (all, some) = step.reads();
        self.is_ours.push(is_call || all.into_iter().chain(some).any(|read| self.is_ours[read]));
        self.program.nodes.push(Node { step, field });
        id
    }

    /// Whether a condition is to be computed before an `earlier` one. DataFusion reorders and factors
    /// conditions, and may thereby have put a guard behind its call.
    fn goes_first(&self, condition: Id, earlier: Id) -> bool {
        self.program.has_fallible_call(earlier) && self.program.is_harmless(condition)
    }

    pub fn data_type(&self, id: Id) -> &DataType {
        self.program.nodes[id].field.data_type()
    }

    /// Adds a stage for each conjunct, so that it sees only the rows that passed those before it.
    pub fn filter(&mut self, predicate: &Expr, scope: &Scope) -> Result<()> {
        let and = predicate.downcast_ref::<BinaryExpr>().filter(|and| *and.op() == Operator::And);
        if let Some(and) = and.filter(|_| self.is_ours(predicate, scope)) {
            return [and.left(), and.right()]
                .into_iter()
                .try_for_each(|side| self.filter(side, scope));
        }
        let condition = self.compile(predicate, scope)?;
        let is_passed = |stage: &&Stage| matches!(stage, Stage::Filter(earlier) if self.goes_first(condition, *earlier));
        let passed = self.program.stages.iter().rev().take_while(is_passed).count();
        self.program.stages.insert(self.program.stages.len() - passed, Stage::Filter(condition));
        Ok(())
    }

    /// A step that is true where `expr` is. It may be NULL for false, so NULL on the left of `AND` is a
    /// guard too.
    pub fn condition(&mut self, expr: &Expr, scope: &Scope) -> Result<Id> {
        let value = self.compile(expr, scope)?;
        if !matches!(self.program.nodes[value].step, Step::And(..) | Step::Or(..)) {
            return Ok(value);
        }
        let yes = self.add(Step::Constant(true.into()), nullable(DataType::Boolean));
        Ok(self.guarded(value, yes))
    }

    /// The value where `condition` is true, and otherwise NULL.
    pub fn guarded(&mut self, condition: Id, value: Id) -> Id {
        self.add(
            Step::Case(vec![(condition, value)], None),
            nullable(self.data_type(value).clone()),
        )
    }

    pub fn length(&mut self, bytes: Id) -> Id {
        self.add(Step::Length(bytes), nullable(DataType::UInt64))
    }

    fn is_ours(&self, expr: &Expr, scope: &Scope) -> bool {
        match expr.downcast_ref::<Column>() {
            Some(column) => self.is_ours[scope.columns[column.index()]],
            None => {
                called(expr).is_some()
                    || expr.children().into_iter().any(|child| self.is_ours(child, scope))
            }
        }
    }

    pub fn compile(&mut self, expr: &Expr, scope: &Scope) -> Result<Id> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return Ok(scope.columns[column.index()]);
        }
        let field = expr.return_field(&scope.schema)?;
        if let Some(literal) = expr.downcast_ref::<Literal>() {
            return Ok(self.add(Step::Constant(literal.value().clone()), field));
        }
        let takes_apart = is_known_kind(expr) && self.is_ours(expr, scope);
        if takes_apart && let Some(step) = self.own_step(expr, scope)? {
            return Ok(self.add(step, field));
        }

        let (mut arguments, mut children) = (Vec::new(), Vec::new());
        let mut read = |id: Id| {
            let place = arguments.iter().position(|&known| known == id);
            argument(place.unwrap_or_else(|| (arguments.len(), arguments.push(id)).0))
        };
        for child in expr.children() {
            children.push(match takes_apart && self.is_ours(child, scope) {
                true => read(self.compile(child, scope)?),
                false => with_columns(child, |index| read(scope.columns[index]))?,
            });
        }
        let expr = with_new_children_if_necessary(Arc::clone(expr), children)?;
        Ok(self.add(Step::Host { expr, arguments }, field))
    }

    /// The step for a call, a choice, or an expression that need not read the bytes that it is given.
    fn own_step(&mut self, expr: &Expr, scope: &Scope) -> Result<Option<Step>> {
        if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            return self.case(case, scope).map(Some);
        }
        let children = expr.children();
        let mut compiled =
            || children.iter().map(|child| self.compile(child, scope)).collect::<Result<Vec<_>>>();
        if let Some(function) = called(expr) {
            return Ok(Some(Step::Call { function, arguments: compiled()? }));
        }
        let operator = expr.downcast_ref::<BinaryExpr>().map(|binary| *binary.op());
        if let Some(operator @ (Operator::And | Operator::Or)) = operator {
            let (step, sides) =
                (if operator == Operator::And { Step::And } else { Step::Or }, compiled()?);
            return Ok(Some(step(sides[0], sides[1])));
        }

        let types: Vec<_> =
            children.iter().map(|child| child.data_type(&scope.schema)).collect::<Result<_>>()?;
        let is_nullif = expr
            .downcast_ref::<ScalarFunctionExpr>()
            .is_some_and(|call| call.fun().inner().is::<NullIfFunc>());
        let retype = expr
            .downcast_ref()
            .map(CastExpr::cast_type)
            .filter(|to| is_plain_bytes(to) && (types[0].is_string() || !to.is_string()));
        let tests_null = expr.is::<IsNullExpr>() || expr.is::<IsNotNullExpr>();
        let compares = matches!(operator, Some(Operator::Eq | Operator::NotEq));
        if !types.iter().all(is_plain_bytes)
            || !(is_nullif || retype.is_some() || tests_null || compares)
        {
            return Ok(None);
        }
        let bytes = compiled()?;
        Ok(Some(if let Some(to) = retype {
            Step::Retype(bytes[0], to.clone())
        } else if tests_null {
            let expr = Arc::clone(expr).with_new_children(vec![argument(0)])?;
            Step::Host { expr, arguments: vec![self.length(bytes[0])] }
        } else if let Some(operator) = operator {
            self.compare_bytes(bytes[0], operator, bytes[1])
        } else {
            let equal = self.compare_bytes(bytes[0], Operator::Eq, bytes[1]);
            let null = Step::Constant(ScalarValue::try_new_null(&types[0])?);
            let branch = (
                self.add(equal, nullable(DataType::Boolean)),
                self.add(null, nullable(types[0].clone())),
            );
            Step::Case(vec![branch], Some(bytes[0]))
        }))
    }

    fn case(&mut self, case: &CaseExpr, scope: &Scope) -> Result<Step> {
        let is_true = |base: &Expr| {
            base.downcast_ref::<Literal>().is_some_and(|base| *base.value() == true.into())
        };
        let base = case.expr().filter(|base| !is_true(base));
        let base = base.map(|base| self.compile(base, scope)).transpose()?;
        let mut branches = Vec::new();
        for (when, then) in case.when_then_expr() {
            let when = self.compile(when, scope)?;
            let when = base.map_or(Ok(when), |base| self.matches(base, when))?;
            branches.push((when, self.compile(then, scope)?));
        }
        Ok(Step::Case(
            branches,
            case.else_expr().map(|otherwise| self.compile(otherwise, scope)).transpose()?,
        ))
    }

    /// The test of `CASE base WHEN value`. Unlike `=` it tells 0 from -0, and it computes no value for
    /// a base that is NULL.
    fn matches(&mut self, base: Id, value: Id) -> Result<Id> {
        let boolean = || nullable(DataType::Boolean);
        let yes = Arc::new(Literal::new(true.into())) as Expr;
        let expr = Arc::new(CaseExpr::try_new(Some(argument(0)), vec![(argument(1), yes)], None)?);
        let is_equal = self.add(Step::Host { expr, arguments: vec![base, value] }, boolean());
        let expr = Arc::new(IsNotNullExpr::new(argument(0)));
        let is_given = self.add(Step::Host { expr, arguments: vec![base] }, boolean());
        Ok(self.guarded(is_given, is_equal))
    }

    fn compare(&mut self, left: Id, operator: Operator, right: Id) -> Id {
        let side = |(place, id): (usize, Id)| match &self.program.nodes[id].step {
            Step::Constant(value) => Arc::new(Literal::new(value.clone())) as Expr,
            _ => argument(place),
        };
        let [first, second] = [(0, left), (1, right)].map(side);
        let expr = Arc::new(BinaryExpr::new(first, operator, second));
        self.add(Step::Host { expr, arguments: vec![left, right] }, nullable(DataType::Boolean))
    }

    /// Only values of equal length have to be read.
    fn compare_bytes(&mut self, left: Id, operator: Operator, right: Id) -> Step {
        let lengths = (self.length(left), self.length(right));
        let step = if operator == Operator::Eq { Step::And } else { Step::Or };
        step(self.compare(lengths.0, operator, lengths.1), self.compare(left, operator, right))
    }
}
