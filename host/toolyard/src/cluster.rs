//! Setting up a cluster of hosts on one PostgreSQL database, and moving a home into it.

#[cfg(feature = "sqlite")]
mod copy;

use std::sync::Arc;

#[cfg(feature = "sqlite")]
pub use copy::Copied;
use toolyard_store::PluginDatabase;
#[cfg(feature = "sqlite")]
pub use toolyard_store::postgres::ImportError;
pub use toolyard_store::postgres::SetupError;

use crate::catalog::Inspector;
use crate::config::SqlConfig;
use crate::error::Error;
use crate::home::Home;
use crate::name::PluginName;
use crate::settings::Settings;
use crate::storage::Storage;

/// Looks after the cluster of a home. [`HostBuilder::cluster_admin`](crate::HostBuilder::cluster_admin) makes one.
#[derive(Clone)]
pub struct ClusterAdmin {
    settings: Arc<Settings>,
    home: Home,
}

impl std::fmt::Debug for ClusterAdmin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("ClusterAdmin")
            .field("home", &self.home)
            .finish_non_exhaustive()
    }
}

impl ClusterAdmin {
    pub(crate) fn new(settings: Settings) -> Result<Self, Error> {
        Ok(Self {
            home: settings.home.clone().ok_or(Error::NoHome)?,
            settings: Arc::new(settings),
        })
    }

    /// Sets up a cluster called `name` on the server that `admin_url` can make roles and databases on,
    /// and returns the URL for `[cluster]`. Each plugin with `sql = true` gets a schema, and so does each of
    /// `plugins`. Running it again adds what is missing.
    pub async fn init(&self, admin_url: &str, name: &str, plugins: &[PluginName]) -> Result<String, Error> {
        let inspector = Inspector::new(self.settings.clone(), Some(Storage::in_folder(&self.home)))?;
        let plans = inspector.plans();
        let with_own_database = plans
            .iter()
            .filter(|plan| plan.terms.config.sql == SqlConfig::Own)
            .map(|plan| &plan.name);
        let plugins: Vec<&str> = with_own_database.chain(plugins).map(|plugin| &**plugin).collect();
        let admin = admin_url.parse().map_err(Error::invalid_value)?;
        Ok(
            toolyard_store::postgres::set_up(&admin, &inspector.network, name, &plugins)
                .await?
                .reveal(),
        )
    }

    /// The cluster at `url`, or else the one that the config names.
    fn cluster(&self, url: Option<&str>) -> Result<Storage, Error> {
        let storage = match url {
            Some(url) => Storage::in_cluster(&self.home, url)?,
            None => self.settings.required_storage()?,
        };
        if storage.is_in_cluster() {
            Ok(storage)
        } else {
            Err(Error::NoCluster)
        }
    }

    /// The URL, with its password, of a plugin's own schema in the cluster at `url`, or else in the config's.
    pub async fn plugin_database_url(&self, url: Option<&str>, plugin: &str) -> Result<String, Error> {
        let cluster = self.cluster(url)?;
        cluster.refresh().await?;
        match cluster.store.plugin_database(plugin)? {
            PluginDatabase::Postgres(address) => Ok(address.reveal()),
            PluginDatabase::File(_) => Err(Error::NoCluster),
        }
    }
}
