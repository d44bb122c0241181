//! Statistics of the bytes in a value, and what can be found in it or cut from it.

mod cpu;
mod entropy;
mod file_type;
mod gpu;
mod groups;
mod histogram;
mod logarithm;
mod plane;
mod profile;
mod signatures;
mod slices;
mod stats;
mod tally;

pub use entropy::entropy;
pub use file_type::file_type;
#[doc(hidden)]
pub use groups::Histograms;
pub use histogram::byte_histogram;
pub use plane::bit_plane;
pub use profile::entropy_profile;
pub(crate) use signatures::{Check, Places};
pub use signatures::{Patterns, find_signatures};
pub use slices::{byte_find, byte_length, byte_slice};
pub use stats::{Weights, byte_score, byte_stats};
#[doc(hidden)]
pub use {
    file_type::Method, file_type::file_types, plane::planes, slices::positions, slices::slices,
};

use crate::device::cuda_constant;

const BINS: usize = cuda_constant(include_str!("counts.cuh"), "BINS");

/// How often each byte value occurs.
type Counts = [u64; BINS];
