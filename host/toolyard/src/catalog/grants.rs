//! Opens the folders, secrets and database that a plan grants, for the sandbox.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use toolyard_disk::real_path;
use toolyard_sandbox::{Budgets, Database, DirGrant, Grants, Secret, SecretPlace, SecretValue, Settings};

use super::plan::{Plan, PlannedDatabase};
use super::server::Problem;
use crate::config::{check_folder, guest_path};
use crate::error::Error;
use crate::home::resolve;

const WORKSPACE: &str = "/workspace";

/// Where a folder really is, if it may be granted.
pub(super) fn real_folder(plan: &Plan, host: &Path, write: bool) -> Result<PathBuf, Problem> {
    let may_pass = host.try_exists().is_err();
    check_folder(host, &plan.terms.protected[usize::from(write)]).map_err(|text| Problem {
        text,
        may_pass,
        fault: None,
    })
}

fn open_folder(plan: &Plan, host: &Path, guest: &str, write: bool) -> Result<DirGrant, Problem> {
    let real = real_folder(plan, host, write)?;
    DirGrant::open(&real, &guest_path(guest), write)
        .map_err(|error| Problem::passing(format!("the folder {} cannot be opened: {error}", host.display())))
}

fn open_folders(plan: &Plan, config: &mut Value) -> Result<Vec<DirGrant>, Problem> {
    let mut dirs = Vec::new();
    for dir in &plan.terms.config.dirs {
        let host = resolve(plan.home.as_ref(), &dir.host);
        dirs.push(open_folder(
            plan,
            &host,
            dir.guest.as_deref().unwrap_or(&host.to_string_lossy()),
            dir.write,
        )?);
    }
    if let (Some(grant), Some(folder)) = (&plan.terms.config.workspace, &plan.terms.workspace) {
        let workspace = open_folder(plan, folder, WORKSPACE, false)?;
        let output = match &grant.write {
            Some(name) => Some(
                workspace
                    .writable_child(name)
                    .map_err(|error| Problem::passing(error.to_string()))?,
            ),
            None => None,
        };
        dirs.push(workspace);
        dirs.extend(output);
        // The plugin is told where the workspace is, so that it can accept the absolute paths that its user knows.
        config["workspace"] = json!([folder, &real_path(folder)].map(|path| path.to_string_lossy()));
    }
    Ok(dirs)
}

#[cfg_attr(not(feature = "sqlite"), expect(unused_variables))]
fn open_database(database: PlannedDatabase, plan: &Plan, budgets: &Budgets) -> Result<Database, Error> {
    match database {
        #[cfg(feature = "sqlite")]
        PlannedDatabase::File { path, is_own } => {
            if let Some(folder) = path.parent().filter(|_| is_own) {
                toolyard_disk::AtPath::at(toolyard_disk::create_folder(folder), folder)?;
            }
            Ok(Database::sqlite(path, is_own, &plan.terms.config.limits, budgets))
        }
        #[cfg(not(feature = "sqlite"))]
        PlannedDatabase::File { .. } => Err(Error::MissingFeature("sqlite")),
        #[cfg(feature = "postgres")]
        PlannedDatabase::Postgres(address) => Ok(Database::postgres(
            *address,
            plan.network.clone(),
            &plan.terms.config.limits,
        )),
        #[cfg(not(feature = "postgres"))]
        PlannedDatabase::Postgres(address) => match *address {},
    }
}

pub(super) fn secrets(plan: &Plan) -> Result<Vec<Secret>, Problem> {
    let mut secrets = Vec::new();
    for (name, secret) in &plan.terms.config.secrets {
        let value = match plan.terms.secrets[name].clone() {
            _ if secret.forward => SecretValue::Forwarded,
            Ok(value) => SecretValue::Known(value),
            Err(remedy) => SecretValue::Missing(remedy),
        };
        secrets.push(Secret {
            name: name.clone(),
            value,
            place: secret.place()?,
            format: secret.format().into(),
            to: secret.to.clone(),
            except: secret.except.set(),
        });
    }
    // These go nowhere, and are listed so that a request with their placeholders is refused.
    for name in plan.terms.config.unbound_secrets() {
        secrets.push(Secret {
            name: name.clone(),
            value: SecretValue::Missing(String::new()),
            place: SecretPlace::Header(http::header::AUTHORIZATION),
            format: String::new(),
            to: Vec::new(),
            except: Default::default(),
        });
    }
    Ok(secrets)
}

/// Opens what a plan grants. This blocks.
pub(super) fn open(plan: &Plan, budgets: &Budgets) -> Result<Settings, Problem> {
    let mut config = Value::from(Map::clone(&plan.terms.config.own));
    let dirs = open_folders(plan, &mut config)?;
    let sql = plan
        .terms
        .database
        .clone()?
        .map(|database| open_database(database, plan, budgets))
        .transpose()?;

    let mut settings = Settings::new((*plan.name).into());
    settings.config = config.to_string();
    settings.grants = Grants {
        dirs,
        net: plan.terms.config.net.clone(),
        post_reads: plan.terms.config.post_reads,
        secrets: secrets(plan)?,
        sql,
        calls: !plan.terms.config.calls.is_empty(),
    };
    settings.env = plan.variables()?;
    settings.limits = plan.terms.config.limits.clone();
    settings.isolation = plan.terms.config.isolation;
    settings.network = plan.network.clone();
    Ok(settings)
}
