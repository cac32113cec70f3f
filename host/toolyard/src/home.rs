use std::path::{Path, PathBuf};

use crate::error::AtPath;
use crate::{Error, PluginName, disk};

/// The folder that holds a host's config, plugins, keys and data. It may be empty or missing, and
/// several processes may use it at once.
#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// The home at `path`.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { root: std::path::absolute(expand_tilde(path.as_ref())).at(path.as_ref())? })
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// `toolyard.toml`.
    pub fn config_file(&self) -> PathBuf {
        self.root.join("toolyard.toml")
    }

    /// Where `.wasm` files are dropped.
    pub fn plugins(&self) -> PathBuf {
        self.root.join("plugins")
    }

    /// Compiled code.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub(crate) fn keys_file(&self) -> PathBuf {
        self.root.join("keys.json")
    }

    pub(crate) fn switches_file(&self) -> PathBuf {
        self.root.join("switches.json")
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

    pub(crate) fn database(&self, plugin: &PluginName) -> PathBuf {
        self.data().join(format!("{plugin}.db"))
    }

    /// Holds the lock with this name, across processes, until the result is dropped.
    pub(crate) fn lock(&self, name: &str) -> Result<std::fs::File, Error> {
        let path = self.data().join("locks").join(name);
        disk::lock(&path).at(&path)
    }

    /// What no grant may expose.
    pub(crate) fn protected_paths(&self) -> [PathBuf; 7] {
        [
            self.config_file(),
            self.switches_file(),
            self.keys_file(),
            self.secrets(),
            self.plugins(),
            self.data(),
            self.cache(),
        ]
    }

    /// A path from the config: `~` is the user's folder, and a relative one starts at the home.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        self.root.join(expand_tilde(path))
    }
}

pub(crate) fn expand_tilde(path: &Path) -> PathBuf {
    path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| path.into())
}

/// Where `path` really is, or would be if it existed.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    })
}

/// Like [`Home::resolve`]. Without a home, a relative path starts at the current folder.
pub(crate) fn resolve(home: Option<&Home>, path: &Path) -> PathBuf {
    home.map_or_else(|| expand_tilde(path), |home| home.resolve(path))
}
