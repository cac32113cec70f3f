//! Each script's module format, and from that the name of its output.

use std::collections::BTreeMap;

use super::{COMPILED, File, Inventory, Role, declaration_of, split_extension};
use crate::package::{self, PACKAGE_JSON};
use crate::script::{Format, Syntax};
use crate::selection::Reason;
use crate::workspace::{ancestors, parent, text};

/// The `type` of each package.json, by its folder.
struct PackageTypes(BTreeMap<String, Option<Format>>);

impl PackageTypes {
    fn of(inventory: &Inventory) -> Self {
        let declared = |file: &File| match package::parse(&file.path, &text(&file.bytes)).ok()?["type"].as_str()? {
            "module" => Some(Format::Esm),
            _ => Some(Format::CommonJs),
        };
        let packages = inventory
            .shipped()
            .filter(|file| file.path.rsplit('/').next() == Some(PACKAGE_JSON));
        Self(
            packages
                .map(|file| (parent(&file.path).to_owned(), declared(file)))
                .collect(),
        )
    }

    /// The `type` of the package.json that is nearest to a path.
    fn around(&self, path: &str) -> Option<Format> {
        ancestors(parent(path))
            .find_map(|folder| self.0.get(folder))
            .copied()
            .flatten()
    }

    fn by_name(&self, file: &File) -> Option<Format> {
        match &*file.extension() {
            "mjs" | "mts" => Some(Format::Esm),
            "cjs" | "cts" => Some(Format::CommonJs),
            _ => self.around(&file.path),
        }
    }
}

impl Inventory {
    /// Whether `import` and `export` become CommonJS in these files, which nothing names as ES modules.
    fn compiles_to_commonjs(&self, files: &[&Syntax]) -> bool {
        let is_asked_for = match self.tsconfig.word("module") {
            Some(module) => module == "commonjs" || self.tsconfig.follows_node(),
            None => files
                .iter()
                .any(|syntax| syntax.format == Some(Format::Esm) && syntax.needs_commonjs),
        };
        is_asked_for && !files.iter().any(|syntax| syntax.needs_esm)
    }

    pub(super) fn choose_formats(&mut self) {
        let types = PackageTypes::of(self);
        let compiled: BTreeMap<String, Syntax> = self
            .shipped()
            .filter(|file| file.is_compiled())
            .map(|file| (file.path.clone(), Syntax::of(file)))
            .collect();
        let open = compiled
            .iter()
            .filter(|(path, _)| types.by_name(&self.files[*path]) != Some(Format::Esm));
        let to_commonjs = self.compiles_to_commonjs(&open.map(|(_, syntax)| syntax).collect::<Vec<_>>());
        for file in self.files.values_mut().filter(|file| file.role == Role::Script) {
            let by_name = types.by_name(file);
            file.format = match compiled.get(&file.path) {
                Some(_) if file.extension() == "cts" || to_commonjs && by_name != Some(Format::Esm) => {
                    Some(Format::CommonJs)
                }
                Some(syntax) => syntax.format.or(by_name),
                None => by_name.filter(|format| *format == Format::Esm || file.path.ends_with("cjs")),
            };
        }
        let is_esm_anyway = |file: &File| {
            file.is_compiled() && file.format != Some(Format::CommonJs)
                || ["mjs", "cjs", "cts"].contains(&&*file.extension())
        };
        self.becomes_module = self.package.get("type").is_none()
            && types.0.len() == 1
            && self
                .shipped()
                .any(|file| file.is_compiled() && file.format == Some(Format::Esm) && file.extension() != "mts")
            && self
                .shipped()
                .filter(|file| file.role == Role::Script)
                .all(is_esm_anyway);
        for path in compiled.into_keys() {
            let around = if self.becomes_module {
                Format::Esm
            } else {
                types.around(&path).unwrap_or(Format::CommonJs)
            };
            self.name_output(path, around);
        }
    }

    /// `around` is the format of a `.js` file in its place.
    fn name_output(&mut self, path: String, around: Format) {
        let file = &self.files[&path];
        let stem = split_extension(&path).0;
        let format = file.format.unwrap_or(around);
        let natural = file
            .extension()
            .replace("tsx", "js")
            .replace("jsx", "js")
            .replace("ts", "js");
        let extension = match format {
            _ if format == around && natural == "js" => "js",
            Format::Esm => "mjs",
            Format::CommonJs => "cjs",
        };
        let output = format!("{stem}.{extension}");
        let mut twins = COMPILED
            .iter()
            .filter_map(|other| self.files.get(&format!("{stem}.{other}")));
        let is_taken = self.files.contains_key(&output) || twins.any(|twin| twin.output == output);
        if is_taken || self.files.contains_key(&format!("{stem}.{natural}")) {
            self.files.remove(&path);
            self.left_out.push((path, Reason::Shadowed));
            return;
        }
        let declares_types = file.extension() != "jsx" && !self.files.contains_key(&declaration_of(&output));
        if let Some(file) = self.files.get_mut(&path) {
            file.output = output;
            file.format = Some(format);
            file.declares_types = declares_types;
        }
    }
}
