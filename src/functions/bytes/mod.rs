mod bit_plane;
mod byte_find;
mod byte_histogram;
mod byte_length;
mod byte_slice;
mod byte_stats;
mod entropy;
mod entropy_profile;
mod file_type;
mod find_signatures;
mod histograms;

pub(super) use bit_plane::BIT_PLANE;
pub(super) use byte_find::BYTE_FIND;
pub(super) use byte_histogram::{BYTE_HISTOGRAM, BYTE_HISTOGRAM_AGG};
pub(super) use byte_length::BYTE_LENGTH;
pub(super) use byte_slice::BYTE_SLICE;
pub(super) use byte_stats::{BYTE_SCORE, BYTE_STATS};
pub(super) use entropy::{ENTROPY, ENTROPY_AGG};
pub(super) use entropy_profile::ENTROPY_PROFILE;
pub(super) use file_type::FILE_TYPE;
pub(super) use find_signatures::FIND_SIGNATURES;

const FAMILY: &str = "Byte statistics";
