//! A query's threads and memory pool, as a search uses them.

use std::sync::Weak;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytefusion_kernels::search::Host;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;

pub(crate) struct SearchHost {
    threads: usize,
    /// It stays empty, and names the consumer.
    reservation: MemoryReservation,
    /// The streams that want the result hold it.
    alive: Weak<()>,
    /// What it grants without asking.
    credit: AtomicUsize,
}

impl SearchHost {
    /// It charges the consumer of `reservation`.
    pub fn new(context: &TaskContext, reservation: &MemoryReservation, alive: Weak<()>) -> Self {
        let threads = context.session_config().target_partitions().max(1);
        Self { threads, reservation: reservation.new_empty(), alive, credit: 0.into() }
    }

    /// Takes over room that the pool has granted already, and that it will therefore not refuse.
    pub fn with_room_of(self, reservation: &MemoryReservation, bytes: usize) -> Self {
        reservation.shrink(bytes);
        Self { credit: bytes.into(), ..self }
    }
}

impl Host for SearchHost {
    fn threads(&self) -> usize {
        self.threads
    }

    fn reserve(&self, bytes: usize) -> Result<Box<dyn Send + Sync>, String> {
        let reservation = self.reservation.new_empty();
        match self.credit.fetch_update(Relaxed, Relaxed, |credit| credit.checked_sub(bytes)) {
            Ok(_) => reservation.grow(bytes),
            Err(_) => reservation.try_grow(bytes).map_err(|refusal| refusal.strip_backtrace())?,
        }
        Ok(Box::new(reservation))
    }

    fn is_cancelled(&self) -> bool {
        self.alive.strong_count() == 0
    }
}
