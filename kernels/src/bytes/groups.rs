use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, cast::AsArray, types::Int64Type};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::histogram::{RowHistograms, histogram_lists};
use super::logarithm::entropy_from_counts;
use super::{BINS, Counts, cpu, gpu};
use crate::column::{Column, Values, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::grouping::Grouping;
use crate::{Error, Executor, Input, Result};

/// The byte counts of a number of groups: the mergeable state behind `entropy_agg` and
/// `byte_histogram_agg`. A group that has had no value gives NULL.
///
/// Methods that take `groups` read each row's group from it, or put all rows in group 0 if it is
/// `None`.
#[derive(Debug, Default, Clone)]
pub struct Histograms {
    /// Groups leave at the front a batch at a time, which must not move the others.
    counts: VecDeque<Counts>,
    /// How many values each group has had.
    values: VecDeque<u64>,
}

impl Histograms {
    /// Adds empty groups until there are `groups`.
    pub fn grow(&mut self, groups: usize) {
        if groups > self.counts.len() {
            self.counts.resize(groups, [0; BINS]);
            self.values.resize(groups, 0);
        }
    }

    /// Counts the bytes of each value for its group.
    pub fn add<'a>(
        &mut self,
        executor: &mut Executor,
        input: impl Into<Input<'a>>,
        groups: Option<&[usize]>,
    ) -> Result<()> {
        let input = input.into();
        let column = Column::of_rows(input)?;
        let values = &column.values;
        let grouping = Grouping::new(values.len(), groups, self.counts.len())?;
        for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
            self.values[grouping.of(row)] += 1;
        }
        // Adding an entry's 256 counts to a row's group only pays if the entry is longer than that.
        let is_dictionary = matches!(input.data_type(), DataType::Dictionary(..));
        if is_dictionary && values.bytes(0..values.len()) > values.len() * BINS {
            let column = Column::new(input)?;
            let mut entries = RowHistograms(reserved(column.values.len() * BINS)?);
            executor.run(&mut entries, [&column.values])?;
            for (row, key) in column.keys.iter().flatten().enumerate() {
                if let Some(key) = key {
                    add_counts(
                        &mut self.counts[grouping.of(row)],
                        &entries.0[key as usize * BINS..],
                    );
                }
            }
            return Ok(());
        }
        match grouping.is_single() {
            _ if values.len() == 0 => Ok(()),
            true => executor.run_on(&mut OneGroup(&mut self.counts[0]), &column),
            false => {
                executor.run_on(&mut ManyGroups { counts: &mut self.counts, grouping }, &column)
            }
        }
    }

    /// Takes back values that were added to group 0, as a sliding window does.
    pub fn retract(&mut self, executor: &mut Executor, array: &dyn Array) -> Result<()> {
        self.grow(1);
        let mut leaving = Self::default();
        leaving.grow(1);
        leaving.add(executor, array, None)?;
        self.values[0] = self.values[0].saturating_sub(leaving.values[0]);
        for (count, gone) in self.counts[0].iter_mut().zip(leaving.counts[0]) {
            *count = count.saturating_sub(gone);
        }
        Ok(())
    }

    /// Adds histograms made by [`Self::into_lists`] or [`byte_histogram`](super::byte_histogram).
    pub fn merge(&mut self, lists: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        let grouping = Grouping::new(lists.len(), groups, self.counts.len())?;
        let malformed = || Error::Argument(format!("a histogram is a List of {BINS} Int64 counts"));
        let lists = lists.as_list_opt::<i32>().ok_or_else(malformed)?;
        let items = lists.values().as_primitive_opt::<Int64Type>().ok_or_else(malformed)?;
        for (row, bounds) in lists.value_offsets().windows(2).enumerate() {
            if lists.is_null(row) {
                continue;
            }
            let counts = &items.values()[bounds[0] as usize..bounds[1] as usize];
            if counts.len() != BINS || counts.iter().fold(0, |all, count| all | count) < 0 {
                return Err(malformed());
            }
            let group = grouping.of(row);
            add_counts(&mut self.counts[group], bytemuck::cast_slice(counts));
            self.values[group] += 1;
        }
        Ok(())
    }

    /// Removes and returns the first `groups` groups. The others move down.
    pub fn take_first(&mut self, groups: usize) -> Self {
        let groups = groups.min(self.counts.len());
        Self {
            counts: self.counts.drain(..groups).collect(),
            values: self.values.drain(..groups).collect(),
        }
    }

    /// Each group's counts, as a List of 256 Int64.
    pub fn into_lists(self) -> Result<ArrayRef> {
        let nulls = self.nulls();
        histogram_lists(Vec::from(self.counts).into_flattened(), nulls)
    }

    /// Each group's entropy, as Float64.
    pub fn entropies(&self) -> ArrayRef {
        let entropies = self.counts.iter().map(entropy_from_counts).collect();
        Arc::new(Float64Array::new(entropies, self.nulls()))
    }

    /// The heap memory held.
    pub fn allocated_bytes(&self) -> usize {
        self.counts.capacity() * size_of::<Counts>() + self.values.capacity() * size_of::<u64>()
    }

    fn nulls(&self) -> Option<NullBuffer> {
        let nulls: NullBuffer = self.values.iter().map(|&values| values > 0).collect();
        (nulls.null_count() > 0).then_some(nulls)
    }
}

/// Adds the first 256 of `more`.
fn add_counts(counts: &mut Counts, more: &[u64]) {
    for (count, more) in counts.iter_mut().zip(more) {
        *count = count.wrapping_add(*more);
    }
}

struct OneGroup<'a>(&'a mut Counts);

impl Job<1> for OneGroup<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "one histogram"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        cpu::count_all(values.runs(rows), self.0);
        Ok(())
    }

    fn device_bytes(&self, _: Range<usize>, _: usize) -> usize {
        size_of::<Counts>()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        _: Range<usize>,
    ) -> Result<()> {
        add_counts(self.0, &worker.fetch(&gpu::count_column(worker, column)?)?);
        Ok(())
    }
}

struct ManyGroups<'a> {
    counts: &'a mut VecDeque<Counts>,
    grouping: Grouping<'a>,
}

impl Job<1> for ManyGroups<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "grouped histograms"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        for row in rows {
            cpu::count(values.get(row), &mut self.counts[self.grouping.of(row)]);
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        rows.len() * size_of::<u32>() + rows.len().min(self.counts.len()) * size_of::<Counts>()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let (present, places) = self.grouping.present(rows);
        let counts = worker.fetch(&gpu::count_groups(worker, column, &places, present.len())?)?;
        for (group, counts) in present.into_iter().zip(counts.chunks(BINS)) {
            add_counts(&mut self.counts[group], counts);
        }
        Ok(())
    }
}
