//! Following a name from file to file, as a type checker would, into dependencies too.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use oxc::allocator::Allocator;

use super::entities::{Entity, GLOBALS, Link, Module};
use crate::imports::{is_relative, names_a_folder};
use crate::inventory::{File, Inventory, Role};
use crate::package;
use crate::workspace::{ancestors, join, parent, read_text, text};

/// Links can form a loop, and files that re-export each other can lead along very many paths.
const MAX_STEPS: usize = 20_000;
const MAX_DEPTH: usize = 64;
const TYPED: [&str; 7] = [".ts", ".tsx", ".d.ts", ".mts", ".d.mts", ".cts", ".d.cts"];

/// None stands for a file that is missing, or does not parse.
type Cache<K> = RefCell<HashMap<K, Option<Rc<Module>>>>;

/// The files that have been read so far.
#[derive(Default)]
pub struct Modules {
    by_path: Cache<String>,
    by_specifier: Cache<(String, String)>,
    /// The package's files that may declare constant enums for all others, or modules.
    ambient: OnceCell<Vec<Rc<Module>>>,
}

/// An entity of a module, or with no names the module itself.
#[derive(Clone)]
pub struct Found {
    pub module: Rc<Module>,
    pub names: Vec<String>,
    /// Some link on the way carried only types.
    is_type_only: bool,
}

impl Found {
    pub fn top(module: Rc<Module>) -> Self {
        Self {
            module,
            names: Vec::new(),
            is_type_only: false,
        }
    }

    pub fn entity(&self) -> &Entity {
        self.names
            .iter()
            .fold(&self.module.top, |entity, name| &entity.members[name])
    }

    pub fn is_value(&self) -> bool {
        !self.is_type_only && (self.names.is_empty() || self.entity().is_value)
    }

    pub fn parent(&self) -> Self {
        Self {
            names: self.names[..self.names.len().saturating_sub(1)].into(),
            ..self.clone()
        }
    }

    pub fn child(&self, name: &str) -> Option<Self> {
        self.entity().members.contains_key(name).then(|| Self {
            names: [&self.names[..], &[name.into()]].concat(),
            ..self.clone()
        })
    }
}

/// One search. It gives nothing where the types cannot be read.
pub struct Search<'a> {
    inventory: &'a Inventory,
    steps: usize,
    depth: usize,
    /// Each module that is being asked for a name.
    asked: HashSet<(String, String)>,
}

impl<'a> Search<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self {
            inventory,
            steps: 0,
            depth: 0,
            asked: HashSet::new(),
        }
    }

    pub fn module_of(&self, file: &File) -> Option<Rc<Module>> {
        self.read(&join(&self.inventory.folder, &file.path)?)
    }

    fn read(&self, path: &str) -> Option<Rc<Module>> {
        let read = || {
            let shipped = self.inventory.own_path(path).and_then(|path| self.inventory.file(path));
            let source = shipped
                .map(|file| text(&file.bytes).into_owned())
                .or_else(|| read_text(path))?;
            Some(Rc::new(Module::of(
                path,
                &super::parse(&Allocator::default(), path, &source, None).ok()?,
            )))
        };
        self.inventory
            .modules
            .by_path
            .borrow_mut()
            .entry(path.into())
            .or_insert_with(read)
            .clone()
    }

    /// The TypeScript that stands for a path, which may end as its output does, or name a folder.
    fn typed(&self, path: &str) -> Option<Rc<Module>> {
        if TYPED.iter().any(|ending| path.ends_with(ending)) {
            return self.read(path);
        }
        let (stem, endings) = match path.rsplit_once('.') {
            Some((stem, "js" | "jsx")) => (stem, &TYPED[..3]),
            Some((stem, "mjs")) => (stem, &TYPED[3..5]),
            Some((stem, "cjs")) => (stem, &TYPED[5..]),
            _ => (path, &TYPED[..3]),
        };
        let with = |stem: &str| {
            endings
                .iter()
                .find_map(|ending| self.read(format!("{stem}{ending}").trim_start_matches('/')))
        };
        with(stem).or_else(|| with(&format!("{path}/index")))
    }

    fn in_dependency(&self, folder: &str, specifier: &str) -> Option<Rc<Module>> {
        let (name, inside) = package::split_specifier(specifier);
        let names = [
            name.to_owned(),
            format!("@types/{}", name.trim_start_matches('@').replace('/', "__")),
        ];
        let in_package = |root: String| {
            let manifest = package::parse(name, &read_text(&join(&root, package::PACKAGE_JSON)?)?).ok()?;
            let main = ["types", "typings", "main"]
                .iter()
                .find_map(|field| manifest[field].as_str())
                .filter(|_| inside == ".");
            let exported = package::exported(&manifest, &inside, &["types", "import", "node", "require", "default"]);
            [exported.as_deref(), main, Some(&inside)]
                .into_iter()
                .flatten()
                .find_map(|path| self.typed(&join(&root, path)?))
        };
        ancestors(folder).find_map(|folder| {
            names
                .iter()
                .find_map(|name| in_package(format!("{folder}/node_modules/{name}")))
        })
    }

    /// A `declare module` of the package's own, or of Node's types.
    fn declared(&self, folder: &str, specifier: &str) -> Option<Rc<Module>> {
        let within = |file: &Rc<Module>| file.declared.get(specifier).cloned();
        let of_node = format!("@types/node/{}", specifier.trim_start_matches("node:"));
        self.ambient()
            .iter()
            .find_map(within)
            .or_else(|| within(&self.in_dependency(folder, &of_node)?))
    }

    /// Whether a specifier leads into another package.
    pub fn is_foreign(&self, specifier: &str) -> bool {
        !is_relative(specifier) && !specifier.starts_with('#') && self.aliased(specifier).is_none()
    }

    pub fn aliased(&self, specifier: &str) -> Option<Rc<Module>> {
        self.inventory
            .tsconfig
            .candidates(specifier)
            .iter()
            .find_map(|path| self.typed(path))
    }

    fn locate(&self, from: &Module, specifier: &str) -> Option<Rc<Module>> {
        let folder = parent(&from.path);
        let inventory = self.inventory;
        let find = || match specifier {
            _ if is_relative(specifier) && names_a_folder(specifier) => {
                self.typed(&join(folder, &format!("{specifier}/index"))?)
            }
            _ if is_relative(specifier) => self.typed(&join(folder, specifier)?),
            _ if specifier.starts_with('#') => {
                let imports = toolyard_sdk::json!({ "exports": inventory.package["imports"] });
                let target = package::exported(&imports, specifier, &["types", "import", "node", "default"])?;
                self.typed(&join(&inventory.folder, &target)?)
            }
            _ if specifier.contains(':') => self.declared(folder, specifier),
            _ => self
                .aliased(specifier)
                .filter(|_| !folder.contains("node_modules"))
                .or_else(|| self.in_dependency(folder, specifier))
                .or_else(|| self.declared(folder, specifier)),
        };
        let mut cache = inventory.modules.by_specifier.borrow_mut();
        cache
            .entry((folder.into(), specifier.into()))
            .or_insert_with(find)
            .clone()
    }

    /// What an import in `from` brings in.
    pub fn import(&mut self, from: &Module, specifier: &str, name: Option<&str>) -> Option<Found> {
        let module = Found::top(self.locate(from, specifier)?);
        match (name, &module.module.assigned) {
            (None | Some("default"), Some(assigned)) => self.name(&module, assigned),
            (Some(name), _) => self.member(&module, name),
            (None, None) => Some(module),
        }
    }

    fn follow(&mut self, scope: &Found, link: &Link, is_type_only: bool) -> Option<Found> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.depth > MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let found = match link {
            Link::Local(path) => self.name(scope, path),
            Link::Import(specifier, name) => self.import(&scope.module, specifier, name.as_deref()),
        };
        self.depth -= 1;
        found.map(|found| Found {
            is_type_only: found.is_type_only || is_type_only,
            ..found
        })
    }

    fn settle(&mut self, found: Found) -> Option<Found> {
        let entity = found.entity();
        // A value and an imported type may share a name.
        match entity.link.as_ref().filter(|_| !entity.is_value) {
            Some(link) => self.follow(&found.parent(), link, entity.is_type_link || found.is_type_only),
            None => Some(found),
        }
    }

    fn member(&mut self, owner: &Found, name: &str) -> Option<Found> {
        if !owner.names.is_empty() {
            return self.settle(owner.child(name)?);
        }
        let module = &owner.module;
        if let Some(assigned) = &module.assigned {
            return self.follow(
                owner,
                &Link::Local([&assigned[..], &[name.into()]].concat()),
                owner.is_type_only,
            );
        } else if let Some((link, is_type)) = module.exports.get(name) {
            return self.follow(owner, link, *is_type || owner.is_type_only);
        } else if !self.asked.insert((module.path.clone(), name.into())) {
            return None;
        }
        let in_star = |(source, is_type): &(String, bool)| {
            self.follow(owner, &Link::Import(source.clone(), Some(name.into())), *is_type)
        };
        let found = module.stars.iter().find_map(in_star)?;
        // This module has the name, so it may be asked again. A module that lacks the name stays in `asked`.
        self.asked.remove(&(module.path.clone(), name.into()));
        Some(found)
    }

    /// What `path` means in code that is inside `scope`.
    pub fn name(&mut self, scope: &Found, path: &[String]) -> Option<Found> {
        let mut around = std::iter::successors(Some(scope.clone()), |inner| {
            (!inner.names.is_empty()).then(|| inner.parent())
        });
        let first = around
            .find_map(|scope| scope.child(&path[0]))
            .or_else(|| self.global(&path[0]))?;
        path[1..]
            .iter()
            .try_fold(self.settle(first)?, |owner, name| self.member(&owner, name))
    }

    fn ambient(&self) -> &'a [Rc<Module>] {
        let may_declare = |file: &&File| {
            let source = text(&file.bytes);
            match file.role {
                Role::Declaration => source.contains("const enum") || source.contains("declare module"),
                _ => file.is_compiled() && source.contains("const enum") && source.contains("declare "),
            }
        };
        let read = || {
            self.inventory
                .shipped()
                .filter(may_declare)
                .filter_map(|file| self.module_of(file))
                .collect()
        };
        self.inventory.modules.ambient.get_or_init(read)
    }

    fn global(&self, name: &str) -> Option<Found> {
        self.ambient().iter().find_map(|module| {
            let top = Found::top(module.clone());
            let is_shared = module.path.ends_with(".d.ts") || module.exports.is_empty();
            top.child(GLOBALS)
                .and_then(|globals| globals.child(name))
                .or_else(|| top.child(name).filter(|_| is_shared))
        })
    }
}
