mod bit_slice;
mod hamming;
mod xor_bytes;
mod xor_solve_agg;

pub(super) use bit_slice::BIT_SLICE;
pub(crate) use hamming::{HAMMING, refuse_text};
pub(super) use xor_bytes::XOR_BYTES;
pub(super) use xor_solve_agg::XOR_SOLVE_AGG;

const FAMILY: &str = "Bit strings";
