//! Read-only tables that stay on a GPU for the rest of the process.

use parking_lot::Mutex;

use super::driver::{Address, Allocation};
use super::staging::from_parts;
use super::{Gpu, Worker};
use crate::Result;

/// One table, with a copy on each GPU that has used it. These are not working buffers, so
/// `device_memory` does not count them.
pub(crate) struct Resident(Mutex<Vec<(&'static Gpu, Allocation)>>);

impl Resident {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Where the table is on the worker's GPU. The first call there makes it: `computed_bytes`, a
    /// multiple of 16 that the kernels which `compute` launches have to fill, and then the `given`
    /// bytes.
    pub fn address(
        &self,
        worker: &Worker,
        computed_bytes: usize,
        given: impl FnOnce() -> Vec<u8>,
        compute: impl FnOnce(Address) -> Result<()>,
    ) -> Result<Address> {
        let mut copies = self.0.lock();
        if let Some((_, copy)) = copies.iter().find(|(gpu, _)| std::ptr::eq(*gpu, worker.gpu)) {
            return Ok(copy.address);
        }
        assert!(computed_bytes.is_multiple_of(16));
        let given = given();
        let copy = Allocation::new(computed_bytes + given.len())?;
        let address = copy.address;
        let fill = from_parts(given.len(), [&given[..]].into_iter());
        // SAFETY: the allocation has aligned room there, and freeing it would wait for the copy.
        unsafe { worker.send(address + computed_bytes as u64, given.len(), fill) }?;
        compute(address)?;
        // Other workers' streams do not wait for this one.
        worker.wait()?;
        copies.push((worker.gpu, copy));
        Ok(address)
    }
}
