//! A package's files, and what becomes of each.

use std::collections::BTreeMap;

use toolyard_sdk::{Error, Result, Value};

use crate::package::{self, EntryPoint, PACKAGE_JSON};
use crate::script::{self, Format};
use crate::selection::{Selection, never_ships_content};
use crate::workspace::{Folder, WITHHELD, hash, join, parent, text};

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
    /// What its extension or its package says, or for compiled source, its syntax.
    pub format: Option<Format>,
    /// A declaration is generated for it.
    pub declares_types: bool,
}

impl File {
    pub fn extension(&self) -> String {
        split_extension(&self.path).1.to_lowercase()
    }

    /// Node cannot run it as it is.
    pub fn is_compiled(&self) -> bool {
        self.role == Role::Script && COMPILED.contains(&&*self.extension())
    }
}

fn split_extension(path: &str) -> (&str, &str) {
    path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).unwrap_or((path, ""))
}

pub fn declaration_of(output: &str) -> String {
    let (stem, extension) = split_extension(output);
    format!("{stem}.d.{}", extension.replace("js", "ts"))
}

pub fn role(path: &str, bytes: &[u8]) -> Role {
    let (lower, first_line) = (path.to_lowercase(), bytes.split(|byte| *byte == b'\n').next().unwrap_or_default());
    let (stem, extension) = split_extension(&lower);
    match extension {
        "ts" | "mts" | "cts" if stem.ends_with(".d") => Role::Declaration,
        _ if COMPILED.contains(&extension) || PLAIN.contains(&extension) => Role::Script,
        _ if first_line.len() < 200
            && Some(text(first_line)).is_some_and(|line| line.starts_with("#!") && line.contains("node")) =>
        {
            Role::Script
        }
        _ => Role::Asset,
    }
}

pub struct Inventory {
    pub package: Value,
    pub compiler_options: Value,
    pub entry_points: Vec<EntryPoint>,
    files: BTreeMap<String, File>,
    /// With the reason. A folder's path ends in `/`.
    pub left_out: Vec<(String, &'static str)>,
    /// All of its code is ES modules once compiled, so its package.json will say so.
    pub becomes_module: bool,
}

impl Inventory {
    pub fn take(folder: &Folder) -> Result<Self> {
        let package = package::read(folder)?;
        let (entry_points, compiler_options) = (package::entry_points(&package), package::compiler_options(folder)?);
        let mut inventory = Self {
            package,
            compiler_options,
            entry_points,
            files: BTreeMap::new(),
            left_out: Vec::new(),
            becomes_module: false,
        };
        inventory.collect(folder)?;
        inventory.name_outputs();
        Ok(inventory)
    }

    fn collect(&mut self, root: &Folder) -> Result<()> {
        let always = self
            .entry_points
            .iter()
            .filter(|entry| ["main", "bin"].contains(&&*entry.field))
            .map(|entry| entry.path.clone());
        let (mut selection, mut folders, mut size) =
            (Selection::new(&self.package, always.collect()), vec![String::new()], 0);
        while let Some(folder) = folders.pop() {
            let entries = root.list(&folder)?;
            selection.enter(root, &folder, &entries);
            for (path, kind) in entries {
                let is_special = !kind.is_dir() && !kind.is_file();
                match selection
                    .leaves_out(&path, kind.is_dir())
                    .or(is_special.then_some("it is a symlink or a special file"))
                {
                    Some(why) => self.left_out.push((if kind.is_dir() { path + "/" } else { path }, why)),
                    None if kind.is_dir() => folders.push(path),
                    None => match root.read(&path) {
                        Err(error) if error.code() == WITHHELD => {
                            self.left_out.push((path, "it is part of a database that the host has open"))
                        }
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
        let (role, size) = (role(&path, &bytes), bytes.len());
        match (role == Role::Asset && path != PACKAGE_JSON).then(|| never_ships_content(&bytes)).flatten() {
            Some(why) => self.left_out.push((path, why)),
            None => {
                _ = self.files.insert(
                    path.clone(),
                    File {
                        output: path.clone(),
                        path,
                        role,
                        hash: hash(&bytes),
                        bytes,
                        format: None,
                        declares_types: false,
                    },
                )
            }
        }
        size
    }

    /// The `type` of the nearest package.json.
    fn package_type(&self, path: &str, types: &BTreeMap<String, Option<Format>>) -> Option<Format> {
        let mut folders =
            std::iter::successors(Some(parent(path)), |folder| (!folder.is_empty()).then(|| parent(folder)));
        folders.find_map(|folder| types.get(folder)).copied().flatten()
    }

    fn name_outputs(&mut self) {
        let declared = |file: &File| match package::parse(&file.path, &text(&file.bytes)).ok()?["type"].as_str()? {
            "module" => Some(Format::Esm),
            _ => Some(Format::CommonJs),
        };
        let packages = self.shipped().filter(|file| file.path.rsplit('/').next() == Some(PACKAGE_JSON));
        let types: BTreeMap<String, Option<Format>> =
            packages.map(|file| (parent(&file.path).to_owned(), declared(file))).collect();
        let scripts: Vec<String> =
            self.shipped().filter(|file| file.role == Role::Script).map(|file| file.path.clone()).collect();
        for path in &scripts {
            let file = &self.files[path];
            let by_name = match &*file.extension() {
                "mjs" | "mts" => Some(Format::Esm),
                "cjs" | "cts" => Some(Format::CommonJs),
                _ => self.package_type(path, &types),
            };
            let format = if file.is_compiled() {
                script::format_by_syntax(file).or(by_name)
            } else {
                by_name.filter(|format| *format == Format::Esm || path.ends_with("cjs"))
            };
            self.files.entry(path.clone()).and_modify(|file| file.format = format);
        }
        let is_esm_anyway = |file: &File| {
            file.is_compiled() && file.format != Some(Format::CommonJs) || ["mjs", "cjs"].contains(&&*file.extension())
        };
        let has_compiled_esm = self.shipped().any(|file| file.is_compiled() && file.format == Some(Format::Esm));
        self.becomes_module = self.package.get("type").is_none()
            && types.len() == 1
            && has_compiled_esm
            && scripts.iter().all(|path| is_esm_anyway(&self.files[path]));

        for path in scripts.into_iter().filter(|path| COMPILED.contains(&&*split_extension(path).1.to_lowercase())) {
            let (file, stem) = (&self.files[&path], split_extension(&path).0);
            let around = if self.becomes_module {
                Format::Esm
            } else {
                self.package_type(&path, &types).unwrap_or(Format::CommonJs)
            };
            let (format, natural) = (
                file.format.unwrap_or(around),
                file.extension().replace("tsx", "js").replace("jsx", "js").replace("ts", "js"),
            );
            let extension = match format {
                _ if format == around && natural == "js" => "js",
                Format::Esm => "mjs",
                Format::CommonJs => "cjs",
            };
            let output = format!("{stem}.{extension}");
            let is_taken = |output: &str| {
                self.files.contains_key(output)
                    || COMPILED
                        .iter()
                        .filter_map(|other| self.files.get(&format!("{stem}.{other}")))
                        .any(|twin| twin.output == output)
            };
            if is_taken(&output) || self.files.contains_key(&format!("{stem}.{natural}")) {
                self.files.remove(&path);
                self.left_out.push((path, "a file of the same name beside it ships in its place"));
                continue;
            }
            let declares_types = file.extension() != "jsx" && !self.files.contains_key(&declaration_of(&output));
            self.files.entry(path).and_modify(|file| {
                (file.output, file.format, file.declares_types) = (output, Some(format), declares_types)
            });
        }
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
        let (stem, extension) = split_extension(&path);
        let with = |stem: &str, extensions: &[&str]| {
            extensions.iter().find_map(|extension| self.files.get(&format!("{stem}.{extension}")))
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
            [if twins.is_empty() { &*path } else { stem }, &index].iter().find_map(|stem| with(stem, &["d.ts"]))
        })
    }

    /// Each file's hash, by path.
    pub fn hashes(&self) -> BTreeMap<String, String> {
        self.shipped().map(|file| (file.path.clone(), file.hash.clone())).collect()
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
        self.entry_points
            .iter()
            .filter(is_essential)
            .filter(|entry| self.resolve("", &entry.path).is_none_or(|file| file.role == Role::Declaration))
    }
}
