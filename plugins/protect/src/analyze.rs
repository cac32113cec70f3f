//! What a package is made of, and what protecting it would break or leak.

use std::collections::BTreeSet;

use toolyard_sdk::{Result, data};

use crate::findings::{self, Finding, MAX_LISTED, Script};
use crate::inventory::Inventory;
use crate::package::{EntryPoint, split_specifier};
use crate::script::Format;
use crate::workspace::Folder;

#[data]
pub struct Analysis {
    name: Option<String>,
    version: Option<String>,
    /// `commonjs`, `esm`, `dual`, or `none` if it has no code.
    format: String,
    entry_points: Vec<EntryPoint>,
    /// The packages and built-in modules that it imports.
    dependencies: BTreeSet<String>,
    /// How many files would ship, and their size.
    files: usize,
    bytes: usize,
    module_count: usize,
    module_bytes: usize,
    /// The first 200, entry points first.
    modules: Vec<Module>,
    finding_count: usize,
    /// The first 200, leaks first.
    findings: Vec<Finding>,
}

#[data]
struct Module {
    file: String,
    format: Format,
    bytes: usize,
    imports: BTreeSet<String>,
    exports: BTreeSet<String>,
}

pub fn analyze(folder: &Folder) -> Result<Analysis> {
    let inventory = Inventory::take(folder, &[])?;
    let (scripts, mut findings) = findings::survey(&inventory);
    let describe = |Script { file, format, links }| Module {
        file: file.path.clone(),
        format,
        bytes: file.bytes.len(),
        imports: links.imports,
        exports: links.exports,
    };
    let mut modules: Vec<Module> = scripts.into_iter().map(describe).collect();
    let count = inventory.shipped().count();
    let has = |format| modules.iter().any(|module| module.format == format);
    let format = match (has(Format::CommonJs), has(Format::Esm)) {
        (false, false) => "none",
        (true, false) => "commonjs",
        (false, true) => "esm",
        (true, true) => "dual",
    };
    let dependencies = modules
        .iter()
        .flat_map(|module| &module.imports)
        .filter(|specifier| !specifier.starts_with(['.', '/', '#']))
        .map(|specifier| split_specifier(specifier).0.into())
        .collect();
    let entry_files: BTreeSet<&str> = inventory
        .entry_points
        .iter()
        .filter_map(|entry| Some(&*inventory.resolve("", &entry.path)?.path))
        .collect();
    modules.sort_by_key(|module| !entry_files.contains(&*module.file));
    let module_count = modules.len();
    let module_bytes = modules.iter().map(|module| module.bytes).sum();
    let finding_count = findings.len();
    modules.truncate(MAX_LISTED);
    findings.truncate(MAX_LISTED);
    let [name, version] = ["name", "version"].map(|key| inventory.package[key].as_str().map(Into::into));
    let bytes = inventory.shipped().map(|file| file.bytes.len()).sum();
    let by_default = inventory
        .resolve("", "index")
        .filter(|_| inventory.entry_points.is_empty())
        .map(|file| EntryPoint {
            field: "main".into(),
            path: file.path.clone(),
        });
    let entry_points = inventory.entry_points.into_iter().chain(by_default).collect();
    Ok(Analysis {
        name,
        version,
        format: format.into(),
        entry_points,
        dependencies,
        files: count,
        bytes,
        module_count,
        module_bytes,
        modules,
        finding_count,
        findings,
    })
}
