//! Runs a future for a Python thread, which lets go of the GIL and can be interrupted meanwhile.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use datafusion::error::Result;
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::{Error, raised};

const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);

/// The child of a `fork` has none of its parent's threads, so it starts its own.
fn runtime() -> Result<&'static Runtime> {
    static STARTED: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let (mut started, process) = (STARTED.lock(), std::process::id());
    match *started {
        Some((owner, runtime)) if owner == process => Ok(runtime),
        _ => Ok(started.insert((process, Box::leak(bytefusion_standalone::threads()?.into()))).1),
    }
}

pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    let (runtime, (sender, mut receiver)) = (runtime().map_err(raised)?, mpsc::channel());
    let task = runtime.spawn(async move { drop(sender.send(work.await)) });
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(BETWEEN_SIGNAL_CHECKS)) {
            Ok(outcome) => return outcome.map_err(raised),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new_err("the query panicked; standard error says where"));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(interruption) = py.check_signals() {
            task.abort();
            py.detach(|| runtime.block_on(bytefusion_standalone::cleaned_up()));
            return Err(interruption);
        }
    }
}
