//! Journals changes to keys, grants, config and plugins, however they were made.
//!
//! The home keeps what was last recorded. Whichever process next sees something else records the
//! difference, so an edit by hand is found too, and several hosts record it once between them.

mod in_force;
mod queued;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
pub(crate) use queued::QueuedChanges;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolyard_journal::{StateRecorder, Writer};
use toolyard_protocol::json::ObjectWriter;
use toolyard_store::{Document, Edit, Lock, Store};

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
type SectionNames = &'static [&'static str];

/// The note of what was last recorded.
#[derive(Default, Deserialize, Serialize)]
struct Recorded {
    version: u32,
    /// Keeps the hashes of private settings from being guessed.
    salt: String,
    /// The identity of the journal that has these sections, so that a new journal is given them again.
    journal: Option<String>,
    sections: BTreeMap<String, Section>,
    /// Until then, some host has the entries for later changes in its queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    claimed_until: Option<Timestamp>,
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
        let recorded = record_as(&storage, &writer, &author).await;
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
fn stores_with_sections(storage: &Storage) -> Vec<(Arc<dyn Store>, SectionNames)> {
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

/// Journals whatever has changed and has no known author, for a running host. That includes the plugins' code.
pub(crate) async fn record_for_host(
    storage: &Storage,
    writer: &Writer,
    served: Option<&Served>,
    queued: &QueuedChanges,
) -> Result<(), Error> {
    let _locks = lock_changes(storage).await;
    let pass = Pass {
        storage,
        writer,
        served,
        author: &Author::file(),
        queued: Some(queued),
    };
    pass.run().await
}

/// Journals whatever has changed, as this author's doing, with a writer that is closed soon after.
pub(crate) async fn record_as(storage: &Storage, writer: &Writer, author: &Author) -> Result<(), Error> {
    let pass = Pass {
        storage,
        writer,
        served: None,
        author,
        queued: None,
    };
    pass.run().await
}

/// One try at journaling changes.
struct Pass<'a> {
    storage: &'a Storage,
    writer: &'a Writer,
    served: Option<&'a Served>,
    author: &'a Author,
    /// Only a host has this, since only its writer goes on trying.
    queued: Option<&'a QueuedChanges>,
}

impl Pass<'_> {
    async fn run(&self) -> Result<(), Error> {
        for (store, sections) in stores_with_sections(self.storage) {
            let mut edit = store.edit(Document::Recorded).await?;
            let mut stored = parse(edit.text()).unwrap_or_default();
            if let Some(next) = self.queued.and_then(|queued| queued.take(sections, &stored)) {
                self.confirm(edit, sections, stored, next).await?;
                edit = store.edit(Document::Recorded).await?;
                stored = parse(edit.text()).unwrap_or_default();
            }
            if stored.is_claimed() {
                return Err(Error::Conflict(
                    "a running host could not write the journal, and will record the change when it can".into(),
                ));
            }
            if self.writer.is_failing() {
                self.writer.sync().await?;
            }
            if let Some(next) = self.queue_differences(sections, &stored).await? {
                self.confirm(edit, sections, stored, next).await?;
            }
        }
        Ok(())
    }

    /// Returns what to keep as recorded, if that has changed.
    async fn queue_differences(&self, sections: &[&str], stored: &Recorded) -> Result<Option<Recorded>, Error> {
        let journal = self.storage.journal_for_calls().identity().await?;
        let is_of_this_journal = !stored.salt.is_empty() && stored.journal == journal;
        let mut anew = Recorded {
            version: VERSION,
            salt: hex::encode(rand::random::<[u8; 16]>()),
            ..Recorded::default()
        };
        let basis = if is_of_this_journal { stored } else { &anew };
        let mut now = basis.read_afresh(self.storage, self.served, sections).await;
        let before = if is_of_this_journal {
            stored
        } else {
            // A journal that starts anew gets all that is in force, and also what has gone since the last one.
            for (section, items) in &stored.sections {
                if let Some(now) = now.sections.get(section) {
                    let mut gone = items.clone();
                    gone.retain(|name, _| !now.contains_key(name));
                    anew.sections.insert(section.clone(), gone);
                }
            }
            &anew
        };
        if append_differences(self.writer, before, &now, self.author) == 0 {
            return Ok(None);
        }
        // A file that cannot be read has not taken effect, so its section stays as it was.
        for (section, items) in &before.sections {
            if sections.contains(&&**section) {
                now.sections.entry(section.clone()).or_insert_with(|| items.clone());
            }
        }
        Ok(Some(now))
    }

    /// Waits for the queued entries to be written, and then saves `next` as the note in place of `stored`.
    async fn confirm(
        &self,
        edit: Box<dyn Edit>,
        sections: SectionNames,
        mut stored: Recorded,
        mut next: Recorded,
    ) -> Result<(), Error> {
        let written = async {
            self.writer.sync().await?;
            self.storage.journal_for_calls().identity().await
        };
        let confirmed = match written.await {
            Ok(journal) => {
                next.journal = journal;
                edit.save(json!(next).to_string()).await.map_err(Error::from)
            }
            Err(error) => {
                if self.queued.is_some() {
                    stored.claim();
                    _ = edit.save(json!(stored).to_string()).await;
                }
                Err(error.into())
            }
        };
        if let (Err(_), Some(queued)) = (&confirmed, self.queued) {
            queued.remember(sections, &stored, next);
        }
        confirmed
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
        let locks = lock_changes(self).await;
        record_as(self, writer, &Author::file()).await?;
        drop(locks);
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
