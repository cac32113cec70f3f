use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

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
use toolyard_sandbox::Budgets;

use crate::access::{Door, Keyring};
use crate::blocking::blocking;
use crate::builder::ReceiptListener;
use crate::call::Seals;
use crate::catalog::{Catalog, Changes, Supervisor};
use crate::cluster::Cluster;
use crate::dispatch::Link;
use crate::document::Document;
use crate::figures::Figures;
use crate::http::BodyBudgets;
use crate::journal::Writer;
use crate::{Caller, Compiler, Error, Home, HostBuilder, PluginInfo, PluginName, call};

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
    pub budgets: Budgets,
    pub bodies: BodyBudgets,
    pub compiler: Option<Compiler>,
    pub seals: Seals,
    pub figures: Figures,
    /// The last try to journal changes failed, and said so.
    pub has_unrecorded: AtomicBool,
    /// How often each plugin has been asked to start afresh.
    pub restarts: Mutex<HashMap<PluginName, u64>>,
    /// Cancelled when shutting down begins. It ends the streams that would otherwise never finish.
    pub closing: CancellationToken,
    /// Cancelled once the calls in flight have ended.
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
        let watched = home.as_ref().filter(|_| !builder.is_fixed);
        let config_changes = Changes::pending(watched.map(Home::config_files).into_iter().flatten());
        let config = builder.read_config()?;
        let network = config.network.open(home.as_ref())?;
        let cluster = home.as_ref().map(Home::cluster).transpose()?.flatten().cloned();
        let (budgets, stopping) = (Budgets::new(&config.limits), CancellationToken::new());
        let shared = Arc::new(Shared {
            first_contact: CancellationToken::new(),
            catalog: ArcSwap::default(),
            catalog_replaced: watch::Sender::new(()),
            resource_updates: broadcast::Sender::new(256),
            config_changes,
            key_changes: Changes::pending(watched.filter(|_| cluster.is_none()).map(|home| Document::Keys.file(home))),
            keyring: Keyring::new(cluster.is_none()),
            door: ArcSwap::from_pointee(Door::new(config.http.clone(), home.as_ref(), network.clone(), None)?),
            journal: home.as_ref().map(|home| Writer::start(home.journal())).transpose()?,
            listeners: builder.listeners.clone(),
            bodies: BodyBudgets::new(budgets.memory.total()),
            budgets,
            compiler: builder.compiler.clone(),
            seals: Seals::new(),
            figures: Figures::default(),
            has_unrecorded: false.into(),
            restarts: Mutex::default(),
            closing: stopping.child_token(),
            stopping,
            tasks: TaskTracker::new(),
            _in_use: home.as_ref().filter(|_| cluster.is_none()).and_then(Home::mark_in_use),
            home,
            cluster,
        });
        if shared.home.is_some() {
            builder.plugins.insert(0, crate::admin::plugin(&shared, builder.clone()));
        }
        let is_long_running = !builder.is_fixed;
        let supervisor = Supervisor::new(shared.clone(), builder, config, network)?;
        match shared.cluster.clone() {
            Some(cluster) => shared.until_stopped(shared.clone().follow_cluster(cluster)),
            None => shared.first_contact.cancel(),
        }
        shared.until_stopped(supervisor.run());
        shared.start_upkeep(is_long_running);
        Ok(Self { _stop_on_drop: Arc::new(shared.stopping.clone().drop_guard()), shared })
    }

    /// The tools that `caller` may call, as MCP `Tool` objects, once every plugin has loaded
    /// or is waiting for another program's lock on its database.
    pub async fn list_tools(&self, caller: &Caller) -> Vec<Value> {
        let catalog = self.shared.catalog_without(|loading| !loading.is_blocked()).await;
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

    /// Finishes the calls in flight, and closes the journal. Calls that come later fail with `STOPPED`.
    pub async fn shutdown(self) {
        self.shared.tasks.close();
        self.shared.closing.cancel();
        self.shared.tasks.wait().await;
        self.shared.stopping.cancel();
        self.shared.in_home(|host, home| host.keyring.save_last_used(home)).await;
        self.shared.in_home(|host, home| _ = host.keyring.save_expired(home)).await;
        self.shared.in_home(|host, _| host.cluster.iter().for_each(Cluster::send_news)).await;
        self.shared.in_home(Shared::save_figures).await;
        self.shared.in_home(Shared::record_changes).await;
        self.shared.in_home(|host, _| host.close_journal()).await;
    }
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
    pub async fn in_home(self: &Arc<Self>, work: impl FnOnce(&Self, &Home) + Send + 'static) {
        let work = |host: &Self, home: &Home| {
            work(host, home);
            Ok(())
        };
        _ = self.with_home(work).await;
    }

    /// This blocks.
    fn close_journal(&self) {
        let lost = self.journal.as_ref().map_or(0, Writer::close);
        if lost > 0 {
            tracing::error!("{lost} journal entries could not be written before the host stopped, and are lost");
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close_journal();
    }
}
