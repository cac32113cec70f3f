//! `toolyard db copy`: a single machine's keys, journal and plugins' data, into a cluster.

use super::tables;
use crate::catalog::{Storage, Trial};
use crate::config::SqlConfig;
use crate::document::Document;
use crate::host::blocking;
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
    /// as they are. What an earlier run copied is counted and left alone.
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
                blocking(move || tables::copy(&file, &address, &network).map_err(Error::Invalid)).await
            };
            match copy.await {
                Ok(tables) => tables
                    .into_iter()
                    .for_each(|(table, count)| report(Copied { what: format!("{name}: {table}"), count })),
                Err(error) => problems.push(format!("the data of {name} was not copied: {error}")),
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(Error::Invalid(problems.join("; "))) }
    }
}

fn copy_home(from: &Home, to: &Home) -> Result<[Copied; 2], Error> {
    if from.listeners().iter().any(|listener| !listener.is_in_cluster) || from.journal().is_being_written()? {
        return Err(Error::Invalid(
            "a host is running on this home, and what it stores from now on would be left behind; stop it first".into(),
        ));
    }
    let entries = from.journal().move_into(&to.journal())?;
    for document in [Document::Switches, Document::TokenKey] {
        from.read(document)?.map(|text| to.read_or_make(document, || Ok(text))).transpose()?;
    }
    Ok([
        Copied { what: "keys".into(), count: copy_keys(from, to)? },
        Copied { what: "journal entries".into(), count: entries },
    ])
}

/// Each key is copied once only, or a second run would bring back one that has been revoked since.
fn copy_keys(from: &Home, to: &Home) -> Result<u64, Error> {
    let (cluster, all) = (to.required_cluster()?, from.keys()?);
    let mark = |key: &crate::Key| format!("copied {}", key.hash);
    let copied = cluster.session()?.query("SELECT name FROM spent WHERE name LIKE 'copied %'", &[])?;
    let copied: std::collections::HashSet<String> = copied.iter().map(|row| row.get(0)).collect();
    let new: Vec<_> = all.iter().filter(|key| !copied.contains(&mark(key))).collect();
    to.edit_keys(|keys| {
        for key in &new {
            match keys.iter().find(|other| other.id == key.id || other.name == key.name) {
                Some(other) if other.hash == key.hash => {}
                Some(_) => {
                    return Err(Error::Invalid(format!(
                        "the cluster has another key named `{}`; revoke one of the two",
                        key.name
                    )));
                }
                None => keys.push((*key).clone()),
            }
        }
        Ok(())
    })?;
    from.read_records(|source| {
        to.edit_records("copy", |target| copy_records(source, target, |id| new.iter().any(|key| key.id == id)))
    })?;
    let marks: Vec<String> = new.iter().map(|key| mark(key)).collect();
    cluster
        .session()?
        .query("INSERT INTO spent SELECT unnest($1::text[]), $2 ON CONFLICT DO NOTHING", &[&marks, &i64::MAX])?;
    let arrived: std::collections::HashSet<String> = to.keys()?.into_iter().map(|key| key.hash).collect();
    match new.iter().find(|key| !arrived.contains(&key.hash)) {
        Some(missing) => Err(Error::Cluster(format!("the key `{}` did not arrive", missing.name))),
        None => Ok(all.iter().filter(|key| arrived.contains(&key.hash)).count() as u64),
    }
}

fn copy_records(from: &Records, to: &Records, is_new_key: impl Fn(&str) -> bool) -> Result<(), Error> {
    from.for_each("SELECT * FROM sign_ins", &[], |row| {
        let (id, key, client): (String, String, String) = (row.get(0)?, row.get(1)?, row.get(2)?);
        let (secret_hash, expires): (Vec<u8>, i64) = (row.get(3)?, row.get(4)?);
        // A code that has not been exchanged yet is left behind, with its two minutes to live.
        if is_new_key(key.split('.').next().unwrap_or_default()) && row.get::<Option<String>>(5)?.is_none() {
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
