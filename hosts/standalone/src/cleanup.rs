//! Work that must go on when its query is dropped, and that an interrupted process waits for.

use std::time::Duration;

use tokio::sync::RwLock;
use tokio::task::JoinHandle;

/// Each piece of such work holds a share.
static PENDING: RwLock<()> = RwLock::const_new(());

/// Starts `work`, which learns from a channel of its own whether its query was dropped.
pub async fn clean_up<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    let share = PENDING.read().await;
    tokio::spawn(async move { (work.await, share).0 })
}

/// Gives that work a few seconds to end.
pub async fn cleaned_up() {
    drop(tokio::time::timeout(Duration::from_secs(3), PENDING.write()).await);
}
