//! Turns numbered values back into plan nodes. Each stage gets a projection for each layer of values
//! that need only those before, and then its gate. A column is carried only while it is needed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::core::get_field;
use datafusion::physical_expr::expressions::{CaseExpr, Column, lit};
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr::{PhysicalExprRef as Expr, ScalarFunctionExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};

use super::Plan;
use super::batches::as_dealer;
use super::built::Built;
use super::expressions::{column_numbers, fuse_chains};
use super::values::{Group, Place, Source, Values};
use crate::functions::ProgramBuilder;
use crate::plan::pages::PagedScan;

/// The node that ends a stage.
pub(super) enum Gate {
    /// With a predicate over values.
    Filter { predicate: Expr, batch_size: usize, old: Box<FilterExec> },
    /// One that moves or limits rows, whatever their columns.
    Mover(Plan),
}

impl Gate {
    fn predicate(&self) -> Option<&Expr> {
        match self {
            Self::Filter { predicate, .. } => Some(predicate),
            Self::Mover(_) => None,
        }
    }
}

enum Layer<'a> {
    /// Values with their numbers.
    Compute(Vec<(usize, Expr)>),
    /// A value that takes the place of the paged input that it is computed from.
    Pages {
        input: usize,
        value: usize,
        call: Expr,
    },
    Gate(&'a Gate),
}

/// A stage, and a layer in it.
type Level = (usize, usize);

pub(super) struct Layers<'a> {
    values: &'a Values,
    config: &'a Arc<ConfigOptions>,
    /// Those of the values, and then of the structs that fused functions give.
    names: Vec<String>,
    levels: HashMap<usize, Level>,
    /// The layers of paged inputs are told apart by their value, and follow the level's projection.
    layers: BTreeMap<(Level, Option<usize>), Layer<'a>>,
}

impl<'a> Layers<'a> {
    /// `results` are what is computed from the last layer, and `threads` are given for each stage.
    pub fn new(
        values: &'a Values,
        gates: &'a [Gate],
        results: &[Expr],
        threads: &[usize],
        config: &'a Arc<ConfigOptions>,
    ) -> Result<Self> {
        let names = values.all.iter().map(|value| value.name.clone()).collect();
        let mut new =
            Self { values, config, names, levels: HashMap::new(), layers: BTreeMap::new() };
        let expressions = gates.iter().filter_map(Gate::predicate).chain(results);
        let mut read: BTreeSet<_> = expressions.flat_map(column_numbers).collect();
        read.extend((0..values.all.len()).flat_map(|value| values.inputs(value)));

        for (number, value) in values.all.iter().enumerate() {
            if let Source::Expression(expr, place) = &value.source {
                let (level, expr) = (new.level(number), guarded(values, Arc::clone(expr), *place)?);
                new.add(level, number, expr)?;
            }
        }
        for group in &values.groups {
            new.add_group(group, &read, threads[group.place.stage])?;
        }
        for (stage, gate) in gates.iter().enumerate() {
            new.layers.insert(((stage, usize::MAX), None), Layer::Gate(gate));
        }
        Ok(new)
    }

    /// The level from which a value can be read. A group of several calls takes two: one for its
    /// struct, and one for the fields.
    fn level(&mut self, value: usize) -> Level {
        if let Some(&level) = self.levels.get(&value) {
            return level;
        }
        let (stage, height) = match self.values.all[value].source {
            Source::Input => return (0, 0),
            Source::Expression(_, place) => (place.stage, 1),
            Source::Member { group, .. } => {
                let Group { place, members, .. } = &self.values.groups[group];
                (place.stage, members.len().min(2))
            }
        };
        let inputs = self.values.inputs(value).into_iter().map(|input| self.level(input));
        let (_, below) = inputs.fold((stage, 0), Level::max);
        self.levels.insert(value, (stage, below + height));
        (stage, below + height)
    }

    fn add(&mut self, level: Level, value: usize, expr: Expr) -> Result<()> {
        let expr = fuse_chains(expr, self.config)?;
        if let Layer::Compute(layer) =
            self.layers.entry((level, None)).or_insert(Layer::Compute(Vec::new()))
        {
            layer.push((value, expr));
        }
        Ok(())
    }

    fn add_group(&mut self, group: &Group, read: &BTreeSet<usize>, threads: usize) -> Result<()> {
        let (values, members) = (self.values, &group.members);
        let level = self.level(members[0]);
        let is_paged = values.paged.contains(&group.root);
        if members.len() == 1 && threads == 1 && !is_paged {
            let expr = guarded(values, Arc::clone(values.call(members[0]).1), group.place)?;
            return self.add(level, members[0], expr);
        }
        // A row without an address is neither read nor computed, which is all that a guard asks.
        let (mut subject, mut place) = (values.column(group.root), group.place);
        if is_paged {
            (subject, place.guard) = (guarded(values, subject, place)?, None);
        }
        let mut program = ProgramBuilder::new(subject);
        let mut outputs = Vec::new();
        for (step, &member) in members.iter().enumerate() {
            let (call, _) = values.call(member);
            let subject = values.find(&call.arguments[0]);
            program.push(call, members.iter().position(|&member| Some(member) == subject));
            outputs.extend((read.contains(&member) || step == members.len() - 1).then_some(step));
        }
        let fused =
            program.finish(outputs.clone(), if is_paged { 1 } else { threads }, self.config);
        let call = guarded(values, Arc::clone(&fused), place)?;
        let add = |layers: &mut Self, level, value| {
            if !is_paged {
                return layers.add(level, value, call);
            }
            let pages = Layer::Pages { input: group.root, value, call };
            layers.layers.insert((level, Some(value)), pages);
            Ok(())
        };
        if let [only] = outputs[..] {
            return add(self, level, members[only]);
        }

        let number = self.names.len();
        self.names.push(format!("fused_{}", number + 1 - values.all.len()));
        add(self, (level.0, level.1 - 1), number)?;
        let column: Expr = Arc::new(Column::new(&self.names[number], number));
        for (field, step) in ProgramBuilder::fields(&fused).iter().zip(outputs) {
            let arguments = vec![Arc::clone(&column), lit(field.name().as_str())];
            let (field, config) = (Arc::clone(field), Arc::clone(self.config));
            let get = ScalarFunctionExpr::new("get_field", get_field(), arguments, field, config);
            self.add(level, members[step], Arc::new(get))?;
        }
        Ok(())
    }

    /// All that the layers evaluate.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.layers.values().flat_map(Layer::expressions)
    }

    /// Whether one fused call is all that reads this input, and gets each partition's rows in order.
    pub fn can_page(&self, input: usize, results: &[Expr]) -> bool {
        let reads = self.expressions().chain(results).flat_map(column_numbers);
        let mut unmixed = self.layers.values().take_while(|layer| {
            !matches!(layer, Layer::Gate(Gate::Mover(node)) if node.is::<CoalescePartitionsExec>())
        });
        reads.filter(|&value| value == input).count() == 1
            && unmixed
                .any(|layer| matches!(layer, Layer::Pages { input: read, .. } if *read == input))
    }

    /// The layers from the lowest up. Batches are dealt out only once their pages have been read,
    /// since neighbours share those.
    fn in_order(&self) -> Vec<&Layer<'a>> {
        let mut layers: Vec<_> = self.layers.values().collect();
        let paged = layers.iter().rposition(|layer| matches!(layer, Layer::Pages { .. }));
        layers[..paged.map_or(0, |last| last + 1)].sort_by_key(
            |layer| matches!(layer, Layer::Gate(Gate::Mover(node)) if as_dealer(node).is_some()),
        );
        layers
    }

    /// Stacks the layers on `input`, and keeps what `results` need. Paged inputs are from `scan`.
    pub fn build(&self, input: Plan, scan: Option<&PagedScan>, results: &[Expr]) -> Result<Built> {
        let mut needed: BTreeSet<_> = results.iter().flat_map(column_numbers).collect();
        let (layers, mut kept) = (self.in_order(), Vec::new());
        for layer in layers.iter().rev() {
            kept.push(needed.clone());
            needed.extend(layer.expressions().into_iter().flat_map(column_numbers));
        }

        let columns = (0..input.schema().fields().len()).collect();
        let mut built = Built { plan: input, columns };
        for (layer, needed) in layers.into_iter().zip(kept.into_iter().rev()) {
            let mut columns = built.columns.clone();
            columns.retain(|value| needed.contains(value));
            built = match layer {
                Layer::Compute(computed) => self.projection(&built, &columns, computed)?,
                Layer::Pages { input, value, call } => {
                    let call = ProjectionExpr::new(built.resolve(call)?, &self.names[*value]);
                    let (scan, place) = (scan.expect("an input is paged"), built.index(*input));
                    built.plan = scan.reading(*input, built.plan, place, call)?;
                    built.columns[place] = *value;
                    built
                }
                Layer::Gate(Gate::Filter { predicate, batch_size, old }) => {
                    let indices = columns.iter().map(|&value| built.index(value)).collect();
                    let filter = FilterExecBuilder::new(built.resolve(predicate)?, built.plan)
                        .with_default_selectivity(old.default_selectivity())
                        .with_batch_size(*batch_size)
                        .with_fetch(old.fetch())
                        .apply_projection((columns != built.columns).then_some(indices))?;
                    Built { plan: Arc::new(filter.build()?), columns }
                }
                Layer::Gate(Gate::Mover(old)) => {
                    if columns != built.columns {
                        built = self.projection(&built, &columns, &[])?;
                    }
                    Built {
                        plan: replace_children_if_necessary(Arc::clone(old), vec![built.plan])?,
                        columns,
                    }
                }
            };
        }
        Ok(built)
    }

    fn projection(
        &self,
        input: &Built,
        carried: &[usize],
        computed: &[(usize, Expr)],
    ) -> Result<Built> {
        let carried =
            carried.iter().map(|&value| (value, Arc::new(Column::new("", value)) as Expr));
        let (mut columns, mut expressions) = (Vec::new(), Vec::new());
        for (value, expr) in carried.chain(computed.iter().cloned()) {
            columns.push(value);
            expressions.push((input.resolve(&expr)?, self.names[value].clone()));
        }
        Ok(Built {
            plan: Arc::new(ProjectionExec::try_new(expressions, Arc::clone(&input.plan))?),
            columns,
        })
    }
}

impl Layer<'_> {
    fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Compute(values) => values.iter().map(|(_, expr)| expr).collect(),
            Self::Pages { call, .. } => vec![call],
            Self::Gate(gate) => gate.predicate().into_iter().collect(),
        }
    }
}

fn guarded(values: &Values, expr: Expr, place: Place) -> Result<Expr> {
    let Some(guard) = place.guard else { return Ok(expr) };
    Ok(Arc::new(CaseExpr::try_new(None, vec![(values.column(guard), expr)], None)?))
}
