//! `workspace:` versions, which mean nothing to a buyer's package manager.

use std::collections::{HashMap, VecDeque};

use toolyard_sdk::Value;

use crate::findings::Finding;
use crate::package::{self, DEPENDENCY_FIELDS, PACKAGE_JSON};
use crate::workspace::{Folder, ancestors, join, read_text};

const MAX_DEPTH: usize = 4;
const MAX_FOLDERS: usize = 5000;

fn manifest(folder: &str) -> Option<Value> {
    package::parse(PACKAGE_JSON, &read_text(&join(folder, PACKAGE_JSON)?)?).ok()
}

/// The version of each package of the monorepo that `folder` is in.
fn siblings(folder: &str) -> HashMap<String, String> {
    let workspace = Folder(".".into());
    let is_root = |folder: &&str| {
        workspace.kind(&format!("{folder}/pnpm-workspace.yaml")).is_some()
            || manifest(folder).is_some_and(|package| package.get("workspaces").is_some())
    };
    let root = ancestors(folder).find(is_root).unwrap_or_default();
    let mut versions = HashMap::new();
    let mut pending = VecDeque::from([(root.to_owned(), 0)]);
    for _ in 0..MAX_FOLDERS {
        let Some((folder, depth)) = pending.pop_front() else {
            break;
        };
        let package = manifest(&folder).unwrap_or_default();
        if let (Some(name), Some(version)) = (package["name"].as_str(), package["version"].as_str()) {
            versions.entry(name.into()).or_insert_with(|| version.into());
        }
        let may_hold_one = |path: &str| {
            path.rsplit('/')
                .next()
                .is_some_and(|name| name != "node_modules" && !name.starts_with('.'))
        };
        let inside = workspace
            .list(&folder)
            .unwrap_or_default()
            .into_iter()
            .filter(|_| depth < MAX_DEPTH);
        pending.extend(
            inside
                .filter(|(path, kind)| kind.is_dir() && may_hold_one(path))
                .map(|(path, _)| (path, depth + 1)),
        );
    }
    versions
}

/// What a `workspace:` range becomes when pnpm or Yarn packs it.
fn published(folder: &str, name: &str, range: &str, version_of: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let under = |real: &str, range: String| {
        if real == name {
            range
        } else {
            format!("npm:{real}@{range}")
        }
    };
    if range.starts_with('.') {
        let package = manifest(&join(folder, range)?)?;
        return Some(under(package["name"].as_str()?, package["version"].as_str()?.into()));
    }
    let (real, range) = range.rsplit_once('@').unwrap_or((name, range));
    let range = match range {
        "" | "*" => version_of(real)?,
        "^" | "~" => format!("{range}{}", version_of(real)?),
        _ => range.into(),
    };
    Some(under(real, range))
}

/// Puts real versions in `package`, which was read from `source`. Returns a finding for each that it cannot resolve.
pub fn resolve(folder: &str, package: &mut Value, source: &str) -> Vec<Finding> {
    let versions = std::cell::LazyCell::new(|| siblings(folder));
    let mut problems = Vec::new();
    for field in DEPENDENCY_FIELDS {
        for (name, version) in package
            .get_mut(field)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            let written = version.as_str().unwrap_or_default();
            let remedy = match written.split_once(':') {
                Some(("workspace", range)) => match published(folder, name, range, &|name| versions.get(name).cloned())
                {
                    Some(real) => {
                        *version = real.into();
                        continue;
                    }
                    None => "no package of that name with a version is in the workspace; widen `--workspace`",
                },
                Some(("catalog" | "link" | "portal", _)) => "write its version",
                _ => continue,
            };
            let why = format!("a buyer cannot install {name} as `{written}`: {remedy}");
            problems.push(Finding::unsupported(
                PACKAGE_JSON,
                source,
                source.find(&format!("\"{name}\"")).unwrap_or(0),
                why,
            ));
        }
    }
    problems
}
