//! Read-only tables that stay on a GPU for the rest of the process.

use cudarc::driver::{DriverError, result};
use parking_lot::Mutex;

use super::Worker;
use super::driver::{Address, Allocation};
use crate::{Error, Result};

/// One table, with a copy in each context that has used it. These are not working buffers, so
/// `device_memory` does not count them.
pub(crate) struct Resident(Mutex<Vec<(usize, Allocation)>>);

fn failed(error: DriverError) -> Error {
    let cause = error.error_string().unwrap_or(c"unknown error").to_string_lossy();
    Error::Gpu(format!("sending a table to the GPU failed: {cause}"))
}

impl Resident {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Where the table is on the worker's GPU. The first call there makes it: `computed_bytes`,
    /// which the kernels that `compute` launches have to fill, and then the `given` bytes.
    pub fn address(
        &self,
        _in_context: &Worker,
        computed_bytes: usize,
        given: impl FnOnce() -> Vec<u8>,
        compute: impl FnOnce(Address) -> Result<()>,
    ) -> Result<Address> {
        let context = result::ctx::get_current().map_err(failed)?.map_or(0, |raw| raw.addr());
        let mut copies = self.0.lock();
        if let Some((_, copy)) = copies.iter().find(|(owner, _)| *owner == context) {
            return Ok(copy.address);
        }
        let given = given();
        let copy = Allocation::new(computed_bytes + given.len())?;
        let address = copy.address;
        // SAFETY: the allocation has room for these bytes there.
        unsafe { result::memcpy_htod_sync(address + computed_bytes as u64, &given) }
            .map_err(failed)?;
        // The workers' streams wait neither for the copy nor for each other.
        result::ctx::synchronize().map_err(failed)?;
        compute(address)?;
        result::ctx::synchronize().map_err(failed)?;
        copies.push((context, copy));
        Ok(address)
    }
}
