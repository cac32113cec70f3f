//! Changing a home's grants and secrets, on the record.

use toolyard_store::blocking;

use crate::audit;
use crate::config::{Config, ConfigFile, Grant, SecretBinding};
use crate::error::Error;
use crate::home::Home;
use crate::name::PluginName;
use crate::storage::Storage;

/// Changes a home's `toolyard.toml` and keeps its comments. Running hosts follow each change, and the journal records it.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
/// # let folder = tempfile::tempdir()?;
/// use toolyard::{ConfigEditor, Grant, Home};
///
/// let home = Home::new(&folder)?;
/// ConfigEditor::of(&home).grant("weather".parse()?, Grant::Net("api.example.com".parse()?)).await?;
/// assert!(std::fs::read_to_string(home.config_file())?.contains("api.example.com"));
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ConfigEditor {
    home: Home,
    /// If this is `None`, the storage is opened for each change, so that an unusable `[cluster]` stops no revocation.
    storage: Option<Storage>,
}

impl ConfigEditor {
    /// An editor for this home's config.
    pub fn of(home: &Home) -> Self {
        Self {
            home: home.clone(),
            storage: None,
        }
    }

    pub(crate) fn with_storage(storage: &Storage) -> Self {
        Self {
            home: storage.home.clone(),
            storage: Some(storage.clone()),
        }
    }

    /// Adds a grant.
    pub async fn grant(&self, plugin: PluginName, grant: Grant) -> Result<(), Error> {
        self.apply(move |file| file.grant(&plugin, &grant)).await
    }

    /// Takes a grant away.
    pub async fn revoke(&self, plugin: PluginName, grant: Grant) -> Result<(), Error> {
        self.apply(move |file| file.revoke(&plugin, &grant)).await
    }

    /// Stores a secret's value, and binds it in the config.
    pub async fn set_secret(
        &self,
        plugin: PluginName,
        name: String,
        value: String,
        binding: SecretBinding,
    ) -> Result<(), Error> {
        self.apply(move |file| file.set_secret(&plugin, &name, &value, &binding))
            .await
    }

    /// Deletes a secret's binding and its stored value.
    pub async fn remove_secret(&self, plugin: PluginName, name: String) -> Result<(), Error> {
        self.apply(move |file| file.remove_secret(&plugin, &name)).await
    }

    /// Whether the config has a `record` for the whole host. This blocks.
    pub fn says_what_to_record(&self) -> Result<bool, Error> {
        Ok(Config::read(&self.home)?.written.contains_key("record"))
    }

    /// The config's `public_url`, without `/mcp`. This blocks.
    pub fn public_url(&self) -> Result<Option<String>, Error> {
        Ok(Config::read(&self.home)?.http.site().map(Into::into))
    }

    /// Has the arguments of every call recorded, unless the config says already what is.
    pub async fn record_arguments(&self) -> Result<(), Error> {
        self.apply(ConfigFile::record_arguments).await
    }

    /// Makes a change, and then journals it.
    pub(crate) async fn apply(
        &self,
        change: impl FnOnce(&ConfigFile) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        let Self { home, storage } = self.clone();
        let file = ConfigFile::of(&home);
        let change = async { blocking(move || change(&file)).await };
        match blocking(move || storage.map_or_else(|| Storage::open(&home), Ok)).await {
            Ok(storage) => audit::attributed(&storage, change).await,
            Err(error) => change.await.inspect(|()| audit::warn_unrecorded(&error)),
        }
    }
}
