//! What tsconfig.json says, with all that it extends.

use toolyard_sdk::serde_json::Map;
use toolyard_sdk::{Result, Value, json};

use crate::findings::Finding;
use crate::package;
use crate::workspace::{ancestors, join, parent, read_text};

const FILE: &str = "tsconfig.json";
/// Configs can extend each other in a loop.
const MAX_CONFIGS: usize = 32;
/// The folder of the package's own config, wherever it is written.
const OWN_FOLDER: &str = "${configDir}";

/// A package's merged config. Every path in it is relative to the workspace.
#[derive(Default)]
pub struct Tsconfig {
    /// The `compilerOptions`, or null if there is no config.
    pub options: Value,
    folder: String,
    base_url: Option<String>,
    /// Where the config that has `paths` is.
    paths_folder: String,
    /// A base that could not be read, which matters if anything is compiled.
    pub problem: Option<Finding>,
}

impl Tsconfig {
    pub fn read(folder: &str) -> Result<Self> {
        let mut tsconfig = Self {
            folder: folder.into(),
            ..Self::default()
        };
        let mut options = Map::new();
        let mut pending = Vec::from_iter(found(&format!("{folder}/{FILE}")));
        let exists = !pending.is_empty();
        // The first to set an option wins, so each config comes before its bases, and a later base before an earlier.
        for _ in 0..MAX_CONFIGS {
            let Some((path, mut json)) = pending.pop() else { break };
            _ = json_strip_comments::strip(&mut json);
            let name = path.strip_prefix(&format!("{folder}/")).unwrap_or(&path);
            let config = package::parse(name, if json.trim().is_empty() { "{}" } else { &json })?;
            for (key, value) in config["compilerOptions"].as_object().into_iter().flatten() {
                match &**key {
                    _ if options.contains_key(key) => continue,
                    "baseUrl" => tsconfig.base_url = value.as_str().and_then(|url| tsconfig.place(parent(&path), url)),
                    "paths" => tsconfig.paths_folder = parent(&path).into(),
                    _ => {}
                }
                options.insert(key.clone(), value.clone());
            }
            let bases = config["extends"]
                .as_array()
                .map_or(std::slice::from_ref(&config["extends"]), Vec::as_slice);
            for base in bases.iter().filter_map(Value::as_str) {
                match find_base(parent(&path), base) {
                    Some(base) => pending.push(base),
                    None => {
                        let why = format!(
                            "it extends {base}, which is not in the workspace; install it, or widen `--workspace`"
                        );
                        tsconfig.problem = Some(Finding::unsupported(name, &json, json.find(base).unwrap_or(0), why));
                    }
                }
            }
        }
        tsconfig.options = if exists { options.into() } else { Value::Null };
        Ok(tsconfig)
    }

    fn place(&self, folder: &str, path: &str) -> Option<String> {
        path.strip_prefix(OWN_FOLDER)
            .map_or_else(|| join(folder, path), |rest| join(&self.folder, rest))
    }

    /// All that the output depends on.
    pub fn describe(&self) -> Value {
        json!([self.options, self.base_url, self.paths_folder])
    }

    pub fn is_on(&self, option: &str) -> bool {
        self.options[option] == true
    }

    /// An option whose value is one of a few words, which may be in any case.
    pub fn word(&self, option: &str) -> Option<String> {
        self.options[option].as_str().map(str::to_lowercase)
    }

    pub fn has_strict_nulls(&self) -> bool {
        self.options["strictNullChecks"]
            .as_bool()
            .unwrap_or(self.is_on("strict"))
    }

    /// Whether `module` leaves each file's format to Node's rules.
    pub fn follows_node(&self) -> bool {
        self.word("module").is_some_and(|module| module.starts_with("node"))
    }

    /// Whether tsc itself refuses what needs another file to compile.
    pub fn is_isolated(&self) -> bool {
        self.is_on("isolatedModules") || self.is_on("verbatimModuleSyntax")
    }

    /// Whether syntax newer than 2022 stays as it is.
    pub fn is_for_the_newest(&self) -> bool {
        let target = self
            .word("target")
            .or_else(|| self.word("module").filter(|module| module == "nodenext"));
        self.options.is_null() || target.is_some_and(|target| target.ends_with("next"))
    }

    /// Whether class fields are defined as the language says, and not assigned in the constructor.
    pub fn defines_fields(&self) -> bool {
        let is_recent = |target: String| target == "esnext" || target.len() == 6 && &*target >= "es2022";
        let by_default = self
            .word("target")
            .map_or(self.options.is_null() || self.follows_node(), is_recent);
        self.options["useDefineForClassFields"].as_bool().unwrap_or(by_default)
    }

    /// Where `paths` says that a specifier may be. The alias with the longest start wins.
    pub fn aliased(&self, specifier: &str) -> Vec<String> {
        let aliases = self.options["paths"].as_object().into_iter().flatten();
        let matching = aliases.filter_map(|(alias, targets)| match alias.split_once('*') {
            Some((before, after)) => Some((
                before.len(),
                specifier.strip_prefix(before)?.strip_suffix(after)?,
                targets,
            )),
            None => (alias == specifier).then_some((usize::MAX, "", targets)),
        });
        let Some((_, middle, targets)) = matching.rev().max_by_key(|(length, ..)| *length) else {
            return Vec::new();
        };
        let folder = self.base_url.as_ref().unwrap_or(&self.paths_folder);
        let targets = targets.as_array().into_iter().flatten().filter_map(Value::as_str);
        targets
            .filter_map(|target| self.place(folder, &target.replace('*', middle)))
            .collect()
    }

    /// Where a specifier that is not relative may be, before it is taken for a package.
    pub fn candidates(&self, specifier: &str) -> Vec<String> {
        let mut candidates = self.aliased(specifier);
        candidates.extend(self.base_url.as_ref().and_then(|folder| join(folder, specifier)));
        candidates
    }
}

fn found(path: &str) -> Option<(String, String)> {
    let path = join("", path)?;
    read_text(&path).map(|json| (path, json))
}

fn find_base(folder: &str, base: &str) -> Option<(String, String)> {
    let as_file = |path: &str| found(path).or_else(|| found(&format!("{path}.json")));
    if base.starts_with('.') {
        return as_file(&format!("{folder}/{base}"));
    }
    ancestors(folder).find_map(|folder| {
        let (name, inside) = package::split_specifier(base);
        let root = format!("{folder}/node_modules/{name}");
        let manifest = package::parse(name, &found(&format!("{root}/package.json"))?.1).ok()?;
        let exported = package::exported(&manifest, &inside, &["require", "types", "default"]);
        let named = exported
            .or(manifest["tsconfig"].as_str().filter(|_| inside == ".").map(Into::into))
            .unwrap_or(inside);
        as_file(&format!("{root}/{named}")).or_else(|| found(&format!("{root}/{named}/{FILE}")))
    })
}
