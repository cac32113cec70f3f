//! Noticing changes to the home.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use arc_swap::ArcSwap;
use notify::{EventKindMask, PollWatcher, RecommendedWatcher, RecursiveMode};
use toolyard_disk::real_path;
use toolyard_store::Document;

use super::LiveCatalog;
use crate::access::Access;
use crate::error::Error;
use crate::home::Home;

/// The files that matter, by what a change to each means.
#[derive(Default)]
struct Interest {
    /// The config and the switches.
    documents: Vec<PathBuf>,
    /// The secrets and the public keys that the config names.
    config: Vec<PathBuf>,
    code: Vec<PathBuf>,
    keys: Vec<PathBuf>,
}

pub(super) struct Watcher {
    backend: Box<dyn notify::Watcher + Send>,
    interest: Arc<ArcSwap<Interest>>,
    has_other_writes: Arc<AtomicBool>,
    folders: BTreeSet<(PathBuf, Option<std::time::SystemTime>)>,
}

impl Watcher {
    pub fn new(catalog: Arc<LiveCatalog>, access: Arc<Access>) -> Result<Self, Error> {
        let interest = Arc::new(ArcSwap::<Interest>::default());
        let wanted = interest.clone();
        let has_other_writes = Arc::<AtomicBool>::default();
        let other_writes = has_other_writes.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            let wanted = wanted.load();
            let touches = |files: &[PathBuf]| match &event {
                Ok(event) if !event.need_rescan() => event
                    .paths
                    .iter()
                    .any(|path| files.iter().any(|file| path == file || path.parent() == Some(file))),
                _ => true,
            };
            if touches(&wanted.keys) {
                access.key_changes.report();
            }
            let (is_of_config, is_of_code) = (touches(&wanted.config), touches(&wanted.code));
            other_writes.fetch_or(is_of_config || is_of_code, SeqCst);
            if is_of_config || touches(&wanted.documents) {
                catalog.changes.report();
            } else if is_of_code {
                catalog.changes.hint();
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
                Err(_) => Box::new(PollWatcher::new(on_event, config).map_err(|error| Error::Watch(error.into()))?),
            };
        Ok(Self {
            backend,
            interest,
            has_other_writes,
            folders: BTreeSet::new(),
        })
    }

    /// Whether a file other than the config and the switches has changed since this was last asked.
    pub fn take_other_writes(&self) -> bool {
        self.has_other_writes.swap(false, SeqCst)
    }

    /// Watches the home and these files besides. Files are replaced by renaming, so it is their
    /// folders that are watched, and for a symlink its target's too.
    pub fn follow(&mut self, home: Option<&Home>, plugins: &Path, config: Vec<PathBuf>, code: Vec<PathBuf>) {
        let mut interest = Interest {
            documents: home.into_iter().flat_map(Home::config_files).collect(),
            config,
            code,
            keys: Vec::new(),
        };
        let plugins = std::path::absolute(plugins).unwrap_or_else(|_| plugins.into());
        let mut folders: BTreeSet<_> = [real_path(&plugins)]
            .into_iter()
            .chain(home.map(|home| real_path(&home.secrets())))
            .collect();
        interest.config.extend(home.map(Home::secrets));
        interest.code.push(plugins);
        interest.keys.extend(home.map(|home| home.document(Document::Keys)));
        // Most of the files are in one folder, which is resolved once.
        let mut real_folders = HashMap::new();
        let mut places_of = |file: &PathBuf| {
            let in_real_folder = file.parent().zip(file.file_name()).map(|(folder, name)| {
                let real = real_folders.entry(folder.to_owned());
                real.or_insert_with(|| real_path(folder)).join(name)
            });
            let target = (in_real_folder.is_none() || file.is_symlink()).then(|| real_path(file));
            in_real_folder.into_iter().chain(target)
        };
        for files in [
            &mut interest.documents,
            &mut interest.config,
            &mut interest.code,
            &mut interest.keys,
        ] {
            *files = files.iter().flat_map(&mut places_of).collect();
            folders.extend(files.iter().filter_map(|file| file.parent().map(Path::to_owned)));
        }
        self.interest.store(Arc::new(interest));
        // A folder that was deleted and made again needs a new watch.
        let folders: BTreeSet<_> = folders
            .into_iter()
            .filter_map(|folder| {
                let created = folder.metadata().ok()?.created().ok();
                Some((folder, created))
            })
            .collect();
        for (folder, _) in self.folders.difference(&folders) {
            _ = self.backend.unwatch(folder);
        }
        let mut watched = BTreeSet::new();
        for folder in folders {
            let is_watched = folder.1.is_some() && self.folders.contains(&folder);
            // A watch that fails is tried again at the next change.
            if !is_watched && let Err(error) = self.backend.watch(&folder.0, RecursiveMode::NonRecursive) {
                tracing::warn!("changes in {} will not be noticed: {error}", folder.0.display());
            } else {
                watched.insert(folder);
            }
        }
        self.folders = watched;
    }
}
