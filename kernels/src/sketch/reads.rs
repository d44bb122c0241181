//! Sketches of the k-mers that a group's reads have several times.
//!
//! Each bucket keeps its least hashes with their counts. One that is among the least of all reads is
//! so in any part of them, so its count is exact however the reads are shared out.

use std::mem::take;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::format::HEADER_BYTES;
use super::{Parameters, items, sketching};
use crate::column::{Operand, Values, bytes_array};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::grouping::Grouping;
use crate::{Error, Executor, Input, Result};

/// At 300-fold coverage with 1% errors, nine buckets in ten have a true k-mer among this many.
const KEPT_PER_BUCKET: usize = 128;

/// A hash and its count, as a state has them.
const ENTRY_BYTES: usize = 12;

/// The CPU takes this many bases of a long sequence before it looks at the bar again.
const STRETCH_BYTES: usize = 1 << 20;

/// The counts of one group. A *key* is a hash with its bucket rotated to the top.
#[derive(Debug, Clone)]
struct Counts {
    parameters: Parameters,
    /// By ascending key.
    kept: Vec<(u64, u32)>,
    /// Hashes that have yet to be counted.
    pending: Vec<u64>,
    /// No bucket can take a hash above this.
    bar: u64,
}

impl Counts {
    fn bytes(&self) -> usize {
        self.kept.capacity() * size_of::<(u64, u32)>() + self.pending.capacity() * size_of::<u64>()
    }

    fn settle_if_due(&mut self) {
        if self.pending.len() >= KEPT_PER_BUCKET * self.parameters.buckets() {
            self.settle(&[]);
        }
    }

    /// Counts what is pending, and adds the entries of another state.
    fn settle(&mut self, others: &[[u8; ENTRY_BYTES]]) {
        let (bits, mut pending) =
            (u32::from(self.parameters.log2_buckets), take(&mut self.pending));
        pending.iter_mut().for_each(|hash| *hash = hash.rotate_right(bits));
        pending.sort_unstable();
        let mut all = take(&mut self.kept);
        all.extend(pending.into_iter().map(|key| (key, 1)));
        all.extend(
            others
                .iter()
                .map(|entry| bytemuck::cast::<_, [u32; 3]>(*entry))
                .map(|[low, high, count]| (u64::from(low) | u64::from(high) << 32, count)),
        );
        // It merges the runs that are already sorted.
        all.sort_by_key(|&(key, _)| key);

        let (mut full, mut bar) = (0, 0);
        for bucket in all.chunk_by(|a, b| (a.0 ^ b.0) >> (64 - bits) == 0) {
            let sum = |same: &[(u64, u32)]| {
                (same[0].0, same.iter().fold(0u32, |sum, one| sum.saturating_add(one.1)))
            };
            let before = self.kept.len();
            self.kept.extend(bucket.chunk_by(|a, b| a.0 == b.0).take(KEPT_PER_BUCKET).map(sum));
            if let Some((last, _)) = self.kept.get(before + KEPT_PER_BUCKET - 1) {
                (full, bar) = (full + 1, bar.max(last.rotate_left(bits)));
            }
        }
        self.bar = if full == self.parameters.buckets() { bar } else { u64::MAX };
    }

    fn write_state(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend(self.parameters.header());
        for &(key, count) in &self.kept {
            out.extend(bytemuck::bytes_of(&[key as u32, (key >> 32) as u32, count]));
        }
        Ok(())
    }

    fn write_sketch(&self, min_count: u32, out: &mut Vec<u8>) -> Result<()> {
        let Parameters { log2_buckets, exponent_bits, .. } = self.parameters;
        let mut registers = vec![0; self.parameters.buckets()];
        for (key, _) in self.kept.iter().filter(|&&(_, count)| count >= min_count) {
            let register = &mut registers[(key >> (64 - log2_buckets)) as usize];
            *register =
                items::score(key.rotate_left(log2_buckets.into()), exponent_bits).max(*register);
        }
        self.parameters.sketch_with(&registers).map(|sketch| out.extend(sketch))
    }
}

/// The mergeable state of `sketch_reads_agg` for a number of groups. Its methods are like those of
/// [`Sketches`](super::Sketches). A state is no stored format.
#[derive(Debug, Default, Clone)]
pub struct Reads {
    groups: Vec<Option<Box<Counts>>>,
    bytes: usize,
}

impl Reads {
    /// Adds empty groups until there are `groups`.
    pub fn grow(&mut self, groups: usize) {
        self.groups.resize(groups.max(self.groups.len()), None);
    }

    /// Counts the k-mers of each value for its group. `parameters` are those of DNA, and never change.
    pub fn add<'a>(
        &mut self,
        executor: &mut Executor,
        input: impl Into<Input<'a>>,
        groups: Option<&[usize]>,
        parameters: Parameters,
    ) -> Result<()> {
        let column = Operand::of_rows(input)?;
        let grouping = Grouping::new(column.values.len(), groups, self.groups.len())?;
        for (group, mut rows) in grouping.runs(0..column.values.len()) {
            if rows.any(|row| column.values.is_valid(row)) {
                self.start(group, parameters);
            }
        }
        executor.run_on(&mut Add { reads: self, grouping, parameters }, &column)
    }

    /// Adds each of [`Self::into_states`] to its group.
    pub fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        let (values, grouping) =
            (Values::new(states)?, Grouping::new(states.len(), groups, self.groups.len())?);
        for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
            let (header, entries) = (values.get(row).split_first_chunk::<HEADER_BYTES>())
                .ok_or_else(|| Error::Argument("a state is cut short".into()))?;
            self.start(grouping.of(row), Parameters::in_header(header)?);
            self.change(grouping.of(row), |counts| counts.settle(entries.as_chunks().0));
        }
        Ok(())
    }

    /// Removes and returns the first `groups` groups. The others move down.
    pub fn take_first(&mut self, groups: usize) -> Self {
        let groups: Vec<_> = self.groups.drain(..groups.min(self.groups.len())).collect();
        let bytes =
            groups.iter().flatten().map(|counts| size_of::<Counts>() + counts.bytes()).sum();
        self.bytes -= bytes;
        Self { groups, bytes }
    }

    /// Each group's state, as LargeBinary.
    pub fn into_states(self) -> Result<ArrayRef> {
        self.written(&DataType::LargeBinary, Counts::write_state)
    }

    /// Each group's sketch of the k-mers that it has `min_count` times or more, as BinaryView.
    pub fn into_sketches(self, min_count: u32) -> Result<ArrayRef> {
        self.written(&DataType::BinaryView, |counts, out| counts.write_sketch(min_count, out))
    }

    /// The heap memory held.
    pub fn allocated_bytes(&self) -> usize {
        self.bytes + self.groups.capacity() * size_of::<usize>()
    }

    fn written(
        self,
        of: &DataType,
        write: impl Fn(&Counts, &mut Vec<u8>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let nulls: NullBuffer = self.groups.iter().map(Option::is_some).collect();
        let (mut data, mut offsets) = (Vec::new(), vec![0]);
        for group in self.groups {
            if let Some(mut counts) = group {
                counts.settle(&[]);
                write(&counts, &mut data)?;
            }
            offsets.push(data.len() as u64);
        }
        bytes_array(of, data, &offsets, Some(nulls))
    }

    fn start(&mut self, group: usize, parameters: Parameters) {
        self.groups[group].get_or_insert_with(|| {
            self.bytes += size_of::<Counts>();
            Box::new(Counts { parameters, kept: Vec::new(), pending: Vec::new(), bar: u64::MAX })
        });
    }

    /// It leaves out a group that has had no value.
    fn change(&mut self, group: usize, change: impl FnOnce(&mut Counts)) {
        if let Some(counts) = &mut self.groups[group] {
            self.bytes -= counts.bytes();
            change(counts);
            self.bytes += counts.bytes();
        }
    }
}

/// An attempt on the GPU counts nothing unless it succeeds.
struct Add<'a> {
    reads: &'a mut Reads,
    grouping: Grouping<'a>,
    parameters: Parameters,
}

impl Job<1> for Add<'_> {
    const MODULE: &'static Module = &sketching::MODULE;

    fn name(&self) -> &'static str {
        "sketch_reads_agg"
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let overlap = usize::from(self.parameters.k) - 1;
        for (group, rows) in self.grouping.runs(rows) {
            self.reads.change(group, |counts| {
                for read in values.iter(rows) {
                    for start in (0..read.len()).step_by(STRETCH_BYTES) {
                        let bases = &read[start..read.len().min(start + STRETCH_BYTES + overlap)];
                        items::low_hashes(bases, &self.parameters, counts.bar, &mut counts.pending);
                        counts.settle_if_due();
                    }
                }
            });
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        sketching::sieve_bytes(rows.len(), bytes)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let bar =
            |row| self.reads.groups[self.grouping.of(row)].as_ref().map_or(0, |counts| counts.bar);
        let bars: Vec<_> = rows.clone().map(bar).collect();
        let found = sketching::low_hashes(worker, column, &self.parameters, &bars)?;
        for [hash, row] in found {
            self.reads.change(self.grouping.of(rows.start + row as usize), |counts| {
                counts.pending.extend((hash <= counts.bar).then_some(hash));
                counts.settle_if_due();
            });
        }
        Ok(())
    }
}
