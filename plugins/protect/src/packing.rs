//! Which files `npm pack` takes. Each folder has rules of its own, which apply after those of the folders above it.

use std::collections::HashMap;
use std::fs::FileType;

use toolyard_sdk::Value;

use crate::pattern::Pattern;
use crate::selection::Reason;
use crate::workspace::{Folder, join, parent, text};

/// What npm ignores in every folder, besides the names that never ship.
const DEFAULT_IGNORES: [&str; 7] = [
    "CVS",
    "**/CVS/**",
    "/.lock-wscript",
    "/.wafpickle-*",
    "/build/config.gypi",
    "npm-debug.log",
    "/archived-packages/**",
];
const ALWAYS_PACKED: [&str; 2] = ["!/package.json", "!/{readme,copying,license,licence}{,.*[^~$]}"];

struct Rule {
    pattern: Pattern,
    /// Whether the rule brings back files that other rules leave out.
    includes: bool,
    why: Reason,
}

impl Rule {
    fn new(line: &str, why: Reason) -> Self {
        let pattern = line.trim().trim_start_matches('!');
        Self {
            includes: (line.trim().len() - pattern.len()) % 2 == 1,
            pattern: Pattern::new(pattern),
            why,
        }
    }

    /// `path` starts and ends with an empty name, as if it were written between slashes.
    fn applies(&self, path: &[&str], is_folder: bool) -> bool {
        let last = path.len() - 1;
        let pattern = &self.pattern;
        let either = |path: &[&str], is_start| pattern.matches(path, is_start) || pattern.matches(&path[1..], is_start);
        let as_folder = |path: &[&str]| either(path, false) || self.includes && either(&path[..path.len() - 1], true);
        either(&path[..last], false)
            || is_folder
                && (as_folder(path) || last > 2 && pattern.is_one_name() && as_folder(&["", path[last - 1], ""]))
    }
}

struct FolderRules {
    rules: Vec<Rule>,
    /// The folder is wanted for itself, and not only for something inside it. Its own rules then have the last word.
    is_wanted: bool,
}

pub struct Packing {
    files: Option<Vec<String>>,
    /// What `main`, `bin` and `browser` name.
    entry_points: Vec<String>,
    /// The lines of `files` that name one file each.
    named_files: Vec<String>,
    by_folder: HashMap<String, FolderRules>,
}

impl Packing {
    pub fn new(package: &Value, entry_points: Vec<String>) -> Self {
        let lines = |lines: &Vec<Value>| lines.iter().filter_map(Value::as_str).map(Into::into).collect();
        Self {
            files: package["files"].as_array().map(lines),
            entry_points,
            named_files: Vec::new(),
            by_folder: HashMap::new(),
        }
    }

    pub fn has_files(&self) -> bool {
        self.files.is_some()
    }

    pub fn leads_to_an_entry_point(&self, path: &str) -> bool {
        self.entry_points.iter().any(|entry| {
            entry
                .strip_prefix(path)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }

    fn rules_of_files(&mut self, root: &Folder) -> Vec<Rule> {
        let mut lines = vec!["*".to_owned()];
        for line in self.files.iter().flatten() {
            let line = line
                .strip_prefix('.')
                .filter(|rest| rest.starts_with('/'))
                .unwrap_or(line);
            let line = if line.ends_with("/*") {
                format!("{line}*")
            } else {
                line.to_owned()
            };
            match root.kind(line.trim_start_matches('!')) {
                Some(kind) if kind.is_file() => self.named_files.insert(0, line),
                Some(kind) if kind.is_dir() => lines.extend([format!("!{line}"), format!("!{line}/**")]),
                Some(_) => {}
                None => lines.push(format!("!{line}")),
            }
        }
        lines.extend(self.named_files.iter().map(|line| format!("!{line}")));
        lines.iter().map(|line| Rule::new(line, Reason::NotListed)).collect()
    }

    fn rules_of_ignore_file(&self, root: &Folder, folder: &str, entries: &[(String, FileType)]) -> Vec<Rule> {
        let find = |name: &str| entries.iter().find(|(path, _)| path.rsplit('/').next() == Some(name));
        let Some((file, _)) = find(".npmignore").or(find(".gitignore")) else {
            return Vec::new();
        };
        // `dist` is usually in .gitignore, and without it there would be no package.
        let hides_the_package = |rule: &Rule| {
            let hides = |entry: &str| {
                let names: Vec<&str> = entry.trim_start_matches('/').split('/').collect();
                (1..=names.len())
                    .any(|count| rule.applies(&[&[""], &names[..count], &[""]].concat(), count < names.len()))
            };
            let mut inside = self.entry_points.iter().filter_map(|entry| entry.strip_prefix(folder));
            file.ends_with(".gitignore") && !rule.includes && inside.any(|entry| hides(&entry.to_lowercase()))
        };
        let bytes = root.read(file).unwrap_or_default();
        let contents = text(&bytes);
        let lines = contents
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines
            .map(|line| Rule::new(line, Reason::Ignored))
            .filter(|rule| !hides_the_package(rule))
            .collect()
    }

    /// Adds the rules of a folder with these `entries`. The folders above it must have been entered first.
    pub fn enter(&mut self, root: &Folder, folder: &str, entries: &[(String, FileType)]) {
        let mut rules: Vec<Rule> = DEFAULT_IGNORES
            .iter()
            .map(|line| Rule::new(line, Reason::NotPacked))
            .collect();
        rules.extend(match folder.is_empty() && self.has_files() {
            true => self.rules_of_files(root),
            false => self.rules_of_ignore_file(root, folder, entries),
        });
        let always: Vec<String> = if folder.is_empty() {
            ALWAYS_PACKED
                .map(String::from)
                .into_iter()
                .chain(self.entry_points.iter().map(|entry| format!("!/{entry}")))
                .collect()
        } else {
            let named = self.named_files.iter().filter_map(|line| join("", line));
            let inside = named.filter(|file| parent(file) == folder && !folder.contains('/'));
            inside.map(|file| format!("!{}", &file[folder.len() + 1..])).collect()
        };
        rules.extend(always.iter().map(|line| Rule::new(line, Reason::NotListed)));
        let is_wanted = folder.is_empty()
            || [folder, &format!("{folder}/")]
                .iter()
                .any(|path| self.leaves_out(path, false).is_none());
        self.by_folder.insert(folder.into(), FolderRules { rules, is_wanted });
    }

    /// Why npm would leave a file, or all of a folder, out.
    pub fn leaves_out(&self, path: &str, is_folder: bool) -> Option<Reason> {
        let lower = path.to_lowercase();
        let mut names: Vec<&str> = [""].into_iter().chain(lower.split('/')).chain([""]).collect();
        let folders = [0]
            .into_iter()
            .chain(path.trim_end_matches('/').match_indices('/').map(|(end, _)| end));
        let mut why = None;
        for (depth, end) in folders.enumerate() {
            let folder = &self.by_folder[&path[..end]];
            names[depth] = "";
            if why.is_some() && !folder.is_wanted {
                continue;
            }
            for rule in &folder.rules {
                if rule.includes == why.is_some() && rule.applies(&names[depth..], is_folder) {
                    why = (!rule.includes).then_some(rule.why);
                }
            }
        }
        why.or(path.contains('*').then_some(Reason::NotPacked))
    }
}
