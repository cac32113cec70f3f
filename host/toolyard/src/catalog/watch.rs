//! Noticing changes to the home.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use notify::{EventKindMask, PollWatcher, RecommendedWatcher, RecursiveMode};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::Home;
use crate::document::Document;
use crate::home::real_path;
use crate::host::Shared;
use crate::stamp::Stamp;

/// Changes that have been seen, and those that have taken effect. A request that comes between
/// the two waits, so that a grant taken away is gone for the very next call.
pub(crate) struct Changes {
    seen: AtomicU64,
    handled: AtomicU64,
    progress: watch::Sender<()>,
    arrived: Notify,
    glance: Option<Glance>,
}

impl Changes {
    /// Starts with one change, which stands for the first reading. Requests look at `files` for themselves.
    pub fn pending(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let files: Vec<_> = files.into_iter().map(|file| (Stamp::of(&file), file)).collect();
        let glance = (!files.is_empty()).then(|| Glance(Mutex::new((Instant::now(), files))));
        let changes = Self {
            seen: 0.into(),
            handled: 0.into(),
            progress: watch::Sender::new(()),
            arrived: Notify::new(),
            glance,
        };
        changes.report();
        changes
    }

    pub fn report(&self) {
        self.seen.fetch_add(1, SeqCst);
        self.arrived.notify_one();
    }

    /// Reports a change that no request needs to wait for.
    fn hint(&self) {
        self.arrived.notify_one();
    }

    pub async fn next(&self) {
        self.arrived.notified().await;
    }

    pub fn seen(&self) -> u64 {
        self.glance.iter().for_each(|glance| glance.report_edit(self));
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
struct Glance(Mutex<(Instant, Vec<StampedFile>)>);

type StampedFile = (Option<Stamp>, PathBuf);

impl Glance {
    /// Less than it takes to save a file and then send a call.
    const PAUSE: Duration = Duration::from_micros(250);

    fn report_edit(&self, changes: &Changes) {
        let (looked, files) = &mut *self.0.lock();
        let now = Instant::now();
        if now - *looked < Self::PAUSE {
            return;
        }
        *looked = now;
        for (known, file) in files {
            let stamp = Stamp::of(file);
            if std::mem::replace(known, stamp) != stamp {
                changes.report();
            }
        }
    }
}

/// The files that matter, by what a change to each means.
#[derive(Default)]
pub(super) struct Interest {
    pub config: Vec<PathBuf>,
    pub code: Vec<PathBuf>,
    keys: Vec<PathBuf>,
}

pub(super) struct Watcher {
    backend: Box<dyn notify::Watcher + Send>,
    interest: Arc<ArcSwap<Interest>>,
    folders: BTreeSet<(PathBuf, Option<std::time::SystemTime>)>,
}

impl Watcher {
    pub fn new(host: &Arc<Shared>) -> notify::Result<Self> {
        let interest = Arc::new(ArcSwap::<Interest>::default());
        let (host, wanted) = (Arc::downgrade(host), interest.clone());
        let on_event = move |event: notify::Result<notify::Event>| {
            let (Some(host), wanted) = (host.upgrade(), wanted.load()) else { return };
            let touches = |files: &[PathBuf]| match &event {
                Ok(event) if !event.need_rescan() => {
                    event.paths.iter().any(|path| files.iter().any(|file| path == file || path.parent() == Some(file)))
                }
                _ => true,
            };
            if touches(&wanted.keys) {
                host.key_changes.report();
            }
            if touches(&wanted.config) {
                host.config_changes.report();
            } else if touches(&wanted.code) {
                host.config_changes.hint();
            }
        };
        // Without the mask, the host's own reading of a file would count as an event.
        let config = notify::Config::default()
            .with_event_kinds(EventKindMask::CORE)
            .with_poll_interval(Duration::from_millis(300));
        let backend: Box<dyn notify::Watcher + Send> =
            match <RecommendedWatcher as notify::Watcher>::new(on_event.clone(), config.clone()) {
                Ok(native) => Box::new(native),
                // Linux allows each user only 128 watchers, and editors take many.
                Err(_) => Box::new(PollWatcher::new(on_event, config)?),
            };
        Ok(Self { backend, interest, folders: BTreeSet::new() })
    }

    /// Watches the home and these files besides. Files are replaced by renaming, so it is their
    /// folders that are watched, and for a symlink its target's too.
    pub fn follow(&mut self, home: Option<&Home>, plugins: &Path, mut interest: Interest) {
        let plugins = std::path::absolute(plugins).unwrap_or_else(|_| plugins.into());
        let mut folders: BTreeSet<_> =
            [real_path(&plugins)].into_iter().chain(home.map(|home| real_path(&home.secrets()))).collect();
        interest
            .config
            .extend(home.iter().flat_map(|home| [home.config_file(), Document::Switches.file(home), home.secrets()]));
        interest.code.push(plugins);
        interest.keys.extend(home.map(|home| Document::Keys.file(home)));
        for files in [&mut interest.config, &mut interest.code, &mut interest.keys] {
            let in_real_folder = |file: &Path| Some(real_path(file.parent()?).join(file.file_name()?));
            *files = files.iter().flat_map(|file| [in_real_folder(file), Some(real_path(file))]).flatten().collect();
            folders.extend(files.iter().filter_map(|file| file.parent().map(Path::to_owned)));
        }
        self.interest.store(Arc::new(interest));
        // A folder that was deleted and made again needs a new watch.
        let folders: BTreeSet<_> = folders
            .into_iter()
            .filter_map(|folder| Some((folder.metadata().ok()?.created().ok(), folder)))
            .map(|(born, folder)| (folder, born))
            .collect();
        self.folders.difference(&folders).for_each(|(folder, _)| _ = self.backend.unwatch(folder));
        let mut watched = BTreeSet::new();
        for folder in folders {
            let is_watched = folder.1.is_some() && self.folders.contains(&folder);
            // One that fails is tried again at the next change.
            if !is_watched && let Err(error) = self.backend.watch(&folder.0, RecursiveMode::NonRecursive) {
                tracing::warn!("changes in {} will not be noticed: {error}", folder.0.display());
            } else {
                watched.insert(folder);
            }
        }
        self.folders = watched;
    }
}
