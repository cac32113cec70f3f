//! What the application has said that a host serves. It does not change once the host is built.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use toolyard_sandbox::{Compiler, HostLimits};

use crate::config::{Config, Grant};
use crate::error::Error;
use crate::home::Home;
use crate::hooks::Hooks;
use crate::name::PluginName;
use crate::plugin::Plugin;
use crate::storage::Storage;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub home: Option<Home>,
    /// Where `.wasm` files are dropped.
    pub folder: Option<PathBuf>,
    pub cache: Option<PathBuf>,
    /// Text that takes the place of `toolyard.toml`.
    pub config: Option<String>,
    pub plugins: Vec<Plugin>,
    pub grants: BTreeMap<String, Vec<Grant>>,
    pub hooks: Hooks,
    pub workspace: Option<PathBuf>,
    pub only: Option<Vec<String>>,
    pub only_tool: Option<String>,
    pub compiler: Option<Compiler>,
    pub javascript_sdk: Option<SdkFiles>,
    pub limits: Option<HostLimits>,
    /// Whether changes to the home and the folder are ignored.
    pub is_fixed: bool,
}

/// Gives the files of an SDK, by their paths inside it.
pub(crate) type SdkFiles = fn() -> Vec<(String, Vec<u8>)>;

impl Settings {
    /// This blocks.
    pub fn read_config(&self) -> Result<Arc<Config>, Error> {
        match (&self.config, &self.home) {
            (None, Some(home)) => Config::read(home),
            (text, _) => Config::parse(text.as_deref().unwrap_or_default(), "the config").map(Arc::new),
        }
    }

    /// The application's limits for the host, or else those of `config`.
    pub fn host_limits<'a>(&'a self, config: &'a Config) -> &'a HostLimits {
        self.limits.as_ref().unwrap_or(&config.limits)
    }

    /// The home with the store that `config` names, if there is a home.
    pub fn open_storage(&self, config: &Config) -> Result<Option<Storage>, Error> {
        self.home
            .as_ref()
            .map(|home| Storage::for_config(home, config))
            .transpose()
    }

    /// Like [`Self::open_storage`], for work that needs a home. This blocks.
    pub fn required_storage(&self) -> Result<Storage, Error> {
        self.open_storage(&*self.read_config()?)?.ok_or(Error::NoHome)
    }

    /// What no grant may expose to a reader, or to a writer.
    pub fn guarded_paths(&self, config: &Config, from_writing: bool) -> Vec<PathBuf> {
        let mut paths = config.guarded_paths(self.home.as_ref(), from_writing);
        paths.extend(self.folder.clone());
        paths.extend(self.cache.clone());
        paths
    }

    /// Whether this host loads a plugin with this name, which could have the tools that `could_name` says.
    pub fn selects(&self, name: &PluginName, could_name: impl Fn(&str) -> bool) -> bool {
        let is_named = self
            .only
            .as_ref()
            .is_none_or(|only| name.is_admin() || only.iter().any(|other| **other == **name));
        // The admin tools tell of every plugin.
        let may_have_the_tool = self
            .only_tool
            .as_ref()
            .is_none_or(|tool| could_name(tool) || tool.starts_with("yard-"));
        is_named && may_have_the_tool
    }
}

/// A home's `[limits]`, if they can be read. A slip elsewhere in its config is no reason to refuse. This blocks.
pub(crate) fn limits_of(home: &Home) -> Option<HostLimits> {
    Config::read(home).ok().map(|config| config.limits.clone())
}
