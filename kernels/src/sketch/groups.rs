//! A sketch for each group of rows.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::format::{Kind, floor_tier};
use super::values::as_items;
use super::{Parameters, cpu, items, sketching};
use crate::column::{Operand, Values, bytes_array, reserved, running_total};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::grouping::Grouping;
use crate::{Executor, Input, Result};

/// The sketches of a number of groups: the mergeable state behind the aggregates. A group that has
/// had no value gives NULL, and takes hardly any memory.
///
/// Methods that take `groups` read each row's group from it, or put all rows in group 0 if it is
/// `None`.
#[derive(Debug, Default, Clone)]
pub struct Sketches {
    /// Empty until the group's first value.
    sketches: Vec<Box<[u8]>>,
    bytes: usize,
}

impl Sketches {
    /// Adds empty groups until there are `groups`.
    pub fn grow(&mut self, groups: usize) {
        self.sketches.resize(groups.max(self.sketches.len()), Box::default());
    }

    /// Adds the items of each value to its group's sketch.
    pub fn add<'a>(
        &mut self,
        executor: &mut Executor,
        input: impl Into<Input<'a>>,
        groups: Option<&[usize]>,
        parameters: Parameters,
    ) -> Result<()> {
        let input = input.into();
        let items = as_items(input, &parameters)?;
        let column = Operand::of_rows(items.as_ref().map_or(input, Input::from))?;
        let values = &column.values;
        let grouping = Grouping::new(values.len(), groups, self.sketches.len())?;
        for (group, mut rows) in grouping.runs(0..values.len()) {
            if rows.any(|row| values.is_valid(row)) {
                parameters.check(self.started(group, &parameters)?)?;
            }
        }
        executor.run_on(&mut Add { sketches: &mut self.sketches, grouping, parameters }, &column)
    }

    /// Merges each sketch into that of its group. Within a group their parameters must agree.
    pub fn merge(
        &mut self,
        executor: &mut Executor,
        sketches: &dyn Array,
        groups: Option<&[usize]>,
    ) -> Result<()> {
        let grouping = Grouping::new(sketches.len(), groups, self.sketches.len())?;
        let values = Values::new(sketches)?;
        let mut largest = 0;
        for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
            let sketch = values.get(row);
            let union = self.started(grouping.of(row), &Parameters::of(sketch)?)?;
            Parameters::of(union)?.check(sketch)?;
            largest = largest.max(sketch.len());
        }
        executor.run(&mut Merge { unions: &mut self.sketches, grouping, largest }, [&values])
    }

    /// Removes and returns the first `groups` groups. The others move down.
    pub fn take_first(&mut self, groups: usize) -> Self {
        let sketches: Vec<_> = self.sketches.drain(..groups.min(self.sketches.len())).collect();
        let bytes = sketches.iter().map(|sketch| sketch.len()).sum();
        self.bytes -= bytes;
        Self { sketches, bytes }
    }

    /// Each group's sketch, as BinaryView.
    pub fn into_array(self) -> Result<ArrayRef> {
        let nulls: NullBuffer = self.sketches.iter().map(|sketch| !sketch.is_empty()).collect();
        let (mut data, mut offsets) = (reserved(self.bytes)?, vec![0]);
        for sketch in self.sketches {
            data.extend_from_slice(&sketch);
            offsets.push(data.len() as u64);
        }
        bytes_array(&DataType::BinaryView, data, &offsets, Some(nulls))
    }

    /// The heap memory held.
    pub fn allocated_bytes(&self) -> usize {
        self.bytes + self.sketches.capacity() * size_of::<Box<[u8]>>()
    }

    /// The group's sketch, which starts with `parameters` if there is none yet.
    fn started(&mut self, group: usize, parameters: &Parameters) -> Result<&[u8]> {
        if self.sketches[group].is_empty() {
            let mut sketch = reserved(parameters.sketch_bytes())?;
            sketch.extend_from_slice(&parameters.header());
            sketch.resize(parameters.sketch_bytes(), 0);
            self.bytes += sketch.len();
            self.sketches[group] = sketch.into();
        }
        Ok(&self.sketches[group])
    }
}

/// Items can be added twice, so a failed attempt leaves nothing to undo.
struct Add<'a> {
    sketches: &'a mut [Box<[u8]>],
    grouping: Grouping<'a>,
    parameters: Parameters,
}

impl Add<'_> {
    /// Whether the group has had a value, and its sketch is of the size that this job makes.
    fn takes(&self, group: usize) -> bool {
        self.sketches[group].len() == self.parameters.sketch_bytes()
    }

    fn floor(&self, group: usize) -> u8 {
        if self.takes(group) {
            floor_tier(&self.sketches[group], self.parameters.exponent_bits)
        } else {
            0
        }
    }
}

impl Job<1> for Add<'_> {
    const MODULE: &'static Module = &sketching::MODULE;

    fn name(&self) -> &'static str {
        ["sketch_dna_agg", "sketch_bytes_agg", "sketch_values_agg", "sketch_text_agg"]
            [self.parameters.kind as usize - 1]
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        for (group, rows) in self.grouping.runs(rows) {
            let bytes = values.bytes(rows.clone());
            if bytes > 0 {
                // Looking up the floor reads the whole sketch.
                let floor =
                    if bytes >= self.parameters.buckets() / 2 { self.floor(group) } else { 0 };
                items::add_values(
                    values.iter(rows),
                    &self.parameters,
                    &mut self.sketches[group],
                    floor,
                );
            }
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        let groups = rows.len().min(self.sketches.len());
        rows.len() * size_of::<u32>() + groups * self.parameters.sketch_bytes()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let (present, places) = self.grouping.present(rows);
        let floors: Vec<_> = present.iter().map(|&group| self.floor(group)).collect();
        let found = sketching::sketch_groups(worker, column, &self.parameters, &places, &floors)?;
        let sketches = worker.fetch(&found)?;
        for (group, sketch) in
            present.into_iter().zip(sketches.chunks(self.parameters.sketch_bytes()))
        {
            if self.takes(group) {
                cpu::merge(&mut self.sketches[group], sketch);
            }
        }
        Ok(())
    }

    /// One hash for each row costs less than staging it.
    fn gpu_can_win(&self, _: Range<usize>) -> bool {
        self.parameters.kind != Kind::Values
    }
}

/// Runs on checked sketches only, each of which has the parameters of its group's union.
struct Merge<'a> {
    unions: &'a mut [Box<[u8]>],
    grouping: Grouping<'a>,
    largest: usize,
}

impl Job<1> for Merge<'_> {
    const MODULE: &'static Module = &sketching::MODULE;

    fn name(&self) -> &'static str {
        "sketch_merge_agg"
    }

    fn on_cpu(&mut self, [sketches]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        for row in rows.filter(|&row| sketches.is_valid(row)) {
            cpu::merge(&mut self.unions[self.grouping.of(row)], sketches.get(row));
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
        let groups = rows.len().min(self.unions.len());
        rows.len() * size_of::<u32>() + DeviceColumn::footprint(groups, groups * self.largest)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [sketches]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let (present, places) = self.grouping.present(rows);
        // A larger union has only NULL rows here, and needs no room.
        let room = |bytes: usize| if bytes <= self.largest { bytes as u64 } else { 0 };
        let offsets = running_total(present.iter().map(|&group| room(self.unions[group].len())));
        // SAFETY: `merge` checked each sketch against its union, which gives the room its size.
        let found = unsafe { sketching::merge(worker, sketches, &places, &offsets) }?;
        let merged = worker.fetch(&found.data())?;
        for (group, room) in present.into_iter().zip(offsets.windows(2)) {
            if room[0] < room[1] {
                cpu::merge(&mut self.unions[group], &merged[room[0] as usize..room[1] as usize]);
            }
        }
        Ok(())
    }

    /// Staging the sketches alone copies more than this job does.
    fn gpu_can_win(&self, _: Range<usize>) -> bool {
        false
    }
}
