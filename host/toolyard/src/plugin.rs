//! Plugins that the application brings, and their settings.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolyard_sandbox::Isolation;

use crate::config;
use crate::config::{Approval, PluginConfig};
use crate::error::Error;
use crate::globs::Globs;
use crate::name::PluginName;
use crate::native::{NativeServer, NativeTool};
use crate::scope::ToolFilter;

/// A plugin that the application brings with it, rather than one in the `plugins/` folder.
///
/// Its name is reserved, it comes first in a clash, and `builtin:<name>` refers to it.
///
/// ```no_run
/// use toolyard::{Host, Plugin};
///
/// let plugin = Plugin::new("notes", std::fs::read("notes.wasm")?)?.settings(r#"prefix = """#)?;
/// let builder = Host::builder().plugin(plugin);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Plugin {
    pub(crate) name: PluginName,
    pub(crate) contents: Contents,
    pub(crate) defaults: Map<String, Value>,
    pub(crate) availability: Availability,
}

/// What it takes for a plugin that the application brings to be served.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Availability {
    Always,
    /// The config must have a table with its name, or name it as a source.
    OnRequest,
    /// The config must name it as a source. Its name is free for any plugin.
    WhenInstalled,
}

#[derive(Clone)]
pub(crate) enum Contents {
    /// A component, with its digest if that is known.
    Component(Arc<Cow<'static, [u8]>>, Option<&'static str>),
    Native(Arc<NativeServer>),
    /// The host's own client, for the server that the plugin's `config.url` names.
    Remote,
}

/// The output leaves out the settings, which may be private.
impl std::fmt::Debug for Plugin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Plugin")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

impl Plugin {
    pub(crate) fn of(name: PluginName, contents: Contents) -> Self {
        Self {
            name,
            contents,
            defaults: Map::new(),
            availability: Availability::Always,
        }
    }

    /// `builtin:upstream`.
    pub(crate) fn upstream() -> Result<Self, Error> {
        let upstream = Self::of("upstream".parse()?, Contents::Remote).on_request();
        upstream.settings(r#"limits = { time = "2m", idle = "30m" }"#)
    }

    /// A component with no grants.
    pub fn new(name: &str, wasm: impl Into<Cow<'static, [u8]>>) -> Result<Self, Error> {
        Ok(Self::of(
            name.parse()?,
            Contents::Component(Arc::new(wasm.into()), None),
        ))
    }

    /// Rust functions, as one server.
    pub fn native(name: &str, tools: impl IntoIterator<Item = NativeTool>) -> Result<Self, Error> {
        Self::native_server(name, NativeServer::of_tools(tools))
    }

    /// The same, with resources and prompts too.
    pub fn native_server(name: &str, server: NativeServer) -> Result<Self, Error> {
        Ok(Self::of(name.parse()?, Contents::Native(Arc::new(server))))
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
        self.availability = Availability::OnRequest;
        self
    }

    /// Loads it only for the plugins whose source is `builtin:<name>`, and does not reserve its name.
    pub fn when_installed(mut self) -> Self {
        self.availability = Availability::WhenInstalled;
        self
    }

    pub(crate) fn reserves_its_name(&self) -> bool {
        self.availability != Availability::WhenInstalled
    }

    /// Gives it settings, written as under `[plugins.<name>]`. The config overrides them key by key.
    pub fn settings(mut self, toml: &str) -> Result<Self, Error> {
        let (_, written) = config::parse::<PluginConfig>(toml, &format!("the settings of {}", self.name))?;
        self.defaults.extend(written);
        Ok(self)
    }

    /// Like [`Self::settings`], with Rust values in place of text.
    pub fn with_settings(mut self, PluginSettings(written): PluginSettings) -> Result<Self, Error> {
        PluginConfig::deserialize(&written).map_err(Error::invalid_value)?;
        self.defaults.extend(written);
        Ok(self)
    }
}

/// What goes under `[plugins.<name>]`, but for the grants, which [`HostBuilder::grant`](crate::HostBuilder::grant) gives.
///
/// ```
/// use std::time::Duration;
/// use toolyard::PluginSettings;
///
/// #[derive(serde::Serialize)]
/// struct Tables {
///     tables: Vec<&'static str>,
/// }
///
/// let settings = PluginSettings::default()
///     .prefix("")
///     .approve_writes()
///     .time_limit(Duration::from_secs(5))
///     .config(&Tables { tables: vec!["todos"] })?;
/// # Ok::<(), toolyard::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct PluginSettings(Map<String, Value>);

impl PluginSettings {
    fn set(mut self, key: &str, value: impl Serialize) -> Self {
        self.0.insert(key.into(), json!(value));
        self
    }

    fn set_limit(mut self, key: &str, value: impl Serialize) -> Self {
        self.0.entry("limits").or_insert(json!({}))[key] = json!(value);
        self
    }

    /// The plugin's own settings, which must serialise to an object.
    pub fn config(self, config: &impl Serialize) -> Result<Self, Error> {
        Ok(self.set("config", serde_json::to_value(config).map_err(Error::invalid_value)?))
    }

    /// What its tools' names start with, in place of its name and `-`.
    pub fn prefix(self, prefix: &str) -> Self {
        self.set("prefix", prefix)
    }

    /// Which of its tools, prompts and resources are served.
    pub fn tools(self, filter: ToolFilter) -> Self {
        self.set("tools", filter)
    }

    /// Runs these tools as read-only, although they do not say so.
    pub fn read_only(self, tools: Globs) -> Self {
        self.set("read_only", tools)
    }

    /// Runs these tools as tasks, with a time limit of their own.
    pub fn long_running(self, tools: Globs) -> Self {
        self.set("long_running", tools)
    }

    /// Has calls of these tools wait for approval.
    pub fn approve(self, tools: Globs) -> Self {
        self.set("approve", tools)
    }

    /// Has calls of every tool that writes wait for approval.
    pub fn approve_writes(self) -> Self {
        self.set("approve", "writes")
    }

    /// Who may approve.
    pub fn approval(self, approval: Approval) -> Self {
        self.set("approval", approval)
    }

    /// Which calls may share an instance.
    pub fn isolation(self, isolation: Isolation) -> Self {
        self.set("isolation", isolation)
    }

    /// How long one call may take.
    pub fn time_limit(self, time: Duration) -> Self {
        self.set_limit("time", humantime::format_duration(time).to_string())
    }

    /// How many bytes of memory one instance may have.
    pub fn memory_limit(self, bytes: u64) -> Self {
        self.set_limit("memory", format!("{bytes}B"))
    }

    /// How many calls may run at once.
    pub fn instances(self, count: u16) -> Self {
        self.set_limit("instances", count)
    }
}
