//! DynamicDemiLog sketches: a one-permutation MinHash whose minima are kept as 16-bit scores.
//!
//! Sketches and patches are plain bytes in the versioned formats of `docs/formats.md`.

mod cpu;
mod delta;
mod format;
mod gpu;
mod patch;
mod patch_format;
mod registers;
mod windows;

pub use delta::{delta, delta_fields};
pub use format::Parameters;
pub use patch::patch;
pub use registers::registers;
pub use windows::sketch_bytes;
