use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::config::{self, PluginConfig};
use crate::{Error, Home, Host, PluginName};

/// A plugin that the application brings with it, rather than one in the home's `plugins/`.
///
/// Its name is reserved, it comes first in a clash, and `builtin:<name>` refers to it.
#[derive(Clone)]
pub struct Plugin {
    pub(crate) name: PluginName,
    pub(crate) wasm: Arc<Cow<'static, [u8]>>,
    pub(crate) defaults: Map<String, Value>,
}

impl Plugin {
    /// A component with no grants.
    pub fn new(name: &str, wasm: impl Into<Cow<'static, [u8]>>) -> Result<Self, Error> {
        Ok(Self { name: name.parse()?, wasm: Arc::new(wasm.into()), defaults: Map::new() })
    }

    /// Gives it settings, written as under `[plugins.<name>]`. The home's config overrides them key by key.
    pub fn settings(mut self, toml: &str) -> Result<Self, Error> {
        let (_, written) = config::parse::<PluginConfig>(toml, &format!("the settings of {}", self.name))?;
        self.defaults.extend(written);
        Ok(self)
    }
}

/// Says what a [`Host`] serves.
#[derive(Clone, Default)]
pub struct HostBuilder {
    pub(crate) home: Option<Home>,
    pub(crate) plugins: Vec<Plugin>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) only: Option<Vec<String>>,
    pub(crate) only_tool: Option<String>,
    pub(crate) is_fixed: bool,
}

impl HostBuilder {
    /// Serves this home's plugins under its config, and keeps the journal there.
    pub fn home(mut self, home: Home) -> Self {
        self.home = Some(home);
        self
    }

    /// Adds a plugin.
    pub fn plugin(mut self, plugin: Plugin) -> Self {
        self.plugins.push(plugin);
        self
    }

    /// The project that plugins with a `workspace` grant may read.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace = Some(folder.into());
        self
    }

    /// Loads these plugins and no others.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Loads only the plugins that could provide this tool, for a host that makes one call.
    pub fn only_for_tool(mut self, name: impl Into<String>) -> Self {
        self.only_tool = Some(name.into());
        self
    }

    /// Whether to follow changes to the home, as is the default.
    pub fn watch(mut self, watch: bool) -> Self {
        self.is_fixed = !watch;
        self
    }

    /// Reads the config and starts loading plugins, on the current Tokio runtime. Requests wait
    /// for the plugins that they need.
    pub fn build(self) -> Result<Host, Error> {
        Host::start(self)
    }
}
