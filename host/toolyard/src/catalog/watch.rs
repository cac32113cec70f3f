//! Noticing changes to the home.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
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
    config: Vec<PathBuf>,
    code: Vec<PathBuf>,
    keys: Vec<PathBuf>,
}

pub(super) struct Watcher {
    backend: Box<dyn notify::Watcher + Send>,
    interest: Arc<ArcSwap<Interest>>,
    folders: BTreeSet<(PathBuf, Option<std::time::SystemTime>)>,
}

impl Watcher {
    pub fn new(catalog: Arc<LiveCatalog>, access: Arc<Access>) -> Result<Self, Error> {
        let interest = Arc::new(ArcSwap::<Interest>::default());
        let wanted = interest.clone();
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
            if touches(&wanted.config) {
                catalog.changes.report();
            } else if touches(&wanted.code) {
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
            folders: BTreeSet::new(),
        })
    }

    /// Watches the home and these files besides. Files are replaced by renaming, so it is their
    /// folders that are watched, and for a symlink its target's too.
    pub fn follow(&mut self, home: Option<&Home>, plugins: &Path, config: Vec<PathBuf>, code: Vec<PathBuf>) {
        let mut interest = Interest {
            config,
            code,
            keys: Vec::new(),
        };
        let plugins = std::path::absolute(plugins).unwrap_or_else(|_| plugins.into());
        let mut folders: BTreeSet<_> = [real_path(&plugins)]
            .into_iter()
            .chain(home.map(|home| real_path(&home.secrets())))
            .collect();
        interest.config.extend(
            home.iter()
                .flat_map(|home| [home.config_file(), home.document(Document::Switches), home.secrets()]),
        );
        interest.code.push(plugins);
        interest.keys.extend(home.map(|home| home.document(Document::Keys)));
        for files in [&mut interest.config, &mut interest.code, &mut interest.keys] {
            let in_real_folder = |file: &Path| Some(real_path(file.parent()?).join(file.file_name()?));
            *files = files
                .iter()
                .flat_map(|file| [in_real_folder(file), Some(real_path(file))])
                .flatten()
                .collect();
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
