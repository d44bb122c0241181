mod byte_histogram;
mod byte_length;
mod entropy;
mod histograms;

pub(super) use byte_histogram::{BYTE_HISTOGRAM, BYTE_HISTOGRAM_AGG};
pub(super) use byte_length::BYTE_LENGTH;
pub(super) use entropy::{ENTROPY, ENTROPY_AGG};

const FAMILY: &str = "Byte statistics";
