//! What many hosts share through one PostgreSQL database.

mod copy;
mod follow;
mod init;
mod news;
mod session;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
pub use copy::Copied;
pub(crate) use news::News;
use serde::{Deserialize, Serialize};
pub(crate) use session::Session;
use toolyard_sandbox::Network;
use toolyard_sandbox::postgres::Address;

use crate::config::ClusterConfig;
use crate::document::Document;
use crate::switches::Switches;
use crate::{Error, Home};

/// Each is run once, in order. `format` holds how many have been.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE documents (name text PRIMARY KEY, body text NOT NULL, version uuid NOT NULL DEFAULT gen_random_uuid());
    CREATE TABLE spent (name text PRIMARY KEY, expires bigint NOT NULL);
    CREATE INDEX spent_by_expiry ON spent (expires);
    CREATE TABLE journal_files (name text PRIMARY KEY);
    CREATE TABLE journal_chunks (
        file text NOT NULL REFERENCES journal_files ON DELETE CASCADE, start bigint NOT NULL, written timestamptz NOT NULL,
        bytes bytea NOT NULL, PRIMARY KEY (file, start));
    CREATE TABLE figures (
        span bigint NOT NULL, start bigint NOT NULL, server text NOT NULL, tool text NOT NULL, band bigint NOT NULL,
        calls bigint NOT NULL, errors bigint NOT NULL, micros bigint NOT NULL, PRIMARY KEY (span, start, server, tool, band));
    CREATE TABLE sign_ins (
        id text PRIMARY KEY, key text NOT NULL, client text NOT NULL, secret_hash bytea NOT NULL, expires bigint NOT NULL,
        challenge text, redirect_uri text);
    CREATE INDEX sign_ins_by_key ON sign_ins (key, expires);
"];

pub(crate) struct Cluster {
    pub address: Address,
    /// How long keys are admitted without word from the database.
    pub trust_keys: Duration,
    network: Arc<Network>,
    /// The role to act as, when an administrator connects.
    role: Option<String>,
    pool: session::Pool,
    outbox: news::Outbox,
    /// What loading plugins needs, as last read. None until the database has answered once.
    pub known: ArcSwapOption<Known>,
}

pub(crate) struct Known {
    pub switches: Switches,
    logins: Logins,
}

/// What `db init` has made.
#[derive(Default, Deserialize, Serialize)]
struct Logins {
    /// The password that the cluster's own role was given at first.
    password: String,
    plugins_database: String,
    plugins: BTreeMap<String, Login>,
}

#[derive(Deserialize, Serialize)]
struct Login {
    role: String,
    password: String,
}

impl Cluster {
    pub fn new(address: Address, network: Arc<Network>, trust_keys: Duration) -> Self {
        let (pool, outbox, known) = Default::default();
        Self { address, trust_keys, network, role: None, pool, outbox, known }
    }

    pub fn open(config: &ClusterConfig, home: &Home, network: Arc<Network>) -> Result<Arc<Self>, Error> {
        let address = config
            .database
            .resolve(Some(home))
            .map_err(|problem| Error::Invalid(format!("`cluster.database`: {problem}")))?;
        Ok(Arc::new(Self::new(address, network, config.trust_keys)))
    }

    /// The schema that `sql = true` means for this plugin.
    pub fn database_of(&self, plugin: &str) -> Result<Address, String> {
        let known = self.known.load();
        let logins = &known.as_ref().ok_or("the cluster's database has not answered yet")?.logins;
        let login = logins
            .plugins
            .get(plugin)
            .ok_or_else(|| format!("{plugin} has no schema in the cluster; run `toolyard db init` again"))?;
        Ok(self.address.in_database(&logins.plugins_database).as_role(&login.role, &login.password))
    }

    /// Records a use of something that is good once, and says whether it was the first. This blocks.
    pub fn spend(self: &Arc<Self>, name: &str, expires: i64) -> Result<bool, Error> {
        // Kept a day longer, so that no host's slow clock lets it be used again.
        let spend = "WITH expired AS (DELETE FROM spent WHERE expires < extract(epoch FROM now())::bigint - 86400)
                     INSERT INTO spent VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING name";
        Ok(!self.session()?.query(spend, &[&name, &expires])?.is_empty())
    }
}

fn parse_logins(text: Option<&str>) -> Result<Logins, Error> {
    let logins = text.map(serde_json::from_str).transpose();
    Ok(logins.map_err(|_| Error::Cluster("its list of plugins' roles is damaged".into()))?.unwrap_or_default())
}

impl Home {
    /// Reads what loading plugins needs from the cluster, if there is one. This blocks.
    pub(crate) fn learn_from_cluster(&self) -> Result<(), Error> {
        if let Some(cluster) = self.cluster()? {
            let known =
                Known { switches: self.switches()?, logins: parse_logins(self.read(Document::Logins)?.as_deref())? };
            cluster.known.store(Some(Arc::new(known)));
        }
        Ok(())
    }

    /// This home as a member of the cluster at `url`, whatever its config says.
    pub fn in_cluster(&self, url: &str) -> Result<Self, Error> {
        let network = crate::config::Config::read(self)?.network.open(Some(self))?;
        Ok(self.with_cluster(Some(Arc::new(Cluster::new(
            url.parse().map_err(Error::Invalid)?,
            network,
            Duration::ZERO,
        )))))
    }

    /// Whether keys and the journal are kept in a cluster's database.
    pub fn is_in_cluster(&self) -> bool {
        self.cluster().is_ok_and(|cluster| cluster.is_some())
    }

    fn required_cluster(&self) -> Result<&Arc<Cluster>, Error> {
        self.cluster()?.ok_or_else(|| {
            Error::Invalid("this home has no `[cluster]`; give the URL that `toolyard db init` printed".into())
        })
    }

    /// The URL, with its password, of a plugin's own schema in the cluster. This blocks.
    pub fn plugin_database_url(&self, plugin: &str) -> Result<String, Error> {
        self.learn_from_cluster()?;
        self.required_cluster()?.database_of(plugin).map(|address| address.reveal()).map_err(Error::Invalid)
    }
}
