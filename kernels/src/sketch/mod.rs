//! DynamicDemiLog sketches: a one-permutation MinHash whose minima are kept as 16-bit scores.
//!
//! Sketches and patches are plain bytes in the versioned formats of `docs/formats.md`.

mod compare;
mod cpu;
mod delta;
mod families;
mod format;
mod gpu;
mod groups;
mod items;
pub(crate) mod join;
mod measures;
mod patch;
mod patch_format;
mod reads;
mod registers;
mod rows;
pub(crate) mod sketching;
mod values;
mod words;

pub(crate) use compare::Pairs;
pub use compare::{cardinality, compare, similarity};
pub use delta::delta;
pub use format::Parameters;
pub use measures::Measure;
pub use patch::patch;
pub use registers::registers;
pub use rows::sketch_rows;
#[doc(hidden)]
pub use {
    compare::compare_fields,
    delta::delta_fields,
    families::{Base, bases},
    groups::Sketches,
    reads::Reads,
};
