//! Values as strings of bits: distances, XOR, fields of bits, and sets whose XOR is zero.
//!
//! Bits count from the most significant bit of the first byte.

pub(crate) mod join;
mod operands;
mod rows;
mod solve;

pub(crate) use operands::integer_bytes;
pub use rows::{bit_slice, hamming, xor_bytes};
#[doc(hidden)]
pub use solve::xor_solve;
