//! Computes a program for one piece of a morsel.

use std::sync::Arc;

use bytefusion_kernels::pipeline::{Column, Piece};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, RecordBatchOptions,
    UInt64Array, new_empty_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{
    SortColumn, SortOptions, and_kleene, cast, lexsort_to_indices, or_kleene,
};
use datafusion::arrow::datatypes::{DataType, Fields, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExprRef as Expr;

use super::morsel::Morsel;
use super::program::{Id, Program, Stage, Step};
use super::selection::Selection;
use crate::functions::Function;

pub(super) enum Failure {
    /// With the function's name, if it was in a call.
    Kernels(Option<&'static str>, bytefusion_kernels::Error),
    Host(DataFusionError),
}

impl From<bytefusion_kernels::Error> for Failure {
    fn from(error: bytefusion_kernels::Error) -> Self {
        Self::Kernels(None, error)
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Host(error)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Host(error.into())
    }
}

type Result<T> = std::result::Result<T, Failure>;

/// A program, with what is worked out once for all its pieces.
#[derive(Debug)]
pub(super) struct Prepared {
    pub program: Program,
    /// In order. A call's place here is its number to the kernels.
    pub calls: Vec<(Id, Function)>,
    /// The certain calls of each stage, and last those of the outputs.
    first_calls: Vec<Vec<Id>>,
}

impl Prepared {
    pub fn new(program: Program) -> Self {
        let roots = program.stages.iter().map(Stage::reads).chain([program.outputs.clone()]);
        let first_calls = roots.map(|roots| program.certain_calls(roots)).collect();
        Self { calls: program.calls(), first_calls, program }
    }
}

/// A step's result for each of some rows.
#[derive(Clone)]
enum Value {
    Constant(ScalarValue),
    Column(Column),
}

impl From<ArrayRef> for Value {
    fn from(array: ArrayRef) -> Self {
        Self::Column(array.into())
    }
}

pub(super) struct Evaluation<'a> {
    prepared: &'a Prepared,
    piece: &'a mut Piece,
    /// For the inputs that are no sources.
    morsel: &'a Morsel,
    /// What each step has given so far, and for which rows.
    known: Vec<Vec<(Selection, Value)>>,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        prepared: &'a Prepared,
        piece: &'a mut Piece,
        morsel: &'a Morsel,
        sources: impl Iterator<Item = (Id, Column)>,
    ) -> Self {
        let mut known = vec![Vec::new(); prepared.program.nodes.len()];
        for (id, column) in sources {
            known[id].push((Selection::all(column.rows()), Value::Column(column)));
        }
        Self { prepared, piece, morsel, known }
    }

    /// The rows that pass all stages, and for those the `wanted` steps on the host.
    pub fn run(mut self, wanted: &[Id]) -> Result<(Selection, Vec<ArrayRef>)> {
        let Prepared { program, first_calls, .. } = self.prepared;
        let mut rows = Selection::all(self.piece.rows().len());
        for (stage, calls) in program.stages.iter().map(Some).chain([None]).zip(first_calls) {
            for &call in calls {
                self.value(call, &rows)?;
            }
            rows = match stage {
                Some(Stage::Filter(condition)) => self.where_true(*condition, &rows)?,
                Some(Stage::Top { keys, count }) => self.top(keys, *count, rows)?,
                None => rows,
            };
        }
        let arrays = wanted.iter().map(|&id| self.array(id, &rows)).collect::<Result<_>>()?;
        Ok((rows, arrays))
    }

    fn data_type(&self, id: Id) -> &'a DataType {
        self.prepared.program.nodes[id].field.data_type()
    }

    fn array(&mut self, id: Id, rows: &Selection) -> Result<ArrayRef> {
        Ok(match self.value(id, rows)? {
            Value::Constant(value) => value.to_array_of_size(rows.count())?,
            Value::Column(column) => Arc::clone(column.array()?),
        })
    }

    /// No row is computed twice.
    fn value(&mut self, id: Id, rows: &Selection) -> Result<Value> {
        if rows.count() == 0 {
            return Ok(new_empty_array(self.data_type(id)).into());
        }
        let including = self.known[id].iter().filter(|(known, _)| known.includes(rows));
        let value = match including.min_by_key(|(known, _)| known.count()) {
            Some((known, value)) if known.count() == rows.count() => return Ok(value.clone()),
            Some((_, constant @ Value::Constant(_))) => return Ok(constant.clone()),
            Some((known, Value::Column(column))) => {
                Value::Column(column.take(&known.places_of(rows))?)
            }
            None => {
                let missing = self.known[id]
                    .iter()
                    .fold(rows.clone(), |rest, (known, _)| rest.without(known));
                if missing.count() > 0 {
                    let (computed_rows, value) = self.compute(id, missing)?;
                    self.known[id].push((computed_rows.clone(), value));
                    if computed_rows.includes(rows) {
                        return self.value(id, rows);
                    }
                }
                merge(self.data_type(id), rows, &self.known[id])?
            }
        };
        self.known[id].push((rows.clone(), value.clone()));
        Ok(value)
    }

    /// The step's value for these rows, or for more.
    fn compute(&mut self, id: Id, rows: Selection) -> Result<(Selection, Value)> {
        let value = match &self.prepared.program.nodes[id].step {
            Step::Input => {
                let all = self.piece.rows();
                return Ok((Selection::all(all.len()), self.morsel.column(id, all)?.into()));
            }
            Step::Constant(value) => Value::Constant(value.clone()),
            Step::Call { function, arguments } => {
                Value::Column(self.call(id, *function, arguments, &rows)?)
            }
            Step::Host { expr, arguments } => self.on_host(expr, arguments, &rows)?,
            Step::Length(bytes) => match self.value(*bytes, &rows)? {
                Value::Constant(value) => Value::Constant(ScalarValue::try_from_array(
                    &lengths(&value.to_array()?.into())?,
                    0,
                )?),
                Value::Column(column) => lengths(&column)?.into(),
            },
            Step::Retype(bytes, to) => match self.value(*bytes, &rows)? {
                Value::Constant(value) => Value::Constant(value.cast_to(to)?),
                Value::Column(column) => Value::Column(column.retyped(to)?),
            },
            Step::Case(branches, otherwise) => {
                let (mut rest, mut parts) = (rows.clone(), Vec::new());
                for &(when, then) in branches {
                    let chosen = self.where_true(when, &rest)?;
                    rest = rest.without(&chosen);
                    parts.push((chosen.clone(), self.value(then, &chosen)?));
                }
                if let Some(otherwise) = *otherwise {
                    parts.push((rest.clone(), self.value(otherwise, &rest)?));
                }
                merge(self.data_type(id), &rows, &parts)?
            }
            Step::And(left, right) => self.connective(*left, *right, false, &rows)?,
            Step::Or(left, right) => self.connective(*left, *right, true, &rows)?,
        };
        Ok((rows, value))
    }

    fn call(
        &mut self,
        id: Id,
        function: Function,
        arguments: &[Id],
        rows: &Selection,
    ) -> Result<Column> {
        let (subject, first) = match self.value(arguments[0], rows)? {
            Value::Column(column) => (column, ColumnarValue::Array(Arc::new(NullArray::new(0)))),
            Value::Constant(value) => {
                let value = ColumnarValue::Scalar(value);
                (function.constant_subject(&value, rows.count())?, value)
            }
        };
        let mut values = vec![first];
        for &other in &arguments[1..] {
            values.push(match self.value(other, rows)? {
                Value::Constant(value) => ColumnarValue::Scalar(value),
                Value::Column(column) => ColumnarValue::Array(Arc::clone(column.array()?)),
            });
        }
        let (number, result) =
            (self.prepared.calls.partition_point(|&(call, _)| call < id), self.data_type(id));
        let called = self
            .piece
            .call(number, &subject, |executor| function.call(executor, &subject, &values, result));
        called.map_err(|error| Failure::Kernels(Some(function.name()), error))
    }

    fn on_host(&mut self, expr: &Expr, arguments: &[Id], rows: &Selection) -> Result<Value> {
        let columns: Vec<_> =
            arguments.iter().map(|&id| self.array(id, rows)).collect::<Result<_>>()?;
        let field = |(&id, column): (&Id, &ArrayRef)| {
            let field = self.prepared.program.nodes[id].field.as_ref().clone();
            field.with_data_type(column.data_type().clone()).with_nullable(true)
        };
        let schema = Schema::new(arguments.iter().zip(&columns).map(field).collect::<Fields>());
        let options = RecordBatchOptions::new().with_row_count(Some(rows.count()));
        Ok(
            match expr.evaluate(&RecordBatch::try_new_with_options(
                schema.into(),
                columns,
                &options,
            )?)? {
                ColumnarValue::Scalar(value) => Value::Constant(value),
                ColumnarValue::Array(array) => array.into(),
            },
        )
    }

    fn booleans(&mut self, id: Id, rows: &Selection) -> Result<BooleanArray> {
        // A condition that is just NULL has that type.
        Ok(cast(&self.array(id, rows)?, &DataType::Boolean)?.as_boolean().clone())
    }

    /// `AND` or `OR`. The right side is not computed where the left has the value that `decides`.
    fn connective(
        &mut self,
        left: Id,
        right: Id,
        decides: bool,
        rows: &Selection,
    ) -> Result<Value> {
        let left = self.booleans(left, rows)?;
        let open = rows.narrowed(&!&bits(&left, decides));
        let right = Arc::new(self.booleans(right, &open)?) as ArrayRef;
        let Value::Column(right) = merge(&DataType::Boolean, rows, &[(open, right.into())])? else {
            unreachable!("a column stays one")
        };
        let combine = if decides { or_kleene } else { and_kleene };
        Ok((Arc::new(combine(&left, right.array()?.as_boolean())?) as ArrayRef).into())
    }

    /// Here NULL counts as false, so a NULL on the left of `AND` keeps a row from the right too.
    fn where_true(&mut self, id: Id, rows: &Selection) -> Result<Selection> {
        match self.prepared.program.nodes[id].step {
            Step::And(left, right) => {
                let rows = self.where_true(left, rows)?;
                self.where_true(right, &rows)
            }
            Step::Or(left, right) => {
                let first = self.where_true(left, rows)?;
                Ok(self.where_true(right, &rows.without(&first))?.with(&first))
            }
            _ => Ok(rows.narrowed(&bits(&self.booleans(id, rows)?, true))),
        }
    }

    fn top(
        &mut self,
        keys: &[(Id, SortOptions)],
        count: usize,
        rows: Selection,
    ) -> Result<Selection> {
        if rows.count() <= count {
            return Ok(rows);
        }
        let column = |&(key, options): &(Id, SortOptions)| {
            Ok(SortColumn { values: self.array(key, &rows)?, options: Some(options) })
        };
        let columns: Vec<_> = keys.iter().map(column).collect::<Result<_>>()?;
        let mut is_kept = vec![false; rows.count()];
        let first = lexsort_to_indices(&columns, Some(count))?;
        first.values().iter().for_each(|&place| is_kept[place as usize] = true);
        Ok(rows.narrowed(&is_kept.into()))
    }
}

/// Which have this value, and are not NULL.
fn bits(booleans: &BooleanArray, value: bool) -> BooleanBuffer {
    let bits = if value { booleans.values().clone() } else { !booleans.values() };
    booleans.nulls().map_or(bits.clone(), |valid| &bits & valid.inner())
}

fn lengths(bytes: &Column) -> Result<ArrayRef> {
    let lengths = bytes.offsets()?.windows(2).map(|bounds| bounds[1] - bounds[0]).collect();
    Ok(Arc::new(UInt64Array::new(lengths, bytes.nulls().cloned())))
}

/// For each of `rows` the value of a part that has it, or else NULL.
fn merge(data_type: &DataType, rows: &Selection, parts: &[(Selection, Value)]) -> Result<Value> {
    let (mut columns, mut picks) = (Vec::new(), vec![None; rows.mask().len()]);
    for (own, value) in parts.iter().filter(|(own, _)| own.count() > 0) {
        let column = match value {
            Value::Constant(value) => value.cast_to(data_type)?.to_array()?.into(),
            Value::Column(column) if column.data_type() == data_type && own == rows => {
                return Ok(value.clone());
            }
            Value::Column(column) if column.data_type() == data_type => column.clone(),
            Value::Column(column) => cast(column.array()?, data_type)?.into(),
        };
        let (part, step) = (columns.len() as u32, u32::from(matches!(value, Value::Column(_))));
        own.rows().zip(0..).for_each(|(row, place)| picks[row] = Some((part, place * step)));
        columns.push(column);
    }
    let picks: Vec<_> = rows.rows().map(|row| picks[row]).collect();
    Ok(Value::Column(Column::merge(data_type, &columns.iter().collect::<Vec<_>>(), &picks)?))
}
