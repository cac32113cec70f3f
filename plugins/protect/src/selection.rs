//! Which files ship: what npm would pack, less what must never leave.

use fast_glob::glob_match;
use toolyard_sdk::Value;

use crate::workspace::{Folder, join, text};

const SOURCE_MAP: &str = "a source map would reveal the source";
const PRIVATE_KEY: &str = "it is a private key";

/// What npm packs from the root, whatever else it is told.
const STANDARD: &str =
    "{package.json,{readme,license,licence,copying,notice}{,-mit,-apache,-bsd}{,.md,.markdown,.txt,.rst}}";

/// Names that never ship, wherever they are and whatever package.json says.
const NEVER: [(&str, &str); 9] = [
    ("node_modules", "dependencies are installed by the buyer"),
    ("{.git,.hg,.svn}", "it holds the source's history"),
    (".protected", "it holds protected output"),
    ("{.env,.env.*,.env-*,.envrc,*.env,.npmrc,.yarnrc*,.netrc,.ssh,.aws}", "it may hold credentials"),
    ("{id_rsa,id_dsa,id_ecdsa,id_ed25519,*.key,*.p8,*.p12,*.pfx,*.jks,*.keystore,*.ppk}", PRIVATE_KEY),
    ("{*.js.map,*.?js.map,*.jsx.map,*.ts.map,*.?ts.map,*.tsx.map,*.css.map,*.tsbuildinfo}", SOURCE_MAP),
    (
        "{*~,*.bak,*.old,*.orig,*.rej,*.swp,*.swo,*.tgz,*.patch,*.diff,*.js.flow,*.js.html,*.?js.html,*.ts.html,*.?ts.html,*.?sx.html}",
        "it may be a copy of the source",
    ),
    ("{*.vue,*.svelte,*.astro,*.coffee}", "it is source that protect cannot transform; build it to JavaScript first"),
    (
        "{.npmignore,.gitignore,.ds_store,._*,package-lock.json,yarn.lock,pnpm-lock.yaml,bun.lock*}",
        "npm does not pack it",
    ),
];

pub fn never_ships(path: &str) -> Option<&'static str> {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    NEVER.iter().find(|(pattern, _)| glob_match(pattern, &name)).map(|(_, why)| *why)
}

/// For files that only their contents give away.
pub fn never_ships_content(bytes: &[u8]) -> Option<&'static str> {
    let text = text(bytes);
    let is_map = text.trim_start_matches([')', ']', '}', '\'']).trim_start().starts_with('{')
        && text.contains("\"mappings\"")
        && text.contains("\"sources\"");
    crate::secrets::private_key(&text).map(|_| PRIVATE_KEY).or(is_map.then_some(SOURCE_MAP))
}

/// A line of `files` or of an ignore file.
struct Rule {
    pattern: String,
    is_negated: bool,
}

impl Rule {
    fn new(line: &str, folder: &str, floats: bool) -> Option<Self> {
        let (is_negated, line) = line.strip_prefix('!').map_or((false, line), |rest| (true, rest));
        let anywhere = if floats && !line.trim_end_matches('/').contains('/') { "**/" } else { "" };
        Some(Self { pattern: join(folder, &format!("{anywhere}{line}"))?, is_negated })
    }

    /// Whether it names this path, or a folder above it.
    fn covers(&self, path: &str) -> bool {
        covers(&self.pattern, path)
    }
}

pub fn covers(pattern: &str, path: &str) -> bool {
    let mut above = path.match_indices('/').map(|(end, _)| &path[..end]);
    pattern.is_empty()
        || pattern == path
        || glob_match(pattern, path)
        || above.any(|folder| folder == pattern || glob_match(pattern, folder))
}

/// The last rule that covers the path decides.
fn decides(rules: &[Rule], path: &str) -> bool {
    rules.iter().rfind(|rule| rule.covers(path)).is_some_and(|rule| !rule.is_negated)
}

pub struct Selection {
    files: Option<Vec<Rule>>,
    ignored: Vec<Rule>,
    entry_points: Vec<String>,
}

impl Selection {
    pub fn new(package: &Value, entry_points: Vec<String>) -> Self {
        let files = package["files"].as_array().map(|lines| {
            lines.iter().filter_map(|line| Rule::new(line.as_str()?, "", line.as_str()?.starts_with('!'))).collect()
        });
        Self { files, ignored: Vec::new(), entry_points }
    }

    /// Reads a folder's ignore file, if it has one among `entries`.
    pub fn enter(&mut self, root: &Folder, folder: &str, entries: &[(String, std::fs::FileType)]) {
        let find = |name: &str| entries.iter().find(|(path, _)| path.rsplit('/').next() == Some(name));
        // At the root, `files` takes the place of both.
        let Some((file, _)) =
            find(".npmignore").or(find(".gitignore")).filter(|_| !folder.is_empty() || self.files.is_none())
        else {
            return;
        };
        let bytes = root.read(file).unwrap_or_default();
        let rules = text(&bytes)
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .filter_map(|line| Rule::new(line, folder, true))
            .collect::<Vec<_>>();
        // `dist` is usually in .gitignore, and without it there would be no package.
        let hides_the_package =
            |rule: &Rule| file.ends_with(".gitignore") && self.entry_points.iter().any(|entry| rule.covers(entry));
        let kept: Vec<Rule> = rules.into_iter().filter(|rule| rule.is_negated || !hides_the_package(rule)).collect();
        self.ignored.extend(kept);
    }

    /// Why a file, or all of a folder, is left out.
    pub fn leaves_out(&self, path: &str, is_folder: bool) -> Option<&'static str> {
        let lower = path.to_lowercase();
        let is_standard = !is_folder && glob_match(STANDARD, &lower);
        let leads_to =
            |inner: &str| inner == path || inner.strip_prefix(path).is_some_and(|rest| rest.starts_with('/'));
        let may_hold_listed = |rule: &Rule| {
            is_folder && !rule.is_negated && (leads_to(&rule.pattern) || rule.pattern.contains(['*', '?', '{', '[']))
        };
        match &self.files {
            _ if never_ships(path).is_some() => never_ships(path),
            _ if is_standard || self.entry_points.iter().any(|entry| leads_to(entry)) => None,
            _ if decides(&self.ignored, path)
                && !(is_folder && self.ignored.iter().any(|rule| rule.is_negated && leads_to(&rule.pattern))) =>
            {
                Some("an ignore file names it")
            }
            Some(files) if !decides(files, path) && !files.iter().any(may_hold_listed) => {
                Some("`files` in package.json does not name it")
            }
            None if path.rsplit('/').next().is_some_and(|name| name.starts_with('.')) => {
                Some("it is hidden, and package.json has no `files` to name it")
            }
            _ => None,
        }
    }
}
