//! The two limits of the way to the GPU: the link, and the host's copy into pinned memory.

use std::hint::black_box;
use std::sync::{Arc, Barrier, LazyLock};
use std::thread;
use std::time::Instant;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, PinnedHostSlice};

use crate::cores;

const LINK_BYTES: usize = 512 << 20;

/// One large copy from pinned memory, made with cudarc alone.
pub struct Link {
    pub name: String,
    stream: Arc<CudaStream>,
    host: PinnedHostSlice<u8>,
    device: CudaSlice<u8>,
}

impl Link {
    pub fn open() -> Option<Self> {
        let gpu =
            bytefusion_kernels::gpus().ok()?.into_iter().next().filter(|gpu| gpu.available)?;
        let context = CudaContext::new(0).unwrap();
        let stream = context.new_stream().unwrap();
        // SAFETY: the memory is filled before it is read.
        let mut host = unsafe { context.alloc_pinned(LINK_BYTES) }.unwrap();
        host.as_mut_slice().unwrap().fill(0x5a);
        let device = stream.alloc_zeros(LINK_BYTES).unwrap();
        let mut link = Self { name: gpu.name, stream, host, device };
        link.speed();
        Some(link)
    }

    pub fn speed(&mut self) -> f64 {
        let start = Instant::now();
        self.stream.memcpy_htod(&self.host, &mut self.device).unwrap();
        self.stream.synchronize().unwrap();
        LINK_BYTES as f64 / start.elapsed().as_secs_f64() / 1e9
    }
}

/// All cores copying memory into buffers of 1 MiB, with no GPU involved.
pub fn host_copy_speed() -> f64 {
    const SLOT_BYTES: usize = 1 << 20;
    static SOURCES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| vec![vec![1; 128 << 20]; cores()]);

    let gate = Barrier::new(SOURCES.len() + 1);
    let start = thread::scope(|scope| {
        for source in SOURCES.iter() {
            scope.spawn(|| {
                let mut slot = vec![2; SLOT_BYTES];
                gate.wait();
                source
                    .chunks(SLOT_BYTES)
                    .for_each(|part| black_box(&mut slot).copy_from_slice(part));
            });
        }
        gate.wait();
        Instant::now()
    });
    SOURCES.iter().map(Vec::len).sum::<usize>() as f64 / start.elapsed().as_secs_f64() / 1e9
}
