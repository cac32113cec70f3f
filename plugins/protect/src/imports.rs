//! Whether each relative import of an output leads to a file, and to a name that this file exports.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use toolyard_sdk::Value;

use crate::package;
use crate::script::Format;
use crate::script::links::{Import, Links};
use crate::workspace::{join, parent};

/// What a specifier may leave off its path. Code for bundlers does so even in ES modules.
const ENDINGS: [&str; 11] = [
    "",
    ".js",
    ".json",
    ".node",
    ".mjs",
    ".cjs",
    "/index.js",
    "/index.json",
    "/index.mjs",
    "/index.cjs",
    "/package.json",
];

/// An output's files, with what each script imports and exports.
#[derive(Default)]
pub struct Graph {
    pub files: BTreeSet<String>,
    pub modules: BTreeMap<String, (Format, Links)>,
}

pub struct Broken<'a> {
    pub file: &'a str,
    pub import: &'a Import,
    /// Names the import and what is wrong with it.
    pub message: String,
    /// Whether an entry point leads to its file.
    pub is_reached: bool,
}

impl Broken<'_> {
    /// The text that identifies this import in a manifest.
    pub fn key(&self) -> String {
        format!("{}: {}", self.file, self.message)
    }

    /// Whether the package may well work all the same.
    pub fn may_be_harmless(&self) -> bool {
        self.import.is_tried || self.import.is_conditional || !self.is_reached
    }
}

pub fn is_relative(specifier: &str) -> bool {
    matches!(specifier.split('/').next(), Some("." | ".."))
}

/// Whether a specifier, such as `./lib/` or `..`, can only mean a folder and never a file of the same name.
pub fn names_a_folder(specifier: &str) -> bool {
    !specifier.is_empty() && matches!(specifier.rsplit('/').next(), Some("" | "." | ".."))
}

impl Graph {
    fn resolve(&self, folder: &str, specifier: &str) -> Option<&String> {
        let find = |specifier: &str| {
            let path = join(folder, specifier)?;
            let mut endings = ENDINGS
                .iter()
                .filter(|ending| ending.starts_with('/') || !names_a_folder(specifier));
            endings.find_map(|ending| self.files.get(format!("{path}{ending}").trim_start_matches('/')))
        };
        let as_url = || {
            find(
                &percent_decode_str(specifier.split(['?', '#']).next()?)
                    .decode_utf8()
                    .ok()?,
            )
        };
        find(specifier).or_else(as_url)
    }

    /// Whether a file exports a name. For CommonJS or another package that cannot be known, so the answer is yes.
    fn exports<'a>(&'a self, file: &'a str, name: &str, seen: &mut BTreeSet<&'a str>) -> bool {
        let Some((Format::Esm, links)) = self.modules.get(file) else {
            return true;
        };
        let mut passes_it_on =
            |source: &String| match self.resolve(parent(file), source).filter(|_| is_relative(source)) {
                Some(other) => seen.insert(other) && self.exports(other, name, seen),
                None => true,
            };
        links.exports.contains(name) || name != "default" && links.reexports.iter().any(&mut passes_it_on)
    }

    /// Whether this is CommonJS in whose text Node will not find the name.
    fn is_missing_for_node(&self, file: &str, name: &str) -> bool {
        let Some((Format::CommonJs, links)) = self.modules.get(file) else {
            return false;
        };
        let is_always_there = ["default", "module.exports"].contains(&name);
        !is_always_there && !links.hides_exports && links.reexports.is_empty() && !links.exports.contains(name)
    }

    fn reached(&self, package: &Value) -> BTreeSet<&String> {
        let named = package::entry_points(package).into_iter().map(|entry| entry.path);
        let mut pending: Vec<&String> = Vec::new();
        for path in named
            .chain(package::words_of_install_scripts(package).map(Into::into))
            .chain(["index".into()])
        {
            match path.split_once('*') {
                // Such a pattern at the root only opens the whole package, tests and all.
                Some(("", _)) => {}
                Some((before, after)) => pending.extend(
                    self.modules
                        .keys()
                        .filter(|file| file.starts_with(before) && file.ends_with(after)),
                ),
                None => pending.extend(self.resolve("", &path)),
            }
        }
        if !pending.iter().any(|file| self.modules.contains_key(*file)) {
            return self.modules.keys().collect();
        }
        let mut reached = BTreeSet::new();
        while let Some(file) = pending.pop() {
            let Some((_, links)) = self.modules.get(file) else {
                continue;
            };
            if reached.insert(file) {
                let imports = links.relative.iter();
                pending.extend(imports.filter_map(|import| self.resolve(parent(file), &import.specifier)));
            }
        }
        reached
    }

    /// `package` is the output's package.json.
    pub fn broken(&self, package: &Value) -> Vec<Broken<'_>> {
        let reached = self.reached(package);
        let mut broken = Vec::new();
        for (file, (_, links)) in &self.modules {
            // Other ES modules are for bundlers, which can take any name from CommonJS.
            let is_for_node = file.ends_with(".mjs") || package["type"] == "module";
            for import in &links.relative {
                let specifier = &import.specifier;
                let message = match self.resolve(parent(file), specifier) {
                    None => Some(format!("it imports {specifier}, which is not in the output")),
                    Some(target) => {
                        let missing = import.names.iter().find(|name| {
                            !self.exports(target, name, &mut BTreeSet::new())
                                || is_for_node && self.is_missing_for_node(target, name)
                        });
                        missing.map(|name| format!("it imports `{name}` from {specifier}, which does not export that"))
                    }
                };
                if let Some(message) = message {
                    broken.push(Broken {
                        file,
                        import,
                        message,
                        is_reached: reached.contains(file),
                    });
                }
            }
        }
        broken
    }
}
