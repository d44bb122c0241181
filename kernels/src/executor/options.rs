use std::fmt;
use std::str::FromStr;

use crate::device::Gpu;
use crate::names::choose;
use crate::{Error, Result};

/// Where kernels run. The choice never changes a result.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// On the GPU where it is faster, and on the CPU when there is none or it fails.
    #[default]
    Auto,
    /// On the GPU, or not at all.
    Gpu,
    /// On the CPU, without loading the driver.
    Cpu,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Gpu => "gpu",
            Self::Cpu => "cpu",
        })
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("device", name, &[("auto", Self::Auto), ("gpu", Self::Gpu), ("cpu", Self::Cpu)])
    }
}

/// What an [`Executor`](crate::Executor) may use. Start from the default and set fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// Where kernels run.
    pub device: Device,
    /// Which GPU.
    pub gpu_index: usize,
    /// The most GPU memory for working buffers, over all executors of the process. `None` is half
    /// of what was free when the GPU was started.
    pub device_memory: Option<u64>,
    /// The most that one call may return as bytes or lists, checked before allocating.
    pub max_output_bytes: u64,
    /// The most that one value may decompress to. Past it the value is bad data.
    #[doc(hidden)]
    pub max_decompressed_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: Device::Auto,
            gpu_index: 0,
            device_memory: None,
            max_output_bytes: 16 << 30,
            max_decompressed_bytes: 2 << 30,
        }
    }
}

impl Options {
    /// Whether work can go to a GPU by now.
    #[doc(hidden)]
    pub fn uses_gpu(&self) -> bool {
        match self.device {
            Device::Auto => Gpu::opened(self.gpu_index).is_some_and(|gpu| !gpu.is_lost()),
            device => device == Device::Gpu,
        }
    }

    pub(crate) fn check_output(&self, needed: u64) -> Result<()> {
        let limit = self.max_output_bytes;
        match needed > limit {
            true => Err(Error::OutputLimit { needed, limit }),
            false => Ok(()),
        }
    }
}
