//! What a server's own source code shows of its needs. This only keeps a move from breaking it, and grants nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

const SOURCE_EXTENSIONS: [&str; 5] = ["py", "js", "mjs", "cjs", "ts"];
const PROJECT_FILES: [&str; 4] = ["package.json", "pyproject.toml", "setup.py", "requirements.txt"];
const SKIPPED_FOLDERS: [&str; 6] = ["node_modules", "venv", "site-packages", "test", "tests", "__tests__"];
const MAX_FILES: usize = 2000;
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Modules that reach no network when they are used as servers use them.
const OFFLINE_MODULES: &str = "@modelcontextprotocol __future__ abc annotated_types anyio argparse assert asyncio base64 \
    buffer click collections commander contextlib copy crypto csv dataclasses datetime decimal dotenv enum events fastmcp \
    fnmatch fs functools glob hashlib inspect io itertools json logging math mcp module os path pathlib process pydantic \
    queue random re readline shutil signal sqlite3 statistics stream string sys tempfile textwrap threading time timers \
    tomllib traceback typing typing_extensions url util uuid yaml zod zod-to-json-schema zoneinfo";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

static PYTHON_IMPORT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\s*(?:from\s+([\w.]+)\s+import\b|import\s+([\w., ]+))"));
static SCRIPT_IMPORT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)["']"#));
static BUILT_IN_CLIENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bfetch\s*\(|\bWebSocket\b|\bopen_connection\b|\bconnect_tcp\b"));
static KEY_HEADER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)["']((?:x-[a-z-]*|api-|private-)(?:key|token))["']"#));

#[derive(Default)]
pub(super) struct Signs {
    /// Source code was found, and nothing in it reaches the network.
    pub is_offline: bool,
    /// The header that it sends its token in, if it names one and never `Authorization`.
    pub header: Option<String>,
}

pub(super) fn is_source(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| SOURCE_EXTENSIONS.iter().any(|known| extension == *known))
}

/// The nearest folder above a script that is a project, short of the user's own folder.
pub(super) fn project_around(script: &Path) -> Option<PathBuf> {
    let user = std::env::home_dir().unwrap_or_default();
    let mut folders = script
        .ancestors()
        .skip(1)
        .take(4)
        .take_while(|folder| !user.starts_with(folder));
    folders
        .find(|folder| PROJECT_FILES.iter().any(|file| folder.join(file).is_file()))
        .map(Path::to_owned)
}

/// Reads a script, or the source files in a folder. This blocks.
pub(super) fn read(code: &Path) -> Signs {
    let is_own = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !name.starts_with('.') && !SKIPPED_FOLDERS.contains(&&*name)
    };
    let entries = WalkDir::new(code).into_iter().filter_entry(is_own).flatten();
    let files: Vec<_> = entries
        .filter(|entry| entry.file_type().is_file() && is_source(entry.path()))
        .take(MAX_FILES)
        .collect();
    let mut own_modules = BTreeSet::new();
    let mut imported = BTreeSet::new();
    let mut signs = Signs {
        is_offline: (1..MAX_FILES).contains(&files.len()),
        header: None,
    };
    let mut names_authorization = false;
    for file in files {
        let is_usual = file.metadata().is_ok_and(|metadata| metadata.len() <= MAX_FILE_BYTES);
        let Some(text) = is_usual.then(|| std::fs::read_to_string(file.path()).ok()).flatten() else {
            signs.is_offline = false;
            continue;
        };
        let inside = file
            .path()
            .strip_prefix(code.parent().unwrap_or(code))
            .unwrap_or(file.path())
            .with_extension("");
        if file.path().extension().is_some_and(|extension| extension == "py") {
            own_modules.extend(inside.iter().map(|part| part.to_string_lossy().into_owned()));
            for found in PYTHON_IMPORT.captures_iter(&text) {
                let modules = found
                    .get(1)
                    .or(found.get(2))
                    .map_or("", |modules| modules.as_str())
                    .split(',');
                imported.extend(
                    modules
                        .filter_map(|module| module.trim().split(['.', ' ']).next())
                        .map(String::from),
                );
            }
        } else {
            for found in SCRIPT_IMPORT.captures_iter(&text) {
                imported.extend(
                    found[1]
                        .trim_start_matches("node:")
                        .split(['/', '.'])
                        .next()
                        .map(String::from),
                );
            }
        }
        signs.is_offline &= !BUILT_IN_CLIENT.is_match(&text);
        signs.header = signs.header.or_else(|| Some(KEY_HEADER.captures(&text)?[1].to_owned()));
        names_authorization |= text.to_lowercase().contains("authorization");
    }
    // A relative import has an empty name here.
    let is_harmless = |module: &String| {
        module.is_empty()
            || own_modules.contains(module)
            || OFFLINE_MODULES.split_whitespace().any(|known| known == module)
    };
    signs.is_offline &= imported.iter().all(is_harmless);
    signs.header.take_if(|_| names_authorization);
    signs
}
