//! From the config and the `plugins/` folder to what should be loaded.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolyard_sandbox::Network;
use toolyard_sandbox::postgres::Address;

use super::Source;
use super::grants::check_database;
use crate::config::{Approval, Approve, Config, PluginConfig, SecretConfig, SqlConfig};
use crate::error::AtPath;
use crate::home::{real_path, resolve};
use crate::install::{Origin, Supply};
use crate::name::suggestion;
use crate::switches::Switches;
use crate::{Error, Home, HostBuilder, Plugin, PluginName, disk};

/// All that is needed to load one plugin.
pub(crate) struct Plan {
    pub name: PluginName,
    pub prefix: String,
    pub config: PluginConfig,
    /// `config` as JSON, bundled defaults included.
    pub written: Map<String, Value>,
    pub approval: Approval,
    host_approve: Approve,
    is_switched_off: bool,
    /// Its place among the bundled plugins, if it has the name of one.
    bundled: Option<usize>,
    /// Whether a list waits for it however long it takes to compile.
    pub(super) is_awaited: bool,
    /// Its cluster has not said yet whether it is switched off.
    pub(super) is_in_doubt: bool,
    pub source: Source,
    pub(super) home: Option<Home>,
    pub(super) workspace: Option<PathBuf>,
    pub(super) network: Arc<Network>,
    pub database: Result<Option<Storage>, String>,
    /// Each secret's value, or how to supply it.
    pub(super) secrets: BTreeMap<String, Result<String, String>>,
    /// What no grant may expose to a reader, and to a writer.
    pub(super) protected: [Vec<PathBuf>; 2],
    /// Differs between two plans whenever anything but the code does.
    pub(super) terms: Value,
}

/// A plugin's database.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Storage {
    /// A SQLite file, and whether Toolyard made it.
    File(PathBuf, bool),
    Postgres(Box<Address>),
}

impl Plan {
    /// The same plan for other code.
    pub fn with_code(self, wasm: Vec<u8>) -> Self {
        Self {
            source: Source::Bundled(
                self.name.clone(),
                crate::builder::Contents::Component(Arc::new(wasm.into()), None),
            ),
            ..self
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.config.enabled != Some(false) && !self.is_switched_off
    }

    /// Whether the operator wants calls of this tool approved, or of any that it `covers`.
    pub(super) fn asks_approval_for(&self, tool: &str, covers: &[String], writes: bool) -> bool {
        let mut names = covers.iter().map(String::as_str).chain([tool]);
        names.any(|name| self.config.approve.covers(name, writes) || self.host_approve.covers(name, writes))
    }

    pub fn secret_values(&self) -> impl Iterator<Item = &String> {
        self.secrets.values().flatten()
    }

    /// Each secret that has no value, and how to supply it.
    pub fn missing_secrets(&self) -> impl Iterator<Item = (&String, &String)> {
        let stored = self.secrets.iter().filter(|(name, _)| !self.config.secrets[*name].forward);
        stored.filter_map(|(name, value)| Some((name, value.as_ref().err()?)))
    }

    /// The lower wins a clash.
    pub fn precedence(&self) -> (usize, &str) {
        (self.bundled.unwrap_or(usize::MAX), &self.name)
    }

    pub(super) fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        let files =
            self.config.secrets.values().filter_map(|secret| secret.file.as_ref()).chain(self.config.sql.url_file());
        files.map(|file| resolve(self.home.as_ref(), file))
    }
}

/// Makes plans, and says what it had to pass over.
pub(super) struct Planner<'a> {
    pub options: &'a HostBuilder,
    pub config: &'a Config,
    pub network: &'a Arc<Network>,
    /// None while a cluster's are not known.
    pub switches: Option<&'a Switches>,
    pub restarts: HashMap<PluginName, u64>,
    /// What [`list_folder`] gave.
    pub dropped: &'a [PathBuf],
    pub warnings: Vec<String>,
    /// Some file that a plan needs is there and could not be read, so planning again may go better.
    pub has_unread_file: Cell<bool>,
}

/// The files in the plugins' folder, in order.
pub(super) fn list_folder(options: &HostBuilder) -> Result<Vec<PathBuf>, Error> {
    let Some(folder) = options.folder.as_ref() else { return Ok(Vec::new()) };
    let list = || {
        let entries = disk::unless_missing(std::fs::read_dir(folder))?.into_iter().flatten();
        entries.map(|entry| entry.map(|entry| entry.path())).collect::<std::io::Result<Vec<_>>>()
    };
    let mut paths = list().at(folder)?;
    paths.sort();
    Ok(paths)
}

impl Planner<'_> {
    fn home(&self) -> Option<&Home> {
        self.options.home.as_ref()
    }

    fn bundled(&self, name: &str) -> Option<&Plugin> {
        self.options.plugins.iter().find(|plugin| *plugin.name == *name)
    }

    fn source_text(&self, name: &str) -> Option<&str> {
        self.config.plugins.get(name)?.source.as_deref()
    }

    pub fn plan_all(&mut self) -> Vec<Plan> {
        let files = self.dropped_files();
        let names: BTreeSet<_> = self
            .options
            .plugins
            .iter()
            .filter(|plugin| !plugin.is_on_request)
            .map(|plugin| &plugin.name)
            .filter(|name| !name.is_admin() || self.config.admin_tools != Some(false))
            .chain(self.config.plugins.keys())
            .chain(files.keys())
            .collect();
        let mut plans = Vec::new();
        for name in &names {
            match self.source(name, files.get(*name)) {
                Some(source) => plans.push(self.plan(name, source)),
                None if self.config.plugins[*name].enabled == Some(false) => {}
                None => {
                    let nearest = suggestion(name, names.iter().filter(|other| *other != name).map(|other| &***other));
                    self.warnings.push(format!(
                        "`[plugins.{name}]` has no effect yet, because there is no plugins/{name}.wasm{nearest}"
                    ));
                }
            }
        }
        for wanted in
            self.options.only.iter().flatten().filter(|wanted| plans.iter().all(|plan| *plan.name != ***wanted))
        {
            self.warnings.push(format!(
                "there is no plugin named `{wanted}`{}",
                suggestion(wanted, plans.iter().map(|plan| &*plan.name))
            ));
        }
        for name in self.options.grants.keys().filter(|name| !names.iter().any(|known| ***known == ***name)) {
            self.warnings.push(format!("the grants to `{name}` have no effect yet, because there is no such plugin"));
        }
        plans.sort_by(|a, b| a.precedence().cmp(&b.precedence()));
        plans
    }

    fn dropped_files(&mut self) -> BTreeMap<PluginName, PathBuf> {
        let mut files = BTreeMap::new();
        let named: Vec<PathBuf> = self
            .config
            .plugins
            .values()
            .filter_map(|plugin| Some(real_path(&resolve(self.home(), Path::new(plugin.source.as_ref()?)))))
            .collect();
        for path in self
            .dropped
            .iter()
            .filter(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm")))
        {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let problem = match stem.parse::<PluginName>() {
                _ if stem.starts_with('.') => continue,
                // In any letter case, since on some systems `Commerce.db` is `commerce.db`.
                Ok(_) if self.bundled(&stem.to_lowercase()).is_some() => {
                    format!(
                        "`{stem}` is a bundled plugin's name; rename the file, or set `source` under \
                         `[plugins.{stem}]` to give it that plugin's grants and data"
                    )
                }
                Ok(name) if self.source_text(&name).is_some() => format!(
                    "`[plugins.{name}]` has a `source`, which is served in its place; delete the file, or that key"
                ),
                Ok(name) if files.keys().any(|other: &PluginName| other.eq_ignore_ascii_case(&name)) => {
                    "another file has the same name, but for letter case".into()
                }
                Ok(name) => {
                    files.insert(name, path.clone());
                    continue;
                }
                Err(error) => error.to_string(),
            };
            if !named.contains(&real_path(path)) {
                self.warnings.push(format!("{} is skipped: {problem}", path.display()));
            }
        }
        files
    }

    fn source(&self, name: &PluginName, file: Option<&PathBuf>) -> Option<Source> {
        let bundled = |plugin: &Plugin| Source::Bundled(plugin.name.clone(), plugin.contents.clone());
        let pin = self.config.plugins.get(name).and_then(|plugin| plugin.digest.clone());
        let unknown =
            |text: &str, why: &str| Source::Unknown(text.rsplit('@').next().unwrap_or(text).into(), why.into());
        let Some(text) = self.source_text(name) else {
            let found = self.bundled(name).map(bundled).or_else(|| file.cloned().map(Source::at));
            return if pin.is_some() {
                Some(unknown(name, "`digest` pins a `source`, and there is none"))
            } else {
                found
            };
        };
        Some(match (text.strip_prefix("builtin:"), Origin::parse(text, |path| resolve(self.home(), path))) {
            (Some(_), _) if pin.is_some() => unknown(text, "a bundled plugin has no `digest` to pin"),
            (Some(builtin), _) => self.bundled(builtin).filter(|plugin| !plugin.name.is_admin()).map_or_else(
                || {
                    unknown(
                        text,
                        "`source` must be the path of a .wasm file, oci://…, or `builtin:` and the name \
                         of a bundled plugin",
                    )
                },
                bundled,
            ),
            (_, Err(error)) => unknown(text, &format!("`source` is not usable: {error}")),
            (_, Ok(Origin::Registry(named)))
                if named.digest().zip(pin.as_deref()).is_some_and(|(named, pin)| named != pin) =>
            {
                let (named, pin) = (named.digest().unwrap_or_default(), pin.unwrap_or_default());
                unknown(text, &format!("`source` names {named}, and `digest` names {pin}; remove one of them"))
            }
            (_, Ok(Origin::File(path))) if pin.is_none() => {
                self.has_unread_file.update(|before| before || path.try_exists().is_err());
                Source::at(path)
            }
            (_, Ok(origin)) => {
                let supply = Supply::new(name, origin, self.options, self.config, self.network);
                self.has_unread_file.update(|before| before || supply.key().is_err());
                Source::Installed(Arc::new(supply), pin)
            }
        })
    }

    /// What the operator wrote, over the defaults of the bundled plugin with this name or source.
    fn settings(&self, name: &str) -> (PluginConfig, Map<String, Value>) {
        let mut written = self.bundled(name).map(|plugin| plugin.defaults.clone()).unwrap_or_else(|| {
            let original = self.source_text(name).and_then(|source| self.bundled(source.strip_prefix("builtin:")?));
            let mut defaults = original.map(|plugin| plugin.defaults.clone()).unwrap_or_default();
            defaults.retain(|key, _| key != "prefix" && key != "enabled");
            defaults
        });
        for (key, value) in self.config.written_for(name) {
            match (written.get_mut(&key), value) {
                (Some(Value::Object(defaults)), Value::Object(limits)) if key == "limits" => defaults.extend(limits),
                (_, value) => _ = written.insert(key, value),
            }
        }
        self.options.grants.get(name).into_iter().flatten().for_each(|grant| grant.add_to(&mut written));
        (PluginConfig::deserialize(&written).expect("each key was checked where it was written"), written)
    }

    fn database(&self, name: &PluginName, sql: &SqlConfig) -> Result<Option<Storage>, String> {
        let postgres = |address| Some(Storage::Postgres(Box::new(address)));
        match sql {
            SqlConfig::None => Ok(None),
            SqlConfig::Own => {
                let home = self.home().ok_or("`sql = true` needs a home to keep the database in; give a path")?;
                match home.cluster().map_err(|error| error.to_string())? {
                    Some(cluster) => cluster.database_of(name).map(postgres),
                    None => Ok(Some(Storage::File(home.database(name), true))),
                }
            }
            SqlConfig::File(path) => {
                let path = check_database(&resolve(self.home(), path), &self.options.guarded_paths(self.config, true))?;
                Ok(Some(Storage::File(path, false)))
            }
            SqlConfig::Postgres(url) => {
                let address = url.resolve(self.home());
                let is_there = url.file().is_some_and(|file| resolve(self.home(), file).exists());
                self.has_unread_file.update(|before| before || address.is_err() && is_there);
                address.map(postgres).map_err(|problem| format!("`sql`: {problem}"))
            }
            SqlConfig::Share(owner) => match self.settings(owner).0.sql {
                SqlConfig::None | SqlConfig::Share(_) => {
                    Err(format!("`sql` shares the database of {owner}, which has none of its own"))
                }
                sql => self.database(owner, &sql),
            },
        }
    }

    fn secret(&self, plugin: &PluginName, name: &str, secret: &SecretConfig) -> Result<String, String> {
        let read = |path: PathBuf| {
            disk::read_text(&path).map_err(|error| {
                self.has_unread_file.set(true);
                format!("its file could not be read ({error})")
            })
        };
        let (value, remedy) = match (&secret.env, &secret.file) {
            (Some(variable), _) => {
                (std::env::var(variable).ok(), format!("set the environment variable {variable} for the host"))
            }
            (_, Some(file)) => {
                (read(resolve(self.home(), file))?, "put it in the `file` that toolyard.toml names".into())
            }
            _ => (
                self.home().map(|home| read(home.secret_file(plugin, name))).transpose()?.flatten(),
                format!("run `toolyard secret set {plugin} {name}`"),
            ),
        };
        value
            .map(|value| value.trim_start_matches('\u{feff}').trim().to_owned())
            .filter(|value| !value.is_empty())
            .ok_or(remedy)
    }

    fn plan(&self, name: &PluginName, source: Source) -> Plan {
        let (config, written) = self.settings(name);
        let database = self.database(name, &config.sql);
        let secrets: BTreeMap<_, _> =
            config.secrets.iter().map(|(key, secret)| (key.clone(), self.secret(name, key, secret))).collect();
        let protected = [false, true].map(|from_writing| self.options.guarded_paths(self.config, from_writing));
        let shared_terms = ["approve", "approval", "network"].map(|key| self.config.written.get(key));
        let has_folders = !config.dirs.is_empty() || config.workspace.is_some();
        let is_switched_off =
            self.switches.and_then(|switches| switches.servers.get(&**name)).is_some_and(|switch| switch.disabled);
        // A new pin is new code, which the old serves in place of until it has loaded.
        let terms: Map<_, _> = written.clone().into_iter().filter(|(key, _)| key != "digest").collect();
        let login = if let Ok(Some(Storage::Postgres(address))) = &database { Some(address.reveal()) } else { None };
        Plan {
            is_switched_off,
            is_in_doubt: self.switches.is_none(),
            is_awaited: matches!(&source, Source::Bundled(name, _) if self.bundled(name).is_some_and(|plugin| !plugin.is_on_request)),
            terms: json!([
                terms,
                login,
                self.switches.map(|_| is_switched_off),
                self.restarts.get(name),
                shared_terms,
                secrets,
                format!("{database:?}{:?}", has_folders.then_some(&protected))
            ]),
            name: name.clone(),
            prefix: config.prefix.clone().unwrap_or_else(|| format!("{name}-")),
            approval: config.approval.max(self.config.approval),
            host_approve: self.config.approve.clone(),
            bundled: self.options.plugins.iter().position(|plugin| plugin.name == *name),
            home: self.options.home.clone(),
            workspace: self.options.workspace.clone(),
            network: self.network.clone(),
            config,
            written,
            source,
            database,
            secrets,
            protected,
        }
    }
}
