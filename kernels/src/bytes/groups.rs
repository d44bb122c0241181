use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::histogram::{RowHistograms, histogram_lists};
use super::tally::Tally;
use super::{BINS, Counts, cpu, gpu};
use crate::column::{Operand, Values, bytes_array, list_items, reserved, running_total};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::grouping::Grouping;
use crate::{Executor, Input, Result};

/// The byte counts of a number of groups: the mergeable state behind `entropy_agg` and
/// `byte_histogram_agg`. A group that has had no value gives NULL.
///
/// Methods that take `groups` read each row's group from it, or put all rows in group 0 if it is
/// `None`.
#[derive(Debug, Default, Clone)]
pub struct Histograms {
    /// Groups leave at the front a batch at a time, which must not move the others.
    tallies: VecDeque<Tally>,
    /// How many values each group has had.
    values: VecDeque<u64>,
    /// That of all tallies, which only [`Self::change`] may alter.
    heap_bytes: usize,
}

impl Histograms {
    /// Adds empty groups until there are `groups`.
    pub fn grow(&mut self, groups: usize) {
        if groups > self.groups() {
            self.tallies.resize_with(groups, Tally::default);
            self.values.resize(groups, 0);
        }
    }

    /// How many groups there are.
    pub fn groups(&self) -> usize {
        self.tallies.len()
    }

    /// Counts the bytes of each value for its group.
    pub fn add<'a>(
        &mut self,
        executor: &mut Executor,
        input: impl Into<Input<'a>>,
        groups: Option<&[usize]>,
    ) -> Result<()> {
        let input = input.into();
        let column = Operand::of_rows(input)?;
        let values = &column.values;
        let grouping = Grouping::new(values.len(), groups, self.groups())?;
        for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
            self.values[grouping.of(row)] += 1;
        }
        // Adding an entry's 256 counts to a row's group only pays if the entry is longer than that.
        let is_dictionary = matches!(input.data_type(), DataType::Dictionary(..));
        if is_dictionary && values.bytes(0..values.len()) > values.len() * BINS {
            let column = Operand::new(input)?;
            let mut entries = RowHistograms(reserved(column.values.len() * BINS)?);
            executor.run(&mut entries, [&column.values])?;
            let entries = entries.0.as_chunks().0;
            for (row, key) in column.keys.iter().flatten().enumerate() {
                if let Some(key) = key {
                    self.change(grouping.of(row), |tally| tally.add_counts(&entries[key as usize]));
                }
            }
            return Ok(());
        }
        match grouping.is_single() {
            _ if values.len() == 0 => Ok(()),
            true => self.change(0, |tally| executor.run_on(&mut OneGroup(tally), &column)),
            false => executor.run_on(&mut ManyGroups { histograms: self, grouping }, &column),
        }
    }

    /// Takes back values that were added to group 0, as a sliding window does.
    pub fn retract(&mut self, executor: &mut Executor, array: &dyn Array) -> Result<()> {
        self.grow(1);
        let mut leaving = Self::default();
        leaving.grow(1);
        leaving.add(executor, array, None)?;
        self.values[0] = self.values[0].saturating_sub(leaving.values[0]);
        self.change(0, |tally| {
            for (count, gone) in tally.counts_mut().iter_mut().zip(*leaving.tallies[0].counts()) {
                *count = count.saturating_sub(gone);
            }
        });
        Ok(())
    }

    /// Adds states made by [`Self::into_states`].
    pub fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        let grouping = Grouping::new(states.len(), groups, self.groups())?;
        let states = Values::new(states)?;
        for row in (0..states.len()).filter(|&row| states.is_valid(row)) {
            let group = grouping.of(row);
            self.change(group, |tally| tally.add_state(states.get(row)));
            self.values[group] += 1;
        }
        Ok(())
    }

    /// Removes and returns the first `groups` groups. The others move down.
    pub fn take_first(&mut self, groups: usize) -> Self {
        let groups = groups.min(self.groups());
        let tallies: VecDeque<_> = self.tallies.drain(..groups).collect();
        let heap_bytes = tallies.iter().map(Tally::heap_bytes).sum();
        self.heap_bytes -= heap_bytes;
        Self { tallies, values: self.values.drain(..groups).collect(), heap_bytes }
    }

    /// Each group's state, as LargeBinary of at most 2 KiB. It is for merging, not for storage.
    pub fn into_states(self) -> Result<ArrayRef> {
        let nulls = self.nulls();
        let offsets = running_total(self.tallies.iter().map(|tally| tally.state().len() as u64));
        let mut data = reserved(offsets[self.groups()] as usize)?;
        self.tallies.into_iter().for_each(|tally| data.extend_from_slice(tally.state()));
        bytes_array(&DataType::LargeBinary, data, &offsets, nulls)
    }

    /// Each group's counts, as a List of 256 Int64.
    pub fn into_lists(self) -> Result<ArrayRef> {
        let (items, nulls) = (self.groups() * BINS, self.nulls());
        list_items(items as u64)?;
        let mut counts = reserved(items)?;
        self.tallies.into_iter().for_each(|tally| counts.extend_from_slice(&*tally.counts()));
        histogram_lists(counts, nulls)
    }

    /// Each group's entropy, as Float64.
    pub fn entropies(&self) -> ArrayRef {
        Arc::new(Float64Array::new(self.tallies.iter().map(Tally::entropy).collect(), self.nulls()))
    }

    /// The heap memory held.
    pub fn allocated_bytes(&self) -> usize {
        self.heap_bytes
            + self.tallies.capacity() * size_of::<Tally>()
            + self.values.capacity() * size_of::<u64>()
    }

    #[inline]
    fn change<T>(&mut self, group: usize, change: impl FnOnce(&mut Tally) -> T) -> T {
        let tally = &mut self.tallies[group];
        let before = tally.heap_bytes();
        let outcome = change(tally);
        self.heap_bytes = self.heap_bytes + tally.heap_bytes() - before;
        outcome
    }

    fn nulls(&self) -> Option<NullBuffer> {
        let nulls: NullBuffer = self.values.iter().map(|&values| values > 0).collect();
        (nulls.null_count() > 0).then_some(nulls)
    }
}

struct OneGroup<'a>(&'a mut Tally);

impl Job<1> for OneGroup<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "one histogram"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        cpu::count_all(values.runs(rows), self.0.counts_mut());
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
        let counts = worker.fetch(&gpu::count_column(worker, column)?)?;
        self.0.add_counts(&counts.as_chunks().0[0]);
        Ok(())
    }
}

struct ManyGroups<'a> {
    histograms: &'a mut Histograms,
    grouping: Grouping<'a>,
}

impl Job<1> for ManyGroups<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "grouped histograms"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        for row in rows {
            self.histograms.change(self.grouping.of(row), |tally| tally.add_bytes(values.get(row)));
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        let groups = rows.len().min(self.histograms.groups());
        rows.len() * size_of::<u32>() + groups * size_of::<Counts>()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let (present, places) = self.grouping.present(rows);
        let counts = worker.fetch(&gpu::count_groups(worker, column, &places, present.len())?)?;
        for (group, counts) in present.into_iter().zip(counts.as_chunks().0) {
            self.histograms.change(group, |tally| tally.add_counts(counts));
        }
        Ok(())
    }
}
