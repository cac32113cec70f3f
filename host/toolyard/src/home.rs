//! Where each of a home's files is.

use std::path::{Path, PathBuf};

use toolyard_disk::AtPath;
use toolyard_store::Document;

use crate::error::Error;
use crate::name::PluginName;

/// The folder that holds a host's config, plugins, keys and data. It may be empty or missing, and
/// several processes may use it at once.
///
/// This is only its paths. [`Storage`](crate::Storage) opens what it keeps.
///
/// ```
/// let home = toolyard::Home::new("/srv/tools")?;
/// assert!(home.config_file().ends_with("tools/toolyard.toml"));
/// # Ok::<(), toolyard::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// The home at `path`.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self {
            root: absolute(path.as_ref())?,
        })
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// `toolyard.toml`.
    pub fn config_file(&self) -> PathBuf {
        self.root.join("toolyard.toml")
    }

    /// The files that say what is served, and with what rights.
    pub(crate) fn config_files(&self) -> [PathBuf; 2] {
        [self.config_file(), self.document(Document::Switches)]
    }

    /// Where `.wasm` files are dropped.
    pub fn plugins(&self) -> PathBuf {
        self.root.join("plugins")
    }

    /// Compiled code.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    /// Where restoring a backup puts what was here before.
    pub(crate) fn replaced(&self) -> PathBuf {
        self.root.join("replaced")
    }

    pub(crate) fn secrets(&self) -> PathBuf {
        self.root.join("secrets")
    }

    pub(crate) fn secret_file(&self, plugin: &PluginName, name: &str) -> PathBuf {
        self.secrets().join(format!("{plugin}.{name}"))
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.root.join("data")
    }

    /// A document's file, which a cluster does not use.
    pub(crate) fn document(&self, document: Document) -> PathBuf {
        document.file_in(&self.root)
    }

    /// The copies of an installed plugin's code.
    pub(crate) fn installed(&self, plugin: &PluginName) -> PathBuf {
        self.data().join("installed").join(&**plugin)
    }

    /// What is kept for a server that runs as a process: its package, its definitions and its private homes.
    pub(crate) fn server(&self, plugin: &PluginName) -> PathBuf {
        self.data().join("servers").join(&**plugin)
    }

    /// The clients' config files, as they were before their servers were imported.
    pub(crate) fn imports(&self) -> PathBuf {
        self.data().join("imports")
    }

    /// What tells a backup from a home that has been in use all along.
    pub(crate) fn backup_marker(&self) -> PathBuf {
        self.root.join("backup.json")
    }

    /// What no grant may expose.
    pub(crate) fn protected_paths(&self) -> [PathBuf; 8] {
        [
            self.config_file(),
            self.document(Document::Switches),
            self.document(Document::Keys),
            self.secrets(),
            self.plugins(),
            self.data(),
            self.cache(),
            self.replaced(),
        ]
    }

    /// A path from the config: `~` is the user's folder, and a relative one starts at the home.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        self.root.join(expand_tilde(path))
    }
}

pub(crate) fn expand_tilde(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)))
        .unwrap_or_else(|| path.into())
}

/// A path from a command line: `~` is the user's folder, and a relative one starts at the current folder.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Error> {
    Ok(std::path::absolute(expand_tilde(path)).at(path)?)
}

/// Like [`Home::resolve`]. Without a home, a relative path starts at the current folder.
pub(crate) fn resolve(home: Option<&Home>, path: &Path) -> PathBuf {
    home.map_or_else(|| expand_tilde(path), |home| home.resolve(path))
}
