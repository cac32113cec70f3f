//! Journals changes to keys, grants, config and plugins, however they were made.
//!
//! The home keeps what was last recorded. Whichever process next sees something else records the
//! difference, so an edit by hand is found too, and several hosts record it once between them.

mod in_force;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolyard_journal::{StateRecorder, Writer};
use toolyard_protocol::json::ObjectWriter;
use toolyard_store::{Document, Lock, Store};

use crate::author::Author;
use crate::error::Error;
use crate::lifecycle::uninterrupted;
use crate::storage::Storage;

const VERSION: u32 = 1;
const SECTIONS: [&str; 5] = ["key", "switch", "grants", "config", "plugin"];
/// In a cluster, the first two sections belong to the cluster, and the others to each home.
const CLUSTER_AND_OWN_SECTIONS: (&[&str], &[&str]) = SECTIONS.split_at(2);

/// A revocation waits no longer than this for the journal.
const PATIENCE: Duration = Duration::from_secs(1);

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

/// Makes a change, and journals it as made by the storage's author.
///
/// What others have changed is journaled first. Running hosts wait meanwhile, or they would take the change for an
/// edit by hand.
pub(crate) async fn attributed<T>(
    storage: &Storage,
    change: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let for_task = storage.clone();
    let catch_up = uninterrupted(async move {
        let locks = lock_changes(&for_task).await;
        _ = record_in_own_stream(for_task, Author::file()).await;
        locks
    });
    let _locks = tokio::time::timeout(PATIENCE, catch_up).await;
    let changed = change.await?;
    if let Err(error) = record_in_own_stream(storage.clone(), storage.author()).await {
        warn_unrecorded(&error);
    }
    Ok(changed)
}

/// These locks only keep changes' authors apart, so one that cannot be had stops nothing.
async fn lock_changes(storage: &Storage) -> Vec<Lock> {
    let mut locks = Vec::new();
    for (store, _) in stores_with_sections(storage) {
        locks.extend(store.lock("changes").await);
    }
    locks
}

async fn record_in_own_stream(storage: Storage, author: Author) -> Result<(), Error> {
    // If this were cut off between the journal and the note of it, the changes would be journaled twice.
    uninterrupted(async move {
        let writer = Writer::start(storage.journal())?;
        let recorded = record_as(&storage, &writer, None, &author).await;
        writer.close().await;
        recorded
    })
    .await
}

/// Journals something that the storage's author has done to a plugin, in a stream of its own.
pub(crate) async fn record_event(storage: &Storage, kind: &str, plugin: &str, fill: impl FnOnce(&mut ObjectWriter)) {
    let record = async {
        let writer = Writer::start(storage.journal())?;
        writer.append(kind, |entry| {
            fill(entry.value("name", plugin));
            entry.value("by", &*storage.author().0);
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

/// Journals whatever has changed and has no known author. For a running host, that includes the plugins' code.
pub(crate) async fn record(storage: &Storage, writer: &Writer, served: Option<&Served>) -> Result<(), Error> {
    let _locks = lock_changes(storage).await;
    record_as(storage, writer, served, &Author::file()).await
}

/// Journals whatever has changed, as this author's doing.
pub(crate) async fn record_as(
    storage: &Storage,
    writer: &Writer,
    served: Option<&Served>,
    author: &Author,
) -> Result<(), Error> {
    // Each try that failed would leave the same entries in the queue once more.
    if writer.is_failing() {
        writer.sync().await?;
    }
    for (store, sections) in stores_with_sections(storage) {
        let edit = store.edit(Document::Recorded).await?;
        if let Some(recorded) = record_sections(storage, writer, served, sections, author, parse(edit.text())).await? {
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
    author: &Author,
    mut stored: Option<Recorded>,
) -> Result<Option<Recorded>, Error> {
    let journal = storage.journal_for_calls().identity().await?;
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
    if append_differences(writer, &before, &now, author) == 0 {
        return Ok(None);
    }
    writer.sync().await?;
    now.journal = storage.journal_for_calls().identity().await?;
    // A file that cannot be read has not taken effect, so its section stays as it was.
    for (section, items) in before.sections {
        if sections.contains(&&*section) {
            now.sections.entry(section).or_insert(items);
        }
    }
    Ok(Some(now))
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
                append(writer, section, "current", name, value, None);
            }
        }
        Ok(writer.sync().await?)
    }
}

fn append(writer: &Writer, section: &str, change: &str, name: &str, value: &Value, author: Option<&Author>) {
    let name = if section == "key" {
        value["name"].as_str().unwrap_or(name)
    } else {
        name
    };
    writer.append(&format!("{section}_{change}"), |entry| {
        entry
            .value("name", name)
            .value(if change == "removed" { "was" } else { "now" }, value)
            .optional("by", author.map(|author| &*author.0));
    });
}

fn append_differences(writer: &Writer, before: &Recorded, now: &Recorded, author: &Author) -> usize {
    let empty = Section::new();
    let mut count = 0;
    for (section, items) in &now.sections {
        // These entries say what a host has loaded, and the change that led to that has an entry of its own.
        let author = Some(author).filter(|_| section != "plugin");
        let old = before.sections.get(section).unwrap_or(&empty);
        for (name, value) in old.iter().filter(|(name, _)| !items.contains_key(*name)) {
            append(writer, section, "removed", name, value, author);
            count += 1;
        }
        for (name, value) in items.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
            append(
                writer,
                section,
                if old.contains_key(name) { "changed" } else { "added" },
                name,
                value,
                author,
            );
            count += 1;
        }
    }
    count
}
