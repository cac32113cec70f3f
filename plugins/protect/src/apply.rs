//! Building a plan's output in memory, and putting it in place with one rename.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use oxc::allocator::Allocator;
use toolyard_sdk::{Error, Result, Value, data, json, progress};

use crate::builds::{self, Build};
use crate::imports::Graph;
use crate::inventory::{Role, declaration_of};
use crate::licensed::{self, Activation, Vault};
use crate::manifest::{Manifest, Written};
use crate::package::{self, PACKAGE_JSON};
use crate::plan::{Level, Plan};
use crate::script::links::{Import, Links};
use crate::workspace::{Folder, OUTPUTS, ancestors, hash, join, parent, position, text};
use crate::{assets, script, verify};

const STAGING: &str = ".staging-";
/// No `apply` runs this long, so an older staging folder is safe to remove.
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
        let written = Written {
            hash: hash(&contents),
            bytes: contents.len(),
            module: None,
        };
        self.files.insert(path.into(), contents);
        self.manifest
            .outputs
            .entry(path.into())
            .insert_entry(written)
            .into_mut()
    }
}

pub fn apply(plan_id: &str) -> Result<Applied> {
    let plan = Plan::from_id(plan_id)?;
    let existing = || -> Result<Option<Build>> {
        let build = builds::all()?.find(|build| build.output == plan.output().0 && build.is_in_place());
        Ok(build.filter(|build| verify::verify(build).is_ok_and(|verdict| verdict.valid)))
    };
    let (build, manifest, written) = match existing()? {
        Some(build) => {
            let manifest = build.manifest()?;
            (build, manifest, false)
        }
        None => {
            let build = Build::new(&plan);
            let output = make(&plan, &build)?;
            match install(&plan, &build, &output) {
                Ok(()) => (build, output.manifest, true),
                // Another call may have applied the same plan meanwhile.
                Err(error) => {
                    let build = existing()?.ok_or(error)?;
                    let manifest = build.manifest()?;
                    (build, manifest, false)
                }
            }
        }
    };
    build.publish()?;
    clear_staging(&plan);
    let files = manifest.outputs.len();
    let bytes = manifest.outputs.values().map(|written| written.bytes).sum();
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
    let inventory = &plan.inventory;
    let mut allocator = Allocator::default();
    let mut output = Output::default();
    if let Some(problem) = inventory.problems.first() {
        return Err(problem.clone().into_error());
    }
    let mut graph = Graph::default();
    let mut in_sources = BTreeMap::new();
    let mut vault = plan
        .options
        .licensing
        .as_ref()
        .map(|licensing| Vault::new(plan.name(), licensing));
    let total = inventory.shipped().count();
    let mut untyped = Vec::new();
    for (index, file) in inventory.shipped().enumerate() {
        // Progress is reported about a hundred times, whatever the package's size.
        if index % total.div_ceil(100) == 0 {
            progress(index as u64, total as u64, &file.path);
        }
        if file.role != Role::Script {
            output.add(&file.output, assets::contents(inventory, file));
            continue;
        }
        allocator.reset();
        let module = script::minify(&allocator, inventory, file)?;
        // Reading the imports from the minified code also proves that it parses.
        let shipped = Links::of(&script::parse(
            &allocator,
            &file.output,
            &module.code,
            Some(module.format),
        )?);
        graph.modules.insert(file.output.clone(), (module.format, shipped));
        let code = match &mut vault {
            Some(vault) if plan.sealed.contains(&file.path) => vault.put(&file.output, &module),
            _ => module.code,
        };
        let written = output.add(&file.output, code);
        written.module = Some((module.format, module.links.exports));
        in_sources.insert(&*file.output, (&*file.path, module.links.relative));
        output.maps.push((file.output.clone(), module.map));
        if let Some(declaration) = module.declaration {
            output.add(&declaration_of(&file.output), declaration);
        }
        if module.is_declaration_partial {
            untyped.push(&*file.path);
        }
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
    graph.files = output.files.keys().cloned().collect();
    check_imports(plan, &graph, &package, &in_sources, &mut output.manifest)?;
    if build.level == Level::Licensed {
        licensed::activate_on_install(&mut package);
    }
    package["protected"] = json!({ "build": build.id });
    output.add(PACKAGE_JSON, format!("{package:#}\n"));
    output.manifest.inputs = inventory.hashes();
    output.manifest.exclude = plan.options.choices.exclude.clone();
    progress(total as u64, total as u64, "writing");
    Ok(output)
}

/// Fails for a broken import that matters, and notes the others. `in_sources` has each output's source and imports.
fn check_imports(
    plan: &Plan,
    graph: &Graph,
    package: &Value,
    in_sources: &BTreeMap<&str, (&str, Vec<Import>)>,
    manifest: &mut Manifest,
) -> Result<()> {
    const MOST_NAMED: usize = 10;
    let inventory = &plan.inventory;
    let mut known = BTreeSet::new();
    let mut harmless = Vec::new();
    for broken in graph.broken(package) {
        let (path, imports) = &in_sources[broken.file];
        let specifier = &broken.import.specifier;
        let Some(file) = inventory.file(path) else { continue };
        let same = || imports.iter().filter(|import| import.specifier == *specifier);
        let in_source = same()
            .find(|import| import.names == broken.import.names)
            .or(same().next());
        let place = format!(
            "{path}:{}",
            position(&text(&file.bytes), in_source.map_or(0, |import| import.offset)).0
        );
        let target = join(parent(path), specifier).unwrap_or_default();
        let is_target = |other: &str| {
            let is_the_file = other
                .strip_prefix(&target)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '/']));
            is_the_file || other.ends_with('/') && target.starts_with(other)
        };
        // An import that never worked is no loss. It is a loss if the seller has its file and the buyer would not.
        let left_out = inventory
            .left_out
            .iter()
            .find(|(other, _)| is_target(other))
            .filter(|_| !target.is_empty());
        let is_lost = left_out.is_some_and(|(_, why)| !why.is_from_npm()) || file.is_compiled();
        let matters = !broken.may_be_harmless() || is_lost && broken.is_reached && !broken.import.is_tried;
        if matters && !plan.options.allows(&place) {
            let why = left_out
                .map(|(other, why)| format!(" ({other} is left out: {why})"))
                .unwrap_or_default();
            let remedy = "mend that, or plan again with this file in `exclude` or this line in `allow`";
            return Err(Error::new(
                "BROKEN_IMPORT",
                format!("{place}: {}{why}; {remedy}", broken.message),
            ));
        }
        harmless.push(format!("{place}: {}", broken.message));
        known.insert(broken.key());
    }
    if !harmless.is_empty() {
        let count = harmless.len();
        let first = harmless[..harmless.len().min(MOST_NAMED)].join("; ");
        manifest.warnings.push(format!(
            "{count} imports are broken, in code that may never run: {first}"
        ));
    }
    manifest.known_broken = Some(known);
    Ok(())
}

fn staging(plan: &Plan, suffix: &str) -> Folder {
    Folder(format!("{OUTPUTS}/{STAGING}{}-{suffix}", plan.digest))
}

fn install(plan: &Plan, build: &Build, output: &Output) -> Result<()> {
    let staged = staging(plan, &build.id);
    let target = build.folder();
    let publish = || -> Result<()> {
        let folders: BTreeSet<&str> = output.files.keys().flat_map(|file| ancestors(parent(file))).collect();
        for folder in folders {
            fs::create_dir(staged.path(folder))?;
        }
        for (file, contents) in &output.files {
            fs::write(staged.path(file), contents).map_err(|error| Error::from(error).context(file))?;
        }
        build.store(&output.manifest, &output.maps)?;
        // An existing output is damaged, unless another call has just put it there.
        if target.exists()
            && !builds::find(&target, None)
                .and_then(|other| verify::verify(&other))
                .is_ok_and(|verdict| verdict.valid)
        {
            fs::rename(target.path(""), staging(plan, &format!("{}-old", build.id)).path(""))?;
        }
        Ok(fs::rename(staged.path(""), target.path(""))?)
    };
    if let Err(error) = publish() {
        _ = fs::remove_dir_all(staged.path(""));
        _ = build.delete();
        return Err(error.context(format_args!("nothing was written to {}", target.0)));
    }
    Ok(())
}

/// Removes what this plan's killed runs left, and what any run left long ago.
fn clear_staging(plan: &Plan) {
    let outputs = Folder(OUTPUTS.into());
    for (name, _) in outputs
        .list("")
        .unwrap_or_default()
        .iter()
        .filter(|(name, _)| name.starts_with(STAGING))
    {
        let age = || fs::metadata(outputs.path(name)).ok()?.modified().ok()?.elapsed().ok();
        if name.contains(&plan.digest) || age().is_some_and(|age| age > ABANDONED_AFTER) {
            _ = fs::remove_dir_all(outputs.path(name));
        }
    }
}
