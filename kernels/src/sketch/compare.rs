//! Measures of sketches, row by row.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Fields};

use super::measures::{self, Counts, Measure, ratio};
use super::{Parameters, cpu, gpu};
use crate::column::{Operand, Values};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Executor, Result};

type Formula<T> = fn(Counts, &Parameters) -> T;

const COUNTS: [(&str, Formula<u32>); 4] = [
    ("lower", |counts, _| counts.lower),
    ("equal", |counts, _| counts.equal),
    ("higher", |counts, _| counts.higher),
    ("both_empty", |counts, of| of.buckets() as u32 - counts.lower - counts.equal - counts.higher),
];

const MEASURES: [(&str, Formula<f64>); 7] = [
    ("jaccard", |counts, of| Measure::Jaccard.of(counts, of.k)),
    ("wkid", |counts, of| Measure::Wkid.of(counts, of.k)),
    ("ani", |counts, of| Measure::Ani { min_equal: 0 }.of(counts, of.k)),
    ("containment_ab", |counts, of| Measure::Containment.of(counts, of.k)),
    ("containment_ba", |counts, of| Measure::ReverseContainment.of(counts, of.k)),
    ("completeness_ab", |counts, _| {
        ratio(counts.equal + counts.higher, counts.equal + counts.lower).min(1.0)
    }),
    ("completeness_ba", |counts, _| {
        ratio(counts.equal + counts.lower, counts.equal + counts.higher).min(1.0)
    }),
];

/// The fields of [`compare`]'s result.
pub fn compare_fields() -> Fields {
    let counts = COUNTS.map(|(name, _)| Field::new(name, DataType::Int64, true));
    let measures = MEASURES.map(|(name, _)| Field::new(name, DataType::Float64, true));
    counts.into_iter().chain(measures).collect()
}

/// The counts of buckets and all measures for each pair, as a struct of the Int64 fields `lower`,
/// `equal`, `higher` and `both_empty`, and the Float64 fields `jaccard`, `wkid`, `ani`,
/// `containment_ab`, `containment_ba`, `completeness_ab` and `completeness_ba`.
pub fn compare(executor: &mut Executor, a: &dyn Array, b: &dyn Array) -> Result<ArrayRef> {
    Pairs::count(executor, a, b)?.comparison()
}

/// One measure for each pair, as Float64.
pub fn similarity(
    executor: &mut Executor,
    a: &dyn Array,
    b: &dyn Array,
    measure: Measure,
) -> Result<ArrayRef> {
    Ok(Pairs::count(executor, a, b)?.measure(measure))
}

/// An estimate of how many distinct items each sketch has seen, as Float64.
pub fn cardinality(executor: &mut Executor, sketches: &dyn Array) -> Result<ArrayRef> {
    let column = Operand::new(sketches)?;
    let (values, rows) = (&column.values, 0..column.values.len());
    let estimate = |sketch| Ok(measures::cardinality(sketch, &Parameters::of(sketch)?));
    let of_row = |row| values.is_valid(row).then(|| estimate(values.get(row))).transpose();
    let estimates: Result<Float64Array> =
        executor
            .without_kernel(rows.len(), values.bytes(rows.clone()), || rows.map(of_row).collect());
    column.expand(Arc::new(estimates?))
}

/// The counts of some pairs of sketches.
#[derive(Default, Clone)]
pub(crate) struct Pairs {
    counts: Vec<Counts>,
    parameters: Vec<Option<Parameters>>,
    nulls: Option<NullBuffer>,
}

impl Pairs {
    fn count(executor: &mut Executor, a: &dyn Array, b: &dyn Array) -> Result<Self> {
        let [a, b] = Values::pair(a, b)?;
        let shared = |row| Parameters::shared([a.get(row), b.get(row)].into_iter());
        let parameters = (0..a.len())
            .map(|row| if a.is_valid(row) { shared(row) } else { Ok(None) })
            .collect::<Result<_>>()?;
        // SAFETY: each pair was checked just now.
        let counts = unsafe { count_pairs(executor, &a, &b) }?;
        Ok(Self { counts, parameters, nulls: a.nulls().cloned() })
    }

    /// Adds a pair that a search has counted, of which this is one sketch. Its parameters are those
    /// of the last pair if it is `alike`.
    pub fn push(&mut self, counts: [u32; 3], sketch: &[u8], is_alike: bool) -> Result<()> {
        let known = self.parameters.last().copied().flatten().filter(|_| is_alike);
        self.parameters.push(Some(known.map_or_else(|| Parameters::of(sketch), Ok)?));
        self.counts.push(bytemuck::cast(counts));
        Ok(())
    }

    /// With the two of each pair exchanged.
    pub fn swapped(mut self) -> Self {
        self.counts.iter_mut().for_each(|of| (of.lower, of.higher) = (of.higher, of.lower));
        self
    }

    pub fn measure(&self, measure: Measure) -> ArrayRef {
        let values = self.each(|counts, parameters| measure.of(counts, parameters.k)).collect();
        Arc::new(Float64Array::new(values, self.nulls.clone()))
    }

    pub fn comparison(&self) -> Result<ArrayRef> {
        let nulls = || self.nulls.clone();
        let counts = COUNTS.map(|(_, formula)| -> ArrayRef {
            Arc::new(Int64Array::new(self.each(formula).map(i64::from).collect(), nulls()))
        });
        let measures = MEASURES.map(|(_, formula)| -> ArrayRef {
            Arc::new(Float64Array::new(self.each(formula).collect(), nulls()))
        });
        let columns = counts.into_iter().chain(measures).collect();
        Ok(Arc::new(StructArray::try_new(compare_fields(), columns, nulls())?))
    }

    fn each<T: Default>(
        &self,
        formula: impl Fn(Counts, &Parameters) -> T,
    ) -> impl Iterator<Item = T> {
        let rows = self.counts.iter().zip(&self.parameters);
        rows.map(move |(&counts, of)| of.as_ref().map_or_else(T::default, |of| formula(counts, of)))
    }
}

/// # Safety
/// Each row is empty on both sides, or holds two whole sketches of one size.
pub(super) unsafe fn count_pairs(
    executor: &mut Executor,
    a: &Values,
    b: &Values,
) -> Result<Vec<Counts>> {
    let mut job = Compare(Vec::with_capacity(a.len()));
    executor.run(&mut job, [a, b]).map(|()| job.0)
}

struct Compare(Vec<Counts>);

impl Job<2> for Compare {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "sketch_compare"
    }

    fn on_cpu(&mut self, [a, b]: [&Values; 2], rows: Range<usize>) -> Result<()> {
        self.0.truncate(rows.start);
        let pairs = a.iter(rows.clone()).zip(b.iter(rows));
        self.0.extend(
            pairs.map(|(a, b)| if a.is_empty() { Counts::default() } else { cpu::compare(a, b) }),
        );
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        rows.len() * size_of::<Counts>()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [a, b]: [&DeviceColumn; 2],
        _: Range<usize>,
    ) -> Result<()> {
        // SAFETY: the caller of `count_pairs` vouches for the sizes.
        worker.download(&unsafe { gpu::compare(worker, a, b) }?, &mut self.0)
    }

    /// Staging a pair takes longer than comparing it.
    fn gpu_can_win(&self, _: Range<usize>) -> bool {
        false
    }
}
