//! Journals changes to keys, grants, config and plugins, however they were made.
//!
//! The home keeps what was last recorded. Whichever process next sees something else records the
//! difference, so an edit by hand is found too, and several hosts record it once between them.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use toolyard_journal::{StateRecorder, Writer};
use toolyard_store::{Document, Store, blocking};

use crate::config::{Config, GRANT_KEYS, hide_password};
use crate::error::Error;
use crate::home::Home;
use crate::key_file::{Key, read_keys};
use crate::lifecycle::uninterrupted;
use crate::storage::Storage;
use crate::switches::Switches;

const VERSION: u32 = 1;
const SECTIONS: [&str; 5] = ["key", "switch", "grants", "config", "plugin"];
/// In a cluster, the first two sections belong to the cluster, and the others to each home.
const CLUSTER_AND_OWN_SECTIONS: (&[&str], &[&str]) = SECTIONS.split_at(2);

type Section = BTreeMap<String, Value>;

#[derive(Default, Deserialize, Serialize)]
struct Recorded {
    version: u32,
    /// Keeps the hashes of private settings from being guessed.
    salt: String,
    /// The identity of the journal that has these sections, so that a new journal is given them again.
    journal: Option<String>,
    sections: BTreeMap<String, Section>,
}

/// What a running host knows beyond the home's files.
pub(crate) struct Served {
    /// Whether the host runs on a config file that was not blank.
    pub has_settings: bool,
    /// Every plugin of the home, with the digest of its code if this host has loaded that.
    pub plugins: BTreeMap<String, Option<String>>,
}

/// Journals whatever has changed in the keys and the config, in a stream of its own.
pub(crate) async fn record_now(storage: &Storage) {
    let storage = storage.clone();
    // If this were cut off between the journal and the note of it, the changes would be journaled twice.
    let recording = async move {
        let writer = Writer::start(storage.journal())?;
        let recorded = record(&storage, &writer, None).await;
        writer.close().await;
        recorded
    };
    if let Err(error) = uninterrupted(recording).await {
        warn_unrecorded(&error);
    }
}

/// Journals a sign-in to a remote server, or its end, in a stream of its own. `user` is `None` for everyone's.
pub(crate) async fn record_sign_in(storage: &Storage, kind: &str, plugin: &str, user: Option<&str>) {
    let record = async {
        let writer = Writer::start(storage.journal())?;
        writer.append(kind, |entry| {
            entry.value("name", plugin).value("user", &user);
        });
        let written = writer.sync().await;
        writer.close().await;
        written
    };
    if let Err(error) = record.await {
        tracing::warn!("this is not in the journal: {error}");
    }
}

/// Warns of a change that was made but not journaled. The next process that can will record it.
pub(crate) fn warn_unrecorded(error: &Error) {
    tracing::warn!("the change is not in the journal yet: {error}");
}

/// Each store that keeps a part of what was last recorded, with its sections.
fn stores_with_sections(storage: &Storage) -> Vec<(Arc<dyn Store>, &'static [&'static str])> {
    if !storage.is_in_cluster() {
        return vec![(storage.store.clone(), &SECTIONS)];
    }
    let (of_the_cluster, own) = CLUSTER_AND_OWN_SECTIONS;
    vec![
        (storage.store.clone(), of_the_cluster),
        (Storage::in_folder(&storage.home).store, own),
    ]
}

fn parse(text: Option<&str>) -> Option<Recorded> {
    serde_json::from_str(text?).ok()
}

/// Journals whatever has changed. For a running host, that includes the plugins' code.
pub(crate) async fn record(storage: &Storage, writer: &Writer, served: Option<&Served>) -> Result<(), Error> {
    // Each try that failed would leave the same entries in the queue once more.
    if writer.is_failing() {
        writer.sync().await?;
    }
    for (store, sections) in stores_with_sections(storage) {
        let edit = store.edit(Document::Recorded).await?;
        if let Some(recorded) = record_sections(storage, writer, served, sections, parse(edit.text())).await? {
            edit.save(json!(recorded).to_string()).await?;
        }
    }
    Ok(())
}

/// Returns what to keep as recorded, if that has changed.
async fn record_sections(
    storage: &Storage,
    writer: &Writer,
    served: Option<&Served>,
    sections: &[&str],
    mut stored: Option<Recorded>,
) -> Result<Option<Recorded>, Error> {
    let journal = storage.journal().identity().await?;
    let in_another_journal = stored.take_if(|stored| stored.journal != journal);
    let mut before = stored.unwrap_or_else(|| Recorded {
        version: VERSION,
        salt: hex::encode(rand::random::<[u8; 16]>()),
        ..Recorded::default()
    });
    let mut now = before.read_afresh(storage, served, sections).await;
    // A journal that starts anew gets all that is in force, and also what has gone since the last one.
    for (section, mut items) in in_another_journal.unwrap_or_default().sections {
        if let Some(now) = now.sections.get(&section) {
            items.retain(|name, _| !now.contains_key(name));
            before.sections.insert(section, items);
        }
    }
    if append_differences(writer, &before, &now) == 0 {
        return Ok(None);
    }
    writer.sync().await?;
    now.journal = storage.journal().identity().await?;
    // A file that cannot be read has not taken effect, so its section stays as it was.
    for (section, items) in before.sections {
        if sections.contains(&&*section) {
            now.sections.entry(section).or_insert(items);
        }
    }
    Ok(Some(now))
}

impl Recorded {
    /// What is in force now, with only those sections whose files can be read.
    async fn read_afresh(&self, storage: &Storage, served: Option<&Served>, sections: &[&str]) -> Self {
        let mut now = Self {
            version: self.version,
            salt: self.salt.clone(),
            ..Self::default()
        };
        if sections.contains(&"key")
            && let Ok(keys) = read_keys(&*storage.store).await
        {
            let described = keys
                .iter()
                .map(|key| (key.id.clone(), describe_key(key, &self.salt)))
                .collect();
            now.sections.insert("key".into(), described);
        }
        if sections.contains(&"switch")
            && let Ok(switches) = Switches::read(&*storage.store).await
        {
            let described = switches
                .servers
                .into_iter()
                .map(|(name, switch)| (name, json!(switch)))
                .collect();
            now.sections.insert("switch".into(), described);
        }
        if sections.contains(&"config") {
            let home = storage.home.clone();
            let salt = self.salt.clone();
            let keeps_old_settings = served.is_some_and(|served| served.has_settings);
            let described = blocking(move || {
                let config = Config::read(&home)
                    .ok()
                    .filter(|config| !(config.is_blank() && keeps_old_settings))?;
                Some(describe_config(&home, &config, &salt))
            });
            if let Some((grants, settings)) = described.await {
                now.sections.insert("grants".into(), grants);
                now.sections.insert("config".into(), settings);
            }
        }
        if let Some(served) = served {
            let recorded = self.sections.get("plugin").cloned().unwrap_or_default();
            let plugins = now.sections.entry("plugin".into()).or_insert(recorded);
            plugins.retain(|name, _| served.plugins.contains_key(name));
            for (name, digest) in &served.plugins {
                if let Some(digest) = digest {
                    plugins.insert(name.clone(), json!({ "digest": digest }));
                }
            }
        }
        now.sections.retain(|section, _| sections.contains(&&**section));
        now
    }
}

/// Tells a cluster what the journal that was copied into it has recorded, so that no key is added twice.
pub(crate) async fn carry_over(home: &Storage, cluster: &Storage) -> Result<(), Error> {
    let Some(mut recorded) = parse(home.store.read(Document::Recorded).await?.as_deref()) else {
        return Ok(());
    };
    recorded.journal = cluster.journal().identity().await?;
    recorded
        .sections
        .retain(|section, _| CLUSTER_AND_OWN_SECTIONS.0.contains(&&**section));
    cluster
        .store
        .read_or_create(Document::Recorded, json!(recorded).to_string())
        .await?;
    Ok(())
}

/// Journals everything that is in force, as `key_current` and so on.
#[async_trait]
impl StateRecorder for Storage {
    type Error = Error;

    async fn record_afresh(&self, writer: &Writer) -> Result<(), Error> {
        record(self, writer, None).await?;
        let mut sections = BTreeMap::new();
        for (store, _) in stores_with_sections(self) {
            sections.extend(
                parse(store.read(Document::Recorded).await?.as_deref())
                    .unwrap_or_default()
                    .sections,
            );
        }
        for (section, items) in &sections {
            for (name, value) in items {
                append(writer, section, "current", name, value);
            }
        }
        Ok(writer.sync().await?)
    }
}

fn append(writer: &Writer, section: &str, change: &str, name: &str, value: &Value) {
    let name = if section == "key" {
        value["name"].as_str().unwrap_or(name)
    } else {
        name
    };
    writer.append(&format!("{section}_{change}"), |entry| {
        entry
            .value("name", name)
            .value(if change == "removed" { "was" } else { "now" }, value);
    });
}

fn append_differences(writer: &Writer, before: &Recorded, now: &Recorded) -> usize {
    let empty = Section::new();
    let mut count = 0;
    for (section, items) in &now.sections {
        let old = before.sections.get(section).unwrap_or(&empty);
        for (name, value) in old.iter().filter(|(name, _)| !items.contains_key(*name)) {
            append(writer, section, "removed", name, value);
            count += 1;
        }
        for (name, value) in items.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
            append(
                writer,
                section,
                if old.contains_key(name) { "changed" } else { "added" },
                name,
                value,
            );
            count += 1;
        }
    }
    count
}

fn describe_key(key: &Key, salt: &str) -> Value {
    let mut described = key.describe();
    if let Some(members) = described.as_object_mut() {
        members.shift_remove("lastUsed");
    }
    described["fingerprint"] = fingerprint(salt, &json!(key.hash));
    described
}

fn fingerprint(salt: &str, value: &Value) -> Value {
    json!(hex::encode(&Sha256::digest(format!("{salt}{value}"))[..8]))
}

/// Each plugin's grants, and the other settings. What may be private is given by fingerprint.
fn describe_config(home: &Home, config: &Config, salt: &str) -> (Section, Section) {
    let hide = |value: Option<&mut Value>| {
        if let Some(value) = value {
            *value = json!({ "fingerprint": fingerprint(salt, value) });
        }
    };
    let mut host = config.written.clone();
    host.shift_remove("plugins");
    hide_password(host.get_mut("cluster").and_then(|cluster| cluster.get_mut("database")));
    hide(host.get_mut("network").and_then(|network| network.get_mut("proxy")));
    let mut grants = Section::new();
    let mut settings = Section::from([("host".into(), host.into())]);
    for name in config.plugins.keys() {
        let (mut granted, mut rest): (Map<_, _>, Map<_, _>) = config
            .written_for(name)
            .into_iter()
            .partition(|(key, _)| GRANT_KEYS.contains(&key.as_str()));
        for private in ["config", "env", "args"] {
            hide(rest.get_mut(private));
        }
        hide_password(granted.get_mut("sql"));
        for (secret, binding) in granted
            .get_mut("secrets")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            if let Ok(stored) = home
                .secret_file(name, secret)
                .metadata()
                .and_then(|metadata| metadata.modified())
            {
                binding["stored"] = json!(jiff::Timestamp::try_from(stored).ok());
            }
        }
        grants.insert(name.to_string(), granted.into());
        settings.insert(format!("plugins.{name}"), rest.into());
    }
    grants.retain(|_, value| *value != json!({}));
    settings.retain(|_, value| *value != json!({}));
    (grants, settings)
}
