//! A plan is its options and a hash of its inputs. Its id holds both, so nothing is stored.

use std::collections::BTreeSet;

use base64::prelude::*;
use toolyard_sdk::{Error, Result, data, json, serde_json};

use crate::findings::{self, Finding, MAX_LISTED};
use crate::inventory::{File, Inventory, Role, declaration_of};
use crate::licensed::{self, Licensing};
use crate::package::{self, EntryPoint, PACKAGE_JSON};
use crate::script::{self, links::Links};
use crate::secrets;
use crate::workspace::{Folder, hash, parent, position, text};
use oxc::allocator::Allocator;

#[data]
#[derive(Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Minify,
    Licensed,
}

/// A plan's options, as its caller gave them.
#[data]
#[derive(Default, PartialEq)]
#[serde(default)]
pub struct Choices {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activation_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modules: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
}

pub struct Options {
    pub licensing: Option<Licensing>,
    pub choices: Choices,
}

impl Options {
    pub fn new(level: Level, mut choices: Choices) -> Result<Self> {
        let licensing = match (level, &choices.public_key, &choices.activation_url) {
            (Level::Minify, None, None) if choices.modules.is_none() => None,
            (Level::Minify, ..) => {
                return Err(Error::invalid(
                    "`public_key`, `activation_url` and `modules` are for the level `licensed`; `minify` encrypts nothing",
                ));
            }
            (Level::Licensed, Some(public_key), Some(url)) => Some(Licensing::new(public_key, url)?),
            (Level::Licensed, ..) => {
                return Err(Error::invalid(
                    "`licensed` needs the commerce product's `public_key`, and the `activation_url` of the seller's API",
                ));
            }
        };
        // Two spellings of the same address are the same plan.
        choices.public_key = licensing.as_ref().map(|licensing| licensing.public_key.clone());
        choices.activation_url = licensing.as_ref().map(|licensing| licensing.api_url.clone());
        Ok(Self { licensing, choices })
    }

    pub fn level(&self) -> Level {
        if self.licensing.is_some() {
            Level::Licensed
        } else {
            Level::Minify
        }
    }

    /// Whether the caller has accepted what was found at this `file:line`.
    pub fn allows(&self, place: &str) -> bool {
        self.choices
            .allow
            .iter()
            .any(|allowed| allowed.trim().trim_start_matches("./") == place)
    }

    fn encode(&self) -> String {
        let level = if self.licensing.is_some() { "licensed" } else { "minify" };
        match self.choices == Choices::default() {
            true => level.into(),
            false => format!(
                "{level}.{}",
                BASE64_URL_SAFE_NO_PAD.encode(json!(self.choices).to_string())
            ),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        let (level, choices) = match text.split_once('.') {
            Some((level, encoded)) => (
                level,
                serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?,
            ),
            None => (text, Choices::default()),
        };
        Self::new(serde_json::from_value(level.into()).ok()?, choices).ok()
    }
}

pub struct Plan {
    pub folder: Folder,
    pub options: Options,
    pub inventory: Inventory,
    /// The source files to encrypt.
    pub sealed: BTreeSet<String>,
    pub digest: String,
}

#[data]
pub struct Summary {
    plan_id: String,
    level: Level,
    /// Where apply will write, from the workspace.
    output: String,
    finding_count: usize,
    /// What would break or leak: the first 200, leaks first.
    findings: Vec<Finding>,
    transformed: Vec<Step>,
    copied: Vec<Step>,
    left_out: Vec<Step>,
    /// Files that the source does not have.
    added: Vec<Step>,
}

#[data]
struct Step {
    path: String,
    /// Its new name.
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    why: String,
}

pub fn explain_missing(EntryPoint { field, path }: &EntryPoint) -> String {
    format!(
        "`{field}` in package.json names {path}, which does not exist or is left out; protect runs no build, so build first, or name the source file"
    )
}

impl Plan {
    pub fn new(folder: Folder, options: Options) -> Result<Self> {
        let inventory = Inventory::take(&folder, &options.choices.exclude)?;
        let digest = digest(&folder, &options, &inventory);
        Self::check(folder, options, inventory, digest)
    }

    /// The plan with this id, if its inputs are still the same.
    pub fn from_id(id: &str) -> Result<Self> {
        let parts = id.trim().rsplitn(3, '~').collect::<Vec<_>>();
        let parsed = if let [digest, options, path] = parts[..] {
            Options::decode(options).map(|options| (digest, options, path))
        } else {
            None
        };
        let (expected, options, path) = parsed.ok_or_else(|| Error::invalid("`plan_id` is not one that plan gave"))?;
        let folder = Folder::resolve(path)?;
        let inventory = Inventory::take(&folder, &options.choices.exclude)?;
        match digest(&folder, &options, &inventory) {
            digest if digest == expected => Self::check(folder, options, inventory, digest),
            _ => Err(Error::new(
                "STALE_PLAN",
                "the plan is stale: the package has changed since it was made, or its id was altered; plan again",
            )),
        }
    }

    fn check(folder: Folder, options: Options, inventory: Inventory, digest: String) -> Result<Self> {
        if let Some(entry) = inventory.missing_entry_points().next() {
            return Err(Error::new("MISSING_ENTRY_POINT", explain_missing(entry)));
        }
        for file in inventory
            .shipped()
            .filter(|file| file.role != Role::Asset || file.path == PACKAGE_JSON)
        {
            let source = text(&file.bytes);
            if let Some((line, _)) = secrets::private_key(&source).map(|offset| position(&source, offset)) {
                return Err(Error::new(
                    "PRIVATE_KEY",
                    format!(
                        "{}:{line} holds a private key, which must not ship; take it out",
                        file.path
                    ),
                ));
            }
        }
        check_exclusions(&inventory, &options.choices.exclude)?;
        check_tokens(&inventory, &options)?;
        let sealed = match options.licensing {
            Some(_) => choose(&inventory, options.choices.modules.as_deref())?,
            None => BTreeSet::new(),
        };
        Ok(Self {
            folder,
            options,
            inventory,
            sealed,
            digest,
        })
    }

    pub fn name(&self) -> &str {
        self.inventory.package["name"].as_str().unwrap_or("package")
    }

    /// Each plan has a folder of its own, so that one rename publishes it and none replaces another.
    pub fn output(&self) -> Folder {
        let label = format!(
            "{}-{}",
            self.name(),
            self.inventory.package["version"].as_str().unwrap_or("0")
        );
        let label: String = label
            .chars()
            .map(|character| {
                if character.is_ascii_alphanumeric() || character == '.' {
                    character
                } else {
                    '-'
                }
            })
            .take(100)
            .collect();
        Folder(format!(
            "{}/{}-{}",
            crate::workspace::OUTPUTS,
            label.trim_start_matches(['-', '.']),
            &self.digest[..8]
        ))
    }

    pub fn summary(&self) -> Summary {
        let step = |path: &str, why: &str| Step {
            path: path.into(),
            output: None,
            why: why.into(),
        };
        let mut transformed = Vec::new();
        let mut copied = Vec::new();
        let mut added = Vec::new();
        for file in self.inventory.shipped() {
            match file.role {
                Role::Script => {
                    let compiled = if file.is_compiled() { "compiled, " } else { "" };
                    let encrypted = if self.sealed.contains(&file.path) {
                        ", encrypted"
                    } else {
                        ""
                    };
                    let output = Some(file.output.clone()).filter(|output| *output != file.path);
                    transformed.push(Step {
                        output,
                        ..step(&file.path, &format!("{compiled}minified{encrypted}"))
                    });
                }
                Role::Asset if file.path == PACKAGE_JSON => transformed.push(step(
                    &file.path,
                    "paths follow renamed files; development scripts and dependencies are dropped",
                )),
                Role::Declaration => copied.push(step(&file.path, "a type declaration")),
                Role::Asset => copied.push(step(&file.path, "not code")),
            }
            if file.declares_types {
                added.push(step(&declaration_of(&file.output), "the types of its source"));
            }
        }
        if self.options.licensing.is_some() {
            added.extend([
                step(licensed::SCRIPT, "the buyer runs it with their licence key"),
                step(licensed::VAULT, "the encrypted modules"),
            ]);
        }
        let left_out = self
            .inventory
            .left_out
            .iter()
            .map(|(path, why)| step(path, &why.to_string()))
            .collect();
        let plan_id = format!("{}~{}~{}", self.folder.0, self.options.encode(), self.digest);
        let (_, mut findings) = findings::survey(&self.inventory);
        let finding_count = findings.len();
        let level = self.options.level();
        let output = self.output().0;
        findings.truncate(MAX_LISTED);
        Summary {
            plan_id,
            level,
            output,
            finding_count,
            findings,
            transformed,
            copied,
            left_out,
            added,
        }
    }
}

fn digest(folder: &Folder, options: &Options, inventory: &Inventory) -> String {
    let inputs = json!([
        env!("CARGO_PKG_VERSION"),
        folder.0,
        options.encode(),
        inventory.tsconfig.describe(),
        inventory.package,
        inventory.hashes()
    ]);
    hash(inputs.to_string().as_bytes())[..24].into()
}

/// Refuses an exclusion that matches nothing, since a misspelt one would ship what it was meant to keep back.
fn check_exclusions(inventory: &Inventory, exclude: &[String]) -> Result<()> {
    let is_left_out = |written: &str| {
        let is_it = |path: &str| {
            inventory.is_named(written, path.trim_end_matches('/'))
                || path.ends_with('/') && written.trim_start_matches("./").starts_with(path)
        };
        inventory.left_out.iter().any(|(path, _)| is_it(path))
    };
    match exclude.iter().find(|written| !is_left_out(written)) {
        Some(idle) => Err(Error::invalid(format!(
            "`exclude` has `{idle}`, which matches no file that would ship"
        ))),
        None => Ok(()),
    }
}

fn check_tokens(inventory: &Inventory, options: &Options) -> Result<()> {
    const MOST_NAMED: usize = 20;
    let mut found = Vec::new();
    for (file, source) in inventory.shipped().filter_map(|file| Some((file, file.text()?))) {
        let tokens = secrets::known_keys(&source)
            .map(|(offset, what)| (format!("{}:{}", file.path, position(&source, offset).0), what));
        let stopping = tokens
            .filter(|(place, _)| !options.allows(place))
            .take(MOST_NAMED - found.len());
        found.extend(stopping.map(|(place, what)| format!("{place} looks like {what}")));
    }
    found.dedup();
    if found.is_empty() {
        return Ok(());
    }
    let remedy = "take it out, or if buyers may have it, plan again with its `file:line` in `allow`";
    Err(Error::new("EMBEDDED_KEY", format!("{}; {remedy}", found.join(", "))))
}

/// The scripts that `modules` names, by their source or output path, from the package or the workspace.
fn choose(inventory: &Inventory, modules: Option<&[String]>) -> Result<BTreeSet<String>> {
    if let Some(taken) = [licensed::SCRIPT, licensed::VAULT]
        .iter()
        .find(|name| inventory.shipped().any(|file| file.output == **name))
    {
        return Err(Error::new(
            "CONFLICT",
            format!("the package has a file named {taken}, and `licensed` needs that name; rename it"),
        ));
    }
    let scripts = || inventory.shipped().filter(|file| file.role == Role::Script);
    let spared = run_on_install(inventory);
    let mut chosen: BTreeSet<String> = scripts()
        .filter(|file| modules.is_none() && !spared.contains(&file.path))
        .map(|file| file.path.clone())
        .collect();
    for module in modules.unwrap_or_default() {
        let is_named = |file: &&File| {
            [&file.path, &file.output]
                .iter()
                .any(|path| inventory.is_named(module, path))
        };
        let named: Vec<String> = scripts().filter(is_named).map(|file| file.path.clone()).collect();
        if named.is_empty() {
            return Err(Error::invalid(format!(
                "`modules` has `{module}`, which matches no script that ships"
            )));
        }
        chosen.extend(named);
    }
    if chosen.is_empty() {
        Err(Error::invalid("`modules` names nothing to encrypt"))
    } else {
        Ok(chosen)
    }
}

/// The scripts that run on install, before anyone could have activated, and those that they import.
fn run_on_install(inventory: &Inventory) -> BTreeSet<String> {
    let words = package::words_of_install_scripts(&inventory.package);
    let mut pending = words.filter_map(|word| inventory.resolve("", word)).collect::<Vec<_>>();
    let mut found = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if found.insert(file.path.clone()) {
            let imports = script::parse(&Allocator::default(), &file.path, &text(&file.bytes), file.format)
                .map(|program| Links::of(&program).imports);
            let relative = imports.iter().flatten().filter(|import| import.starts_with('.'));
            pending.extend(relative.filter_map(|import| inventory.resolve(parent(&file.path), import)));
        }
    }
    found
}
