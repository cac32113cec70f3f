//! Keeping requests from running between a change and its taking effect.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use toolyard_disk::Stamp;

/// Changes that have been seen, and those that have taken effect. A request that comes between
/// the two waits, so that a grant taken away is gone for the very next call.
pub(crate) struct Changes {
    seen: AtomicU64,
    handled: AtomicU64,
    progress: watch::Sender<()>,
    arrived: Notify,
    poller: Option<Mutex<FilePoller>>,
}

impl Changes {
    /// Starts with one change, which stands for the first reading. Each request checks `files` for further changes.
    pub fn pending(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let files: Vec<_> = files.into_iter().map(|file| (file.clone(), Stamp::of(&file))).collect();
        let poller = (!files.is_empty()).then(|| {
            Mutex::new(FilePoller {
                polled: Instant::now(),
                files,
            })
        });
        let changes = Self {
            seen: 0.into(),
            handled: 0.into(),
            progress: watch::Sender::new(()),
            arrived: Notify::new(),
            poller,
        };
        changes.report();
        changes
    }

    pub fn report(&self) {
        self.seen.fetch_add(1, SeqCst);
        self.arrived.notify_one();
    }

    /// Reports a change that no request needs to wait for.
    pub fn hint(&self) {
        self.arrived.notify_one();
    }

    pub async fn next(&self) {
        self.arrived.notified().await;
    }

    pub fn seen(&self) -> u64 {
        if let Some(poller) = &self.poller {
            // The lock is held while reporting, so that no other request passes in between.
            let mut poller = poller.lock();
            if poller.poll() {
                self.report();
            }
        }
        self.seen.load(SeqCst)
    }

    pub fn mark_handled(&self, seen: u64) {
        self.handled.fetch_max(seen, SeqCst);
        self.progress.send_replace(());
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.progress.subscribe()
    }

    pub fn is_settled(&self) -> bool {
        self.seen() <= self.handled.load(SeqCst)
    }

    /// Waits until the changes seen so far have taken effect.
    pub async fn settled(&self) {
        let seen = self.seen();
        _ = self.subscribe().wait_for(|()| self.handled.load(SeqCst) >= seen).await;
    }
}

/// The system's report of an edit can come after the next request, so requests also look at the files themselves.
struct FilePoller {
    polled: Instant,
    files: Vec<(PathBuf, Option<Stamp>)>,
}

impl FilePoller {
    /// Less than it takes to save a file and then send a call.
    const PAUSE: Duration = Duration::from_micros(250);

    /// Whether any file has changed since the last look.
    fn poll(&mut self) -> bool {
        let now = Instant::now();
        if now - self.polled < Self::PAUSE {
            return false;
        }
        self.polled = now;
        let mut has_changed = false;
        for (file, known) in &mut self.files {
            let stamp = Stamp::of(file);
            has_changed |= stamp != *known;
            *known = stamp;
        }
        has_changed
    }
}
