//! `toolyard db copy`: a single machine's keys, journal and plugins' data, into a cluster.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde_json::json;
use toolyard_store::postgres::SqliteSnapshot;
use toolyard_store::{Document, PluginDatabase, Store, blocking};

use super::ClusterAdmin;
use crate::audit;
use crate::catalog::{Inspector, Plan};
use crate::config::SqlConfig;
use crate::error::Error;
use crate::key_file::{Key, edit_keys, read_keys};
use crate::lifecycle::uninterrupted;
use crate::presence::Presence;
use crate::storage::Storage;

/// One thing that was copied and counted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Copied {
    /// `keys`, `journal entries`, or a plugin and its table.
    pub what: String,
    /// How many the cluster now has of those that the home has.
    pub count: u64,
}

impl ClusterAdmin {
    /// Copies what the home stores into the cluster at `url`, or else the config's, and checks the counts. The home's
    /// own files stay as they are. What an earlier run copied is left alone, and must not have changed since.
    pub async fn copy(&self, url: Option<&str>, mut report: impl FnMut(Copied)) -> Result<(), Error> {
        let cluster = self.cluster(url)?;
        let home = Storage::in_folder(&self.home);
        for copied in copy_home(&home, &cluster).await? {
            report(copied);
        }
        let inspector = Inspector::with_grants(self.settings.clone(), cluster.clone()).await?;
        let mut failures = Vec::new();
        for plan in inspector.plans() {
            let name = plan.name.clone();
            let PluginDatabase::File(file) = home.store.plugin_database(&name)? else {
                continue;
            };
            if plan.terms.config.sql != SqlConfig::Own || !file.exists() {
                continue;
            }
            match copy_plugin(&inspector, plan, file, &cluster).await {
                Ok(tables) => {
                    for (table, count) in tables {
                        report(Copied {
                            what: format!("{name}: {table}"),
                            count,
                        });
                    }
                }
                Err(error) => failures.push((name.to_string(), error)),
            }
        }
        if failures.is_empty() {
            Ok(())
        } else {
            Err(Error::NotCopied(failures))
        }
    }
}

/// Returns how many rows each table has.
async fn copy_plugin(
    inspector: &Inspector,
    plan: Plan,
    file: PathBuf,
    cluster: &Storage,
) -> Result<Vec<(String, u64)>, Error> {
    let PluginDatabase::Postgres(address) = cluster.store.plugin_database(&plan.name)? else {
        return Err(Error::NoCluster);
    };
    let part = format!("the data of {}", plan.name);
    // The plugin's own `init` makes the tables, as PostgreSQL needs them.
    if let Some(problem) = inspector.load(plan).await.problem {
        return Err(Error::NotLoaded(problem));
    }
    let snapshot = blocking(move || SqliteSnapshot::open(&file)).await?;
    let counts = snapshot.counts.clone();
    let fingerprint = snapshot.fingerprint.clone();
    let network = inspector.network.clone();
    let runtime = tokio::runtime::Handle::current();
    // The copy has a task of its own, so that it never blocks the thread that must drive its connection.
    let copy = uninterrupted(blocking(move || Ok(snapshot.copy_to(&address, &network, &runtime)?)));
    once(cluster, &part, &fingerprint, copy).await?;
    Ok(counts)
}

async fn copy_home(home: &Storage, cluster: &Storage) -> Result<[Copied; 2], Error> {
    if Presence(&home.home).is_in_use() {
        return Err(Error::Conflict(
            "a host is running on this home, and what it stores from now on would be left behind; stop it first".into(),
        ));
    }
    let mut keys = read_keys(&*home.store).await?;
    for key in &mut keys {
        key.last_used = None;
    }
    let switches = home.store.read(Document::Switches).await?;
    let fingerprint = toolyard_sandbox::digest(json!([keys, switches]).to_string().as_bytes());
    let mut entries = None;
    let copy = async {
        // The journal goes first, since it is refused if the cluster is another home's.
        entries = Some(home.journal().merge_into(&cluster.journal()).await?);
        for document in [Document::Switches, Document::TokenKey, Document::ExpiredKeys] {
            home.store.copy_document(document, &*cluster.store).await?;
        }
        audit::carry_over(home, cluster).await?;
        copy_keys(&*home.store, &*cluster.store).await?;
        copy_records(&*home.store, &*cluster.store).await
    };
    once(cluster, "the keys or the switches", &fingerprint, copy).await?;
    let entries = match entries {
        Some(entries) => entries,
        None => home.journal().merge_into(&cluster.journal()).await?,
    };
    Ok([
        Copied {
            what: "keys".into(),
            count: keys.len() as u64,
        },
        Copied {
            what: "journal entries".into(),
            count: entries,
        },
    ])
}

/// Copies a part unless it has been. A second copy could bring back what was deleted in the cluster, and
/// passing over one that has changed would leave the change behind.
async fn once(
    cluster: &Storage,
    part: &str,
    fingerprint: &str,
    copy: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let edit = cluster.store.edit(Document::Copied).await?;
    let mut copied: BTreeMap<String, String> = edit
        .text()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    match copied.insert(part.into(), fingerprint.into()) {
        Some(earlier) if earlier == fingerprint => Ok(()),
        Some(_) => Err(Error::Conflict(format!(
            "{part} changed after an earlier copy, or came from another home; copy into a new cluster"
        ))),
        None => {
            copy.await?;
            Ok(edit.save(json!(copied).to_string()).await?)
        }
    }
}

async fn copy_keys(home: &dyn Store, cluster: &dyn Store) -> Result<(), Error> {
    let all = read_keys(home).await?;
    let add_missing = |keys: &mut Vec<Key>| {
        let there = keys.clone();
        for key in &all {
            match there.iter().find(|other| other.id == key.id || other.name == key.name) {
                Some(other) if other.hash == key.hash => {}
                Some(_) => {
                    let problem = format!(
                        "the cluster has another key named `{}`; revoke one of the two",
                        key.name
                    );
                    return Err(Error::Conflict(problem));
                }
                None => keys.push(key.clone()),
            }
        }
        Ok(())
    };
    edit_keys(cluster, add_missing).await?;
    let arrived: HashSet<String> = read_keys(cluster).await?.into_iter().map(|key| key.hash).collect();
    match all.iter().find(|key| !arrived.contains(&key.hash)) {
        Some(key) => Err(Error::NotFound(format!(
            "the key `{}` did not arrive in the cluster",
            key.name
        ))),
        None => Ok(()),
    }
}

async fn copy_records(home: &dyn Store, cluster: &dyn Store) -> Result<(), Error> {
    let mut source = home.read_records().await?;
    let mut target = cluster.edit_records("copy").await?;
    // A code that has not been exchanged yet is left behind, with its two minutes to live.
    let find = "SELECT id, key, client, secret_hash, expires FROM sign_ins WHERE challenge IS NULL";
    let sign_ins = source
        .query(find, Vec::new())
        .await?
        .into_iter()
        .map(|row| row.0)
        .collect();
    target
        .query_each(
            "INSERT INTO sign_ins VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING",
            sign_ins,
        )
        .await?;
    let of_servers = source.query("SELECT * FROM server_sign_ins", Vec::new()).await?;
    let insert = "INSERT INTO server_sign_ins VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
    target
        .query_each(insert, of_servers.into_iter().map(|row| row.0).collect())
        .await?;
    // A task's result can be large, so one is copied at a time.
    for id in source.query("SELECT id FROM tasks", Vec::new()).await? {
        let insert = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
                      ON CONFLICT DO NOTHING";
        for task in source.query("SELECT * FROM tasks WHERE id = ?1", id.0).await? {
            target.query(insert, task.0).await?;
        }
    }
    for key in source.query("SELECT request, part FROM recordings", Vec::new()).await? {
        let insert = "INSERT INTO recordings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
        for recording in source
            .query("SELECT * FROM recordings WHERE request = ?1 AND part = ?2", key.0)
            .await?
        {
            target.query(insert, recording.0).await?;
        }
    }
    let add_up = "INSERT INTO recording_totals SELECT caller, SUM(bytes) FROM recordings GROUP BY caller
                  ON CONFLICT (caller) DO UPDATE SET bytes = excluded.bytes";
    target.query(add_up, Vec::new()).await?;
    // Copying a period at a time keeps a month of a busy host's rows out of memory.
    for period in source
        .query("SELECT DISTINCT span, start FROM figures", Vec::new())
        .await?
    {
        let rows = source
            .query("SELECT * FROM figures WHERE span = ?1 AND start = ?2", period.0)
            .await?;
        let insert = "INSERT INTO figures VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO NOTHING";
        target
            .query_each(insert, rows.into_iter().map(|row| row.0).collect())
            .await?;
    }
    Ok(target.commit().await?)
}
