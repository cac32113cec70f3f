//! Choosing where a home's keys, journal and records are kept.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toolyard_journal::Journal;
use toolyard_net::Network;
use toolyard_net::postgres::Address;
use toolyard_store::{Document, FolderStore, Store};

use crate::author::Author;
use crate::config::{Config, ConfigFile};
use crate::error::Error;
use crate::home::Home;

/// A home together with its store: its own files, or the cluster that its config names.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
/// # let folder = tempfile::tempdir()?;
/// use toolyard::{Home, Storage};
///
/// let storage = Storage::open(&Home::new(&folder)?)?;
/// let report = storage.journal().verify(None, None).await?;
/// assert!(report.damage.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Storage {
    pub(crate) home: Home,
    pub(crate) store: Arc<dyn Store>,
    /// Who makes changes through this value, if not the user who runs the program.
    author: Option<Author>,
}

impl Storage {
    /// Reads the home's config to see which store it has. Nothing connects to a cluster until it is used.
    pub fn open(home: &Home) -> Result<Self, Error> {
        // A slip elsewhere in the config must not keep a key from being revoked.
        if !ConfigFile::of(home).text()?.contains("cluster") {
            return Ok(Self::in_folder(home));
        }
        Self::for_config(home, &*Config::read(home)?)
    }

    pub(crate) fn for_config(home: &Home, config: &Config) -> Result<Self, Error> {
        let Some(cluster) = &config.cluster else {
            return Ok(Self::in_folder(home));
        };
        let network = config.network.open(Some(home))?;
        let address = cluster
            .database
            .resolve(Some(home))
            .map_err(|problem| Error::UnusableSetting {
                setting: "`cluster.database`".into(),
                source: problem.into(),
            })?;
        Ok(Self::in_database(home, address, network, cluster.trust_keys))
    }

    /// The home's own files, whatever its config says.
    pub(crate) fn in_folder(home: &Home) -> Self {
        Self {
            home: home.clone(),
            store: Arc::new(FolderStore::new(home.path())),
            author: None,
        }
    }

    /// The home as a member of the cluster at `url`, whatever its config says.
    pub(crate) fn in_cluster(home: &Home, url: &str) -> Result<Self, Error> {
        let network = Config::read(home)?.network.open(Some(home))?;
        Ok(Self::in_database(
            home,
            url.parse().map_err(Error::invalid_value)?,
            network,
            Duration::ZERO,
        ))
    }

    #[cfg(feature = "postgres")]
    fn in_database(home: &Home, address: Address, network: Arc<Network>, trust_keys: Duration) -> Self {
        let store = toolyard_store::postgres::PostgresStore::new(address, network, trust_keys);
        Self {
            home: home.clone(),
            store: Arc::new(store),
            author: None,
        }
    }

    #[cfg(not(feature = "postgres"))]
    fn in_database(_: &Home, address: Address, _: Arc<Network>, _: Duration) -> Self {
        match address {}
    }

    /// The home.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Whether the keys and the journal are in a cluster's database.
    pub fn is_in_cluster(&self) -> bool {
        self.store.is_shared()
    }

    /// The journal, to read, check and prune.
    pub fn journal(&self) -> Journal {
        self.journal_for_calls().by(self.author().0)
    }

    /// The journal with no author. Looking the user up can take a network, and a host's start must not wait for that.
    pub(crate) fn journal_for_calls(&self) -> Journal {
        Journal::new(self.store.clone(), FolderStore::new(self.home.path()))
    }

    /// The same storage, whose changes are journaled as this author's.
    pub(crate) fn used_by(&self, author: Author) -> Self {
        Self {
            author: Some(author),
            ..self.clone()
        }
    }

    pub(crate) fn author(&self) -> Author {
        self.author.clone().unwrap_or_else(Author::this_program)
    }

    /// Reads what planning needs, so that the store can give it later without waiting.
    pub(crate) async fn refresh(&self) -> Result<(), Error> {
        self.store.read(Document::Logins).await?;
        self.store.read(Document::Switches).await?;
        Ok(())
    }
}

/// Reads a JSON document whose `version` member must be this one.
pub(crate) fn parse_versioned<T: DeserializeOwned>(text: &str, expected: u32) -> Result<T, serde_json::Error> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let text = text.trim_start_matches('\u{feff}');
    let Versioned { version } = serde_json::from_str(text)?;
    if version != expected {
        return Err(serde::de::Error::custom(format!(
            "it has version {version}, and this release reads {expected}"
        )));
    }
    serde_json::from_str(text)
}
