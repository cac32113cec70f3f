//! A package's files, and what becomes of each.

mod formats;

use std::borrow::Cow;
use std::collections::BTreeMap;

use toolyard_sdk::{Error, Result, Value};

use crate::findings::Finding;
use crate::imports::names_a_folder;
use crate::package::{self, EntryPoint, PACKAGE_JSON};
use crate::packing::Packing;
use crate::script::{Format, Modules};
use crate::selection::{self, Reason, covers, never_ships_content};
use crate::tsconfig::Tsconfig;
use crate::versions;
use crate::workspace::{Folder, WITHHELD, hash, join, text};

const MAX_FILES: usize = 100_000;
pub const MAX_BYTES: usize = 256 << 20;
const COMPILED: [&str; 5] = ["ts", "tsx", "mts", "cts", "jsx"];
const PLAIN: [&str; 3] = ["js", "mjs", "cjs"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Script,
    Declaration,
    Asset,
}

/// A file that ships.
pub struct File {
    pub path: String,
    pub output: String,
    pub role: Role,
    pub bytes: Vec<u8>,
    pub hash: String,
    /// The format that its extension or its package gives it. For compiled source, its syntax decides.
    pub format: Option<Format>,
    /// A declaration is generated for it.
    pub declares_types: bool,
}

impl File {
    pub fn extension(&self) -> String {
        split_extension(&self.path).1.to_lowercase()
    }

    /// The file's text, or `None` for a binary file.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        (self.role != Role::Asset || !self.bytes.contains(&0)).then(|| text(&self.bytes))
    }

    /// Whether the file must be compiled before Node can run it.
    pub fn is_compiled(&self) -> bool {
        self.role == Role::Script && COMPILED.contains(&&*self.extension())
    }
}

fn split_extension(path: &str) -> (&str, &str) {
    path.rsplit_once('.')
        .filter(|(_, extension)| !extension.contains('/'))
        .unwrap_or((path, ""))
}

pub fn declaration_of(output: &str) -> String {
    let (stem, extension) = split_extension(output);
    format!("{stem}.d.{}", extension.replace("js", "ts"))
}

pub fn role(path: &str, bytes: &[u8]) -> Role {
    let lower = path.to_lowercase();
    let first_line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let (stem, extension) = split_extension(&lower);
    let has_node_hashbang = || {
        let line = text(first_line);
        line.starts_with("#!") && line.contains("node")
    };
    match extension {
        "ts" | "mts" | "cts" if stem.ends_with(".d") => Role::Declaration,
        _ if COMPILED.contains(&extension) || PLAIN.contains(&extension) => Role::Script,
        _ if first_line.len() < 200 && has_node_hashbang() => Role::Script,
        _ => Role::Asset,
    }
}

pub struct Inventory {
    /// The package's folder, relative to the workspace. It is empty for the workspace itself.
    pub folder: String,
    /// The package.json, with real versions in place of `workspace:` ones.
    pub package: Value,
    pub tsconfig: Tsconfig,
    /// What stops `apply`, outside the scripts.
    pub problems: Vec<Finding>,
    /// What its TypeScript declares, and that of its dependencies.
    pub modules: Modules,
    pub entry_points: Vec<EntryPoint>,
    files: BTreeMap<String, File>,
    /// Each path that does not ship, with the reason. A folder's path ends in `/`.
    pub left_out: Vec<(String, Reason)>,
    /// All of its code is ES modules once compiled, so its package.json will say so.
    pub becomes_module: bool,
}

impl Inventory {
    /// `exclude` has files, folders and globs to leave out.
    pub fn take(root: &Folder, exclude: &[String]) -> Result<Self> {
        let source = package::read(root)?;
        let folder = join("", &root.0).unwrap_or_default();
        let mut package = package::parse(PACKAGE_JSON, &source)?;
        let mut inventory = Self {
            problems: versions::resolve(&folder, &mut package, &source),
            entry_points: package::entry_points(&package),
            tsconfig: Tsconfig::read(&folder)?,
            modules: Modules::default(),
            files: BTreeMap::new(),
            left_out: Vec::new(),
            becomes_module: false,
            package,
            folder,
        };
        inventory.collect(root, exclude)?;
        inventory.choose_formats();
        if inventory.shipped().any(File::is_compiled) {
            inventory.problems.extend(inventory.tsconfig.problem.take());
        }
        Ok(inventory)
    }

    /// Makes a path from the workspace relative to the package, if it is inside the package.
    pub fn own_path<'a>(&self, path: &'a str) -> Option<&'a str> {
        let rest = path.strip_prefix(&self.folder)?;
        rest.strip_prefix('/')
            .or((self.folder.is_empty() || rest.is_empty()).then_some(rest))
    }

    /// Whether a caller's file, folder or glob, from the package or from the workspace, covers a path.
    pub fn is_named(&self, written: &str, path: &str) -> bool {
        let pattern = join("", &written.replace('\\', "/")).unwrap_or_else(|| written.into());
        covers(&pattern, path) || self.own_path(&pattern).is_some_and(|pattern| covers(pattern, path))
    }

    fn collect(&mut self, root: &Folder, exclude: &[String]) -> Result<()> {
        let is_always_packed = |entry: &&EntryPoint| {
            ["main", "bin"].contains(&&*entry.field) || entry.field == "browser" && self.package["browser"].is_string()
        };
        let always = self
            .entry_points
            .iter()
            .filter(is_always_packed)
            .map(|entry| entry.path.clone());
        let commands = self.package["directories"]["bin"]
            .as_str()
            .filter(|_| self.package["bin"].is_null());
        let always = always.chain(commands.and_then(|folder| join("", &format!("{folder}/**/[!.]*"))));
        let mut packing = Packing::new(&self.package, always.collect());
        let mut folders = vec![String::new()];
        let mut size = 0;
        while let Some(folder) = folders.pop() {
            let entries = root.list(&folder)?;
            packing.enter(root, &folder, &entries);
            for (path, kind) in entries {
                let is_special = !kind.is_dir() && !kind.is_file();
                let is_excluded = path != PACKAGE_JSON && exclude.iter().any(|written| self.is_named(written, &path));
                let reason = if is_excluded {
                    Some(Reason::Excluded)
                } else {
                    selection::leaves_out(&packing, &path, kind.is_dir()).or(is_special.then_some(Reason::SpecialFile))
                };
                match reason {
                    Some(why) => self.left_out.push((if kind.is_dir() { path + "/" } else { path }, why)),
                    None if kind.is_dir() => folders.push(path),
                    None => match root.read(&path) {
                        Err(error) if error.code() == WITHHELD => self.left_out.push((path, Reason::OpenDatabase)),
                        bytes => size += self.add(bytes?, path),
                    },
                }
                if size > MAX_BYTES || self.files.len() > MAX_FILES {
                    let limit = format!("{MAX_FILES} files and {} MiB", MAX_BYTES >> 20);
                    return Err(Error::new(
                        "TOO_LARGE",
                        format!("the package is larger than the limit of {limit}; narrow `files` in its package.json"),
                    ));
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, bytes: Vec<u8>, path: String) -> usize {
        let role = role(&path, &bytes);
        let size = bytes.len();
        if role == Role::Asset
            && path != PACKAGE_JSON
            && let Some(why) = never_ships_content(&bytes)
        {
            self.left_out.push((path, why));
            return size;
        }
        let file = File {
            output: path.clone(),
            path,
            role,
            hash: hash(&bytes),
            bytes,
            format: None,
            declares_types: false,
        };
        self.files.insert(file.path.clone(), file);
        size
    }

    pub fn shipped(&self) -> impl Iterator<Item = &File> {
        self.files.values()
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }

    /// The file that a relative specifier means, as TypeScript or a bundler would find it.
    pub fn resolve(&self, folder: &str, specifier: &str) -> Option<&File> {
        let path = join(folder, specifier)?;
        let path = if names_a_folder(specifier) {
            join(&path, "index")?
        } else {
            path
        };
        let (stem, extension) = split_extension(&path);
        let with = |stem: &str, extensions: &[&str]| {
            extensions
                .iter()
                .find_map(|extension| self.files.get(&format!("{stem}.{extension}")))
        };
        let twins: &[&str] = match extension {
            "js" | "jsx" | "ts" | "tsx" => &["js", "ts", "tsx", "jsx"],
            "mjs" | "mts" => &["mjs", "mts"],
            "cjs" | "cts" => &["cjs", "cts"],
            _ => &[],
        };
        let any = ["js", "ts", "tsx", "jsx", "mjs", "mts", "cjs", "cts", "json"];
        let index = join(&path, "index")?;
        let code = self
            .files
            .get(&path)
            .or_else(|| with(stem, twins))
            .or_else(|| with(&path, &any))
            .or_else(|| with(&index, &any));
        code.or_else(|| {
            [if twins.is_empty() { &*path } else { stem }, &index]
                .iter()
                .find_map(|stem| with(stem, &["d.ts"]))
        })
    }

    /// Each file's hash, by path.
    pub fn hashes(&self) -> BTreeMap<String, String> {
        self.shipped()
            .map(|file| (file.path.clone(), file.hash.clone()))
            .collect()
    }

    /// The entry points without which the package cannot be used, and that do not ship.
    pub fn missing_entry_points(&self) -> impl Iterator<Item = &EntryPoint> {
        let has_some = |field: &str| {
            self.entry_points.iter().any(|entry| {
                entry.field == field
                    && entry.path != PACKAGE_JSON
                    && (entry.path.contains('*') || self.resolve("", &entry.path).is_some())
            })
        };
        let is_essential = move |entry: &&EntryPoint| match &*entry.field {
            "bin" => true,
            // `npm init` writes a `main` that many commands never have.
            "main" => !has_some("exports") && !has_some("bin"),
            field => field == "exports" && !has_some("exports"),
        };
        self.entry_points.iter().filter(is_essential).filter(|entry| {
            self.resolve("", &entry.path)
                .is_none_or(|file| file.role == Role::Declaration)
        })
    }
}
