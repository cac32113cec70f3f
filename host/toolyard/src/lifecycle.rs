//! The steps by which a host stops.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolyard_store::{blocking, in_place};

pub(crate) struct Lifecycle {
    /// This token is cancelled when shutdown begins, and ends the streams that would otherwise never finish.
    pub closing: CancellationToken,
    /// This token is cancelled once the calls in flight have ended.
    pub stopping: CancellationToken,
    /// The work that must end before the journal closes.
    pub tasks: TaskTracker,
}

impl Lifecycle {
    pub fn new() -> Self {
        let stopping = CancellationToken::new();
        Self {
            closing: stopping.child_token(),
            stopping,
            tasks: TaskTracker::new(),
        }
    }

    /// Runs `work` in the background until the host stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Refuses new calls, waits for those in flight, and then stops the background work.
    pub async fn stop(&self) {
        self.tasks.close();
        self.closing.cancel();
        self.tasks.wait().await;
        self.stopping.cancel();
    }
}

/// Runs `work` to its end even if this future is dropped, for steps that must not be parted.
pub(crate) async fn uninterrupted<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    match tokio::spawn(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}

/// Runs `work` on a thread that may block, for work that reads or writes file after file.
pub(crate) async fn on_own_thread<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = tokio::runtime::Handle::current();
    uninterrupted(blocking(move || runtime.block_on(in_place(work)))).await
}
