use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::patch_format::{Header, another_base};
use super::{Parameters, cpu, gpu};
use crate::column::{Values, bytes_array, reserved};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::{Error, Executor, Result};

/// The child that each patch of [`delta`](super::delta()) was made from, byte for byte, as
/// BinaryView. A damaged patch, or one that was made for another base, is an error.
pub fn patch(executor: &mut Executor, bases: &dyn Array, patches: &dyn Array) -> Result<ArrayRef> {
    let [bases, patches] = Values::pair(bases, patches)?;
    for row in (0..bases.len()).filter(|&row| bases.is_valid(row)) {
        let patch = patches.get(row);
        if Parameters::of(bases.get(row))?.buckets() != Header::of(patch)?.layout.buckets {
            return Err(another_base(patch));
        }
    }
    let bytes = bases.bytes(0..bases.len());
    executor.check_output(bytes as u64)?;
    let mut job = Apply { bases: &bases, patches: &patches, children: reserved(bytes)? };
    executor.run(&mut job, [&bases, &patches])?;
    bytes_array(&DataType::BinaryView, job.children, bases.offsets(), bases.nulls().cloned())
}

/// Runs only on pairs whose headers and sizes agree. A NULL row is empty on both sides.
struct Apply<'a> {
    bases: &'a Values<'a>,
    patches: &'a Values<'a>,
    children: Vec<u8>,
}

impl Job<2> for Apply<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        "sketch_patch"
    }

    fn on_cpu(&mut self, [bases, patches]: [&Values; 2], rows: Range<usize>) -> Result<()> {
        self.children.truncate(bases.bytes(0..rows.start));
        for row in rows.filter(|&row| bases.is_valid(row)) {
            let start = self.children.len();
            self.children.extend_from_slice(bases.get(row));
            cpu::apply_patch(patches.get(row), &mut self.children[start..])?;
        }
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        DeviceColumn::footprint(rows.len(), bytes) + rows.len()
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [bases, patches]: [&DeviceColumn; 2],
        rows: Range<usize>,
    ) -> Result<()> {
        let offsets = &self.bases.offsets()[rows.start..=rows.end];
        // SAFETY: `patch` checked each pair, and each child gets the size of its base.
        let (children, flags) = unsafe { gpu::apply_patches(worker, bases, patches, offsets) }?;
        if let Some((row, _)) = rows.zip(worker.fetch(&flags)?).find(|(_, valid)| *valid == 0) {
            cpu::apply_patch(self.patches.get(row), &mut self.bases.get(row).to_vec())?;
            return Err(Error::GpuFault("the kernel refused a valid patch".into()));
        }
        worker.download(&children.data(), &mut self.children)
    }
}
