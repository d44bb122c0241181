use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, StructArray};
use arrow_schema::{DataType, Field, Fields};

use super::patch_format::{self, Layout};
use super::{Parameters, cpu, format, gpu};
use crate::column::{Values, bytes_array, pair_result_type};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Executor, Options, Result};

/// The fields of [`delta`]'s result for arguments of these types.
pub fn delta_fields(base: &DataType, child: &DataType) -> Fields {
    let patch = pair_result_type(base, child);
    let counts = ["changed", "zeros", "increases", "decreases"].map(|name| (name, DataType::Int64));
    let fields = counts.into_iter().chain([("patch", patch)]);
    fields.map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

/// How each child differs from its base, as a struct of four Int64 counts and the bytes `patch`.
///
/// `changed` counts the buckets that differ. It is the sum of `zeros`, where one side is empty,
/// and of the `increases` and `decreases` among the rest. [`patch`](super::patch()) rebuilds the
/// child from the base and `patch`.
pub fn delta(executor: &mut Executor, bases: &dyn Array, children: &dyn Array) -> Result<ArrayRef> {
    let fields = delta_fields(bases.data_type(), children.data_type());
    let [bases, children] = Values::pair(bases, children)?;
    for row in (0..bases.len()).filter(|&row| bases.is_valid(row)) {
        Parameters::of(bases.get(row))?.check(children.get(row))?;
    }
    let mut job = Delta {
        bases: &bases,
        options: executor.options(),
        counts: Vec::with_capacity(bases.len()),
        offsets: vec![0],
        patches: Vec::new(),
    };
    executor.run(&mut job, [&bases, &children])?;

    let nulls = bases.nulls().cloned();
    let sum_of = |classes: Range<usize>| -> ArrayRef {
        let sums = job.counts.iter().map(|counts| counts[classes.clone()].iter().sum::<u32>());
        Arc::new(Int64Array::new(sums.map(i64::from).collect(), nulls.clone()))
    };
    let mut columns = [0..3, 0..1, 1..2, 2..3].map(sum_of).to_vec();
    columns.push(bytes_array(fields[4].data_type(), job.patches, &job.offsets, nulls.clone())?);
    Ok(Arc::new(StructArray::try_new(fields, columns, nulls)?))
}

/// Runs on checked pairs only, in which a NULL row is empty on both sides.
struct Delta<'a> {
    bases: &'a Values<'a>,
    options: Options,
    /// Zero changes, increases and decreases.
    counts: Vec<[u32; 3]>,
    offsets: Vec<u64>,
    patches: Vec<u8>,
}

impl Delta<'_> {
    /// Gives the next row's patch its place, once that row is counted.
    fn place_patch(&mut self) -> Result<()> {
        let row = self.offsets.len() - 1;
        let mut end = self.offsets[row];
        if self.bases.is_valid(row) {
            let buckets = format::registers(self.bases.get(row)).len();
            let changed = self.counts[row].iter().sum::<u32>() as usize;
            end += Layout { buckets, changed }.patch_bytes() as u64;
        }
        self.offsets.push(end);
        self.options.check_output(end)
    }
}

impl Job<2> for Delta<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "sketch_delta"
    }

    fn on_cpu(&mut self, [bases, children]: [&Values; 2], rows: Range<usize>) -> Result<()> {
        self.counts.truncate(rows.start);
        self.offsets.truncate(rows.start + 1);
        self.patches.truncate(self.offsets[rows.start] as usize);
        let mut buckets = Vec::new();
        for (base, child) in bases.iter(rows.clone()).zip(children.iter(rows)) {
            if base.is_empty() {
                self.counts.push([0; 3]);
                self.place_patch()?;
                continue;
            }
            cpu::find_changes(base, child, &mut buckets);
            self.counts.push(cpu::classify_changes(base, child, &buckets));
            self.place_patch()?;
            cpu::write_patch(base, child, &buckets, &mut self.patches);
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        // At worst a patch holds every register and a bit for each.
        let patches = rows.len() * patch_format::HEADER_BYTES + bytes + bytes / 16;
        rows.len() * size_of::<[u32; 3]>() + DeviceColumn::footprint(rows.len(), patches)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [bases, children]: [&DeviceColumn; 2],
        rows: Range<usize>,
    ) -> Result<()> {
        // SAFETY: `delta` checked each pair.
        let counts = unsafe { gpu::count_changes(worker, bases, children) }?;
        self.counts.extend_from_slice(worker.fetch(&counts)?.as_chunks().0);
        rows.clone().try_for_each(|_| self.place_patch())?;
        let offsets = &self.offsets[rows.start..];
        // SAFETY: the patches were sized from these very counts.
        let patches = unsafe { gpu::write_patches(worker, bases, children, &counts, offsets) }?;
        worker.download(&patches.data(), &mut self.patches)
    }
}
