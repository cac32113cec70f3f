//! Planning and loading plugins outside a running host, to see what they are.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};
use toolyard_net::Network;
use toolyard_sandbox::Budgets;
use toolyard_store::blocking;

use super::load::Loader;
use super::planner::{Planner, list_folder};
use super::{Fault, Plan, Server, Source, proxying};
use crate::config::{Config, RuntimeKind};
use crate::error::Error;
use crate::home::Home;
use crate::name::PluginName;
use crate::plugin::Plugin;
use crate::servers::{Builder, Packages, Proxy};
use crate::settings::Settings;
use crate::storage::Storage;
use crate::switches::Switches;

pub(crate) struct Inspector {
    settings: Arc<Settings>,
    storage: Option<Storage>,
    pub config: Arc<Config>,
    pub network: Arc<Network>,
    dropped: Vec<PathBuf>,
    switches: Switches,
    loader: Arc<Loader>,
}

impl Inspector {
    /// Reads enough to make plans, and waits for no server. This blocks.
    pub fn new(settings: Arc<Settings>, storage: Option<Storage>) -> Result<Self, Error> {
        let config = settings.read_config()?;
        let no_listeners = tokio::sync::broadcast::Sender::new(1);
        Ok(Self {
            loader: Loader::new(
                settings.host_limits(&config),
                Budgets::new(settings.host_limits(&config)),
                settings.clone(),
                storage.as_ref(),
                no_listeners,
            ),
            dropped: list_folder(&settings)?,
            network: config.network.open(settings.home.as_ref())?,
            switches: Switches::default(),
            settings,
            storage,
            config,
        })
    }

    /// Reads enough to load plugins with their grants.
    pub async fn with_grants(settings: Arc<Settings>, storage: Storage) -> Result<Self, Error> {
        storage.refresh().await?;
        blocking(move || {
            let switches = Switches::last_known(&*storage.store)?.unwrap_or_default();
            Ok(Self {
                switches,
                ..Self::new(settings, Some(storage))?
            })
        })
        .await
    }

    fn plans_for(&self, settings: &Settings, config: &Config, dropped: &[PathBuf]) -> Vec<Plan> {
        Planner {
            settings,
            storage: self.storage.as_ref(),
            config,
            network: &self.network,
            switches: Some(&self.switches),
            restarts: HashMap::new(),
            dropped,
            warnings: Vec::new(),
            has_unread_file: false.into(),
        }
        .plan_all()
    }

    pub fn plans(&self) -> Vec<Plan> {
        self.plans_for(&self.settings, &self.config, &self.dropped)
    }

    pub fn plan(&self, name: &str) -> Option<Plan> {
        self.plans().into_iter().find(|plan| *plan.name == *name)
    }

    /// The plan that a plugin would have once this file is there, if the config has settings for it and would load it.
    pub fn plan_for_file(&self, name: &PluginName, file: PathBuf) -> Option<Plan> {
        let plans = self.plans_for(&self.settings, &self.config, std::slice::from_ref(&file));
        let plan = plans.into_iter().find(|plan| plan.name == *name)?;
        // It may share the database of a bundled plugin, which these settings do not know of.
        plan.terms.database.as_ref().ok()?;
        let has_settings = !plan.written.is_empty() || !plan.terms.config.own.is_empty();
        Some(plan).filter(|plan| has_settings && plan.is_enabled() && plan.source.file() == Some(&file))
    }

    /// The plan that a plugin would have with these settings in place of its own. Those that are null are left out.
    pub fn plan_with(&self, name: &PluginName, settings: Map<String, Value>) -> Result<Plan, Error> {
        self.plan_among(name, settings, &[])
    }

    /// Like [`Self::plan_with`], where a file in the plugins' folder counts as a source too.
    pub fn plan_with_files(&self, name: &PluginName, settings: Map<String, Value>) -> Result<Plan, Error> {
        self.plan_among(name, settings, &self.dropped)
    }

    fn plan_among(
        &self,
        name: &PluginName,
        mut settings: Map<String, Value>,
        dropped: &[PathBuf],
    ) -> Result<Plan, Error> {
        settings.retain(|_, value| !value.is_null());
        let config = self.config.with_plugin(name, settings)?;
        let plan = self
            .plans_for(&self.settings, &config, dropped)
            .into_iter()
            .find(|plan| plan.name == *name);
        match plan {
            Some(Plan {
                source: Source::Unusable(_, problem),
                ..
            }) => Err(Error::NotLoaded(problem)),
            Some(plan) => Ok(plan),
            None => Err(Error::NotFound(format!(
                "{name} has neither a `source` nor a `command`"
            ))),
        }
    }

    pub async fn packages(&self, plan: &Plan) -> Result<Packages, Error> {
        proxying::packages(plan, &self.loader.budgets).await
    }

    pub fn builder(&self, home: &Home) -> Builder {
        self.loader.builder(home)
    }

    /// The proxy of a plan whose source is a server. Nothing is sent to it yet.
    pub async fn proxy(&self, plan: Plan) -> Result<Arc<Proxy>, Error> {
        let budgets = &self.loader.budgets;
        let proxy = if plan.source.kind() == RuntimeKind::Remote {
            proxying::of_remote(
                &plan,
                budgets,
                self.storage.as_ref().map(|storage| &storage.store),
                None,
            )
        } else {
            proxying::of_local(&Arc::new(plan), &self.loader).await
        };
        proxy.map_err(|problem| Error::NotLoaded(problem.text))
    }

    pub async fn load(&self, plan: Plan) -> Server {
        self.loader.load(&Arc::new(plan), None, &Arc::default()).await
    }

    /// Like [`Self::examine`], for a version of an installed plugin. One that is a document needs its config.
    pub async fn examine_version(&self, mut plan: Plan, contents: Vec<u8>, policy: Value) -> Result<Server, Error> {
        if plan.reader.is_none() {
            return self.examine(&plan.name, contents, policy).await;
        }
        plan.disarm();
        self.load_or_refuse(plan.with_code(contents)).await
    }

    pub async fn load_or_refuse(&self, plan: Plan) -> Result<Server, Error> {
        let server = self.load(plan).await;
        match &server.problem {
            Some(problem) => Err(Error::NotLoaded(problem.clone())),
            None => Ok(server),
        }
    }

    /// Loads a component with no grants and no config, and refuses one that could be no plugin whatever it had.
    pub async fn examine(&self, name: &PluginName, wasm: Vec<u8>, policy: Value) -> Result<Server, Error> {
        let plugin = Plugin::new(name, wasm)?.settings(r#"limits.log = "0B""#)?;
        let alone = Settings {
            plugins: vec![plugin],
            ..Settings::default()
        };
        let plan = self.plans_for(&alone, &Config::default(), &[]).remove(0);
        let server = self.load(Plan { policy, ..plan }).await;
        // A plugin that fails, or even crashes, may only lack a grant or its config.
        if let Some(problem) = &server.problem
            && (server.runtime.is_none() || server.fault == Some(Fault::Hung))
        {
            return Err(Error::NotAPlugin {
                name: name.to_string(),
                problem: problem.clone(),
            });
        }
        Ok(server)
    }
}
