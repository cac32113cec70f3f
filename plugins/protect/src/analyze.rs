//! What a package is made of, and what protecting it would break or leak.

use std::collections::BTreeSet;

use oxc::allocator::Allocator;
use toolyard_sdk::{Result, data, progress};

use crate::inventory::{File, Inventory, Role};
use crate::package::EntryPoint;
use crate::script::links::Links;
use crate::script::{self, Format, hazards};
use crate::secrets;
use crate::workspace::{Folder, text};

/// More would crowd a model's context, and the counts say what is left out.
const MAX_LISTED: usize = 200;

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

#[data]
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Finding {
    file: String,
    line: usize,
    kind: String,
    message: String,
}

pub fn analyze(folder: &Folder) -> Result<Analysis> {
    let inventory = Inventory::take(folder)?;
    let (mut modules, mut findings, mut allocator) = (Vec::new(), Vec::new(), Allocator::default());
    let count = inventory.shipped().count();
    for (index, file) in inventory.shipped().enumerate() {
        progress(index as u64, count as u64, &file.path);
        allocator.reset();
        modules.extend(examine(&allocator, file, &mut findings));
    }
    let finding =
        |file: &str, kind: &str, message: String| Finding { file: file.into(), line: 1, kind: kind.into(), message };
    for (path, why) in &inventory.left_out {
        let kind = [
            ("source map", "source_map"),
            ("private key", "private_key"),
            ("credentials", "credentials_file"),
            ("cannot transform", "unsupported_source"),
        ];
        findings.extend(
            kind.iter()
                .find(|(sign, _)| why.contains(sign))
                .map(|(_, kind)| finding(path, kind, format!("this is left out: {why}"))),
        );
    }
    findings.extend(
        inventory
            .missing_entry_points()
            .map(|entry| finding("package.json", "missing_entry_point", crate::plan::explain_missing(entry))),
    );
    findings.sort();
    findings.dedup_by(|a, b| (&a.file, a.line, &a.kind) == (&b.file, b.line, &b.kind));
    findings.sort_by_key(|finding| !finding.kind.ends_with("key") && finding.kind != "syntax_error");

    let has = |format| modules.iter().any(|module| module.format == format);
    let format = ["none", "commonjs", "esm", "dual"]
        [usize::from(has(Format::CommonJs)) + 2 * usize::from(has(Format::Esm))]
    .into();
    let package_of = |specifier: &String| {
        specifier.split('/').take(if specifier.starts_with('@') { 2 } else { 1 }).collect::<Vec<_>>().join("/")
    };
    let dependencies = modules
        .iter()
        .flat_map(|module| &module.imports)
        .filter(|specifier| !specifier.starts_with(['.', '/', '#']))
        .map(package_of)
        .collect();
    let entry_files: BTreeSet<&str> =
        inventory.entry_points.iter().filter_map(|entry| Some(&*inventory.resolve("", &entry.path)?.path)).collect();
    modules.sort_by_key(|module| !entry_files.contains(&*module.file));
    let (module_count, module_bytes, finding_count) =
        (modules.len(), modules.iter().map(|module| module.bytes).sum(), findings.len());
    modules.truncate(MAX_LISTED);
    findings.truncate(MAX_LISTED);
    let [name, version] = ["name", "version"].map(|key| inventory.package[key].as_str().map(Into::into));
    let bytes = inventory.shipped().map(|file| file.bytes.len()).sum();
    let by_default = inventory
        .resolve("", "index")
        .filter(|_| inventory.entry_points.is_empty())
        .map(|file| EntryPoint { field: "main".into(), path: file.path.clone() });
    let entry_points = inventory.entry_points.into_iter().chain(by_default).collect();
    Ok(Analysis {
        name,
        version,
        format,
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

fn examine(allocator: &Allocator, file: &File, findings: &mut Vec<Finding>) -> Option<Module> {
    let source = Some(text(&file.bytes)).filter(|text| file.role != Role::Asset || !text.contains('\0'))?;
    let line_ends: Vec<usize> = source.match_indices('\n').map(|(end, _)| end).collect();
    let mut note = |offset: usize, kind: &str, message: &str| {
        findings.push(Finding {
            file: file.path.clone(),
            line: line_ends.partition_point(|end| *end < offset) + 1,
            kind: kind.into(),
            message: message.into(),
        });
    };
    secrets::known_keys(&source).for_each(|(offset, what)| {
        note(offset, "embedded_key", &format!("this looks like {what}; unless it is in a comment, it would ship"))
    });
    secrets::private_key(&source).into_iter().for_each(|offset| {
        note(offset, "embedded_key", "a private key is in this file; take it out, or no plan can be made")
    });
    source.rfind("# sourceMappingURL=").into_iter().for_each(|offset| {
        note(offset, "source_map", "this points to a source map, or holds one; the comment is removed")
    });
    if file.role != Role::Script {
        return None;
    }
    match script::parse(allocator, &file.path, &source, file.format) {
        Ok(program) => {
            hazards::find(&program, file).into_iter().for_each(|(offset, kind, why)| note(offset, kind, why));
            let Links { imports, exports, .. } = Links::of(&program);
            let format =
                file.format.unwrap_or(if program.source_type.is_module() { Format::Esm } else { Format::CommonJs });
            Some(Module { file: file.path.clone(), format, bytes: file.bytes.len(), imports, exports })
        }
        Err(error) => {
            let line = error.message()[file.path.len() + 1..].split(':').next().and_then(|line| line.parse().ok());
            findings.push(Finding {
                file: file.path.clone(),
                line: line.unwrap_or(1),
                kind: "syntax_error".into(),
                message: error.message().into(),
            });
            None
        }
    }
}
