//! `toolyard db copy`: a single machine's keys, journal and plugins' data, into a cluster.

use super::tables;
use crate::blocking::blocking;
use crate::catalog::{Storage, Trial};
use crate::config::SqlConfig;
use crate::document::Document;
use crate::records::Records;
use crate::{Error, Home, HostBuilder};

/// One thing that was copied and counted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Copied {
    /// `keys`, `journal entries`, or a plugin and its table.
    pub what: String,
    /// How many the cluster now has of those that the home has.
    pub count: u64,
}

impl HostBuilder {
    /// Copies what the home stores into its cluster, and checks the counts. The home's own files stay
    /// as they are. What an earlier run copied is left alone, and must not have changed since.
    pub async fn copy_to_cluster(self, mut report: impl FnMut(Copied)) -> Result<(), Error> {
        let to = self.required_home()?.clone();
        let from = to.with_cluster(None);
        to.required_cluster()?;
        let (source, target) = (from.clone(), to.clone());
        blocking(move || copy_home(&source, &target)).await?.into_iter().for_each(&mut report);

        let (trial, mut problems) = (Trial::start(self).await?, Vec::new());
        for plan in trial.plans().into_iter().filter(|plan| matches!(plan.config.sql, SqlConfig::Own)) {
            let (name, file, network) = (plan.name.clone(), from.database(&plan.name), trial.network.clone());
            if !file.exists() {
                continue;
            }
            let copy = async {
                let Some(Storage::Postgres(address)) = plan.database.clone().map_err(Error::Invalid)? else {
                    return Ok(Vec::new());
                };
                // Its own `init` makes the tables, as PostgreSQL needs them.
                trial.load(plan).await.problem.map_or(Ok(()), |problem| Err(Error::Invalid(problem)))?;
                let (to, part) = (to.clone(), format!("the data of {name}"));
                blocking(move || {
                    let source = tables::Source::open(&file).map_err(Error::Invalid)?;
                    once(&to, &part, &source.fingerprint, || source.copy(&address, &network).map_err(Error::Invalid))
                        .map(|()| source.counts)
                })
                .await
            };
            match copy.await {
                Ok(tables) => tables
                    .into_iter()
                    .for_each(|(table, count)| report(Copied { what: format!("{name}: {table}"), count })),
                Err(error) => problems.push(format!("{name} was not copied: {error}")),
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(Error::Invalid(problems.join("; "))) }
    }
}

fn copy_home(from: &Home, to: &Home) -> Result<[Copied; 2], Error> {
    if from.is_in_use() {
        return Err(Error::Invalid(
            "a host is running on this home, and what it stores from now on would be left behind; stop it first".into(),
        ));
    }
    let (mut keys, switches) = (from.keys()?, from.read(Document::Switches)?);
    keys.iter_mut().for_each(|key| key.last_used = None);
    let (fingerprint, mut entries) =
        (toolyard_sandbox::digest(serde_json::json!([keys, switches]).to_string().as_bytes()), None);
    once(to, "the keys or the switches", &fingerprint, || {
        // First, since it is refused if the cluster is another home's.
        entries = Some(from.journal().move_into(&to.journal())?);
        for document in [Document::Switches, Document::TokenKey, Document::ExpiredKeys] {
            from.copy_document(document, to)?;
        }
        crate::journal::carry_over(from, to)?;
        copy_keys(from, to)
    })?;
    let entries = entries.map_or_else(|| from.journal().move_into(&to.journal()), Ok)?;
    Ok([
        Copied { what: "keys".into(), count: keys.len() as u64 },
        Copied { what: "journal entries".into(), count: entries },
    ])
}

/// Copies a part unless it has been. A second copy could bring back what was deleted in the cluster, and
/// passing over one that has changed would leave the change behind.
fn once(to: &Home, part: &str, fingerprint: &str, copy: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    to.edit(Document::Copied, |text| {
        let mut copied: std::collections::BTreeMap<String, String> =
            text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        match copied.insert(part.into(), fingerprint.into()) {
            Some(earlier) if earlier == fingerprint => Ok((None, ())),
            Some(_) => Err(Error::Invalid(format!(
                "{part} changed after an earlier copy, or came from another home; copy into a new cluster"
            ))),
            None => copy().map(|()| (Some(serde_json::json!(copied).to_string()), ())),
        }
    })
}

fn copy_keys(from: &Home, to: &Home) -> Result<(), Error> {
    let all = from.keys()?;
    to.edit_keys(|keys| {
        let there = keys.clone();
        for key in &all {
            match there.iter().find(|other| other.id == key.id || other.name == key.name) {
                Some(other) if other.hash == key.hash => {}
                Some(_) => {
                    return Err(Error::Invalid(format!(
                        "the cluster has another key named `{}`; revoke one of the two",
                        key.name
                    )));
                }
                None => keys.push(key.clone()),
            }
        }
        Ok(())
    })?;
    from.read_records(|source| to.edit_records("copy", |target| copy_records(source, target)))?;
    let arrived: std::collections::HashSet<String> = to.keys()?.into_iter().map(|key| key.hash).collect();
    all.iter()
        .find(|key| !arrived.contains(&key.hash))
        .map_or(Ok(()), |key| Err(Error::Cluster(format!("the key `{}` did not arrive", key.name))))
}

fn copy_records(from: &Records, to: &Records) -> Result<(), Error> {
    from.for_each("SELECT * FROM sign_ins", &[], |row| {
        let (id, key, client): (String, String, String) = (row.get(0)?, row.get(1)?, row.get(2)?);
        let (secret_hash, expires): (Vec<u8>, i64) = (row.get(3)?, row.get(4)?);
        // A code that has not been exchanged yet is left behind, with its two minutes to live.
        if row.get::<Option<String>>(5)?.is_none() {
            to.execute(
                "INSERT INTO sign_ins VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING",
                &[&id, &key, &client, &secret_hash, &expires],
            )?;
        }
        Ok(())
    })?;
    from.for_each("SELECT * FROM figures", &[], |row| {
        let [span, start, band, calls, errors, micros] = [0, 1, 4, 5, 6, 7].map(|index| row.get::<i64>(index));
        let (server, tool): (String, String) = (row.get(2)?, row.get(3)?);
        let insert = "INSERT INTO figures VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO NOTHING";
        to.execute(insert, &[&span?, &start?, &server, &tool, &band?, &calls?, &errors?, &micros?])
    })
}
