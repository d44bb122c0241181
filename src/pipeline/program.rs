//! What a pipeline computes: a graph of steps, the stages that narrow its rows, and its outputs.
//!
//! A step has no rows of its own. It is computed for those that ask for it, once, so a call sees only
//! rows that every filter, `CASE`, `AND` and `OR` on the way has let through.

use std::collections::BTreeSet;

use bytefusion_kernels::is_bytes;
use bytefusion_kernels::pipeline::is_plain_bytes;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalExprRef as Expr;

use super::expressions::cannot_fail;
use crate::functions::{Function, Size};

/// A step's place in [`Program::nodes`]. It comes after those that it reads.
pub(super) type Id = usize;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// The input's column with the same number.
    Input,
    Constant(ScalarValue),
    /// The first argument is its *subject*, which it reads wherever that is.
    Call {
        function: Function,
        arguments: Vec<Id>,
    },
    /// One of DataFusion's expressions, whose columns are the arguments. They are fetched for it.
    Host {
        expr: Expr,
        arguments: Vec<Id>,
    },
    /// The size of plain bytes, as UInt64.
    Length(Id),
    /// Plain bytes in another layout, or text as binary.
    Retype(Id, DataType),
    /// Conditions with their values, and the value otherwise.
    Case(Vec<(Id, Id)>, Option<Id>),
    And(Id, Id),
    Or(Id, Id),
}

#[derive(Debug)]
pub(super) struct Node {
    pub step: Step,
    pub field: FieldRef,
}

#[derive(Debug)]
pub(super) enum Stage {
    /// Keeps the rows in which this is true.
    Filter(Id),
    /// May drop any row that has `count` others before it in this order.
    Top { keys: Vec<(Id, SortOptions)>, count: usize },
}

#[derive(Debug, Default)]
pub(super) struct Program {
    pub nodes: Vec<Node>,
    pub stages: Vec<Stage>,
    pub outputs: Vec<Id>,
}

impl Step {
    /// Those that it reads for all its rows, and those that it reads for only some.
    pub fn reads(&self) -> (Vec<Id>, Vec<Id>) {
        match self {
            Self::Input | Self::Constant(_) => Default::default(),
            Self::Call { arguments, .. } | Self::Host { arguments, .. } => {
                (arguments.clone(), Vec::new())
            }
            Self::Length(bytes) | Self::Retype(bytes, _) => (vec![*bytes], Vec::new()),
            Self::And(left, right) | Self::Or(left, right) => (vec![*left], vec![*right]),
            Self::Case(branches, otherwise) => {
                let mut all =
                    branches.iter().flat_map(|&(when, then)| [when, then]).chain(*otherwise);
                (all.next().into_iter().collect(), all.collect())
            }
        }
    }

    /// Those whose bytes it takes where they are.
    fn subjects(&self) -> Vec<Id> {
        match self {
            Self::Call { arguments, .. } => vec![arguments[0]],
            Self::Retype(bytes, _) => vec![*bytes],
            Self::Case(branches, otherwise) => {
                branches.iter().map(|&(_, then)| then).chain(*otherwise).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Stage {
    pub fn reads(&self) -> Vec<Id> {
        match self {
            Self::Filter(condition) => vec![*condition],
            Self::Top { keys, .. } => keys.iter().map(|&(key, _)| key).collect(),
        }
    }
}

impl Program {
    fn reachable(&self, mut from: Vec<Id>, next: impl Fn(&Step) -> Vec<Id>) -> BTreeSet<Id> {
        let mut reached = BTreeSet::new();
        while let Some(id) = from.pop() {
            if reached.insert(id) {
                from.extend(next(&self.nodes[id].step));
            }
        }
        reached
    }

    /// All steps that these may need.
    fn needed_by(&self, roots: Vec<Id>) -> BTreeSet<Id> {
        self.reachable(roots, |step| <[_; 2]>::from(step.reads()).concat())
    }

    fn calls_among(&self, steps: BTreeSet<Id>) -> Vec<(Id, Function)> {
        let call = |id: Id| match self.nodes[id].step {
            Step::Call { function, .. } => Some((id, function)),
            _ => None,
        };
        steps.into_iter().filter_map(call).collect()
    }

    /// Those that a stage or an output may need, in order.
    pub fn calls(&self) -> Vec<(Id, Function)> {
        let roots = self.stages.iter().flat_map(Stage::reads).chain(self.outputs.iter().copied());
        self.calls_among(self.needed_by(roots.collect()))
    }

    /// The calls that `roots` need for all their rows, in the order in which they share most.
    pub fn certain_calls(&self, roots: Vec<Id>) -> Vec<Id> {
        let mut calls = self.calls_among(self.reachable(roots, |step| step.reads().0));
        calls.sort_by_key(|(_, function)| function.properties().is_by_product);
        calls.into_iter().map(|(id, _)| id).collect()
    }

    fn sources_of(&self, calls: Vec<Id>) -> BTreeSet<Id> {
        let mut reached = self.reachable(calls, Step::subjects);
        let is_source =
            |Node { step, field }: &Node| *step == Step::Input && is_plain_bytes(field.data_type());
        reached.retain(|&id| is_source(&self.nodes[id]));
        reached
    }

    /// The inputs whose bytes reach a call without a stop on the host.
    pub fn sources(&self) -> BTreeSet<Id> {
        self.sources_of(self.calls().into_iter().map(|(id, _)| id).collect())
    }

    /// Whether a call reads what another reads or gives.
    pub fn shares_bytes(&self) -> bool {
        let mut seen = BTreeSet::new();
        let mut read =
            self.calls().into_iter().flat_map(|(id, _)| self.reachable(vec![id], Step::subjects));
        !read.all(|id| seen.insert(id) || matches!(self.nodes[id].step, Step::Constant(_)))
    }

    /// Whether a call that can fail is kept away from some rows.
    pub fn has_guards(&self) -> bool {
        let first = self.stages.first().map_or(self.outputs.clone(), Stage::reads);
        let unguarded = self.certain_calls(first);
        self.calls()
            .iter()
            .any(|&(call, _)| self.is_fallible_call(call) && !unguarded.contains(&call))
    }

    fn is_fallible_call(&self, id: Id) -> bool {
        let Step::Call { function, arguments } = &self.nodes[id].step else { return false };
        let varies = |&argument: &Id| !matches!(self.nodes[argument].step, Step::Constant(_));
        function.properties().can_fail
            || !is_bytes(self.nodes[arguments[0]].field.data_type())
            || arguments[1..].iter().any(varies)
    }

    pub fn has_fallible_call(&self, id: Id) -> bool {
        self.needed_by(vec![id]).into_iter().any(|id| self.is_fallible_call(id))
    }

    /// Whether the step may as well be computed for more rows.
    pub fn is_harmless(&self, id: Id) -> bool {
        self.needed_by(vec![id]).into_iter().all(|id| match &self.nodes[id].step {
            Step::Host { expr, .. } => cannot_fail(expr),
            _ => !self.is_fallible_call(id),
        })
    }

    /// Whether an output can be much larger than the row's sources.
    pub fn has_large_results(&self) -> bool {
        let is_small = |&id: &Id| self.nodes[id].field.data_type().is_primitive();
        let outputs = self.outputs.iter().filter(|output| !is_small(output)).copied().collect();
        let feeding = self.reachable(outputs, |step| match step {
            Step::Call { function, .. } if function.properties().result == Size::Small => {
                Vec::new()
            }
            _ => <[_; 2]>::from(step.reads())
                .concat()
                .into_iter()
                .filter(|id| !is_small(id))
                .collect(),
        });
        self.calls_among(feeding)
            .iter()
            .any(|(_, function)| function.properties().result == Size::Any)
    }

    /// About how many times the bytes of its sources it makes on the GPU.
    pub fn copies(&self) -> usize {
        let (mut sizes, mut copies) = (vec![1; self.nodes.len()], 0);
        let made =
            self.reachable(self.calls().into_iter().map(|(id, _)| id).collect(), Step::subjects);
        for id in made {
            let step = &self.nodes[id].step;
            let read = step.subjects().into_iter().map(|subject| sizes[subject]).max().unwrap_or(1);
            let growth = match step {
                Step::Call { function, .. } => function.properties().growth,
                // Rows that are merged are packed again for the next kernel.
                _ => usize::from(matches!(step, Step::Case(..))),
            };
            sizes[id] = (read * growth.max(1)).min(MOST_EXPECTED_COPIES);
            copies += read * growth;
        }
        // So are those that a filter or a branch has left.
        let narrows = !self.stages.is_empty()
            || self.nodes.iter().any(|node| !node.step.reads().1.is_empty());
        (copies + usize::from(narrows) * sizes.into_iter().max().unwrap_or(0))
            .min(MOST_EXPECTED_COPIES)
    }
}

/// A program that needs more finds that out as it runs.
const MOST_EXPECTED_COPIES: usize = 24;
