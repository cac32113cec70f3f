//! Loading plugins outside a running host, to see what they are.

use std::path::PathBuf;
use std::sync::Arc;

use toolyard_sandbox::{Budgets, Network};

use super::Fault;
use super::Server;
use super::load::Loader;
use super::plan::{Plan, Planner, list_folder};
use crate::blocking::blocking;
use crate::config::Config;
use crate::switches::Switches;
use crate::{Error, HostBuilder, Plugin, PluginName};

pub(crate) struct Trial {
    pub options: HostBuilder,
    pub config: Config,
    pub network: Arc<Network>,
    dropped: Vec<PathBuf>,
    switches: Switches,
    loader: Arc<Loader>,
}

impl Trial {
    /// Enough to make plans.
    pub fn new(options: HostBuilder) -> Result<Self, Error> {
        let config = options.read_config()?;
        let loader =
            Loader::new(&config.limits, Budgets::new(&config.limits), &options, tokio::sync::broadcast::Sender::new(1));
        Ok(Self {
            dropped: list_folder(&options)?,
            network: config.network.open(options.home.as_ref())?,
            options,
            config,
            switches: Switches::default(),
            loader,
        })
    }

    /// Enough to load them with their grants.
    pub async fn start(options: HostBuilder) -> Result<Self, Error> {
        blocking(move || {
            let mut trial = Self::new(options)?;
            if let Some(home) = &trial.options.home {
                home.learn_from_cluster()?;
                trial.switches = home.switches()?;
            }
            Ok(trial)
        })
        .await
    }

    fn plans_for(&self, options: &HostBuilder, config: &Config, dropped: &[PathBuf]) -> Vec<Plan> {
        Planner {
            options,
            config,
            network: &self.network,
            switches: Some(&self.switches),
            restarts: Default::default(),
            dropped,
            warnings: Vec::new(),
            has_unread_file: false.into(),
        }
        .plan_all()
    }

    pub fn plans(&self) -> Vec<Plan> {
        self.plans_for(&self.options, &self.config, &self.dropped)
    }

    pub fn plan(&self, name: &str) -> Option<Plan> {
        self.plans().into_iter().find(|plan| *plan.name == *name)
    }

    pub async fn load(&self, plan: Plan) -> Server {
        self.loader.load(&Arc::new(plan), None, &Arc::default()).await
    }

    /// Loads a component with no grants and no config, and refuses one that could be no plugin whatever it had.
    pub async fn examine(&self, name: &PluginName, wasm: Vec<u8>) -> Result<Server, Error> {
        let options = HostBuilder::default().plugin(Plugin::new(name, wasm)?.settings(r#"limits.log = "0B""#)?);
        let server = self.load(self.plans_for(&options, &Config::default(), &[]).remove(0)).await;
        // One that fails, or even crashes, may only lack a grant or its config.
        if let Some(problem) = &server.problem
            && (server.runtime.is_none() || server.fault == Some(Fault::Hung))
        {
            return Err(Error::Invalid(format!("{name} cannot be a plugin: {problem}")));
        }
        Ok(server)
    }
}
