//! Where work that blocks is run.

tokio::task_local! {
    static MAY_BLOCK: ();
}

/// Runs `future`, with its file operations on the thread that polls it.
///
/// This is for a thread that has nothing else to do, such as the journal's writer or a command's main
/// thread. It saves the two changes of thread that each operation would otherwise cost.
pub async fn in_place<T>(future: impl Future<Output = T>) -> T {
    MAY_BLOCK.scope((), future).await
}

/// Runs `work` off the runtime's own threads, unless the task runs [`in_place`].
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    if MAY_BLOCK.try_with(|()| ()).is_ok() {
        return work();
    }
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}
