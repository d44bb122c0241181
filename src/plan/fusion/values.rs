//! Numbers the values that a stretch computes, so that equal calls become one, and groups the calls.
//!
//! In the expressions here, a column's index is the number of a value.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr_common::physical_expr::{
    is_volatile, with_new_children_if_necessary,
};

use super::expressions::{certain_children, column_numbers};
use crate::functions::Call;

/// The rows that a value is computed for. They include all that reach a later stage.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(super) struct Place {
    /// How many filters and other gates they have passed.
    pub stage: usize,
    /// A value that is true in these rows. In the others the result is NULL.
    pub guard: Option<usize>,
}

pub(super) enum Source {
    Input,
    Expression(Expr, Place),
    Member { group: usize, call: Call, expr: Expr },
}

pub(super) struct Value {
    pub name: String,
    pub source: Source,
}

/// Calls that are computed together. Each reads the root or another member.
pub(super) struct Group {
    pub root: usize,
    pub place: Place,
    pub members: Vec<usize>,
    /// Whether other calls may join, which is so if the first uploads the root.
    is_open: bool,
}

/// Whether an expression is evaluated on all rows of the current place.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runs {
    Certainly,
    Perhaps,
}

pub(super) struct Values {
    pub all: Vec<Value>,
    pub groups: Vec<Group>,
    pub place: Place,
    /// The inputs that are to be read from Parquet pages. All calls on one share that reading.
    pub paged: Vec<usize>,
    known: HashMap<Expr, usize>,
}

impl Values {
    /// The first values are the columns of the input.
    pub fn new(input: &Schema, paged: Vec<usize>) -> Self {
        let all = input.fields().iter();
        let all = all.map(|field| Value { name: field.name().clone(), source: Source::Input });
        Self {
            all: all.collect(),
            groups: Vec::new(),
            place: Place::default(),
            paged,
            known: HashMap::new(),
        }
    }

    pub fn column(&self, value: usize) -> Expr {
        Arc::new(Column::new(&self.all[value].name, value))
    }

    /// `expr` with values for its calls. One that only perhaps runs stays, unless it is known
    /// already or can join a group at no risk.
    pub fn rewrite(&mut self, expr: &Expr, runs: Runs) -> Result<Expr> {
        let certain = certain_children(expr);
        let mut children = Vec::new();
        for (index, child) in expr.children().into_iter().enumerate() {
            children.push(self.rewrite(child, if index < certain { runs } else { Runs::Perhaps })?);
        }
        if Call::of(expr).is_none() {
            return with_new_children_if_necessary(Arc::clone(expr), children);
        }
        let subject = match runs {
            _ if children[0].is::<Literal>() => None,
            Runs::Certainly => Some(self.number(Arc::clone(&children[0]), "argument")),
            Runs::Perhaps => self.find(&children[0]),
        };
        if let Some(subject) = subject {
            children[0] = self.column(subject);
        }
        let expr = with_new_children_if_necessary(Arc::clone(expr), children)?;
        let value = self.find(&expr).or_else(|| self.add_call(&expr, subject, runs));
        Ok(value.map_or(expr, |value| self.column(value)))
    }

    /// The value of an expression that has been rewritten, and certainly runs.
    pub fn number(&mut self, expr: Expr, name: &str) -> usize {
        let source = Source::Expression(Arc::clone(&expr), self.place);
        self.find(&expr).unwrap_or_else(|| self.push(expr, name, source))
    }

    pub fn find(&self, expr: &Expr) -> Option<usize> {
        expr.downcast_ref().map(Column::index).or_else(|| self.known.get(expr).copied())
    }

    fn push(&mut self, expr: Expr, name: &str, source: Source) -> usize {
        let number = self.all.len();
        if !is_volatile(&expr) {
            self.known.insert(expr, number);
        }
        let is_taken = self.all.iter().any(|value| value.name == name);
        let name = if is_taken { format!("{name}_{number}") } else { name.to_owned() };
        self.all.push(Value { name, source });
        number
    }

    fn add_call(&mut self, expr: &Expr, subject: Option<usize>, runs: Runs) -> Option<usize> {
        let call = Call::of(expr)?;
        let (name, is_certain) = (call.function.name(), runs == Runs::Certainly);
        let Some(subject) = subject else {
            return is_certain.then(|| self.number(Arc::clone(expr), name));
        };
        let group = match self.group_to_join(&call, subject, runs) {
            Some(group) => group,
            None if is_certain => {
                let (place, is_open) = (self.place, self.shares_subject(&call, subject));
                self.groups.push(Group { root: subject, place, members: Vec::new(), is_open });
                self.groups.len() - 1
            }
            None => return None,
        };
        let source = Source::Member { group, call, expr: Arc::clone(expr) };
        let value = self.push(Arc::clone(expr), name, source);
        self.groups[group].members.push(value);
        Some(value)
    }

    /// A group that has the call's subject at hand: first the one that makes it, then those that
    /// upload it.
    pub fn group_to_join(&self, call: &Call, subject: usize, runs: Runs) -> Option<usize> {
        let uploading = (0..self.groups.len()).filter(|&group| {
            self.groups[group].root == subject && self.shares_subject(call, subject)
        });
        let others: Vec<_> = call.arguments[1..].iter().flat_map(column_numbers).collect();
        // `encoding_name` also takes an id, and can fail on that.
        let is_small = call.is_small() && !self.is_computed_integer(subject);
        self.group_of(subject).into_iter().chain(uploading.rev()).find(|&index| {
            let group = &self.groups[index];
            let has_these_rows = runs == Runs::Certainly && group.place == self.place;
            group.is_open && (has_these_rows || is_small) && !self.depend_on(others.clone(), index)
        })
    }

    fn shares_subject(&self, call: &Call, subject: usize) -> bool {
        call.function.shares_uploads() || self.paged.contains(&subject)
    }

    fn is_computed_integer(&self, value: usize) -> bool {
        matches!(&self.all[value].source, Source::Member { call, .. } if call.result.is_integer())
    }

    /// The value's guard, if that is part of the current stage's filter.
    pub fn guard_here(&self, value: usize) -> Option<usize> {
        let place = match self.all[value].source {
            Source::Input => return None,
            Source::Expression(_, place) => place,
            Source::Member { group, .. } => self.groups[group].place,
        };
        place.guard.filter(|_| place.stage == self.place.stage)
    }

    pub fn group_of(&self, value: usize) -> Option<usize> {
        match self.all[value].source {
            Source::Member { group, .. } => Some(group),
            _ => None,
        }
    }

    /// The values that must be there before this one is computed, with its whole group.
    pub fn inputs(&self, value: usize) -> Vec<usize> {
        match &self.all[value].source {
            Source::Input => Vec::new(),
            Source::Expression(expr, place) => {
                column_numbers(expr).into_iter().chain(place.guard).collect()
            }
            Source::Member { group, .. } => {
                let Group { root, place, members, .. } = &self.groups[*group];
                let calls = members.iter().map(|&member| self.call(member).0);
                let others = calls.flat_map(|call| &call.arguments[1..]).flat_map(column_numbers);
                others.chain([*root]).chain(place.guard).collect()
            }
        }
    }

    /// The call of a group's member, and the same as an expression.
    pub fn call(&self, member: usize) -> (&Call, &Expr) {
        match &self.all[member].source {
            Source::Member { call, expr, .. } => (call, expr),
            _ => unreachable!("a group's members are calls"),
        }
    }

    fn depend_on(&self, mut values: Vec<usize>, group: usize) -> bool {
        let mut seen = HashSet::new();
        while let Some(value) = values.pop() {
            if self.group_of(value) == Some(group) {
                return true;
            }
            if seen.insert(value) {
                values.extend(self.inputs(value));
            }
        }
        false
    }
}
