//! Checking outputs against their manifests, and sources against what was built from them.

use std::collections::{BTreeMap, BTreeSet};

use oxc::allocator::Allocator;
use toolyard_sdk::{Result, data, progress};

use crate::builds::{self, Build};
use crate::findings::MAX_LISTED;
use crate::imports::Graph;
use crate::inventory::{Inventory, Role, role};
use crate::manifest::{Manifest, Written};
use crate::package::{self, PACKAGE_JSON};
use crate::plan::Level;
use crate::script::{self, Format, links::Links};
use crate::selection::{never_ships, never_ships_content};
use crate::workspace::{Folder, hash, text};

#[data]
pub struct Verdict {
    pub valid: bool,
    output: String,
    /// How many files the manifest lists.
    files: usize,
    /// The first 200.
    problems: Vec<Problem>,
}

#[data]
struct Problem {
    file: String,
    /// `altered`, `missing`, `extra`, `syntax`, `exports`, `import` or `leak`.
    kind: String,
    message: String,
}

pub fn verify(build: &Build) -> Result<Verdict> {
    let manifest = build.manifest()?;
    let root = build.folder();
    let mut allocator = Allocator::default();
    let sources: BTreeSet<&String> = manifest
        .inputs
        .iter()
        .filter(|(path, _)| role(path, b"") == Role::Script)
        .map(|(_, hash)| hash)
        .collect();
    let mut problems = Vec::new();
    let mut missing = manifest.outputs.keys().collect::<BTreeSet<_>>();
    let mut graph = Graph::default();
    let mut package = toolyard_sdk::Value::Null;
    let mut folders = if root.exists() { vec![String::new()] } else { Vec::new() };
    while let Some(folder) = folders.pop() {
        for (path, kind) in root.list(&folder)? {
            let mut note = |kind: &str, message: &str| {
                problems.push(Problem {
                    file: path.clone(),
                    kind: kind.into(),
                    message: message.into(),
                })
            };
            if kind.is_dir() && never_ships(&path).is_none() {
                folders.push(path);
                continue;
            }
            let bytes = if kind.is_file() { root.read(&path)? } else { Vec::new() };
            let written = manifest.outputs.get(&path);
            let found = hash(&bytes);
            missing.remove(&path);
            progress(
                (manifest.outputs.len() - missing.len()) as u64,
                manifest.outputs.len() as u64,
                "",
            );
            match written {
                None => note("extra", "the manifest does not list it"),
                Some(written) if written.hash != found || !kind.is_file() => {
                    note("altered", "it differs from what was written")
                }
                Some(_) => {}
            }
            let is_source = sources.contains(&found) && written.is_none_or(|written| written.hash != found);
            let by_content = (role(&path, &bytes) == Role::Asset)
                .then(|| never_ships_content(&bytes))
                .flatten();
            if let Some(why) = never_ships(&path).or(by_content) {
                note("leak", &why.to_string());
            } else if is_source {
                note("leak", "it is a copy of a source file");
            }
            allocator.reset();
            if let Some(written) = written
                && let Some(module) = check_module(&allocator, &path, &text(&bytes), written, &mut note)
            {
                graph.modules.insert(path.clone(), module);
            }
            if path == PACKAGE_JSON {
                package = package::parse(&path, &text(&bytes)).unwrap_or_default();
            }
            graph.files.insert(path);
        }
    }
    let imports = graph
        .broken(&package)
        .into_iter()
        .filter(|broken| match &manifest.known_broken {
            Some(known) => !known.contains(&broken.key()),
            None => !broken.may_be_harmless(),
        });
    let imports: Vec<Problem> = imports
        .map(|broken| Problem {
            file: broken.file.into(),
            kind: "import".into(),
            message: broken.message,
        })
        .collect();
    problems.extend(missing.into_iter().map(|file| Problem {
        file: file.clone(),
        kind: "missing".into(),
        message: "the manifest lists it, and it is not there".into(),
    }));
    problems.extend(imports);
    problems.truncate(MAX_LISTED);
    Ok(Verdict {
        valid: problems.is_empty(),
        output: build.output.clone(),
        files: manifest.outputs.len(),
        problems,
    })
}

fn check_module(
    allocator: &Allocator,
    path: &str,
    code: &str,
    written: &Written,
    note: &mut impl FnMut(&str, &str),
) -> Option<(Format, Links)> {
    let (format, exports) = written.module.as_ref()?;
    let program = match script::parse(allocator, path, code, Some(*format)) {
        Ok(program) => program,
        Err(error) => {
            note("syntax", error.message());
            return None;
        }
    };
    if program
        .comments
        .iter()
        .any(|comment| comment.span.source_text(code).contains("sourceMappingURL="))
    {
        note("leak", "it points to a source map, or holds one");
    }
    let links = Links::of(&program);
    let differing: Vec<String> = links.exports.symmetric_difference(exports).take(10).cloned().collect();
    if !differing.is_empty() {
        note(
            "exports",
            &format!("its exports differ from the source's in: {}", differing.join(", ")),
        );
    }
    Some((*format, links))
}

#[data]
pub struct Status {
    packages: Vec<Protected>,
}

/// A package, and its newest build.
#[data]
struct Protected {
    path: String,
    name: String,
    version: Option<String>,
    level: Level,
    output: String,
    output_exists: bool,
    applied_at: String,
    sources_changed: bool,
    /// The first 200 that were changed, added or removed.
    changed_files: Vec<String>,
}

pub fn status() -> Result<Status> {
    let mut newest = BTreeMap::new();
    for build in builds::all()? {
        newest.entry(build.path.clone()).or_insert(build);
    }
    let describe = |build: Build| {
        let Manifest {
            inputs: before,
            exclude,
            ..
        } = build.manifest()?;
        // A package that can no longer be read has changed altogether.
        let now = Inventory::take(&Folder(build.path.clone()), &exclude)
            .map(|inventory| inventory.hashes())
            .unwrap_or_default();
        let changed: BTreeSet<&String> = before
            .keys()
            .chain(now.keys())
            .filter(|path| before.get(*path) != now.get(*path))
            .collect();
        let output_exists = build.folder().exists();
        let changed_files = changed.iter().take(MAX_LISTED).map(|path| path.to_string()).collect();
        let Build {
            path,
            name,
            version,
            level,
            output,
            applied_at,
            ..
        } = build;
        Ok(Protected {
            path,
            name,
            version,
            level,
            output,
            output_exists,
            applied_at,
            sources_changed: !changed.is_empty(),
            changed_files,
        })
    };
    Ok(Status {
        packages: newest.into_values().map(describe).collect::<Result<_>>()?,
    })
}
