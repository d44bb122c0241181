//! Files inside files: those that lie in a value, the members of archives, and runs of text.

#[cfg(feature = "archives")]
pub mod archive;
mod carve;
mod records;
mod strings;

pub use carve::find_files;
pub use strings::{Characters, find_strings};
