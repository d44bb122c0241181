//! Names for compiled kernels, and the shape and arguments of a launch.

use std::ffi::{CStr, c_void};

use super::WARP_LANES;
use super::driver::{Function, Stream};
use crate::{Error, Result};

const BLOCK_THREADS: usize = cuda_constant(include_str!("warp.cuh"), "BLOCK_THREADS");
pub(crate) const BLOCK_WARPS: usize = BLOCK_THREADS / WARP_LANES;

/// The most shared memory a block asks for. Every supported GPU runs two such blocks at once.
const BLOCK_SHARED_BYTES: usize = 32 << 10;

/// The PTX of one .cu file.
pub struct Module {
    pub(crate) name: &'static str,
    pub(crate) ptx: &'static str,
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

/// One `__global__` function. Its name is unique among all modules.
pub(crate) struct Kernel {
    pub(super) module: &'static Module,
    pub(super) name: &'static CStr,
}

impl Module {
    pub(crate) const fn kernel(&'static self, name: &'static CStr) -> Kernel {
        Kernel { module: self, name }
    }
}

/// How many teams of threads a launch starts, as `team.cuh` describes them.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    teams: usize,
    lanes: usize,
    team_shared_bytes: usize,
}

impl Grid {
    /// `lanes` is a power of two, at most a warp.
    pub fn new(teams: usize, lanes: usize) -> Self {
        Self { teams, lanes, team_shared_bytes: 0 }
    }

    /// For a kernel in which all warps of a block work together.
    pub fn of_blocks(blocks: usize) -> Self {
        Self::new(blocks * BLOCK_WARPS, WARP_LANES)
    }

    /// The same with a whole warp for each team.
    pub fn with_warps(self) -> Self {
        Self { lanes: WARP_LANES, ..self }
    }

    /// Gives each team shared memory, widening the teams until a block's worth fits.
    pub fn with_shared(mut self, team_shared_bytes: usize) -> Self {
        self.team_shared_bytes = team_shared_bytes;
        while self.lanes < WARP_LANES && self.block_shared_bytes() > BLOCK_SHARED_BYTES {
            self.lanes *= 2;
        }
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.teams == 0
    }

    fn block_teams(&self) -> usize {
        BLOCK_THREADS / self.lanes
    }

    fn block_shared_bytes(&self) -> usize {
        self.block_teams() * self.team_shared_bytes
    }

    /// # Safety
    /// As for [`Stream::launch`].
    pub(super) unsafe fn launch(
        self,
        stream: &Stream,
        function: Function,
        mut arguments: impl Arguments,
    ) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let blocks = u32::try_from(self.teams.div_ceil(self.block_teams()))
            .map_err(|_| Error::Gpu("one launch has more than 2^32 blocks".into()))?;
        let threads = (self.lanes as u32, self.block_teams() as u32);
        let shared_bytes = self.block_shared_bytes() as u32;
        let mut pointers = arguments.pointers();
        // SAFETY: the caller vouches for the arguments, which outlive the call.
        unsafe { stream.launch(function, blocks, threads, shared_bytes, pointers.as_mut()) }
    }
}

/// A tuple of plain values, one for each of a kernel's parameters.
pub(crate) trait Arguments {
    fn pointers(&mut self) -> impl AsMut<[*mut c_void]> + use<Self>;
}

macro_rules! arguments {
    ($($type:ident $index:tt),*) => {
        impl<$($type: bytemuck::Pod),*> Arguments for ($($type,)*) {
            fn pointers(&mut self) -> impl AsMut<[*mut c_void]> + use<$($type),*> {
                [$((&raw mut self.$index).cast()),*]
            }
        }
    };
}
arguments!(A 0);
arguments!(A 0, B 1);
arguments!(A 0, B 1, C 2);
arguments!(A 0, B 1, C 2, D 3);

/// The value of `constexpr ... NAME = digits;` in CUDA source, so that a number which Rust and a
/// kernel share is written once. A missing name fails the build.
pub(crate) const fn cuda_constant(source: &str, name: &str) -> usize {
    const fn holds(text: &[u8], at: usize, part: &[u8]) -> bool {
        let mut index = 0;
        while index < part.len() && text[at + index] == part[index] {
            index += 1;
        }
        index == part.len()
    }

    let (source, name) = (source.as_bytes(), name.as_bytes());
    let mut at = 0;
    while !(source[at] == b' '
        && holds(source, at + 1, name)
        && holds(source, at + 1 + name.len(), b" = "))
    {
        at += 1;
    }
    at += name.len() + 4;
    let mut value = 0;
    while source[at] != b';' {
        assert!(source[at].is_ascii_digit(), "not a decimal constant");
        value = value * 10 + (source[at] - b'0') as usize;
        at += 1;
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_is_found_by_its_whole_name() {
        let source =
            "constexpr u32 BIG_TILE = 1;\nconstexpr u32 TILES = 2;\nconstexpr u32 TILE = 34;";
        assert_eq!(cuda_constant(source, "TILE"), 34);
    }

    #[test]
    fn teams_widen_to_fit_shared_memory() {
        assert_eq!(Grid::new(1, 8).with_shared(1 << 10).lanes, 8);
        assert_eq!(Grid::new(1, 8).with_shared(8 << 10).lanes, 32);
    }
}
