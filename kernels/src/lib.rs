//! CUDA and CPU kernels over Arrow binary columns. Arrays go in, arrays come out, and the result
//! is the same bit for bit on either device.
//!
//! Every function takes an [`Executor`], which holds the choice of device and counts the work, and
//! reads any array for which [`is_bytes`] holds. NULL rows give NULL.
//!
//! ```
//! use arrow_array::{BinaryArray, cast::AsArray, types::Float64Type};
//! use bytefusion_kernels::{Executor, bytes};
//!
//! let values = BinaryArray::from_iter_values([&b"aaaa"[..], b"abcd"]);
//! let entropy = bytes::entropy(&mut Executor::default(), &values)?;
//! assert_eq!(entropy.as_primitive::<Float64Type>().values(), &[0.0, 2.0]);
//! # Ok::<(), bytefusion_kernels::Error>(())
//! ```
//!
//! What this documentation shows is kept in every later release, though Arrow's types follow its
//! major versions. Hidden items serve the crate
//! `bytefusion`, which pins this one's version, and may change at any time.

pub mod bits;
pub mod bytes;
#[doc(hidden)]
pub mod codec;
pub mod encoding;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod pages;
#[doc(hidden)]
pub mod pipeline;
#[doc(hidden)]
pub mod search;
pub mod sketch;
pub mod snappy;

mod choice;
mod column;
mod device;
mod error;
mod executor;
mod fields;
mod grouping;
mod join;
mod masks;
mod names;

pub use choice::Choice;
#[doc(hidden)]
pub use column::pair_result_type;
pub use column::{Input, bytes_result_type, is_bytes};
#[cfg(feature = "faults")]
#[doc(hidden)]
pub use device::faults;
pub use device::{GpuInfo, gpus};
pub use error::{Error, Result};
pub use executor::{Device, Executor, Options, Usage};
#[doc(hidden)]
pub use fields::escaped_name;
