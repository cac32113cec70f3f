use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use toolyard_protocol::json::ObjectWriter;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::{Params, Revision, RpcError};

use crate::access::{Door, Keyring};
use crate::admin::figures::Figures;
use crate::builder::ReceiptListener;
use crate::call::Seals;
use crate::catalog::{Catalog, Changes, Supervisor};
use crate::cluster::Cluster;
use crate::dispatch::Link;
use crate::journal::{self, Writer};
use crate::{Caller, Error, Home, HostBuilder, PluginInfo, PluginName, call};

/// Gathers the keys used at about the same time into one write.
const LAST_USED_PAUSE: Duration = Duration::from_secs(5);

const RECORD_PAUSE: Duration = Duration::from_secs(2);
const FIGURES_PAUSE: Duration = Duration::from_secs(2);

/// A running host. Clones share it, and it stops when the last is dropped.
#[derive(Clone)]
pub struct Host {
    pub(crate) shared: Arc<Shared>,
    _stop_on_drop: Arc<DropGuard>,
}

pub(crate) struct Shared {
    pub home: Option<Home>,
    pub cluster: Option<Arc<Cluster>>,
    /// Cancelled once the cluster's database has answered or failed to, or at once without one.
    pub first_contact: CancellationToken,
    pub catalog: ArcSwap<Catalog>,
    pub catalog_replaced: watch::Sender<()>,
    pub resource_updates: broadcast::Sender<(PluginName, Arc<str>)>,
    pub config_changes: Changes,
    pub key_changes: Changes,
    pub keyring: Keyring,
    pub door: ArcSwap<Door>,
    pub journal: Option<Writer>,
    pub listeners: Vec<ReceiptListener>,
    pub seals: Seals,
    pub figures: Figures,
    /// The last try to journal changes failed, and said so.
    pub has_unrecorded: AtomicBool,
    /// How often each plugin has been asked to start afresh.
    pub restarts: Mutex<HashMap<PluginName, u64>>,
    pub stopping: CancellationToken,
    /// Work that must end before the journal closes.
    pub tasks: TaskTracker,
    _in_use: Option<std::fs::File>,
}

impl Host {
    /// Starts describing a host.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    pub(crate) fn start(mut builder: HostBuilder) -> Result<Self, Error> {
        let home = builder.home.clone();
        let config_changes = Changes::pending(home.as_ref().filter(|_| !builder.is_fixed).map(Home::config_file));
        let config = builder.read_config()?;
        let network = config.network.open(home.as_ref())?;
        let cluster = home.as_ref().map(Home::cluster).transpose()?.flatten().cloned();
        let shared = Arc::new(Shared {
            first_contact: CancellationToken::new(),
            catalog: ArcSwap::default(),
            catalog_replaced: watch::Sender::new(()),
            resource_updates: broadcast::Sender::new(256),
            config_changes,
            key_changes: Changes::pending(None),
            keyring: Keyring::new(cluster.is_none()),
            door: ArcSwap::from_pointee(Door::new(config.http.clone(), home.as_ref(), network.clone())?),
            journal: home.as_ref().map(|home| Writer::start(home.journal())).transpose()?,
            listeners: builder.listeners.clone(),
            seals: Seals::new(),
            figures: Figures::default(),
            has_unrecorded: false.into(),
            restarts: Mutex::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            _in_use: home.as_ref().filter(|_| cluster.is_none()).and_then(Home::mark_in_use),
            home,
            cluster,
        });
        if shared.home.is_some() {
            builder.plugins.insert(0, crate::admin::plugin(&shared, builder.clone()));
        }
        let supervisor = Supervisor::new(shared.clone(), builder, config, network)?;
        match shared.cluster.clone() {
            Some(cluster) => shared.until_stopped(shared.clone().follow_cluster(cluster)),
            None => shared.first_contact.cancel(),
        }
        shared.until_stopped(supervisor.run());
        shared.until_stopped(shared.clone().follow_keys());
        shared.until_stopped(shared.clone().save_key_use());
        shared.until_stopped(shared.clone().journal_changes());
        shared.until_stopped(shared.clone().keep_figures());
        Ok(Self { _stop_on_drop: Arc::new(shared.stopping.clone().drop_guard()), shared })
    }

    /// The tools that `caller` may call, as MCP `Tool` objects, once every plugin has loaded.
    pub async fn list_tools(&self, caller: &Caller) -> Vec<Value> {
        let catalog = self.shared.catalog_without(|_| true).await;
        catalog.visible(Kind::Tool, caller).map(|tool| tool.definition.clone().into()).collect()
    }

    /// Calls a tool with a JSON object of arguments, and returns the MCP result as JSON text.
    ///
    /// A tool that fails still gives a result, with `isError`. An unknown tool is an error.
    pub async fn call_tool(&self, caller: &Arc<Caller>, name: &str, arguments: &str) -> Result<String, RpcError> {
        let invalid = |problem| RpcError::invalid_params(format!("the arguments are not usable JSON: {problem}"));
        toolyard_protocol::json::check_bounds(arguments).map_err(invalid)?;
        let arguments = RawValue::from_string(arguments.into()).map_err(|error| invalid(error.to_string()))?;
        let params = Params::for_call(name, arguments);
        let result = call::call_tool(&self.shared, &Link::direct(caller.clone()), &params, Revision::V2025_11).await?;
        Ok(String::from_utf8(result).expect("JSON is UTF-8"))
    }

    /// Every plugin, with its state, tools and grants, once all have loaded or failed.
    pub async fn plugins(&self) -> Vec<PluginInfo> {
        self.shared.catalog_without(|_| true).await.describe()
    }

    /// Finishes the calls in flight, and closes the journal.
    pub async fn shutdown(self) {
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        self.shared.stopping.cancel();
        self.shared.in_home(|host, home| host.keyring.save_last_used(home)).await;
        self.shared.in_home(|host, _| host.cluster.iter().for_each(Cluster::send_news)).await;
        self.shared.in_home(Shared::save_figures).await;
        self.shared.in_home(Shared::record_changes).await;
        self.shared.in_home(|host, _| host.journal.iter().for_each(Writer::close)).await;
    }
}

/// Runs work that blocks, off the runtime's own threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(Error::Invalid(error.to_string())))
}

impl Shared {
    pub fn until_stopped(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Journals an event, without waiting for the disk.
    pub fn record_event(&self, kind: &str, fill: impl FnOnce(&mut ObjectWriter)) {
        if let Some(journal) = &self.journal {
            journal.append(kind, fill);
        }
    }

    /// Runs blocking work on the home.
    pub async fn with_home<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &Home) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let host = self.clone();
        blocking(move || work(&host, host.home.as_ref().ok_or_else(|| Error::Invalid("this host has no home".into()))?))
            .await
    }

    /// The same, for work that has nothing to do without a home.
    async fn in_home(self: &Arc<Self>, work: impl FnOnce(&Self, &Home) + Send + 'static) {
        let work = |host: &Self, home: &Home| {
            work(host, home);
            Ok(())
        };
        _ = self.with_home(work).await;
    }

    async fn keep_figures(self: Arc<Self>) {
        loop {
            self.figures.counted.notified().await;
            tokio::time::sleep(FIGURES_PAUSE).await;
            self.in_home(Self::save_figures).await;
        }
    }

    fn save_figures(&self, home: &Home) {
        _ = self.figures.save(home).inspect_err(|error| tracing::debug!("the figures could not be saved: {error}"));
    }

    /// Reads the keys again, and the sign-ins that have been ended. This blocks.
    pub fn reload_keys(&self, home: &Home) -> Result<(), Error> {
        self.door.load().issuer.iter().try_for_each(|issuer| issuer.reload(home)).and(self.keyring.reload(home))
    }

    async fn follow_keys(self: Arc<Self>) {
        self.first_contact.cancelled().await;
        loop {
            self.key_changes.next().await;
            let seen = self.key_changes.seen();
            // While a cluster's database is away, its follower reads them when it is back.
            if self.keyring.is_trusted() {
                _ = self.with_home(Self::reload_keys).await;
            }
            self.key_changes.mark_handled(seen);
        }
    }

    async fn save_key_use(self: Arc<Self>) {
        loop {
            self.keyring.used.notified().await;
            self.in_home(|host, home| host.keyring.save_last_used(home)).await;
            tokio::time::sleep(LAST_USED_PAUSE).await;
        }
    }

    async fn journal_changes(self: Arc<Self>) {
        let (mut catalog, mut keys) = (self.catalog_replaced.subscribe(), self.key_changes.subscribe());
        loop {
            self.config_changes.settled().await;
            self.in_home(Self::record_changes).await;
            // This is the last step after any change, and reading a large config takes far more than keeping it.
            self.in_home(|_, _| toolyard_sandbox::release_free_memory()).await;
            tokio::select! {
                _ = catalog.changed() => {}
                _ = keys.changed() => {}
                () = tokio::time::sleep(RECORD_PAUSE), if self.has_unrecorded.load(Relaxed) => {}
            }
        }
    }

    fn record_changes(&self, home: &Home) {
        let catalog = Some(self.catalog.load_full()).filter(|catalog| catalog.has_been_planned());
        let error = self.journal.as_ref().and_then(|writer| journal::record(home, writer, catalog.as_deref()).err());
        if let (false, Some(error)) = (self.has_unrecorded.swap(error.is_some(), Relaxed), error) {
            tracing::warn!("changes to keys, config and plugins could not be journaled: {error}");
        }
    }
}
