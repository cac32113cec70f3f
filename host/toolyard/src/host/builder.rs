//! Saying what a host serves.

use std::path::PathBuf;
use std::sync::Arc;

use toolyard_net::postgres::Address;
use toolyard_protocol::Receipt;
use toolyard_sandbox::{Compiler, Failure};

use super::Host;
use crate::config::Grant;
use crate::error::Error;
use crate::home::{Home, absolute};
use crate::hooks::PendingCall;
use crate::plugin::Plugin;
use crate::settings::{Settings, limits_of};

/// Says what a [`Host`] serves.
///
/// ```
/// use toolyard::{Failure, Host};
///
/// let builder = Host::builder()
///     .folder("plugins")
///     .before_call(|call| async move {
///         if call.writes && call.caller.id() == Some("guest") {
///             return Err(Failure::new("READ_ONLY_ACCOUNT", "guests may only read"));
///         }
///         Ok(())
///     })
///     .on_receipt(|receipt| println!("{} {:?}", receipt.tool, receipt.ok));
/// ```
#[derive(Clone, Default)]
pub struct HostBuilder {
    settings: Settings,
}

/// The output leaves out the config and the grants, which may hold passwords.
impl std::fmt::Debug for HostBuilder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("HostBuilder")
            .field("home", &self.settings.home)
            .field("folder", &self.settings.folder)
            .field("plugins", &self.settings.plugins)
            .finish_non_exhaustive()
    }
}

impl HostBuilder {
    /// Serves this home's plugins under its config and keys, and keeps the journal there.
    ///
    /// Without a home there are no keys and no journal, and nothing is written but what is granted.
    pub fn home(mut self, home: Home) -> Self {
        self.settings.folder.get_or_insert(home.plugins());
        self.settings.cache.get_or_insert(home.cache());
        self.settings.home = Some(home);
        self
    }

    /// Serves the `.wasm` files in this folder, in place of a home's `plugins/`.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.folder = Some(folder.into());
        self
    }

    /// Keeps compiled code in this folder, in place of a home's `cache/`. Whoever can write there
    /// can run native code in this process.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.cache = Some(folder.into());
        self
    }

    /// Uses this text in place of a home's `toolyard.toml`.
    pub fn config(mut self, toml: impl Into<String>) -> Self {
        self.settings.config = Some(toml.into());
        self
    }

    /// Adds a plugin.
    pub fn plugin(mut self, plugin: Plugin) -> Self {
        self.settings.plugins.push(plugin);
        self
    }

    /// Adds to the grants of the plugin with this name.
    pub fn grant(mut self, plugin: &str, grant: Grant) -> Self {
        self.settings.grants.entry(plugin.into()).or_default().push(grant);
        self
    }

    /// Hands `listener` the receipt of every call, refused ones too. It runs inside the call, so it must be quick.
    pub fn on_receipt(mut self, listener: impl Fn(&Receipt) + Send + Sync + 'static) -> Self {
        self.settings.hooks.on_receipt.push(Arc::new(listener));
        self
    }

    /// Has `check` see every tool call once its arguments are valid, before anyone is asked to approve it.
    ///
    /// A call that it refuses does not run, fails with that code and message, and is journaled as refused.
    pub fn before_call<F>(mut self, check: impl Fn(PendingCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.settings
            .hooks
            .before_call
            .push(Arc::new(move |call| Box::pin(check(call))));
        self
    }

    /// Calls `listener`, where it may block, after work that has freed much memory, such as loading a plugin.
    /// An allocator that keeps freed memory can be told there to give it back.
    pub fn on_memory_freed(mut self, listener: fn()) -> Self {
        self.settings.hooks.on_memory_freed = Some(listener);
        self
    }

    /// Tells `listener` a plugin's name with `true` when compiling it takes a while, and with `false` when that has ended.
    pub fn on_compile(mut self, listener: impl Fn(&str, bool) + Send + Sync + 'static) -> Self {
        self.settings.hooks.on_compile = Some(Arc::new(listener));
        self
    }

    /// The project that plugins with a `workspace` grant may read.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.workspace = Some(folder.into());
        self
    }

    /// Loads these plugins and no others.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.only = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Loads only the plugins that could provide this tool, for a host that makes one call.
    pub fn only_for_tool(mut self, name: impl Into<String>) -> Self {
        self.settings.only_tool = Some(name.into());
        self
    }

    /// Compiles components in a child process, within bounds on memory and time. Without this they are
    /// compiled in this process, and a few kilobytes made for the purpose can take gigabytes.
    pub fn compiler(mut self, compiler: Compiler) -> Self {
        self.settings.compiler = Some(compiler);
        self
    }

    /// Lets npm servers be built into components, with the JavaScript SDK whose files this gives by their paths. Without
    /// it, those that have been built still run.
    pub fn javascript_sdk(mut self, files: fn() -> Vec<(String, Vec<u8>)>) -> Self {
        self.settings.javascript_sdk = Some(files);
        self
    }

    /// Takes `[limits]` from a home's config, for a host that uses nothing else of that home. This blocks.
    pub fn limits_of(mut self, home: &Home) -> Self {
        self.settings.limits = limits_of(home);
        self
    }

    /// Whether to follow changes to the home and the folder, as is the default. A host that does not is taken for a
    /// short-lived one, so it also prunes no journal, and publishes no status for the security check.
    pub fn watch(mut self, watch: bool) -> Self {
        self.settings.is_fixed = !watch;
        self
    }

    /// Reads the config and starts loading plugins, on the current Tokio runtime. Requests wait
    /// for the plugins that they need.
    pub fn build(self) -> Result<Host, Error> {
        tokio::runtime::Handle::try_current().map_err(|_| Error::NoRuntime)?;
        Host::start(self.into_settings()?)
    }

    /// An installer for the home, which knows the plugins that were added here. This blocks.
    #[cfg(feature = "install")]
    pub fn installer(self) -> Result<crate::Installer, Error> {
        let settings = self.into_settings()?;
        let storage = settings.required_storage()?;
        Ok(crate::Installer::new(Arc::new(settings), storage))
    }

    /// What sets up the home's cluster and copies the home into it. It knows the plugins that were added here.
    #[cfg(feature = "postgres")]
    pub fn cluster_admin(self) -> Result<crate::cluster::ClusterAdmin, Error> {
        crate::cluster::ClusterAdmin::new(self.into_settings()?)
    }

    fn into_settings(self) -> Result<Settings, Error> {
        let mut settings = self.settings;
        for grant in settings.grants.values().flatten() {
            if let Grant::Postgres(url) = grant {
                url.parse::<Address>().map_err(Error::invalid_value)?;
            }
        }
        settings.plugins.push(Plugin::upstream()?);
        settings.workspace = settings.workspace.as_deref().map(absolute).transpose()?;
        Ok(settings)
    }
}
