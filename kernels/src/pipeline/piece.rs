use std::ops::Range;

use super::Column;
use crate::device::Worker;
use crate::{Executor, Options, Usage};

/// Some rows of a morsel, and the device that they are worked on.
pub struct Piece {
    rows: Range<usize>,
    options: Options,
    worker: Option<Worker>,
    usages: Vec<[Usage; 2]>,
}

impl Piece {
    pub(super) fn new(
        rows: Range<usize>,
        options: Options,
        calls: usize,
        worker: Option<&Worker>,
    ) -> Self {
        Self { rows, options, worker: worker.cloned(), usages: vec![Default::default(); calls] }
    }

    /// One in which each of the `calls` chooses its own device, and leaves its result on the host.
    pub fn alone(rows: Range<usize>, options: Options, calls: usize) -> Self {
        Self::new(rows, options, calls, None)
    }

    /// Which they are.
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// What the CPU and the GPU have done for each call.
    pub fn usages(&self) -> &[[Usage; 2]] {
        &self.usages
    }

    /// Runs the call with this number, whose first argument is `subject`.
    pub fn call<T>(
        &mut self,
        number: usize,
        subject: &Column,
        call: impl FnOnce(&mut Executor) -> T,
    ) -> T {
        self.worker.iter().for_each(|worker| subject.attach(worker));
        let mut executor = Executor::in_piece(self.options, self.worker.is_some());
        let traffic = || self.worker.as_ref().map_or((0, 0), Worker::traffic);
        let (before, result, after) = (traffic(), call(&mut executor), traffic());
        let [cpu, gpu] = &mut self.usages[number];
        *cpu += executor.cpu_usage();
        *gpu += executor.gpu_usage();
        gpu.bytes_to_device += after.0 - before.0;
        gpu.bytes_from_device += after.1 - before.1;
        result
    }
}
