//! Where a guest with folders runs. A slow disk must not stall the runtime's threads, and handing each use of
//! a file to another thread costs more than the use itself. So the guest moves there as a whole, at its first
//! use of a file that could wait, and comes back when it next has to wait for something else.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tracing::Span;

/// A guest that is merely computing at its deadline comes back well within this, and ends in the usual way.
const GRACE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Runtime,
    /// It asks to go on where it may block.
    Leaving,
    Thread,
    /// Its call has ended without it.
    Abandoned,
}

/// Moves one instance between the runtime and a thread that may block.
#[derive(Clone, Default)]
pub(crate) struct DiskThread(Arc<Mutex<Place>>);

impl DiskThread {
    /// Whether the guest is on such a thread now.
    pub fn may_block(&self) -> bool {
        *self.0.lock() == Place::Thread
    }

    /// Has the guest moved when it is next suspended.
    pub fn ask(&self) {
        self.go(Place::Runtime, Place::Leaving);
    }

    /// Resolves on a thread that may block. Only work that [`Self::drive`] runs can wait for this.
    pub async fn enter(&self) {
        poll_fn(|_| {
            if self.may_block() {
                return Poll::Ready(());
            }
            self.ask();
            Poll::Pending
        })
        .await;
    }

    /// Runs `work` to its end. It gives nothing if the disk still holds the guest after `deadline`.
    pub async fn drive<T: Send + 'static>(
        &self,
        mut work: BoxFuture<'static, T>,
        deadline: Option<Instant>,
    ) -> Option<T> {
        loop {
            let until_it_leaves = poll_fn(|context| match work.as_mut().poll(context) {
                Poll::Ready(done) => Poll::Ready(Some(done)),
                Poll::Pending if self.go(Place::Leaving, Place::Thread) => Poll::Ready(None),
                Poll::Pending => Poll::Pending,
            });
            if let Some(done) = until_it_leaves.await {
                return Some(done);
            }
            let _away = Away(self);
            let span = Span::current();
            let step = tokio::task::spawn_blocking(move || {
                // The work is polled again as soon as it is back, so it needs no waking from here.
                let step = span.in_scope(|| work.as_mut().poll(&mut Context::from_waker(Waker::noop())));
                (work, step)
            });
            let joined = match deadline {
                Some(deadline) => tokio::time::timeout_at((deadline + GRACE).into(), step).await.ok()?,
                None => step.await,
            };
            let step;
            (work, step) = joined.ok()?;
            self.go(Place::Thread, Place::Runtime);
            if let Poll::Ready(done) = step {
                return Some(done);
            }
        }
    }

    /// Says whether it was at `from`.
    fn go(&self, from: Place, to: Place) -> bool {
        let mut place = self.0.lock();
        let was_there = *place == from;
        if was_there {
            *place = to;
        }
        was_there
    }
}

/// If the call ends while the guest is away, this stops the guest at its next use of a file.
struct Away<'a>(&'a DiskThread);

impl Drop for Away<'_> {
    fn drop(&mut self) {
        self.0.go(Place::Thread, Place::Abandoned);
    }
}
