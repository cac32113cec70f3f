//! package.json.

use fast_glob::glob_match;
use toolyard_sdk::serde_json::{self, Map};
use toolyard_sdk::{Error, Result, Value, data, json};

use crate::inventory::{Inventory, declaration_of};
use crate::workspace::{Folder, join, text};

pub const PACKAGE_JSON: &str = "package.json";
pub const DEPENDENCY_FIELDS: [&str; 3] = ["dependencies", "optionalDependencies", "peerDependencies"];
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
const BETWEEN_WORDS: [char; 5] = [' ', '"', '\'', ';', '&'];
/// The scripts that stay in the output. The others need the source or its tools, and npm runs some of them on install.
const KEPT_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "start"];

pub fn parse(file: &str, json: &str) -> Result<Value> {
    let parsed: Map<String, Value> = serde_json::from_str(json).map_err(|error| {
        Error::new(
            "SYNTAX_ERROR",
            format!("{file}:{}:{}: {error}", error.line(), error.column()),
        )
    })?;
    Ok(parsed.into())
}

/// Reads the text of a folder's package.json.
pub fn read(folder: &Folder) -> Result<String> {
    if folder.is_output() {
        return Err(Error::invalid(
            "that is protected output; give the package's own folder",
        ));
    }
    let bytes = folder.read(PACKAGE_JSON).map_err(|_| {
        Error::not_found(format!(
            "there is no package.json in `{}`; give the folder of a package",
            folder.0
        ))
    })?;
    Ok(text(&bytes).into_owned())
}

/// A specifier's package, and the path inside it as `exports` spells it.
pub fn split_specifier(specifier: &str) -> (&str, String) {
    let end = specifier
        .match_indices('/')
        .nth(usize::from(specifier.starts_with('@')))
        .map_or(specifier.len(), |(at, _)| at);
    (&specifier[..end], format!(".{}", &specifier[end..]))
}

/// Whether a buyer gets the package that a specifier names.
pub fn depends_on(package: &Value, specifier: &str) -> bool {
    DEPENDENCY_FIELDS
        .iter()
        .any(|field| package[field].get(split_specifier(specifier).0).is_some())
}

/// The file that a package's `exports` has for a path inside it, under these conditions.
pub fn exported(package: &Value, inside: &str, conditions: &[&str]) -> Option<String> {
    fn choose<'a>(target: &'a Value, conditions: &[&str]) -> Option<&'a str> {
        match target {
            Value::Array(targets) => targets.iter().find_map(|target| choose(target, conditions)),
            Value::Object(targets) => conditions
                .iter()
                .find_map(|condition| choose(targets.get(*condition)?, conditions)),
            other => other.as_str(),
        }
    }
    let exports = &package["exports"];
    let by_pattern = || {
        exports.as_object()?.iter().find_map(|(pattern, target)| {
            let (before, after) = pattern.split_once('*')?;
            Some(choose(target, conditions)?.replace('*', inside.strip_prefix(before)?.strip_suffix(after)?))
        })
    };
    let target = exports.get(inside).or(Some(exports).filter(|_| inside == "."));
    target
        .and_then(|target| choose(target, conditions))
        .map(Into::into)
        .or_else(by_pattern)
}

/// The words of the install scripts, among which are the files that run on install.
pub fn words_of_install_scripts(package: &Value) -> impl Iterator<Item = &str> {
    let commands = ["preinstall", "install", "postinstall"]
        .into_iter()
        .filter_map(|script| package["scripts"][script].as_str());
    commands
        .flat_map(|command| command.split(BETWEEN_WORDS))
        .filter(|word| !word.is_empty())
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
        Value::Array(items) => {
            for item in items {
                visit_paths(item, is_types, visit);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                visit_paths(member, is_types || key.starts_with("types"), visit);
            }
        }
        _ => {}
    }
}

pub fn entry_points(package: &Value) -> Vec<EntryPoint> {
    let mut entries = Vec::<EntryPoint>::new();
    for field in PATH_FIELDS
        .iter()
        .filter(|field| !["imports", "typesVersions"].contains(field))
    {
        visit_paths(&mut package[field].clone(), false, &mut |path, _| {
            if let Some(path) = join("", path)
                && entries.iter().all(|entry| entry.field != *field || entry.path != path)
            {
                entries.push(EntryPoint {
                    field: (*field).into(),
                    path,
                });
            }
        });
    }
    entries
}

/// What a path of package.json becomes. A path with `*` is renamed like the first file that it matches.
fn renamed(inventory: &Inventory, written: &str, is_types: bool) -> Option<String> {
    let path = join("", written)?;
    let (source, matched) = match path.split_once('*') {
        Some((before, after)) => inventory.shipped().find_map(|file| {
            Some((
                file,
                file.path
                    .strip_prefix(before)?
                    .strip_suffix(after)
                    .filter(|_| !after.is_empty())?,
            ))
        })?,
        None => (inventory.resolve("", &path)?, ""),
    };
    let output = if is_types && source.declares_types {
        declaration_of(&source.output)
    } else {
        source.output.clone()
    };
    let output = match path.split_once('*') {
        Some((before, _)) => format!("{before}*{}", output.get(before.len() + matched.len()..)?),
        None => output,
    };
    (source.output != source.path).then(|| format!("{}{output}", if written.starts_with("./") { "./" } else { "" }))
}

/// Makes a command that ran a source file run that file's output, with Node alone.
fn with_renamed_scripts(inventory: &Inventory, command: &str) -> String {
    let mut result = String::new();
    for piece in command.split_inclusive(BETWEEN_WORDS) {
        let word = piece.trim_end_matches(BETWEEN_WORDS);
        let output = word.contains('.').then(|| renamed(inventory, word, false)).flatten();
        let runner = ["npx tsx ", "npx ts-node ", "tsx ", "ts-node "]
            .into_iter()
            .find_map(|runner| result.strip_suffix(runner));
        if let (Some(before), Some(_)) = (runner, &output) {
            result = format!("{before}node ");
        }
        result.extend([output.as_deref().unwrap_or(word), &piece[word.len()..]]);
    }
    result
}

/// The output's package.json, where `outputs` are all of its files.
pub fn rewrite(inventory: &Inventory, outputs: &[&str]) -> Value {
    let mut package = inventory.package.clone();
    if package.get("main").is_none()
        && package.get("exports").is_none()
        && let Some(main) = renamed(inventory, "index", false)
    {
        package["main"] = main.into();
    }
    for field in PATH_FIELDS.iter().chain(&["sideEffects"]) {
        let mut rename = |path: &mut String, is_types| {
            if let Some(output) = renamed(inventory, path, is_types) {
                *path = output;
            }
        };
        if let Some(value) = package.get_mut(field) {
            visit_paths(value, field.starts_with("typ"), &mut rename);
        }
    }
    if let Some(files) = package.get_mut("files").and_then(Value::as_array_mut) {
        let rename = |line: &str| {
            inventory
                .file(&join("", line).unwrap_or_default())
                .map_or(line.to_owned(), |file| file.output.clone())
        };
        // Only plain patterns count, since npm may read the others differently.
        let is_covered = |line: &str, output: &str| {
            let pattern = join("", line).unwrap_or_default();
            let is_for_folders = line.ends_with('/') && pattern.contains(['*', '?']);
            let is_plain = !pattern.contains(['[', '(', '{', '\\']) && !is_for_folders;
            is_plain
                && (glob_match(&pattern, output)
                    || output.strip_prefix(&pattern).is_some_and(|rest| rest.starts_with('/')))
        };
        let mut lines: Vec<String> = files
            .iter()
            .filter_map(Value::as_str)
            .map(rename)
            .filter(|line| !line.starts_with('!') && outputs.iter().any(|output| is_covered(line, output)))
            .collect();
        for output in outputs.iter().filter(|output| **output != PACKAGE_JSON) {
            let top = output.split('/').next().unwrap_or_default();
            let is_special = |character| "[]{}()!+@#".contains(character);
            let top: String = top
                .chars()
                .map(|character| if is_special(character) { '?' } else { character })
                .collect();
            let top = if top.contains('?') && output.contains('/') {
                top + "/**"
            } else {
                top
            };
            if !lines.iter().any(|line| is_covered(line, output)) {
                lines.push(top);
            }
        }
        *files = lines.into_iter().map(Value::from).collect();
    }
    if inventory.becomes_module {
        package["type"] = json!("module");
    }
    if let Some(scripts) = package.get_mut("scripts").and_then(Value::as_object_mut) {
        scripts.retain(|name, _| KEPT_SCRIPTS.contains(&name.as_str()));
        for command in scripts.values_mut() {
            if let Some(text) = command.as_str() {
                *command = with_renamed_scripts(inventory, text).into();
            }
        }
    }
    let is_for_development = |key: &str, value: &Value| {
        [
            "devDependencies",
            "workspaces",
            "bundleDependencies",
            "bundledDependencies",
        ]
        .contains(&key)
            || key == "scripts" && *value == json!({})
    };
    if let Some(members) = package.as_object_mut() {
        members.retain(|key, value| !is_for_development(key, value));
    }
    package
}
