//! Putting a backup in a home's place, without bringing back what has been revoked since it was made.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use crate::backup::{copy_database, copy_file};
use crate::config::{Config, keep_revocations};
use crate::document::Document;
use crate::error::AtPath;
use crate::home::real_path;
use crate::journal::{Filter, Writer};
use crate::{Error, Home, Key, disk, records};

/// What a home is made of. These are replaced even where the backup has none.
const PARTS: [&str; 7] = ["toolyard.toml", "keys.json", "switches.json", "secrets", "plugins", "data", "backup.json"];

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
    home: Home,
    copy: Home,
    /// The home is known to be some other one than the backup was made of, so it says nothing of the backup's keys.
    is_unrelated: bool,
    report: Restored,
}

impl Home {
    /// Replaces what this home holds with a backup. No host may be running on it. This blocks.
    pub fn restore(&self, backup: &Path) -> Result<Restored, Error> {
        let (home, backup) = (self.with_cluster(None), Home::new(backup)?.with_cluster(None));
        let made = self.check_restorable(&backup)?;
        let replaced = home.replaced();
        let staged = disk::create_folder(&replaced).and_then(|()| tempfile::tempdir_in(&replaced)).at(&replaced)?;
        toolyard_sandbox::inherit_owner(staged.path()).at(staged.path())?;
        let copy = Home::new(staged.path())?.with_cluster(None);
        backup.copy_into(&copy)?;

        let mut restoration =
            Restoration { is_unrelated: is_unrelated(&home, &copy), home, copy, report: Restored::default() };
        restoration.narrow_keys()?;
        restoration.narrow_config()?;
        restoration.keep_switches()?;
        restoration.keep_sign_ins()?;
        restoration.keep_journal()?;
        restoration.swap()?;

        let Restoration { home, mut report, .. } = restoration;
        let recorded = Writer::start(home.journal()).and_then(|writer| {
            writer.append("restored", |entry| _ = entry.value("made", &made));
            crate::journal::record(&home, &writer, None).and_then(|()| writer.sync_blocking())
        });
        report.warnings.extend(recorded.err().map(|error| format!("the restore is not in the journal: {error}")));
        Ok(report)
    }

    /// Returns when the backup was made, if it says.
    fn check_restorable(&self, backup: &Self) -> Result<Option<String>, Error> {
        let refuse = |why: String| Err(Error::Invalid(why));
        let marker = backup.backup_marker()?;
        let parts = [backup.config_file(), Document::Keys.file(backup), Document::SigningKey.file(backup)];
        if marker.is_none() && !parts.iter().any(|part| part.exists()) {
            refuse(format!("{} is not a backup; `toolyard backup` makes one", backup.path().display()))
        } else if real_path(self.path()).starts_with(real_path(backup.path())) {
            refuse(format!("{} is this home, or holds it; give the backup's folder", backup.path().display()))
        } else if self.is_in_cluster() {
            refuse("a cluster's keys, journal and data are in PostgreSQL; restore those with its own tools".into())
        } else if self.data().exists() && self.is_in_use() {
            refuse("a host is running on this home; stop it first".into())
        } else {
            Ok(marker.map(|marker| marker.made))
        }
    }
}

fn signing_key(home: &Home) -> Option<String> {
    home.read(Document::SigningKey).ok().flatten()
}

/// One that has been ended keeps its row, without the hash.
fn live_sign_ins(home: &Home) -> Result<HashSet<String>, Error> {
    let mut ids = HashSet::new();
    home.read_records(|records| {
        records.for_each("SELECT id FROM sign_ins WHERE length(secret_hash) > 0", &[], |row| {
            Ok(_ = ids.insert(row.get(0)?))
        })
    })?;
    Ok(ids)
}

fn is_unrelated(home: &Home, copy: &Home) -> bool {
    let hashes = |home: &Home| home.keys().unwrap_or_default().into_iter().map(|key| key.hash).collect::<HashSet<_>>();
    let has_own_journal = signing_key(home).zip(signing_key(copy)).is_some_and(|(own, other)| own != other);
    has_own_journal && hashes(home).is_disjoint(&hashes(copy))
}

impl Restoration {
    /// The ids of the keys whose removal the home's journal has.
    fn removed_in_journal(&self) -> HashSet<String> {
        let entries = self.home.journal().entries(Filter { kind: Some("key_removed".into()), ..Filter::default() });
        let removals = entries.into_iter().flatten().flatten();
        removals
            .filter_map(|entry| Some(serde_json::from_str::<Value>(&entry.json).ok()?["was"]["id"].as_str()?.into()))
            .collect()
    }

    fn narrow_keys(&mut self) -> Result<(), Error> {
        let has_keys = Document::Keys.file(&self.home).exists() && !self.is_unrelated;
        let (current, removed) = (self.home.keys().ok().filter(|_| has_keys), self.removed_in_journal());
        let mut keys = Vec::new();
        for key in self.copy.keys()? {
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
        let names = |keys: &[&Key]| keys.iter().map(|key| format!("`{}`", key.name)).collect::<Vec<_>>().join(", ");
        let newer: Vec<&Key> = current.iter().flatten().filter(|key| !keys.contains(key)).collect();
        if !newer.is_empty() {
            self.report
                .warnings
                .push(format!("these keys are newer than the backup, and no longer work: {}", names(&newer)));
        }
        if current.is_none() && !keys.is_empty() {
            self.report.warnings.push(format!(
                "this home's own keys.json is missing, damaged or unrelated, so later revocations cannot all be seen; \
                 these keys work again, and `toolyard key revoke` ends any that should not: {}",
                names(&Vec::from_iter(&keys))
            ));
        }
        if Document::Keys.file(&self.copy).exists() {
            self.copy.edit_keys(|stored| Ok(std::mem::replace(stored, keys)))?;
        }
        self.copy.remember_expired(self.home.expired_keys().unwrap_or_default())
    }

    fn narrow_config(&mut self) -> Result<(), Error> {
        let older = self.copy.config_file_text()?;
        let is_usable = !self.is_unrelated && Config::read(&self.home).is_ok_and(|config| !config.is_blank());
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
        let (text, changed) = keep_revocations(&older, &self.home.config_file_text()?)?;
        if !changed.is_empty() {
            self.copy.save(&self.copy.config_file(), &text)?;
        }
        self.report.kept.extend(changed);
        self.warn_of_older_settings()?;

        // A stored secret keeps its newer value, or goes with its binding.
        let config = Config::read(&self.copy)?;
        let bound: HashSet<PathBuf> = config
            .plugins
            .iter()
            .flat_map(|(plugin, config)| config.secrets.keys().map(|name| self.copy.secret_file(plugin, name)))
            .collect();
        for stored in disk::entries(self.copy.secrets()) {
            let (path, newer) = (stored.path(), self.home.secrets().join(stored.file_name()));
            if newer.is_file() {
                copy_file(&newer, &path)?;
            } else if path.is_file() && !bound.contains(&path) {
                fs::remove_file(&path).at(&path)?;
            }
        }
        Ok(())
    }

    /// The host cannot tell which of a plugin's own settings hold callers back, and they go with its data.
    fn warn_of_older_settings(&mut self) -> Result<(), Error> {
        let (then, now) = (Config::read(&self.copy)?, Config::read(&self.home)?);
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

    fn keep_switches(&mut self) -> Result<(), Error> {
        let Ok(switches) = self.home.switches() else {
            self.report
                .warnings
                .push("this home's switches.json is damaged, so plugins that were switched off since may be on".into());
            return Ok(());
        };
        let before = self.copy.switches()?.servers;
        for (name, switch) in switches.servers {
            if switch.disabled && !before.get(&name).is_some_and(|before| before.disabled) {
                self.copy.set_switch(&name, |switch| switch.disabled = true)?;
                self.report.kept.push(format!("{name} stays switched off"));
            }
        }
        Ok(())
    }

    /// The backup's sign-ins have refresh tokens that have since been replaced or ended.
    fn keep_sign_ins(&mut self) -> Result<(), Error> {
        let (current, older) = (self.home.path().join(records::FILE), self.copy.path().join(records::FILE));
        let newer = older.with_extension("newer");
        if !older.exists() {
            return Ok(());
        }
        if !self.is_unrelated && current.exists() && copy_database(&current, &newer).is_ok() {
            let before = live_sign_ins(&self.copy)?;
            fs::rename(&newer, &older).at(&older)?;
            if !before.is_subset(&live_sign_ins(&self.copy)?) {
                self.report.kept.push("the OAuth sign-ins that have ended since stay ended".into());
            }
            return Ok(());
        }
        disk::unless_missing(fs::remove_file(&newer)).at(&newer)?;
        let mut count = 0;
        self.copy.edit_records("sign_ins", |records| {
            records.for_each("DELETE FROM sign_ins RETURNING id", &[], |_| {
                count += 1;
                Ok(())
            })
        })?;
        if count > 0 {
            self.report
                .warnings
                .push("it cannot be seen which OAuth sign-ins have ended since, so clients must sign in again".into());
        }
        Ok(())
    }

    /// The calls since the backup did happen, so the longer journal stays if it can be believed.
    fn keep_journal(&mut self) -> Result<(), Error> {
        let (current, older) = (self.home.journal(), self.copy.journal());
        let Ok(Some(identity)) = current.identity() else { return Ok(()) };
        let is_the_same = older.identity()?.is_none_or(|other| other == identity);
        let is_whole =
            current.check_key().is_ok() && current.verify(None, None).is_ok_and(|report| report.damage.is_empty());
        if !(is_the_same && is_whole) {
            self.report
                .warnings
                .push("this home's journal is damaged or unrelated, so the backup's takes its place".into());
            return Ok(());
        }
        let folder = self.copy.data().join("journal");
        disk::unless_missing(fs::remove_dir_all(&folder)).at(&folder)?;
        current.copy_into(&older)?;
        for document in [Document::SigningKey, Document::Recorded] {
            let text = self.home.read(document)?;
            self.copy.edit(document, |_| Ok((text, ())))?;
        }
        Ok(())
    }

    fn swap(&mut self) -> Result<(), Error> {
        let aside = self.home.replaced().join(Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string());
        let copied =
            fs::read_dir(self.copy.path()).and_then(Iterator::collect::<Result<Vec<_>, _>>).at(self.copy.path())?;
        let names: BTreeSet<_> = copied.iter().map(fs::DirEntry::file_name).chain(PARTS.map(Into::into)).collect();
        for name in names {
            let (place, restored) = (self.home.path().join(&name), self.copy.path().join(&name));
            if place.symlink_metadata().is_ok() {
                disk::create_folder(&aside).and_then(|()| fs::rename(&place, aside.join(&name))).at(&place)?;
                self.report.replaced = Some(aside.clone());
            }
            disk::unless_missing(fs::rename(&restored, &place)).at(&place)?;
        }
        disk::sync_folder(self.home.path()).at(self.home.path())
    }
}
