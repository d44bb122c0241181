//! A program as `EXPLAIN` shows it: its calls and choices numbered, in the order that they are needed.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef as Expr};
use datafusion::physical_expr_common::physical_expr::fmt_sql;

use super::expressions::with_columns;
use super::program::{Id, Program, Stage, Step};

pub(super) struct Description {
    pub steps: Vec<String>,
    pub outputs: Vec<String>,
}

struct Writer<'a> {
    program: &'a Program,
    steps: Vec<String>,
    numbers: HashMap<Id, usize>,
}

impl Description {
    pub fn of(program: &Program) -> Self {
        let mut writer = Writer { program, steps: Vec::new(), numbers: HashMap::new() };
        for stage in &program.stages {
            let texts = writer.list(&stage.reads());
            writer.steps.push(match stage {
                Stage::Filter(_) => format!("keep {texts}"),
                Stage::Top { count, .. } => format!("keep the first {count} by {texts}"),
            });
        }
        let outputs = program.outputs.iter().map(|&output| writer.text(output)).collect();
        Self { steps: writer.steps, outputs }
    }
}

fn sql(expr: &dyn PhysicalExpr) -> String {
    fmt_sql(expr).to_string()
}

impl Writer<'_> {
    fn list(&mut self, ids: &[Id]) -> String {
        ids.iter().map(|&id| self.text(id)).collect::<Vec<_>>().join(", ")
    }

    fn operand(&mut self, id: Id) -> String {
        match &self.program.nodes[id].step {
            Step::And(..) | Step::Or(..) => format!("({})", self.text(id)),
            Step::Host { expr, .. } if expr.is::<BinaryExpr>() => format!("({})", self.text(id)),
            _ => self.text(id),
        }
    }

    fn text(&mut self, id: Id) -> String {
        if let Some(number) = self.numbers.get(&id) {
            return format!("#{number}");
        }
        let node = &self.program.nodes[id];
        let numbered = match &node.step {
            Step::Input => return node.field.name().clone(),
            Step::Constant(value) => return sql(&Literal::new(value.clone())),
            Step::Length(bytes) => return format!("size({})", self.text(*bytes)),
            Step::Retype(bytes, to) => return format!("CAST({} AS {to})", self.text(*bytes)),
            Step::And(left, right) => {
                return format!("{} AND {}", self.operand(*left), self.operand(*right));
            }
            Step::Or(left, right) => {
                return format!("{} OR {}", self.operand(*left), self.operand(*right));
            }
            Step::Host { expr, arguments } => {
                let named = |place: usize| {
                    Arc::new(Column::new(&self.operand(arguments[place]), place)) as Expr
                };
                return sql(with_columns(expr, named).as_ref().unwrap_or(expr).as_ref());
            }
            Step::Call { function, arguments } => {
                format!("{}({})", function.name(), self.list(arguments))
            }
            Step::Case(branches, otherwise) => {
                let branch = |&(when, then): &(Id, Id)| {
                    format!("WHEN {} THEN {} ", self.text(when), self.text(then))
                };
                let branches: String = branches.iter().map(branch).collect();
                let otherwise = otherwise.map(|value| format!("ELSE {} ", self.text(value)));
                format!("CASE {branches}{}END", otherwise.unwrap_or_default())
            }
        };
        let number = self.numbers.len() + 1;
        self.numbers.insert(id, number);
        self.steps.push(format!("#{number} = {numbered}"));
        format!("#{number}")
    }
}
