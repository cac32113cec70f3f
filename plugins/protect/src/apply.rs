//! Building a plan's output in memory, and putting it in place with one rename.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use oxc::allocator::Allocator;
use toolyard_sdk::{Error, Result, data, json, progress};

use crate::builds::{self, Build};
use crate::inventory::{File, Role, declaration_of};
use crate::licensed::{self, Activation, Vault};
use crate::manifest::{Manifest, Written};
use crate::package::{self, PACKAGE_JSON};
use crate::plan::{Level, Plan};
use crate::workspace::{Folder, OUTPUTS, hash, parent, text};
use crate::{script, verify};

const STAGING: &str = ".staging-";
/// Longer than any apply runs.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[data]
pub struct Applied {
    /// The protected package, from the workspace.
    output: String,
    level: Level,
    /// Also in the output's package.json, as `protected.build`.
    build: String,
    files: usize,
    bytes: usize,
    /// False if this plan's output was already there, and whole.
    written: bool,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    activation: Option<Activation>,
}

#[derive(Default)]
struct Output {
    files: BTreeMap<String, Vec<u8>>,
    manifest: Manifest,
    maps: Vec<(String, String)>,
}

impl Output {
    fn add(&mut self, path: &str, contents: impl Into<Vec<u8>>) -> &mut Written {
        let contents = contents.into();
        let written = Written { hash: hash(&contents), bytes: contents.len(), module: None };
        self.files.insert(path.into(), contents);
        self.manifest.outputs.entry(path.into()).insert_entry(written).into_mut()
    }
}

pub fn apply(plan_id: &str) -> Result<Applied> {
    let plan = Plan::recall(plan_id)?;
    let existing = || -> Result<Option<Build>> {
        let build = builds::all()?.find(|build| build.output == plan.output().0 && build.is_in_place());
        Ok(build.filter(|build| verify::verify(build).is_ok_and(|verdict| verdict.valid)))
    };
    let (build, manifest, written) = match existing()? {
        Some(build) => build.manifest().map(|manifest| (build, manifest, false))?,
        None => {
            let build = Build::new(&plan);
            let output = make(&plan, &build)?;
            match install(&plan, &build, &output) {
                Ok(()) => (build, output.manifest, true),
                // Another call may have applied the same plan meanwhile.
                Err(error) => existing()?
                    .ok_or(error)
                    .and_then(|build| build.manifest().map(|manifest| (build, manifest, false)))?,
            }
        }
    };
    build.publish()?;
    clear_staging(&plan);
    let (files, bytes) = (manifest.outputs.len(), manifest.outputs.values().map(|written| written.bytes).sum());
    let activation = (build.level == Level::Licensed).then(|| Activation::of(&build.name));
    Ok(Applied {
        output: build.output,
        level: build.level,
        build: build.id,
        files,
        bytes,
        written,
        warnings: manifest.warnings,
        activation,
    })
}

fn make(plan: &Plan, build: &Build) -> Result<Output> {
    let (inventory, mut allocator, mut output) = (&plan.inventory, Allocator::default(), Output::default());
    let mut vault = plan.options.0.as_ref().map(|(licensing, _)| Vault::new(plan.name(), licensing));
    let (total, mut untyped) = (inventory.shipped().count(), Vec::new());
    for (index, file) in inventory.shipped().enumerate() {
        // About a hundred reports, whatever the size.
        if index % total.div_ceil(100) == 0 {
            progress(index as u64, total as u64, &file.path);
        }
        if file.role != Role::Script {
            output.add(&file.output, without_map_comments(file));
            continue;
        }
        allocator.reset();
        let module = script::minify(&allocator, inventory, file)?;
        let stub =
            vault.as_mut().filter(|_| plan.sealed.contains(&file.path)).map(|vault| vault.put(&file.output, &module));
        output.add(&file.output, stub.unwrap_or(module.code)).module = Some((module.format, module.links.exports));
        output.maps.push((file.output.clone(), module.map));
        module
            .declaration
            .into_iter()
            .for_each(|declaration| _ = output.add(&declaration_of(&file.output), declaration));
        untyped.extend(module.is_declaration_partial.then_some(&*file.path));
    }
    if !untyped.is_empty() {
        let files = untyped[..untyped.len().min(10)].join(", ");
        output.manifest.warnings.push(format!("some exports have no type in the declarations, since they have none written out in {files}; tsc's `isolatedDeclarations` finds them"));
    }
    if let Some(vault) = vault {
        output.add(licensed::VAULT, vault.close());
        output.add(licensed::SCRIPT, licensed::SCRIPT_SOURCE);
    }
    let mut package = package::rewrite(inventory, &output.files.keys().map(String::as_str).collect::<Vec<_>>());
    if build.level == Level::Licensed {
        licensed::activate_on_install(&mut package);
    }
    package["protected"] = json!({ "build": build.id });
    output.add(PACKAGE_JSON, format!("{package:#}\n"));
    output.manifest.inputs = inventory.hashes();
    progress(total as u64, total as u64, "writing");
    Ok(output)
}

/// A stylesheet or a declaration can point to a source map, or hold one.
fn without_map_comments(file: &File) -> Vec<u8> {
    let source = Some(file)
        .filter(|file| file.role == Role::Declaration || file.extension() == "css")
        .map(|file| text(&file.bytes));
    let Some(mut source) =
        source.filter(|source| source.contains("# sourceMappingURL=")).map(|source| source.into_owned())
    else {
        return file.bytes.clone();
    };
    for (opening, closing) in [("/*# sourceMappingURL=", "*/"), ("//# sourceMappingURL=", "\n")] {
        while let Some(start) = source.find(opening) {
            source.drain(start..source[start..].find(closing).map_or(source.len(), |end| start + end + closing.len()));
        }
    }
    source.into_bytes()
}

fn staging(plan: &Plan, suffix: &str) -> Folder {
    Folder(format!("{OUTPUTS}/{STAGING}{}-{suffix}", plan.digest))
}

fn install(plan: &Plan, build: &Build, output: &Output) -> Result<()> {
    let (staged, target) = (staging(plan, &build.id), build.folder());
    let publish = || -> Result<()> {
        let folders: BTreeSet<&str> = output
            .files
            .keys()
            .flat_map(|file| {
                std::iter::successors(Some(parent(file)), |folder| (!folder.is_empty()).then(|| parent(folder)))
            })
            .collect();
        folders.iter().try_for_each(|folder| fs::create_dir(staged.path(folder)))?;
        output.files.iter().try_for_each(|(file, contents)| {
            fs::write(staged.path(file), contents).map_err(|error| Error::from(error).context(file))
        })?;
        build.store(&output.manifest, &output.maps)?;
        // What is there is damaged, unless another call has just put it there.
        if target.exists()
            && !builds::find(&target, None).and_then(|other| verify::verify(&other)).is_ok_and(|verdict| verdict.valid)
        {
            fs::rename(target.path(""), staging(plan, &format!("{}-old", build.id)).path(""))?;
        }
        Ok(fs::rename(staged.path(""), target.path(""))?)
    };
    publish().map_err(|error| {
        _ = (fs::remove_dir_all(staged.path("")), build.forget());
        error.context(format_args!("nothing was written to {}", target.0))
    })
}

/// Removes what this plan's killed runs left, and what any run left long ago.
fn clear_staging(plan: &Plan) {
    let outputs = Folder(OUTPUTS.into());
    for (name, _) in outputs.list("").unwrap_or_default().iter().filter(|(name, _)| name.starts_with(STAGING)) {
        let age = || fs::metadata(outputs.path(name)).ok()?.modified().ok()?.elapsed().ok();
        if name.contains(&plan.digest) || age().is_some_and(|age| age > ABANDONED_AFTER) {
            _ = fs::remove_dir_all(outputs.path(name));
        }
    }
}
