//! A running host, as the application holds it.

mod builder;
mod direct;

use std::sync::Arc;

pub use builder::HostBuilder;
pub use direct::{CallError, Content, PromptMessage, ResourceContents, ToolOutput};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::Budgets;

use crate::access::Access;
use crate::caller::Caller;
use crate::catalog::{LiveCatalog, PluginInfo, Reach, Supervisor};
use crate::error::Error;
use crate::follow::follow_store;
use crate::home::Home;
use crate::http::{BodyBudgets, HttpOptions, HttpService, ServiceParts};
use crate::lifecycle::Lifecycle;
use crate::name::nearest;
use crate::presence::Presence;
use crate::recorder::Recorder;
use crate::scope::Scope;
use crate::seals::Seals;
use crate::security::{Finding, JournalCheck};
use crate::session::Sessions;
use crate::settings::Settings;
use crate::state::HostState;
use crate::storage::Storage;
use crate::tasks::Tasks;
use crate::upkeep::Upkeep;
use crate::{admin, security, stdio, stream};

/// A running host. Clones share it, and it stops when the last is dropped.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
/// # let folder = tempfile::tempdir()?;
/// let host = toolyard::Host::builder().folder(folder.path()).build()?;
/// for plugin in host.plugins().await {
///     println!("{} is {}", plugin.name, plugin.state);
/// }
/// host.shutdown().await;
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Host {
    pub(crate) state: Arc<HostState>,
    settings: Arc<Settings>,
    bodies: Arc<BodyBudgets>,
    stop_on_drop: Arc<DropGuard>,
}

impl std::fmt::Debug for Host {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Host")
            .field("storage", &self.state.storage)
            .finish_non_exhaustive()
    }
}

impl Host {
    /// Starts describing a host.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    fn start(mut settings: Settings) -> Result<Self, Error> {
        let is_watching = !settings.is_fixed;
        let lifecycle = Lifecycle::new();
        // The files are stamped before they are read, so that no change falls between the two.
        let config_files = settings
            .home
            .iter()
            .filter(|_| is_watching)
            .flat_map(Home::config_files);
        let catalog = Arc::new(LiveCatalog::new(config_files, lifecycle.stopping.clone()));
        let config = settings.read_config()?;
        let storage = settings.open_storage(&config)?;
        let network = config.network.open(settings.home.as_ref())?;
        let in_own_files = storage.as_ref().filter(|storage| !storage.is_in_cluster());
        let state = Arc::new(HostState {
            access: Arc::new(Access::new(&config.http, storage.as_ref(), &network, is_watching)?),
            recorder: Recorder::start(storage.as_ref())?,
            seals: Seals::new(storage.as_ref()),
            sessions: Sessions::new(storage.as_ref()),
            tasks: Tasks::new(storage.as_ref()),
            budgets: Budgets::new(settings.host_limits(&config)),
            hooks: settings.hooks.clone(),
            _in_use: in_own_files.and_then(|storage| Presence(&storage.home).mark_in_use()),
            storage: storage.clone(),
            catalog: catalog.clone(),
            lifecycle,
        });
        if let Some(storage) = &storage {
            let admin_tools = admin::plugin(&state, Arc::new(settings.clone()), storage.clone());
            settings.plugins.insert(0, admin_tools);
        }
        let settings = Arc::new(settings);
        let budgets = state.budgets.clone();
        let supervisor = Supervisor::new(
            settings.clone(),
            storage,
            config,
            network,
            budgets,
            catalog,
            state.access.clone(),
        )?;
        start_tasks(&state, supervisor, is_watching);
        Ok(Self {
            bodies: Arc::new(BodyBudgets::new(state.budgets.memory.total())),
            stop_on_drop: Arc::new(state.lifecycle.stopping.clone().drop_guard()),
            state,
            settings,
        })
    }

    /// The home and its store, if the host has a home.
    pub fn storage(&self) -> Option<&Storage> {
        self.state.storage.as_ref()
    }

    /// Every plugin, with its state, tools and grants, once all have loaded or failed.
    pub async fn plugins(&self) -> Vec<PluginInfo> {
        self.state.catalog.once_loaded(|_| true).await.describe()
    }

    /// Like [`Self::plugins`], without those that are still loading.
    pub fn loaded_plugins(&self) -> Vec<PluginInfo> {
        self.state.catalog.current().describe()
    }

    /// The caller's tool whose name is most like this one, if any is.
    pub async fn nearest_tool(&self, caller: &Caller, name: &str) -> Option<String> {
        let catalog = self.state.catalog.listable().await;
        nearest(name, catalog.visible(Kind::Tool, caller).map(|item| &*item.name)).map(Into::into)
    }

    /// What a caller with this scope could call, and which of its rules match nothing.
    pub async fn reach(&self, scope: &Scope) -> Reach {
        self.state
            .catalog
            .once_loaded(|loading| !loading.is_blocked())
            .await
            .reach(scope)
    }

    /// What is unsafe or broken in the home and its plugins, the worst first.
    pub async fn security_check(&self) -> Result<Vec<Finding>, Error> {
        self.state.catalog.once_loaded(|_| true).await;
        security::check(&self.state, JournalCheck::Whole).await
    }

    /// Serves `caller` on this process's stdin and stdout, until the input ends or `stop`
    /// resolves. The calls then in flight are answered before it returns.
    pub async fn serve_stdio(&self, caller: Caller, stop: impl Future<Output = ()>) -> std::io::Result<()> {
        stdio::serve(&self.state, caller, stop).await
    }

    /// The same on any pair of streams, such as the halves of a socket. Each message is one line of JSON.
    ///
    /// ```no_run
    /// # async fn serve(host: toolyard::Host, socket: tokio::net::TcpStream) -> std::io::Result<()> {
    /// use toolyard::{Caller, Scope};
    ///
    /// let (input, output) = socket.into_split();
    /// host.serve_stream(Caller::user("u42", Scope::all()), input, output, std::future::pending()).await
    /// # }
    /// ```
    pub async fn serve_stream(
        &self,
        caller: Caller,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        stop: impl Future<Output = ()>,
    ) -> std::io::Result<()> {
        stream::serve(&self.state, caller, input, output, stop).await
    }

    /// This host as a service, to mount in axum or hyper.
    pub fn http_service(&self, options: HttpOptions) -> Result<HttpService, Error> {
        let parts = ServiceParts {
            host: self.state.clone(),
            bodies: self.bodies.clone(),
            keep_alive: self.stop_on_drop.clone(),
            #[cfg(feature = "dashboard")]
            dashboard: Some(crate::http::mount(crate::dashboard::router(self.settings.clone()))),
            #[cfg(not(feature = "dashboard"))]
            dashboard: None,
            #[cfg(feature = "oauth")]
            oauth: Some(crate::http::mount(
                crate::consent::router().merge(crate::server_sign_in::router()),
            )),
            #[cfg(not(feature = "oauth"))]
            oauth: None,
        };
        HttpService::new(parts, options)
    }

    /// Finishes the calls in flight, and closes the journal. Calls that come later fail with `STOPPED`.
    pub async fn shutdown(self) {
        let catalog = self.state.catalog.current().clone();
        let proxies = catalog.plugins().filter_map(|server| server.serving()?.proxy());
        // The processes are asked to end before the catalog goes, since that would kill them.
        let ending = futures_util::future::join_all(proxies.map(|proxy| proxy.pool.close()));
        tokio::join!(biased; ending, self.state.lifecycle.stop());
        if let Some(storage) = self.state.storage.clone() {
            Upkeep {
                host: self.state.clone(),
                storage,
            }
            .finish()
            .await;
        }
        self.state.recorder.close().await;
    }
}

fn start_tasks(state: &Arc<HostState>, supervisor: Supervisor, is_long_running: bool) {
    let first_contact = CancellationToken::new();
    match &state.storage {
        Some(storage) => {
            state
                .lifecycle
                .spawn(follow_store(state.clone(), storage.clone(), first_contact.clone()));
            Upkeep {
                host: state.clone(),
                storage: storage.clone(),
            }
            .start(is_long_running);
        }
        None => first_contact.cancel(),
    }
    // Neither the keys nor the switches are known before a cluster's database has answered.
    let access = state.access.clone();
    let contact = first_contact.clone().cancelled_owned();
    state.lifecycle.spawn(async move {
        contact.await;
        access.follow_changes().await;
    });
    state.lifecycle.spawn(async move {
        first_contact.cancelled().await;
        supervisor.run().await;
    });
}
