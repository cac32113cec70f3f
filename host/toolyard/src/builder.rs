use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};
use toolyard_sandbox::HostLimits;

use crate::config::{self, PluginConfig};
use crate::{Compiler, Error, Grant, Home, Host, NativeTool, PluginName, Receipt};

/// A plugin that the application brings with it, rather than one in the `plugins/` folder.
///
/// Its name is reserved, it comes first in a clash, and `builtin:<name>` refers to it.
#[derive(Clone)]
pub struct Plugin {
    pub(crate) name: PluginName,
    pub(crate) contents: Contents,
    pub(crate) defaults: Map<String, Value>,
    pub(crate) is_on_request: bool,
}

#[derive(Clone)]
pub(crate) enum Contents {
    /// With its digest, if that is known.
    Component(Arc<Cow<'static, [u8]>>, Option<&'static str>),
    Native(Arc<[NativeTool]>),
}

impl Plugin {
    fn of(name: PluginName, contents: Contents) -> Self {
        Self { name, contents, defaults: Map::new(), is_on_request: false }
    }

    /// A component with no grants.
    pub fn new(name: &str, wasm: impl Into<Cow<'static, [u8]>>) -> Result<Self, Error> {
        Ok(Self::of(name.parse()?, Contents::Component(Arc::new(wasm.into()), None)))
    }

    /// Rust functions, as one server.
    pub fn native(name: &str, tools: impl IntoIterator<Item = NativeTool>) -> Result<Self, Error> {
        Ok(Self::of(name.parse()?, Contents::Native(tools.into_iter().collect())))
    }

    /// Gives its component's digest, `sha256:` and the hash in hex, so that a start need not read it all.
    /// It is taken on trust, for receipts and for the cache.
    pub fn digest(mut self, digest: &'static str) -> Self {
        if let Contents::Component(_, known) = &mut self.contents {
            *known = Some(digest);
        }
        self
    }

    /// Loads it only for the plugins that the config makes of it.
    pub fn on_request(mut self) -> Self {
        self.is_on_request = true;
        self
    }

    /// Gives it settings, written as under `[plugins.<name>]`. The config overrides them key by key.
    pub fn settings(mut self, toml: &str) -> Result<Self, Error> {
        let (_, written) = config::parse::<PluginConfig>(toml, &format!("the settings of {}", self.name))?;
        self.defaults.extend(written);
        Ok(self)
    }
}

pub(crate) type ReceiptListener = Arc<dyn Fn(&Receipt) + Send + Sync>;

/// Says what a [`Host`] serves.
#[derive(Clone, Default)]
pub struct HostBuilder {
    pub(crate) home: Option<Home>,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) config: Option<String>,
    pub(crate) plugins: Vec<Plugin>,
    pub(crate) grants: BTreeMap<String, Vec<Grant>>,
    pub(crate) listeners: Vec<ReceiptListener>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) only: Option<Vec<String>>,
    pub(crate) only_tool: Option<String>,
    pub(crate) compiler: Option<Compiler>,
    pub(crate) limits: Option<HostLimits>,
    pub(crate) is_fixed: bool,
}

impl HostBuilder {
    /// Serves this home's plugins under its config and keys, and keeps the journal there.
    ///
    /// Without a home there are no keys and no journal, and nothing is written but what is granted.
    pub fn home(mut self, home: Home) -> Self {
        self.folder.get_or_insert(home.plugins());
        self.cache.get_or_insert(home.cache());
        self.home = Some(home);
        self
    }

    /// Serves the `.wasm` files in this folder, in place of a home's `plugins/`.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Keeps compiled code in this folder, in place of a home's `cache/`. Whoever can write there
    /// can run native code in this process.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache = Some(folder.into());
        self
    }

    /// Uses this text in place of a home's `toolyard.toml`.
    pub fn config(mut self, toml: impl Into<String>) -> Self {
        self.config = Some(toml.into());
        self
    }

    /// Adds a plugin.
    pub fn plugin(mut self, plugin: Plugin) -> Self {
        self.plugins.push(plugin);
        self
    }

    /// Adds to the grants of the plugin with this name.
    pub fn grant(mut self, plugin: &str, grant: Grant) -> Self {
        self.grants.entry(plugin.into()).or_default().push(grant);
        self
    }

    /// Hands `listener` the receipt of every call, refused ones too. It runs inside the call, so it must be quick.
    pub fn on_receipt(mut self, listener: impl Fn(&Receipt) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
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

    /// Compiles components in a child process, within bounds on memory and time. Without this they are
    /// compiled in this process, and a few kilobytes made for the purpose can take gigabytes.
    pub fn compiler(mut self, compiler: Compiler) -> Self {
        self.compiler = Some(compiler);
        self
    }

    /// Takes `[limits]` from a home's config, for a host that uses nothing else of that home. This blocks.
    pub fn limits_of(mut self, home: &Home) -> Self {
        // A slip elsewhere in that config is no reason to refuse.
        self.limits = config::Config::read(home).ok().map(|config| config.limits);
        self
    }

    /// Whether to follow changes to the home and the folder, as is the default.
    pub fn watch(mut self, watch: bool) -> Self {
        self.is_fixed = !watch;
        self
    }

    /// Reads the config and starts loading plugins, on the current Tokio runtime. Requests wait
    /// for the plugins that they need.
    pub fn build(self) -> Result<Host, Error> {
        tokio::runtime::Handle::try_current()
            .map_err(|_| Error::Invalid("build the host inside a Tokio runtime, since it starts none".into()))?;
        for grant in self.grants.values().flatten() {
            if let Grant::Postgres(url) = grant {
                url.parse::<toolyard_sandbox::postgres::Address>().map_err(Error::Invalid)?;
            }
        }
        Host::start(self)
    }

    pub(crate) fn read_config(&self) -> Result<config::Config, Error> {
        let mut config = match (&self.config, &self.home) {
            (None, Some(home)) => config::Config::read(home),
            (text, _) => config::Config::parse(text.as_deref().unwrap_or_default(), "the config"),
        }?;
        self.home.iter().try_for_each(|home| home.join(&config))?;
        config.limits = self.limits.clone().unwrap_or(config.limits);
        Ok(config)
    }

    pub(crate) fn required_home(&self) -> Result<&Home, Error> {
        self.home.as_ref().ok_or_else(|| Error::Invalid("this needs a home".into()))
    }

    /// What no grant may expose to a reader, or to a writer.
    pub(crate) fn guarded_paths(&self, config: &config::Config, from_writing: bool) -> Vec<PathBuf> {
        config
            .guarded_paths(self.home.as_ref(), from_writing)
            .into_iter()
            .chain(self.folder.clone())
            .chain(self.cache.clone())
            .collect()
    }
}
