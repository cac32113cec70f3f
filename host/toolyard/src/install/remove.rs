//! Taking a plugin out of a home.

use std::path::PathBuf;

use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_store::blocking;

use super::Installer;
use crate::audit;
use crate::config::{Config, ConfigFile, SqlConfig};
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::name::PluginName;
use crate::servers::Definitions;
use crate::switches::{Switch, Switches};

impl Installer {
    /// Takes away a plugin's code and its place in the config, grants included. With `purge`, its own
    /// database, its private homes and its stored secrets go too. Returns the files that stay.
    pub async fn remove(&self, name: &PluginName, purge: bool) -> Result<Vec<PathBuf>, Error> {
        if self.is_bundled(name) {
            return Err(Error::Conflict(format!(
                "`{name}` is a bundled plugin's name; disable it instead, which sets `enabled = false`"
            )));
        }
        let _lock = self.lock_installs().await?;
        let plans = self.inspector()?.plans();
        if let Some(sharer) = plans
            .iter()
            .find(|plan| plan.terms.config.sql == SqlConfig::Share(name.clone()))
        {
            return Err(Error::Conflict(format!(
                "{} shares the database of {name}; change its `sql` first",
                sharer.name
            )));
        }
        // A sign-in is a grant, and another plugin with this name must not come by it. A cluster's hosts may still use it.
        #[cfg(feature = "oauth")]
        if !self.storage.is_in_cluster()
            && plans
                .iter()
                .any(|plan| plan.name == *name && plan.terms.config.oauth.is_some())
        {
            self.logout_all(name).await?;
        }
        let home = &self.storage.home;
        let mut data = files_of(name, home.data(), |rest| [".db", ".db-wal", ".db-shm"].contains(&rest));
        data.extend(files_of(name, home.secrets(), |rest| rest.starts_with('.')));
        data.extend(Some(home.server(name).join("homes")).filter(|homes| homes.exists()));

        let plugin = name.clone();
        let has_data_to_purge = purge && !data.is_empty();
        ConfigEditor::with_storage(&self.storage)
            .apply(move |config| remove_code(config, &plugin, has_data_to_purge))
            .await?;
        // In a cluster, other hosts may still serve the plugin, so its switch stays.
        let store = &*self.storage.store;
        if !store.is_shared() && Switches::read(store).await?.servers.contains_key(&**name) {
            let reset = Switches::set(store, name, |switch| *switch = Switch::default());
            audit::attributed(&self.storage, reset).await?;
        }
        audit::record_event(&self.storage, "uninstalled", name, |entry| {
            _ = entry.value("purged", &purge)
        })
        .await;
        if !purge {
            return Ok(data);
        }
        let server = home.server(name);
        blocking(move || {
            disk::remove_tree(&server).at(&server)?;
            for file in &data {
                disk::unless_missing(std::fs::remove_file(file)).at(file)?;
            }
            Ok(Vec::new())
        })
        .await
    }
}

/// The files in `folder` whose names are the plugin's and then something that `is_rest` accepts.
fn files_of(plugin: &str, folder: PathBuf, is_rest: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let is_its = |file: &std::fs::DirEntry| {
        file.file_name()
            .to_str()
            .and_then(|name| name.strip_prefix(plugin))
            .is_some_and(&is_rest)
    };
    disk::entries(folder).filter(is_its).map(|file| file.path()).collect()
}

/// Removes the plugin's files and its settings. This blocks.
fn remove_code(config: &ConfigFile, name: &PluginName, has_data_to_purge: bool) -> Result<(), Error> {
    let dropped = files_of(name, config.home.plugins(), |rest| rest.eq_ignore_ascii_case(".wasm"));
    let installed = config.home.installed(name);
    let is_configured = Config::read(&config.home)?.plugins.contains_key(name);
    if !is_configured && dropped.is_empty() && !installed.exists() && !has_data_to_purge {
        return Err(Error::NotFound(format!("there is no plugin named `{name}`")));
    }
    // The code goes first, or for a moment it would be served without its filters.
    for file in &dropped {
        std::fs::remove_file(file).at(file)?;
    }
    if is_configured {
        config.unconfigure(name)?;
    }
    disk::unless_missing(std::fs::remove_dir_all(&installed)).at(&installed)?;
    let server = config.home.server(name);
    let packages = server.join("packages");
    disk::remove_tree(&packages).at(&packages)?;
    Definitions::forget(&server)
}
