use std::fmt::Write;

use arrow_schema::{ArrowError, DataType};

/// The result of a kernel call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How many leading bytes of a bad value an error shows.
const HEAD_BYTES: usize = 16;

/// Why a kernel call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value is not what the function reads.
    #[error("{cause} (at byte {offset} of {})", describe(*.length, .head))]
    #[non_exhaustive]
    Data {
        /// What is wrong.
        cause: String,
        /// Where in the value.
        offset: usize,
        /// The value's length.
        length: usize,
        /// The value's first bytes.
        head: Vec<u8>,
    },
    /// A page of a Parquet file is corrupt, or cannot be read.
    #[error("{0}")]
    #[doc(hidden)]
    Page(String),
    /// An argument is out of range.
    #[error("{0}")]
    Argument(String),
    /// An array does not hold bytes.
    #[error("expected binary or text values, got {0}")]
    Type(DataType),
    /// The result would pass [`Options::max_output_bytes`](crate::Options::max_output_bytes).
    #[error("one batch's result needs {needed} bytes or more, but max_output_bytes is {limit}")]
    #[non_exhaustive]
    OutputLimit {
        /// A lower bound of the result's size.
        needed: u64,
        /// The limit in force.
        limit: u64,
    },
    /// The result does not fit its Arrow type, or the host's memory.
    #[error("{0}")]
    TooLarge(String),
    /// The GPU is missing, or the work does not fit it.
    #[error("cannot run on the GPU: {0}")]
    Gpu(String),
    /// The work has outgrown the device memory that it was given. Fewer rows may fit.
    #[error("cannot run on the GPU: a call needs more than its share of device_memory")]
    #[doc(hidden)]
    NoRoom,
    /// `auto` has met kernels that are not compiled yet, and does not wait for them.
    #[error("the GPU has not loaded the {0:?} kernels")]
    #[doc(hidden)]
    NotLoaded(&'static crate::device::Module),
    /// Nobody waits for the result any more.
    #[error("cancelled")]
    #[doc(hidden)]
    Cancelled,
    /// The GPU failed at the work.
    #[error("cannot run on the GPU: {0}")]
    GpuFault(String),
    /// Arrow refused to build the result.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

impl Error {
    pub(crate) fn data(value: &[u8], offset: usize, cause: impl Into<String>) -> Self {
        Self::Data {
            cause: cause.into(),
            offset,
            length: value.len(),
            head: value[..value.len().min(HEAD_BYTES)].to_vec(),
        }
    }
}

fn describe(length: usize, head: &[u8]) -> String {
    if length == 0 {
        return "an empty value".into();
    }
    format!("the {length}-byte value that starts with {}", hex(head))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
