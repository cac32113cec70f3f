//! Keeps the catalog in step with the home.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use toolyard_disk as disk;
use toolyard_disk::Stamp;
use toolyard_net::Network;
use toolyard_sandbox::{Budgets, Code};

use super::load::Loader;
use super::loading::Progress;
use super::planner::{Planner, list_folder};
use super::watch::Watcher;
use super::{Catalog, LiveCatalog, Loading, Plan, Runtime, Server, Source};
use crate::access::Access;
use crate::config::{Config, RuntimeKind, check_folder};
use crate::error::Error;
use crate::home::{Home, resolve};
use crate::masker::Masker;
use crate::name::PluginName;
use crate::settings::Settings;
use crate::storage::Storage;
use crate::switches::Switches;

/// Lets the writer of a file finish.
const DEBOUNCE: Duration = Duration::from_millis(25);
/// An editor that saves in place empties the file first, which is not worth a warning.
const EMPTY_CONFIG_PAUSE: Duration = Duration::from_millis(300);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(4);
const RELIST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Supervisor {
    catalog: Arc<LiveCatalog>,
    access: Arc<Access>,
    settings: Arc<Settings>,
    storage: Option<Storage>,
    config: Arc<Config>,
    secrets: Arc<Masker>,
    switches: Option<Switches>,
    network: Arc<Network>,
    loader: Arc<Loader>,
    watcher: Option<Watcher>,
    slots: BTreeMap<PluginName, Slot>,
    planned: BTreeSet<PluginName>,
    plan_warnings: Vec<String>,
    /// The plugins' folder as it was last listed.
    dropped: Vec<PathBuf>,
    /// The stamps of the config and the switches as they were last read.
    last_read: Option<[Option<Stamp>; 2]>,
    config_problem: Option<String>,
    /// The config or the switches have changed and could not be read.
    is_config_unread: bool,
    /// When to read everything again, since something could not be read.
    retry_pause: Option<Duration>,
    logged: HashSet<(Option<PluginName>, String)>,
    /// Each slot's task sends its server here, whenever that has loaded or refreshed its lists.
    loaded_sender: mpsc::UnboundedSender<Server>,
    loaded: mpsc::UnboundedReceiver<Server>,
}

struct Slot {
    /// The newest plan, which `server` may not have caught up with.
    plan: Arc<Plan>,
    progress: Arc<Progress>,
    server: Option<Arc<Server>>,
    /// The last code that worked, and where it came from.
    last_working: Option<(Source, Arc<Code>)>,
    /// Loads `plan`, and then keeps its lists fresh.
    _task: Option<AbortOnDropHandle<()>>,
}

impl Supervisor {
    pub fn new(
        settings: Arc<Settings>,
        storage: Option<Storage>,
        config: Arc<Config>,
        network: Arc<Network>,
        budgets: Budgets,
        catalog: Arc<LiveCatalog>,
        access: Arc<Access>,
    ) -> Result<Self, Error> {
        if let Some(folder) = &settings.workspace {
            check_folder(folder, &settings.guarded_paths(&config, false)).map_err(Error::NotGrantable)?;
        }
        if let Some(home) = &settings.home {
            // A home that cannot be written still serves.
            _ = disk::create_folder(&home.plugins());
        }
        let is_watching = settings.folder.is_some() && !settings.is_fixed;
        let updates = catalog.resource_updates.clone();
        let (loaded_sender, loaded) = mpsc::unbounded_channel();
        Ok(Self {
            loader: Loader::new(
                settings.host_limits(&config),
                budgets,
                settings.clone(),
                storage.as_ref(),
                updates,
            ),
            watcher: if is_watching {
                Some(Watcher::new(catalog.clone(), access.clone())?)
            } else {
                None
            },
            switches: read_switches(storage.as_ref())?,
            slots: BTreeMap::new(),
            planned: BTreeSet::new(),
            plan_warnings: Vec::new(),
            dropped: Vec::new(),
            last_read: None,
            config_problem: None,
            is_config_unread: false,
            retry_pause: None,
            logged: HashSet::new(),
            loaded_sender,
            loaded,
            catalog,
            access,
            settings,
            storage,
            config,
            secrets: Arc::default(),
            network,
        })
    }

    pub async fn run(mut self) {
        let catalog = self.catalog.clone();
        catalog.changes.next().await;
        // Watching starts before reading, so that no change falls between the two.
        self.follow(&[]);
        self.access.key_changes.report();
        self.rescan();
        loop {
            tokio::select! {
                () = catalog.changes.next() => {
                    self.debounce().await;
                    // This scan covers the changes that came meanwhile, so they must not start another.
                    catalog.changes.next().now_or_never();
                    self.rescan();
                }
                () = sleep(self.retry_pause.unwrap_or_default()), if self.retry_pause.is_some() => self.rescan(),
                Some(server) = self.loaded.recv() => {
                    self.accept(server);
                    while let Ok(server) = self.loaded.try_recv() {
                        self.accept(server);
                    }
                    self.publish();
                }
            }
        }
    }

    /// The config's file, unless the application has given the config as text.
    fn config_file(&self) -> Option<PathBuf> {
        let home = self.settings.home.as_ref().filter(|_| self.settings.config.is_none());
        home.map(Home::config_file)
    }

    /// Whether the config and the switches are known to be whole, where they have changed.
    fn are_documents_saved(&self) -> bool {
        let Some((home, last_read)) = self.settings.home.as_ref().zip(self.last_read) else {
            return false;
        };
        let is_whole = |file: &Path| {
            file.metadata().is_ok_and(|file| file.len() > 0) && disk::is_being_written(file) == Some(false)
        };
        let mut files = home.config_files().into_iter().zip(last_read);
        files.all(|(file, known)| Stamp::of(&file) == known || is_whole(&file))
    }

    async fn debounce(&mut self) {
        let may_be_writing = self.watcher.as_ref().is_some_and(Watcher::take_other_writes);
        if !may_be_writing && self.are_documents_saved() {
            return;
        }
        sleep(DEBOUNCE).await;
        let has_a_file = self.settings.config.is_none() && !self.config.is_blank() && self.config_problem.is_none();
        let is_emptied = |home: &Home| home.config_file().metadata().ok().is_none_or(|file| file.len() == 0);
        if has_a_file && self.settings.home.as_ref().is_none_or(is_emptied) {
            sleep(EMPTY_CONFIG_PAUSE).await;
        }
    }

    fn rescan(&mut self) {
        let seen = self.catalog.changes.seen();
        let mut should_retry = self.read_files();
        let mut warnings: Vec<String> = self.config_problem.iter().cloned().collect();
        match list_folder(&self.settings) {
            Ok(dropped) => self.dropped = dropped,
            Err(error) => {
                warnings.push(format!(
                    "{error}; the plugins that were there stay, and this host keeps trying"
                ));
                should_retry = true;
            }
        }
        let mut planner = Planner {
            settings: &self.settings,
            storage: self.storage.as_ref(),
            config: &self.config,
            network: &self.network,
            switches: self.switches.as_ref(),
            restarts: self.catalog.restarts(),
            dropped: &self.dropped,
            warnings,
            has_unread_file: false.into(),
        };
        let plans = planner.plan_all();
        let next_pause = self
            .retry_pause
            .map_or(FIRST_RETRY_PAUSE, |pause| LONGEST_RETRY_PAUSE.min(pause * 2));
        self.retry_pause = (should_retry || planner.has_unread_file.get()).then_some(next_pause);
        // Calls are refused until the config is read, so the pause does not grow.
        if self.is_config_unread {
            self.retry_pause = Some(FIRST_RETRY_PAUSE);
        }
        self.plan_warnings = planner.warnings;
        self.secrets = Arc::new(Masker::new(
            [],
            plans.iter().flat_map(Plan::secret_values).cloned().collect(),
        ));
        self.follow(&plans);
        self.planned = plans
            .iter()
            .filter(|plan| plan.is_enabled())
            .map(|plan| plan.name.clone())
            .collect();

        let mut previous = std::mem::take(&mut self.slots);
        // A plugin that calls other tools may need any of them.
        let calls_others = |tool: &str| {
            plans
                .iter()
                .any(|plan| plan.could_name(tool) && !plan.terms.config.calls.is_empty())
        };
        let needs_all = self.settings.only_tool.as_deref().is_some_and(calls_others);
        for plan in plans {
            if self
                .settings
                .selects(&plan.name, |tool| needs_all || plan.could_name(tool))
            {
                let old = previous.remove(&plan.name);
                self.slots.insert(plan.name.clone(), self.slot_for(plan, old));
            }
        }
        for name in previous.keys() {
            tracing::info!(server = &**name, "{name} was removed");
        }
        self.publish();
        self.catalog.changes.mark_handled(seen);
    }

    /// Reads the switches and the config, and says whether trying again could help with what went wrong.
    fn read_files(&mut self) -> bool {
        let stamps = self
            .settings
            .home
            .as_ref()
            .map(|home| home.config_files().map(|file| Stamp::of(&file)));
        // Each file is read by itself, so that a mistake in one does not block a revocation in the other.
        let mut errors = Vec::from_iter(self.read_config().err());
        match read_switches(self.storage.as_ref()) {
            Ok(switches) => self.switches = switches,
            Err(error) => errors.push(error),
        }
        let unread: Vec<String> = errors
            .iter()
            .filter(|error| error.is_io_failure())
            .map(Error::to_string)
            .collect();
        if unread.is_empty() {
            self.last_read = stamps;
        }
        // If the files have not changed, what was last read from them is still current.
        self.is_config_unread = stamps != self.last_read;
        self.config_problem = if self.is_config_unread {
            Some(format!(
                "{}; calls are refused until it can be read, and this host keeps trying",
                unread.join("; ")
            ))
        } else {
            errors
                .first()
                .map(|error| format!("{error}; the previous config stays in force"))
        };
        errors
            .iter()
            .any(|error| !matches!(error, Error::Config { .. } | Error::BlankConfig(_)))
    }

    fn read_config(&mut self) -> Result<(), Error> {
        let before = self.config_file().map(|file| (Stamp::of(&file), file));
        let config = self.settings.read_config()?;
        // `command > toolyard.toml` leaves the file blank for as long as the command takes, and a blank config has no filters.
        if let Some(home) = self
            .settings
            .home
            .as_ref()
            .filter(|_| config.is_blank() && !self.config.is_blank())
        {
            return Err(Error::BlankConfig(home.config_file()));
        }
        // The first half of a config can be valid, and lack the filters that come later.
        if let Some((stamp, file)) = before
            && (disk::is_being_written(&file) == Some(true) || Stamp::of(&file) != stamp)
        {
            let problem = format!("a program is still writing {}", file.display());
            self.catalog.changes.expect_closing(file);
            return Err(Error::Conflict(problem));
        }
        let has_new_network = config.network != self.config.network;
        let network = if has_new_network {
            config.network.open(self.settings.home.as_ref())?
        } else {
            self.network.clone()
        };
        if has_new_network || config.http != self.config.http {
            self.access.reconfigure(&config.http, &network)?;
        }
        if self.settings.host_limits(&config) != self.settings.host_limits(&self.config)
            || config.http.request_time != self.config.http.request_time
            || config.http.idle_time != self.config.http.idle_time
            || config.http.tls != self.config.http.tls
            || config.cluster != self.config.cluster
        {
            tracing::warn!(
                "`[limits]`, `[cluster]`, `http.request_time`, `http.idle_time` and `http.tls` take effect when the host next starts; restart it"
            );
        }
        self.config = config;
        self.network = network;
        Ok(())
    }

    fn follow(&mut self, plans: &[Plan]) {
        let (Some(watcher), Some(folder)) = (&mut self.watcher, &self.settings.folder) else {
            return;
        };
        let home = self.settings.home.as_ref();
        let public_keys = self
            .config
            .sources
            .values()
            .filter_map(|source| Some(resolve(home, source.public_key.as_ref()?)));
        let config_files = plans.iter().flat_map(Plan::secret_files).chain(public_keys).collect();
        let code_files = plans.iter().filter_map(|plan| plan.source.file().cloned()).collect();
        watcher.follow(home, folder, config_files, code_files);
    }

    fn slot_for(&self, plan: Plan, old: Option<Slot>) -> Slot {
        let has_same_terms = old.as_ref().is_some_and(|old| old.plan.terms == plan.terms);
        let (server, last_working) = match old {
            Some(old) if has_same_terms && old.plan.source.is_same(&plan.source) => return old,
            // Under new terms the old version must not serve even one more call.
            Some(old) => (
                old.server.filter(|server| {
                    has_same_terms && server.problem.is_none() && plan.source.is_version_of(&old.plan.source)
                }),
                old.last_working,
            ),
            None => (None, None),
        };
        let plan = Arc::new(plan);
        let progress = Arc::<Progress>::default();
        let last_working = last_working.filter(|(source, _)| source.is_version_of(&plan.source));
        if !plan.is_enabled() {
            return Slot {
                server: Some(Arc::new(Server::empty(plan.clone(), None))),
                plan,
                progress,
                last_working,
                _task: None,
            };
        }
        let task = keep_loaded(
            self.loader.clone(),
            plan.clone(),
            progress.clone(),
            last_working.clone(),
            self.loaded_sender.clone(),
        );
        Slot {
            plan,
            progress,
            server,
            last_working,
            _task: Some(AbortOnDropHandle::new(tokio::spawn(task))),
        }
    }

    fn accept(&mut self, server: Server) {
        let Some(slot) = self
            .slots
            .get_mut(server.name())
            .filter(|slot| Arc::ptr_eq(&slot.plan, &server.plan))
        else {
            return;
        };
        let name = &**server.name();
        let before = slot.server.as_ref().and_then(|server| server.serving());
        let is_new = |runtime: &Runtime| {
            before.map_or(runtime.kind() != RuntimeKind::Native, |before| {
                before.digest() != runtime.digest()
            })
        };
        match (&server.problem, server.serving()) {
            (Some(problem), _) => {
                let until = if server.may_recover {
                    " for now, and will be tried again"
                } else {
                    ""
                };
                tracing::error!(
                    server = name,
                    "{name} ({}) is skipped{until}: {problem}",
                    server.plan.source.describe()
                )
            }
            (None, Some(runtime)) if is_new(runtime) => {
                tracing::info!(server = name, "{name} is loaded");
                if let Some(code) = runtime.code()
                    && slot
                        .last_working
                        .as_ref()
                        .is_none_or(|(_, last_working)| !Arc::ptr_eq(last_working, code))
                {
                    slot.last_working = Some((server.plan.source.clone(), code.clone()));
                }
            }
            _ => {}
        }
        slot.server = Some(Arc::new(server));
    }

    fn publish(&mut self) {
        let servers = self.slots.values().filter_map(|slot| slot.server.clone()).collect();
        let loading = self
            .slots
            .values()
            .filter(|slot| slot.server.is_none())
            .map(|slot| Loading {
                plan: slot.plan.clone(),
                progress: slot.progress.clone(),
            })
            .collect();
        let mut catalog = Catalog::new(servers, loading, self.planned.clone());
        catalog.config_problem = self.config_problem.clone();
        catalog.switches = self.switches.clone().unwrap_or_default();
        catalog.plans = self
            .slots
            .iter()
            .map(|(name, slot)| (name.clone(), slot.plan.clone()))
            .collect();
        catalog.is_config_unread = self.is_config_unread;
        catalog.has_settings = !self.config.is_blank() && self.settings.config.is_none();
        catalog.config = self.config.clone();
        catalog.secrets = self.secrets.clone();
        catalog.is_replacing = self.slots.values().any(|slot| {
            slot.server
                .as_ref()
                .is_some_and(|server| !Arc::ptr_eq(&server.plan, &slot.plan))
        });
        let of_the_home = self.plan_warnings.iter().cloned().chain(catalog.idle_rules_of_config());
        catalog.warnings.extend(of_the_home.map(|warning| (None, warning)));
        for (server, warning) in catalog.warnings.iter().filter(|warning| !self.logged.contains(warning)) {
            tracing::warn!(server = server.as_deref(), "{warning}");
        }
        self.logged = catalog.warnings.iter().cloned().collect();
        self.catalog.publish(catalog);
    }
}

/// In a cluster, the follower task fetches the switches, since that can take seconds.
fn read_switches(storage: Option<&Storage>) -> Result<Option<Switches>, Error> {
    match storage {
        Some(storage) => Switches::last_known(&*storage.store),
        None => Ok(Some(Switches::default())),
    }
}

/// Loads a plugin, falling back on the code that last worked, and then keeps its lists fresh.
async fn keep_loaded(
    loader: Arc<Loader>,
    plan: Arc<Plan>,
    progress: Arc<Progress>,
    last_working: Option<(Source, Arc<Code>)>,
    loaded: mpsc::UnboundedSender<Server>,
) {
    let mut code = last_working
        .as_ref()
        .filter(|(source, _)| source.is_same(&plan.source))
        .map(|(_, code)| code.clone());
    let fallback = last_working.filter(|_| code.is_none()).map(|(_, code)| code);
    let mut pause = FIRST_RETRY_PAUSE;
    let mut reported = None;
    let mut server = loop {
        let mut server = loader.load(&plan, code.clone(), &progress).await;
        let may_recover = server.may_recover;
        let problem = server.problem.clone();
        let asked_pause = server.asked_pause();
        code = server
            .runtime
            .as_ref()
            .and_then(|runtime| runtime.code().cloned())
            .or(code);
        if !may_recover || reported != problem {
            if let Some(problem) = &problem
                && fallback.is_some()
            {
                let mut working = loader.load(&plan, fallback.clone(), &progress).await;
                working.warnings.push(format!(
                    "the new {} is skipped, and the working version stays: {problem}",
                    plan.source.describe()
                ));
                if working.problem.is_none() {
                    server = working;
                }
            }
            if !may_recover {
                break server;
            }
            _ = loaded.send(server);
            reported = problem;
        }
        sleep(pause.max(asked_pause)).await;
        pause = LONGEST_RETRY_PAUSE.min(pause * 2);
    };
    // This task ends when its plan is replaced. No process may outlive the terms that it started under.
    let _retire = scopeguard::guard(server.runtime.clone(), |runtime| {
        if let Some(proxy) = runtime.as_ref().and_then(|runtime| runtime.proxy()) {
            proxy.pool.retire();
        }
    });
    while loaded.send(server.clone()).is_ok() {
        let Some(runtime) = server.serving().cloned() else {
            return;
        };
        if let Some(proxy) = runtime.proxy() {
            proxy.follow_lists();
        }
        sleep(RELIST_PAUSE).await;
        server.refresh(&runtime).await;
    }
}

#[cfg(test)]
mod tests;
