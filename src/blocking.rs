//! Keeps long calls from stalling the tokio runtime.
//!
//! DataFusion calls a function on one of the runtime's workers, which serves no socket or timer
//! until it returns. So a long call first hands the worker's other tasks to another thread.

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::{Handle, RuntimeFlavor, worker_index};
use tokio::task::{JoinError, block_in_place};

/// How many long calls are running.
static RUNNING: Mutex<usize> = Mutex::new(0);
static ENDED: Condvar = Condvar::new();

/// A place among the running calls. With as many places as workers, a thousand tasks use no more
/// cores and memory at once than they would on the workers themselves.
struct Turn;

impl Turn {
    fn wait(places: usize) -> Self {
        let mut running = RUNNING.lock();
        ENDED.wait_while(&mut running, |running| *running >= places);
        *running += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock() -= 1;
        // Runtimes of several sizes may be waiting, and not each could use the place.
        ENDED.notify_all();
    }
}

/// Runs `work` on this thread. If that is a worker of a multi-threaded runtime, another thread takes
/// its place meanwhile. Inside `work` it is no worker, so calls can nest.
pub(crate) fn off_the_runtime<T>(work: impl FnOnce() -> T) -> T {
    let runtime = worker_index().map(|_| Handle::current());
    match runtime.filter(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread) {
        Some(runtime) => block_in_place(|| {
            let _turn = Turn::wait(runtime.metrics().num_workers());
            work()
        }),
        None => work(),
    }
}

/// For an operator, which unlike a function can wait for another thread.
pub(crate) async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(SpawnedTask::spawn_blocking(work).join().await)
}

/// The result of a task, whose panic goes on here.
pub(crate) fn joined<T>(outcome: Result<Result<T>, JoinError>) -> Result<T> {
    outcome.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(error) => Err(DataFusionError::ExecutionJoin(Box::new(error))),
    })
}
