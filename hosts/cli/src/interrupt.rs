//! Runs work so that a signal stops it promptly, and without leaving files behind.

use datafusion::common::internal_err;
use datafusion::error::Result;
use futures::future::{AbortHandle, Abortable};
use signal_hook::consts::SIGINT;
use tokio::runtime::{self, Runtime};

use crate::progress;

pub enum Outcome<T> {
    Finished(T),
    /// By this signal.
    Interrupted(i32),
}

pub struct Runner {
    queries: Runtime,
    /// Notices a signal even while a query keeps all threads of the other busy.
    signals: Runtime,
}

impl Runner {
    pub fn new() -> Result<Self> {
        let signals = runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { queries: bytefusion_standalone::threads()?, signals })
    }

    /// With `is_last`, a request to terminate interrupts it too. The process ignores such requests
    /// afterwards, so it should then end.
    pub fn run<T: Send + 'static>(
        &self,
        is_last: bool,
        work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Outcome<T>> {
        let (queries, (abort, aborted)) = (self.queries.handle().clone(), AbortHandle::new_pair());
        let work =
            self.queries.spawn_blocking(move || queries.block_on(Abortable::new(work(), aborted)));
        self.signals.block_on(async {
            let signal = tokio::select! {
                Ok(()) = tokio::signal::ctrl_c() => SIGINT,
                Some(signal) = terminated(), if is_last => signal,
                outcome = work => {
                    let Ok(Ok(outcome)) = outcome else { return internal_err!("the statement panicked") };
                    return outcome.map(Outcome::Finished);
                }
            };
            abort.abort();
            progress::clear();
            bytefusion_standalone::cleaned_up().await;
            Ok(Outcome::Interrupted(signal))
        })
    }

    /// Does not wait for calls that are still computing.
    pub fn stop(self) {
        self.queries.shutdown_background();
    }
}

#[cfg(unix)]
async fn terminated() -> Option<i32> {
    use tokio::signal::unix::{SignalKind, signal};
    signal(SignalKind::terminate()).ok()?.recv().await.map(|()| signal_hook::consts::SIGTERM)
}

#[cfg(not(unix))]
async fn terminated() -> Option<i32> {
    None
}
