//! A consistent copy of a home that may be in use, and putting one back.

mod files;
mod restore;

use std::fs;
use std::path::Path;

pub use restore::{Restored, restore};
use serde_json::json;
use toolyard_disk as disk;
use toolyard_disk::{AtPath, real_path};
use toolyard_store::Document;

use crate::backup_marker::BackupMarker;
use crate::config::{Config, DatabaseUrl, SqlConfig};
use crate::error::Error;
use crate::home::{Home, absolute};
use crate::lifecycle::on_own_thread;
use crate::name::PluginName;
use crate::presence::Presence;
use crate::storage::Storage;

/// A database that a backup does not hold.
#[derive(Debug)]
#[non_exhaustive]
pub struct LeftOut {
    /// The plugin that uses it.
    pub plugin: PluginName,
    /// Its path, or its URL without the password.
    pub database: String,
}

/// Copies a home to a new folder, which is then a home itself, and names the databases that are kept elsewhere.
/// It is safe beside a running host.
pub async fn back_up(home: &Home, folder: &Path) -> Result<Vec<LeftOut>, Error> {
    let home = home.clone();
    let folder = folder.to_owned();
    on_own_thread(async move { copy_home(&home, &folder).await }).await
}

async fn copy_home(home: &Home, folder: &Path) -> Result<Vec<LeftOut>, Error> {
    let root = home.path().canonicalize().at(home.path())?;
    let folder = real_path(&absolute(folder)?);
    let storage = Storage::open(home)?;
    if storage.is_in_cluster() {
        return Err(Error::Conflict(
            "a cluster's keys, journal and data are in PostgreSQL; back those up with pg_dump or pg_basebackup".into(),
        ));
    }
    if folder.starts_with(&root) {
        return Err(Error::invalid_value("a backup goes outside the home"));
    }
    if folder.exists() && fs::read_dir(&folder).at(&folder)?.next().is_some() {
        return Err(Error::Conflict(format!(
            "{} is not empty; a backup goes into a new folder",
            folder.display()
        )));
    }
    // A backup of a blank config would have none of the settings that are in force.
    if Config::read(home).is_ok_and(|config| config.is_blank()) && Presence(home).has_host_with_settings() {
        return Err(Error::BlankConfig(home.config_file()));
    }
    // The copy has another name until it is whole.
    let parent = folder.parent().unwrap_or(&folder);
    let staged = disk::create_folder(parent)
        .and_then(|()| tempfile::tempdir_in(parent))
        .at(parent)?;
    let copy = Storage::in_folder(&Home::new(staged.path().join("home"))?);
    let marker = format!("{:#}\n", json!(BackupMarker::now()));
    let no_pruning = storage.journal().hold_off_pruning().await?;
    copy_contents(&storage, &copy).await?;
    drop(no_pruning);
    disk::replace(&copy.home.backup_marker(), marker.as_bytes()).at(&folder)?;
    fs::rename(copy.home.path(), &folder)
        .and_then(|()| disk::sync_folder(parent))
        .at(&folder)?;
    Ok(databases_elsewhere(home, &root))
}

/// The journal is copied last, so it accounts for every write that the databases hold.
async fn copy_contents(original: &Storage, copy: &Storage) -> Result<(), Error> {
    files::copy_folder(original.home.path(), Path::new(""), copy.home.path())?;
    original.journal().copy_into(&copy.journal()).await?;
    // The journal's first entry may have come meanwhile, and with it the key.
    Ok(original.store.copy_document(Document::SigningKey, &*copy.store).await?)
}

fn databases_elsewhere(home: &Home, root: &Path) -> Vec<LeftOut> {
    let elsewhere = |sql: &SqlConfig| match sql {
        SqlConfig::File(path) if real_path(&home.resolve(path)).starts_with(root) => None,
        SqlConfig::File(path) => Some(home.resolve(path).display().to_string()),
        SqlConfig::Postgres(url) => Some(match (url.resolve(Some(home)), url) {
            (Ok(address), _) => address.to_string(),
            (_, DatabaseUrl::Env(variable)) => format!("the PostgreSQL database in ${variable}"),
            _ => "its PostgreSQL database".into(),
        }),
        SqlConfig::None | SqlConfig::Own | SqlConfig::Share(_) => None,
    };
    let plugins = &Config::read(home).unwrap_or_default().plugins;
    plugins
        .iter()
        .filter_map(|(plugin, config)| {
            Some(LeftOut {
                plugin: plugin.clone(),
                database: elsewhere(&config.sql)?,
            })
        })
        .collect()
}
