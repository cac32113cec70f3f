//! Keeping requests from running between a change and its taking effect.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use toolyard_disk::{Stamp, is_being_written};

/// Changes that have been seen, and those that have taken effect. A request that comes between
/// the two waits, so that a grant taken away is gone for the very next call.
pub(crate) struct Changes {
    seen: AtomicU64,
    handled: AtomicU64,
    progress: watch::Sender<()>,
    arrived: Notify,
    poller: Option<FilePoller>,
}

impl Changes {
    /// Starts with one change, which stands for the first reading. Each request checks `files` for further changes.
    pub fn pending(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let files: Vec<_> = files.into_iter().map(|file| (file.clone(), Stamp::of(&file))).collect();
        let poller = (!files.is_empty()).then(|| FilePoller {
            started: Instant::now(),
            due: AtomicU64::new(0),
            files: Mutex::new(PolledFiles {
                stamps: files,
                unfinished: None,
            }),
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

    /// Has it count as a change when the program that is writing `file` closes it.
    pub fn expect_closing(&self, file: PathBuf) {
        if let Some(poller) = &self.poller {
            poller.files.lock().unfinished = Some(file);
        }
    }

    pub async fn next(&self) {
        self.arrived.notified().await;
    }

    pub fn seen(&self) -> u64 {
        if let Some(poller) = &self.poller {
            poller.poll(|| self.report());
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
    started: Instant,
    /// When the files are next looked at, in nanoseconds since `started`. Until then, requests take no lock.
    due: AtomicU64,
    files: Mutex<PolledFiles>,
}

struct PolledFiles {
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    unfinished: Option<PathBuf>,
}

impl FilePoller {
    /// Less than it takes to save a file and then send a call.
    const PAUSE: Duration = Duration::from_micros(250);

    /// Calls `report` if any file has changed since the last look.
    fn poll(&self, report: impl FnOnce()) {
        let now = self.started.elapsed();
        let is_due = || now.as_nanos() as u64 >= self.due.load(SeqCst);
        if !is_due() {
            return;
        }
        let mut files = self.files.lock();
        if is_due() {
            if files.have_changed() {
                report();
            }
            // This comes last, so that no other request passes before the change is reported.
            self.due.store((now + Self::PAUSE).as_nanos() as u64, SeqCst);
        }
    }
}

impl PolledFiles {
    fn have_changed(&mut self) -> bool {
        let closed = self.unfinished.take_if(|file| is_being_written(file) != Some(true));
        let mut has_changed = closed.is_some();
        for (file, known) in &mut self.stamps {
            let stamp = Stamp::of(file);
            has_changed |= stamp != *known;
            *known = stamp;
        }
        has_changed
    }
}
