//! The GPU: its driver, its memory, and the way bytes travel to it and back.
//!
//! A [`Gpu`] lends a [`Worker`] for one piece of work. The worker uploads [`DeviceColumn`]s,
//! launches [`Kernel`]s on them and downloads [`DeviceBuffer`]s. Nothing here knows what the
//! kernels compute.

mod column;
mod driver;
#[cfg(feature = "faults")]
pub mod faults;
mod gpu;
mod kept;
mod kernel;
mod pool;
mod resident;
mod slab;
mod staging;
mod worker;

pub(crate) use column::{
    DeviceColumn, GATHER_MODULE, Layout, PADDING_BYTES, WARP_LANES, tile_count,
};
pub(crate) use gpu::Gpu;
pub use gpu::{GpuInfo, gpus};
pub(crate) use kept::Kept;
pub use kernel::Module;
pub(crate) use kernel::{BLOCK_WARPS, Grid, Kernel, cuda_constant};
pub(crate) use resident::Resident;
pub use slab::Grant;
pub(crate) use slab::{Slab, SlabColumn};
pub(crate) use worker::{DeviceBuffer, Worker};
