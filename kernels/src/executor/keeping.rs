//! For jobs that read bytes which stay on the GPU between them. Sending those is no part of any job,
//! so it does not make the GPU look slow to `auto`.

use std::time::Instant;

use super::{Device, Executor, warmup};
use crate::device::{Gpu, Kept, Module, Worker};
use crate::{Error, Result};

impl Executor {
    /// The GPU, if jobs can run these modules there now. Under `auto`, enough `load` starts it.
    pub(crate) fn gpu_for(
        &self,
        first: &'static Module,
        others: impl FnOnce(&Gpu) -> Vec<&'static Module>,
        load: usize,
    ) -> Result<Option<&'static Gpu>> {
        let ready = |module| warmup::ready(self.options.gpu_index, module, load);
        Ok(match self.options.device {
            Device::Cpu => None,
            Device::Gpu => Some(Gpu::open(self.options.gpu_index)?),
            Device::Auto => ready(first).filter(|gpu| {
                others(gpu).into_iter().filter(|module| ready(module).is_none()).count() == 0
            }),
        })
    }

    /// Whether `auto` will soon have more of the GPU than now.
    pub(crate) fn awaits_gpu(&self) -> bool {
        self.options.device == Device::Auto && warmup::is_starting()
    }

    /// Where `bytes` are on the GPU, after sending them if need be. `None` if they cannot be there.
    pub(crate) fn keep(
        &mut self,
        gpu: &'static Gpu,
        kept: &Kept,
        bytes: &[u8],
    ) -> Result<Option<u64>> {
        if kept.address().is_some() || kept.has_no_room() {
            return Ok(kept.address());
        }
        let (start, budget) = (Instant::now(), self.budget(gpu));
        let sent = Worker::hire(gpu, Worker::OVERHEAD_BYTES, budget, true).and_then(|worker| {
            let Some(worker) = worker else { return Ok(0) };
            kept.send(&worker, bytes, budget).map(|()| worker.traffic().0)
        });
        match sent {
            Ok(sent) => {
                self.gpu.bytes_to_device += sent;
                self.gpu.time += start.elapsed();
            }
            Err(error) if self.options.device == Device::Gpu => return Err(error),
            Err(fault @ Error::GpuFault(_)) => self.note_fallback(&fault),
            Err(_) => {}
        }
        Ok(kept.address())
    }
}
