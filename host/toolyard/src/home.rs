use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::cluster::Cluster;
use crate::config::Config;
use crate::document::Document;
use crate::error::AtPath;
use crate::{Error, PluginName, disk};

/// The folder that holds a host's config, plugins, keys and data. It may be empty or missing, and
/// several processes may use it at once.
#[derive(Clone)]
pub struct Home {
    root: PathBuf,
    /// Settled at first use, so that no process keeps half of its state in each of two places.
    cluster: Arc<OnceLock<Option<Arc<Cluster>>>>,
}

impl std::fmt::Debug for Home {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.root.fmt(formatter)
    }
}

impl Home {
    /// The home at `path`.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { root: std::path::absolute(expand_tilde(path.as_ref())).at(path.as_ref())?, cluster: Arc::default() })
    }

    /// The cluster that the config names.
    pub(crate) fn cluster(&self) -> Result<Option<&Arc<Cluster>>, Error> {
        if self.cluster.get().is_none() {
            // A slip elsewhere in the config must not keep a key from being revoked.
            let may_name_one = self.config_file_text()?.contains("cluster");
            self.join(&if may_name_one { Config::read(self)? } else { Config::default() })?;
        }
        Ok(self.cluster.get().and_then(Option::as_ref))
    }

    /// Takes its cluster from `config`, unless that is settled.
    pub(crate) fn join(&self, config: &Config) -> Result<(), Error> {
        let open = |cluster| Cluster::open(cluster, self, config.network.open(Some(self))?);
        if self.cluster.get().is_none() {
            _ = self.cluster.set(config.cluster.as_ref().map(open).transpose()?);
        }
        Ok(())
    }

    pub(crate) fn with_cluster(&self, cluster: Option<Arc<Cluster>>) -> Self {
        Self { root: self.root.clone(), cluster: Arc::new(cluster.into()) }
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
        [self.config_file(), Document::Switches.file(self)]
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

    pub(crate) fn database(&self, plugin: &PluginName) -> PathBuf {
        self.data().join(format!("{plugin}.db"))
    }

    /// Holds the lock with this name, across processes, until the result is dropped.
    pub(crate) fn lock(&self, name: &str) -> Result<std::fs::File, Error> {
        let path = self.data().join("locks").join(name);
        disk::lock(&path).at(&path)
    }

    /// What no grant may expose.
    pub(crate) fn protected_paths(&self) -> [PathBuf; 8] {
        [
            self.config_file(),
            Document::Switches.file(self),
            Document::Keys.file(self),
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
