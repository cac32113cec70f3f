//! Work that outlives its request.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Work that is polled in place, and that goes on by itself if the client leaves before it ends.
pub(super) struct Detachable<T: Send + 'static> {
    work: Option<BoxFuture<'static, T>>,
    /// Where the work goes on after the client has left. If this is `None`, leaving cancels the work.
    tasks: Option<TaskTracker>,
    departed: Option<Arc<CancellationToken>>,
}

impl<T: Send + 'static> Detachable<T> {
    pub fn new(work: impl Future<Output = T> + Send + 'static, tasks: Option<TaskTracker>) -> Self {
        Self {
            work: Some(Box::pin(work)),
            tasks,
            departed: None,
        }
    }

    /// Has `departed` cancelled when the client leaves, so that the work stops waiting for what only the client needs.
    pub fn telling(mut self, departed: Arc<CancellationToken>) -> Self {
        self.departed = Some(departed);
        self
    }
}

impl<T: Send + 'static> Future for Detachable<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        let polled = self
            .work
            .as_mut()
            .map_or(Poll::Pending, |work| work.as_mut().poll(context));
        if polled.is_ready() {
            self.work = None;
        }
        polled
    }
}

impl<T: Send + 'static> Drop for Detachable<T> {
    fn drop(&mut self) {
        if let (Some(work), Some(tasks), Ok(runtime)) =
            (self.work.take(), &self.tasks, tokio::runtime::Handle::try_current())
        {
            if let Some(departed) = &self.departed {
                departed.cancel();
            }
            tasks.spawn_on(work, &runtime);
        }
    }
}
