//! Putting a backup in a home's place, without bringing back what has been revoked since it was made.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;
use toolyard_disk as disk;
use toolyard_disk::{AtPath, real_path};
use toolyard_journal::{Filter, Writer};
use toolyard_store::{Document, RECORDS_FILE, Store};

use super::copy_contents;
use super::files::{copy_database, copy_file};
use crate::audit;
use crate::backup_marker::BackupMarker;
use crate::config::{Config, ConfigFile, keep_revocations};
use crate::error::Error;
use crate::home::Home;
use crate::key_file::{Key, edit_keys, expired_keys, read_keys, remember_expired};
use crate::lifecycle::on_own_thread;
use crate::presence::Presence;
use crate::storage::Storage;
use crate::switches::Switches;

/// What a home is made of. These are replaced even where the backup has none.
const PARTS: [&str; 7] = [
    "toolyard.toml",
    "keys.json",
    "switches.json",
    "secrets",
    "plugins",
    "data",
    "backup.json",
];

/// What restoring did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Restored {
    /// Each later revocation that still holds.
    pub kept: Vec<String>,
    /// Where later revocations could not be seen, and what else the operator should check.
    pub warnings: Vec<String>,
    /// The folder with what the home held before, if it held anything.
    pub replaced: Option<PathBuf>,
}

/// A copy of the backup, which takes on the home's revocations before it takes its place.
struct Restoration {
    current: Storage,
    copy: Storage,
    /// Whether the backup is known to be of another home. This home then says nothing about the backup's keys.
    is_unrelated: bool,
    report: Restored,
}

/// Replaces what a home holds with a backup. No host may be running on it.
pub async fn restore(home: &Home, backup: &Path) -> Result<Restored, Error> {
    let home = home.clone();
    let backup = Home::new(backup)?;
    on_own_thread(async move { put_in_place(&home, &backup).await }).await
}

async fn put_in_place(home: &Home, backup: &Home) -> Result<Restored, Error> {
    let made = check_restorable(home, backup)?;
    let replaced = home.replaced();
    let staged = disk::create_folder(&replaced)
        .and_then(|()| tempfile::tempdir_in(&replaced))
        .at(&replaced)?;
    disk::inherit_owner(staged.path()).at(staged.path())?;
    let current = Storage::in_folder(home);
    let copy = Storage::in_folder(&Home::new(staged.path())?);
    copy_contents(&Storage::in_folder(backup), &copy).await?;

    let is_unrelated = is_unrelated(&current, &copy).await;
    let mut restoration = Restoration {
        current,
        copy,
        is_unrelated,
        report: Restored::default(),
    };
    restoration.narrow_keys().await?;
    restoration.narrow_config()?;
    restoration.keep_switches().await?;
    restoration.keep_sign_ins().await?;
    restoration.keep_journal().await?;
    restoration.swap()?;

    let Restoration {
        current, mut report, ..
    } = restoration;
    if let Err(error) = record(&current, made).await {
        report
            .warnings
            .push(format!("the restore is not in the journal: {error}"));
    }
    Ok(report)
}

async fn record(storage: &Storage, made: Option<String>) -> Result<(), Error> {
    let writer = Writer::start(storage.journal())?;
    writer.append("restored", |entry| {
        entry.value("made", &made).value("by", &*storage.author().0);
    });
    audit::record_as(storage, &writer, &storage.author()).await?;
    Ok(writer.sync().await?)
}

/// Returns when the backup was made, if it says.
fn check_restorable(home: &Home, backup: &Home) -> Result<Option<String>, Error> {
    let marker = BackupMarker::read(backup)?;
    let parts = [
        backup.config_file(),
        backup.document(Document::Keys),
        backup.document(Document::SigningKey),
    ];
    let folder = backup.path().display();
    if marker.is_none() && !parts.iter().any(|part| part.exists()) {
        return Err(Error::NotFound(format!(
            "{folder} is not a backup; `toolyard backup` makes one"
        )));
    }
    if real_path(home.path()).starts_with(real_path(backup.path())) {
        return Err(Error::invalid_value(format!(
            "{folder} is this home, or holds it; give the backup's folder"
        )));
    }
    if Storage::open(home).is_ok_and(|storage| storage.is_in_cluster()) {
        return Err(Error::Conflict(
            "a cluster's keys, journal and data are in PostgreSQL; restore those with its own tools".into(),
        ));
    }
    if home.data().exists() && Presence(home).is_in_use() {
        return Err(Error::Conflict("a host is running on this home; stop it first".into()));
    }
    Ok(marker.map(|marker| marker.made))
}

/// The ids of the sign-ins that have not been ended. An ended sign-in keeps its row, without the hash.
async fn live_sign_ins(store: &dyn Store) -> Result<HashSet<String>, Error> {
    let find = "SELECT id FROM sign_ins WHERE length(secret_hash) > 0";
    let rows = store.read_records().await?.query(find, Vec::new()).await?;
    rows.iter().map(|row| Ok(row.text(0)?.to_owned())).collect()
}

async fn key_hashes(store: &dyn Store) -> HashSet<String> {
    read_keys(store)
        .await
        .unwrap_or_default()
        .into_iter()
        .map(|key| key.hash)
        .collect()
}

async fn is_unrelated(current: &Storage, copy: &Storage) -> bool {
    let own_key = current.store.read(Document::SigningKey).await.ok().flatten();
    let other_key = copy.store.read(Document::SigningKey).await.ok().flatten();
    let has_own_journal = own_key.zip(other_key).is_some_and(|(own, other)| own != other);
    has_own_journal
        && key_hashes(&*current.store)
            .await
            .is_disjoint(&key_hashes(&*copy.store).await)
}

impl Restoration {
    /// The ids of the keys whose removal the home's journal has.
    async fn removed_in_journal(&self) -> HashSet<String> {
        let mut ids = HashSet::new();
        let filter = Filter {
            kind: Some("key_removed".into()),
            ..Filter::default()
        };
        let Ok(mut entries) = self.current.journal().entries(filter).await else {
            return ids;
        };
        // A stream that cannot be read is passed over, and the others go on.
        while let Some(entry) = entries.next().await.transpose() {
            let json = entry
                .ok()
                .and_then(|entry| serde_json::from_str::<Value>(&entry.json).ok())
                .unwrap_or_default();
            ids.extend(json["was"]["id"].as_str().map(str::to_owned));
        }
        ids
    }

    async fn narrow_keys(&mut self) -> Result<(), Error> {
        let has_keys = self.current.home.document(Document::Keys).exists() && !self.is_unrelated;
        let current = read_keys(&*self.current.store).await.ok().filter(|_| has_keys);
        let removed = self.removed_in_journal().await;
        let mut keys = Vec::new();
        for key in read_keys(&*self.copy.store).await? {
            // A key that still exists has the terms that it has now.
            let now = match &current {
                Some(current) => current.iter().find(|other| other.hash == key.hash),
                None => Some(&key).filter(|key| !removed.contains(&key.id)),
            };
            match now {
                Some(now) => keys.push(now.clone()),
                None => self.report.kept.push(format!("the key `{}` stays revoked", key.name)),
            }
        }
        let names = |keys: &[&Key]| {
            keys.iter()
                .map(|key| format!("`{}`", key.name))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let newer: Vec<&Key> = current.iter().flatten().filter(|key| !keys.contains(key)).collect();
        if !newer.is_empty() {
            self.report.warnings.push(format!(
                "these keys are newer than the backup, and no longer work: {}",
                names(&newer)
            ));
        }
        if current.is_none() && !keys.is_empty() {
            self.report.warnings.push(format!(
                "this home's own keys.json is missing, damaged or unrelated, so later revocations cannot all be seen; \
                 these keys work again, and `toolyard key revoke` ends any that should not: {}",
                names(&Vec::from_iter(&keys))
            ));
        }
        if self.copy.home.document(Document::Keys).exists() {
            edit_keys(&*self.copy.store, |stored| Ok(std::mem::replace(stored, keys))).await?;
        }
        remember_expired(
            &*self.copy.store,
            expired_keys(&*self.current.store).await.unwrap_or_default(),
        )
        .await
    }

    fn narrow_config(&mut self) -> Result<(), Error> {
        let older = ConfigFile::of(&self.copy.home).text()?;
        let is_usable = !self.is_unrelated && Config::read(&self.current.home).is_ok_and(|config| !config.is_blank());
        if !is_usable {
            if !older.trim().is_empty() {
                self.report.warnings.push(
                    "this home's own toolyard.toml is missing, damaged or unrelated, so later revocations of grants \
                     cannot be seen; every grant in the backup's is in force again"
                        .into(),
                );
            }
            return Ok(());
        }
        let (text, changed) = keep_revocations(&older, &ConfigFile::of(&self.current.home).text()?)?;
        if !changed.is_empty() {
            let path = self.copy.home.config_file();
            disk::replace(&path, text.as_bytes()).at(&path)?;
        }
        self.report.kept.extend(changed);
        self.warn_of_older_settings()?;

        // A stored secret keeps its newer value, or goes with its binding.
        let config = Config::read(&self.copy.home)?;
        let bound: HashSet<PathBuf> = config
            .plugins
            .iter()
            .flat_map(|(plugin, config)| {
                config
                    .secrets
                    .keys()
                    .map(|name| self.copy.home.secret_file(plugin, name))
            })
            .collect();
        for stored in disk::entries(self.copy.home.secrets()) {
            let path = stored.path();
            let newer = self.current.home.secrets().join(stored.file_name());
            if newer.is_file() {
                copy_file(&newer, &path)?;
            } else if path.is_file() && !bound.contains(&path) {
                fs::remove_file(&path).at(&path)?;
            }
        }
        Ok(())
    }

    /// A plugin's own settings are restored with its data. The host cannot tell which of them restrict callers, so it
    /// warns of every difference.
    fn warn_of_older_settings(&mut self) -> Result<(), Error> {
        let then = Config::read(&self.copy.home)?;
        let now = Config::read(&self.current.home)?;
        for name in now.plugins.keys() {
            if now.written_for(name).get("config") != then.written_for(name).get("config") {
                self.report.warnings.push(format!(
                    "`plugins.{name}.config` has changed since the backup, and is the backup's again; \
                     check that it allows nothing that you have taken away"
                ));
            }
        }
        Ok(())
    }

    async fn keep_switches(&mut self) -> Result<(), Error> {
        let Ok(switches) = Switches::read(&*self.current.store).await else {
            self.report
                .warnings
                .push("this home's switches.json is damaged, so plugins that were switched off since may be on".into());
            return Ok(());
        };
        let before = Switches::read(&*self.copy.store).await?;
        for (name, switch) in switches.servers {
            if switch.disabled && !before.is_off(&name) {
                Switches::set(&*self.copy.store, &name, |switch| switch.disabled = true).await?;
                self.report.kept.push(format!("{name} stays switched off"));
            }
        }
        Ok(())
    }

    /// The backup's sign-ins have refresh tokens that have since been replaced or ended.
    async fn keep_sign_ins(&mut self) -> Result<(), Error> {
        let current = self.current.home.path().join(RECORDS_FILE);
        let older = self.copy.home.path().join(RECORDS_FILE);
        let newer = older.with_extension("newer");
        if !older.exists() {
            return Ok(());
        }
        if !self.is_unrelated && current.exists() && copy_database(&current, &newer).is_ok() {
            let before = live_sign_ins(&*self.copy.store).await?;
            fs::rename(&newer, &older).at(&older)?;
            if !before.is_subset(&live_sign_ins(&*self.copy.store).await?) {
                self.report
                    .kept
                    .push("the OAuth sign-ins that have ended since stay ended".into());
            }
            return Ok(());
        }
        disk::unless_missing(fs::remove_file(&newer)).at(&newer)?;
        let mut records = self.copy.store.edit_records("sign_ins").await?;
        let ended = records.query("DELETE FROM sign_ins RETURNING id", Vec::new()).await?;
        let to_servers = "DELETE FROM server_sign_ins RETURNING server";
        let to_servers = records.query(to_servers, Vec::new()).await?;
        let recorded = records
            .query("SELECT caller FROM recording_totals LIMIT 1", Vec::new())
            .await?;
        records.commit().await?;
        if !recorded.is_empty() {
            let warning = "it cannot be seen which recorded arguments have been erased since, so erase those again";
            self.report.warnings.push(warning.into());
        }
        if !to_servers.is_empty() {
            let warning =
                "it cannot be seen which sign-ins to remote servers have ended since, so each must be made again";
            self.report.warnings.push(warning.into());
        }
        if !ended.is_empty() {
            self.report
                .warnings
                .push("it cannot be seen which OAuth sign-ins have ended since, so clients must sign in again".into());
        }
        Ok(())
    }

    /// The calls since the backup did happen, so the longer journal stays if it can be believed.
    async fn keep_journal(&mut self) -> Result<(), Error> {
        let current = self.current.journal();
        let older = self.copy.journal();
        let Ok(Some(identity)) = current.identity().await else {
            return Ok(());
        };
        let is_the_same = older.identity().await?.is_none_or(|other| other == identity);
        let is_whole = current.check_key().await.is_ok()
            && current
                .verify(None, None)
                .await
                .is_ok_and(|report| report.damage.is_empty());
        if !(is_the_same && is_whole) {
            self.report
                .warnings
                .push("this home's journal is damaged or unrelated, so the backup's takes its place".into());
            return Ok(());
        }
        let folder = self.copy.home.data().join("journal");
        disk::unless_missing(fs::remove_dir_all(&folder)).at(&folder)?;
        current.copy_into(&older).await?;
        for document in [Document::SigningKey, Document::Recorded] {
            if let Some(text) = self.current.store.read(document).await? {
                self.copy.store.edit(document).await?.save(text).await?;
            }
        }
        Ok(())
    }

    fn swap(&mut self) -> Result<(), Error> {
        let aside = self
            .current
            .home
            .replaced()
            .join(Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string());
        let copied = fs::read_dir(self.copy.home.path())
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .at(self.copy.home.path())?;
        let names: BTreeSet<_> = copied
            .iter()
            .map(fs::DirEntry::file_name)
            .chain(PARTS.map(Into::into))
            .collect();
        for name in names {
            let place = self.current.home.path().join(&name);
            let restored = self.copy.home.path().join(&name);
            if place.symlink_metadata().is_ok() {
                disk::create_folder(&aside)
                    .and_then(|()| fs::rename(&place, aside.join(&name)))
                    .at(&place)?;
                self.report.replaced = Some(aside.clone());
            }
            disk::unless_missing(fs::rename(&restored, &place)).at(&place)?;
        }
        Ok(disk::sync_folder(self.current.home.path()).at(self.current.home.path())?)
    }
}
