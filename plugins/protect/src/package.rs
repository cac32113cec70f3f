//! package.json and tsconfig.json.

use toolyard_sdk::serde_json::{self, Map};
use toolyard_sdk::{Error, Result, Value, data, json};

use crate::inventory::{Inventory, declaration_of};
use crate::selection::covers;
use crate::workspace::{Folder, join, text};

pub const PACKAGE_JSON: &str = "package.json";
const PATH_FIELDS: [&str; 11] = [
    "main",
    "module",
    "browser",
    "bin",
    "exports",
    "imports",
    "types",
    "typings",
    "typesVersions",
    "unpkg",
    "jsdelivr",
];
/// The others need the source or its tools, and npm runs some of them on install.
const KEPT_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "start"];

pub fn parse(file: &str, json: &str) -> Result<Value> {
    let parsed: Map<String, Value> = serde_json::from_str(json)
        .map_err(|error| Error::new("SYNTAX_ERROR", format!("{file}:{}:{}: {error}", error.line(), error.column())))?;
    Ok(parsed.into())
}

pub fn read(folder: &Folder) -> Result<Value> {
    if folder.is_output() {
        return Err(Error::invalid("that is protected output; give the package's own folder"));
    }
    let bytes = folder.read(PACKAGE_JSON).map_err(|_| {
        Error::not_found(format!("there is no package.json in `{}`; give the folder of a package", folder.0))
    })?;
    parse(PACKAGE_JSON, &text(&bytes))
}

/// `compilerOptions`, through any `extends` that is inside the workspace.
pub fn compiler_options(folder: &Folder) -> Result<Value> {
    let (mut options, mut next) = (Map::new(), Some("tsconfig.json".to_owned()));
    for _ in 0..8 {
        let Some((bytes, file)) = next.take().and_then(|file| Some((folder.read(&file).ok()?, file))) else { break };
        let mut json = text(&bytes).into_owned();
        _ = json_strip_comments::strip(&mut json);
        let config = parse(&file, if json.trim().is_empty() { "{}" } else { &json })?;
        config["compilerOptions"]
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| _ = options.entry(key).or_insert(value.clone()));
        let base = config["extends"].as_str().filter(|base| base.starts_with('.'));
        next = base.map(|base| format!("{}/{}.json", crate::workspace::parent(&file), base.trim_end_matches(".json")));
    }
    Ok(options.into())
}

/// A file that package.json names.
#[data]
pub struct EntryPoint {
    /// Such as `main` or `exports`.
    pub field: String,
    pub path: String,
}

/// Visits each path in a field, saying whether it stands for types.
fn visit_paths(value: &mut Value, is_types: bool, visit: &mut dyn FnMut(&mut String, bool)) {
    match value {
        Value::String(path) => visit(path, is_types),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_paths(item, is_types, visit)),
        Value::Object(members) => members
            .iter_mut()
            .for_each(|(key, member)| visit_paths(member, is_types || key.starts_with("types"), visit)),
        _ => {}
    }
}

pub fn entry_points(package: &Value) -> Vec<EntryPoint> {
    let mut entries = Vec::<EntryPoint>::new();
    for field in PATH_FIELDS.iter().filter(|field| !["imports", "typesVersions"].contains(field)) {
        visit_paths(&mut package[field].clone(), false, &mut |path, _| {
            let path =
                join("", path).filter(|path| entries.iter().all(|entry| entry.field != *field || entry.path != *path));
            entries.extend(path.map(|path| EntryPoint { field: (*field).into(), path }));
        });
    }
    entries
}

/// What a path of package.json becomes. With `*`, it follows a file that it matches.
fn renamed(inventory: &Inventory, written: &str, is_types: bool) -> Option<String> {
    let path = join("", written)?;
    let (source, matched) = match path.split_once('*') {
        Some((before, after)) => inventory.shipped().find_map(|file| {
            Some((file, file.path.strip_prefix(before)?.strip_suffix(after).filter(|_| !after.is_empty())?))
        })?,
        None => (inventory.resolve("", &path)?, ""),
    };
    let output = if is_types && source.declares_types { declaration_of(&source.output) } else { source.output.clone() };
    let output = match path.split_once('*') {
        Some((before, _)) => format!("{before}*{}", output.get(before.len() + matched.len()..)?),
        None => output,
    };
    (source.output != source.path).then(|| format!("{}{output}", if written.starts_with("./") { "./" } else { "" }))
}

/// The output's package.json, where `outputs` are all of its files.
pub fn rewrite(inventory: &Inventory, outputs: &[&str]) -> Value {
    let mut package = inventory.package.clone();
    if package.get("main").is_none() && package.get("exports").is_none() {
        renamed(inventory, "index", false).into_iter().for_each(|main| package["main"] = main.into());
    }
    for field in PATH_FIELDS.iter().chain(&["sideEffects"]) {
        let mut rename = |path: &mut String, is_types| {
            renamed(inventory, path, is_types).into_iter().for_each(|output| *path = output)
        };
        package.get_mut(field).into_iter().for_each(|value| visit_paths(value, field.starts_with("typ"), &mut rename));
    }
    if let Some(files) = package.get_mut("files").and_then(Value::as_array_mut) {
        let rename = |line: &str| {
            inventory.file(&join("", line).unwrap_or_default()).map_or(line.to_owned(), |file| file.output.clone())
        };
        let is_covered = |line: &str, output: &str| covers(&join("", line).unwrap_or_default(), output);
        let mut lines: Vec<String> = files
            .iter()
            .filter_map(Value::as_str)
            .map(rename)
            .filter(|line| outputs.iter().any(|output| is_covered(line, output)))
            .collect();
        for output in outputs.iter().filter(|output| **output != PACKAGE_JSON) {
            if !lines.iter().any(|line| is_covered(line, output)) {
                lines.extend(output.split('/').next().map(Into::into));
            }
        }
        *files = lines.into_iter().map(Value::from).collect();
    }
    if inventory.becomes_module {
        package["type"] = json!("module");
    }
    package
        .get_mut("scripts")
        .and_then(Value::as_object_mut)
        .into_iter()
        .for_each(|scripts| scripts.retain(|name, _| KEPT_SCRIPTS.contains(&name.as_str())));
    let is_for_development = |key: &str, value: &Value| {
        ["devDependencies", "workspaces", "bundleDependencies", "bundledDependencies"].contains(&key)
            || key == "scripts" && *value == json!({})
    };
    package
        .as_object_mut()
        .into_iter()
        .for_each(|members| members.retain(|key, value| !is_for_development(key, value)));
    package
}
