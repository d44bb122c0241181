//! A query's threads and memory pool, as a search uses them.

use std::sync::Weak;

use bytefusion_kernels::search::Host;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;

pub(crate) struct SearchHost {
    threads: usize,
    /// It stays empty, and names the consumer.
    reservation: MemoryReservation,
    /// The streams that want the result hold it.
    alive: Weak<()>,
}

impl SearchHost {
    /// It charges the consumer of `reservation`.
    pub fn new(context: &TaskContext, reservation: &MemoryReservation, alive: Weak<()>) -> Self {
        let threads = context.session_config().target_partitions().max(1);
        Self { threads, reservation: reservation.new_empty(), alive }
    }
}

impl Host for SearchHost {
    fn threads(&self) -> usize {
        self.threads
    }

    fn reserve(&self, bytes: usize) -> Result<Box<dyn Send + Sync>, String> {
        let reservation = self.reservation.new_empty();
        reservation.try_grow(bytes).map_err(|refusal| refusal.strip_backtrace())?;
        Ok(Box::new(reservation))
    }

    fn is_cancelled(&self) -> bool {
        self.alive.strong_count() == 0
    }
}
