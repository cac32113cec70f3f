//! From a plan's words to the sandbox's open handles.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolyard_sandbox::{Database, DirGrant, Grants, Secret, SecretValue, Settings};

use super::plan::{Plan, Storage};
use super::server::Problem;
use crate::home::{real_path, resolve};

const WORKSPACE: &str = "/workspace";

/// Where `path` really is, unless granting it would expose something in `guarded`.
fn check_exposure(path: &Path, guarded: &[PathBuf]) -> Result<PathBuf, String> {
    let real = real_path(path);
    // Both where each is named and where it leads: a writer could swap the one, a reader follow the other.
    let named = |path: &PathBuf| real_path(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default());
    match guarded
        .iter()
        .flat_map(|path| [named(path), real_path(path)])
        .find(|path| path.starts_with(&real) || real.starts_with(path))
    {
        Some(exposed) => {
            Err(format!("{} cannot be granted, because that would expose {}", path.display(), exposed.display()))
        }
        None => Ok(real),
    }
}

/// Elsewhere than on Windows, `C:\notes` would quietly be a name inside the home.
fn check_spelling(path: &Path) -> Result<(), String> {
    let has_drive = |part: &std::ffi::OsStr| match part.as_encoded_bytes() {
        [letter, b':'] | [letter, b':', b'\\', ..] => letter.is_ascii_alphabetic(),
        _ => false,
    };
    match cfg!(not(windows)) && path.iter().any(has_drive) && !path.exists() {
        true => Err(format!("{} is a Windows path, and this is not Windows", path.display())),
        false => Ok(()),
    }
}

/// Where `folder` really is, if it may be granted.
pub(crate) fn check_folder(folder: &Path, guarded: &[PathBuf]) -> Result<PathBuf, String> {
    check_spelling(folder)?;
    match folder.metadata() {
        Ok(metadata) if metadata.is_dir() => {
            check_exposure(folder, guarded).map_err(|problem| format!("the folder {problem}; choose a narrower one"))
        }
        Ok(_) => Err(format!("{} cannot be granted, because it is not a folder", folder.display())),
        Err(error) => Err(format!("the folder {} cannot be granted: {error}", folder.display())),
    }
}

/// Where the SQLite file really is, if it may be granted.
pub(crate) fn check_database(file: &Path, guarded: &[PathBuf]) -> Result<PathBuf, String> {
    check_spelling(file)?;
    check_exposure(file, guarded)
        .map_err(|problem| format!("the database {problem}; keep it elsewhere, or share another plugin's with `share`"))
}

fn open_folder(plan: &Plan, host: &Path, guest: &str, write: bool) -> Result<DirGrant, Problem> {
    let guest = format!("/{}", guest.replace('\\', "/").trim_matches('/'));
    let may_pass = host.try_exists().is_err();
    let real = check_folder(host, &plan.protected[usize::from(write)]).map_err(|text| Problem {
        text,
        may_pass,
        fault: None,
    })?;
    DirGrant::open(&real, &guest, write)
        .map_err(|error| Problem::passing(format!("the folder {} cannot be opened: {error}", host.display())))
}

fn open_folders(plan: &Plan, config: &mut Value) -> Result<Vec<DirGrant>, Problem> {
    let mut dirs = Vec::new();
    for dir in &plan.config.dirs {
        let host = resolve(plan.home.as_ref(), &dir.host);
        dirs.push(open_folder(plan, &host, dir.guest.as_deref().unwrap_or(&host.to_string_lossy()), dir.write)?);
    }
    if let (Some(grant), Some(folder)) = (&plan.config.workspace, &plan.workspace) {
        let workspace = open_folder(plan, folder, WORKSPACE, false)?;
        let output = grant
            .write
            .as_ref()
            .map(|name| workspace.writable_child(name))
            .transpose()
            .map_err(|error| Problem::passing(error.to_string()))?;
        dirs.extend([workspace].into_iter().chain(output));
        // So that the plugin can take the absolute paths that its user knows.
        config["workspace"] = json!([folder, &real_path(folder)].map(|path| path.to_string_lossy()));
    }
    Ok(dirs)
}

/// Opens what a plan grants. This blocks.
pub(super) fn open(plan: &Plan) -> Result<Settings, Problem> {
    let mut config = plan.written.get("config").cloned().unwrap_or_else(|| json!({}));
    let dirs = open_folders(plan, &mut config)?;
    let mut secrets = Vec::new();
    for (name, secret) in &plan.config.secrets {
        let value = match plan.secrets[name].clone() {
            _ if secret.forward => SecretValue::Forwarded,
            value => value.map_or_else(SecretValue::Missing, SecretValue::Known),
        };
        secrets.push(Secret {
            name: name.clone(),
            value,
            header: secret.header()?,
            format: secret.format().into(),
            to: secret.to.clone(),
            except: secret.except.set(),
        });
    }
    let sql = match plan.database.clone()? {
        Some(Storage::File(path, is_own)) => Some(Database::sqlite(path, is_own, &plan.config.limits)),
        Some(Storage::Postgres(address)) => {
            Some(Database::postgres(*address, plan.network.clone(), &plan.config.limits))
        }
        None => None,
    };

    let mut settings = Settings::new((*plan.name).into());
    settings.config = config.to_string();
    settings.grants = Grants { dirs, net: plan.config.net.clone(), post_reads: plan.config.post_reads, secrets, sql };
    (settings.limits, settings.isolation, settings.network) =
        (plan.config.limits.clone(), plan.config.isolation, plan.network.clone());
    Ok(settings)
}
