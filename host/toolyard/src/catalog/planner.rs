//! From the config and the `plugins/` folder to what should be loaded.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolyard_disk as disk;
use toolyard_disk::{AtPath, real_path};
use toolyard_net::Network;
use toolyard_sandbox::Isolation;
use toolyard_store::PluginDatabase;

use super::document::Reader;
use super::plan::{Plan, PlannedDatabase, Terms};
use super::{Executable, Source};
use crate::config::{
    Config, PluginConfig, RuntimeKind, SecretConfig, SecretSource, SqlConfig, check_database, reader_in,
};
use crate::error::Error;
use crate::home::{Home, resolve};
use crate::name::{PluginName, suggestion};
use crate::plugin::{Availability, Plugin};
use crate::servers::PackageSpec;
use crate::settings::Settings;
use crate::storage::Storage;
use crate::switches::Switches;

/// Makes plans, and says what it had to pass over.
pub(super) struct Planner<'a> {
    pub settings: &'a Settings,
    pub storage: Option<&'a Storage>,
    pub config: &'a Config,
    pub network: &'a Arc<Network>,
    /// In a cluster, this is `None` until the switches have been read.
    pub switches: Option<&'a Switches>,
    pub restarts: HashMap<PluginName, u64>,
    /// What [`list_folder`] gave.
    pub dropped: &'a [PathBuf],
    pub warnings: Vec<String>,
    /// Some file that a plan needs is there and could not be read, so planning again may go better.
    pub has_unread_file: Cell<bool>,
}

/// The files in the plugins' folder, in order.
pub(super) fn list_folder(settings: &Settings) -> Result<Vec<PathBuf>, Error> {
    let Some(folder) = settings.folder.as_ref() else {
        return Ok(Vec::new());
    };
    let list = || {
        let entries = disk::unless_missing(std::fs::read_dir(folder))?.into_iter().flatten();
        entries
            .map(|entry| entry.map(|entry| entry.path()))
            .collect::<std::io::Result<Vec<_>>>()
    };
    let mut paths = list().at(folder)?;
    paths.sort();
    Ok(paths)
}

impl Planner<'_> {
    fn home(&self) -> Option<&Home> {
        self.settings.home.as_ref()
    }

    /// The bundled plugin to which this name is reserved.
    fn bundled(&self, name: &str) -> Option<&Plugin> {
        self.builtin(name).filter(|plugin| plugin.reserves_its_name())
    }

    /// The plugin that the source `builtin:<name>` stands for. The application's own comes before one of ours.
    fn builtin(&self, name: &str) -> Option<&Plugin> {
        let named = self.settings.plugins.iter().filter(|plugin| *plugin.name == *name);
        named.min_by_key(|plugin| !plugin.reserves_its_name())
    }

    /// The bundled plugin whose code a source runs.
    fn original_of(&self, source: &str) -> Option<&Plugin> {
        self.builtin(source.strip_prefix("builtin:").or_else(|| Some(reader_in(source)?.0))?)
    }

    fn source_text(&self, name: &str) -> Option<&str> {
        self.config.plugins.get(name)?.source.as_deref()
    }

    pub fn plan_all(&mut self) -> Vec<Plan> {
        let files = self.dropped_files();
        let names: BTreeSet<_> = self
            .settings
            .plugins
            .iter()
            .filter(|plugin| plugin.availability == Availability::Always)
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
                    let nearest = match self.builtin(name) {
                        Some(_) => {
                            format!("; `toolyard install builtin:{name}` adds the bundled plugin with this name")
                        }
                        None => suggestion(name, names.iter().filter(|other| *other != name).map(|other| &***other)),
                    };
                    self.warnings.push(format!(
                        "`[plugins.{name}]` has no effect yet, because there is no plugins/{name}.wasm{nearest}"
                    ));
                }
            }
        }
        for wanted in self.settings.only.iter().flatten() {
            if plans.iter().all(|plan| *plan.name != **wanted) {
                let nearest = suggestion(wanted, plans.iter().map(|plan| &*plan.name));
                self.warnings
                    .push(format!("there is no plugin named `{wanted}`{nearest}"));
            }
        }
        for name in self
            .settings
            .grants
            .keys()
            .filter(|name| !names.iter().any(|known| ***known == ***name))
        {
            self.warnings.push(format!(
                "the grants to `{name}` have no effect yet, because there is no such plugin"
            ));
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
        for path in self.dropped {
            if !path
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"))
            {
                continue;
            }
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let problem = match stem.parse::<PluginName>() {
                _ if stem.starts_with('.') => continue,
                // Letter case is ignored, since on some systems `Commerce.db` is `commerce.db`.
                Ok(_) if self.bundled(&stem.to_lowercase()).is_some() => {
                    format!(
                        "`{stem}` is a bundled plugin's name; rename the file, or set `source` under \
                         `[plugins.{stem}]` to give it that plugin's grants and data"
                    )
                }
                Ok(name) if self.source_text(&name).is_some() => format!(
                    "`[plugins.{name}]` has a `source`, which is served in its place; delete the file, or that key"
                ),
                Ok(name)
                    if self
                        .config
                        .plugins
                        .get(&name)
                        .is_some_and(|plugin| plugin.command.is_some()) =>
                {
                    format!(
                        "`[plugins.{name}]` has a `command`, which is served in its place; delete the file, or that key"
                    )
                }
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
        if let Some(command) = self.config.plugins.get(name).and_then(|plugin| plugin.command.clone()) {
            return Some(if pin.is_some() || self.source_text(name).is_some() {
                Source::unusable(
                    &command,
                    "`command` takes the place of `source` and `digest`; give only one",
                )
            } else {
                Source::Local(Executable::Command(command), RuntimeKind::Process)
            });
        }
        let Some(text) = self.source_text(name) else {
            let found = self
                .bundled(name)
                .map(bundled)
                .or_else(|| file.cloned().map(Source::at));
            return if pin.is_some() {
                Some(Source::unusable(name, "`digest` pins a `source`, and there is none"))
            } else {
                found
            };
        };
        let Some(builtin) = text.strip_prefix("builtin:") else {
            return Some(self.outside_source(name, text, pin));
        };
        Some(match self.builtin(builtin).filter(|plugin| !plugin.name.is_admin()) {
            _ if pin.is_some() => Source::unusable(text, "a bundled plugin has no `digest` to pin"),
            Some(plugin) => bundled(plugin),
            None => {
                let known = self.settings.plugins.iter().filter(|plugin| !plugin.name.is_admin());
                let known: Vec<&str> = known.map(|plugin| &*plugin.name).collect();
                let nearest = suggestion(builtin, known.iter().copied());
                let problem = format!(
                    "`source` names no bundled plugin, of which there are {}{nearest}",
                    known.join(", ")
                );
                Source::unusable(text, &problem)
            }
        })
    }

    /// A file that is served as it is, or else something to be fetched.
    fn outside_source(&self, name: &PluginName, text: &str, pin: Option<String>) -> Source {
        match PackageSpec::parse(text) {
            Some(Ok(spec)) => {
                let runtime = self.config.plugins.get(name).and_then(|plugin| plugin.runtime);
                let runtime = runtime.filter(|runtime| *runtime == RuntimeKind::Component && spec.is_from_npm());
                return Source::Local(Executable::Package(spec, pin), runtime.unwrap_or(RuntimeKind::Process));
            }
            Some(Err(error)) => return Source::unusable(text, &format!("`source` is not usable: {error}")),
            None => {}
        }
        if let Some((reader, _)) = reader_in(text).filter(|(reader, _)| self.builtin(reader).is_none()) {
            return Source::unusable(text, &format!("this host does not have the bundled plugin `{reader}`"));
        }
        if pin.is_some() || text.contains("://") || reader_in(text).is_some() {
            return self.installed_source(name, text, pin);
        }
        let path = resolve(self.home(), Path::new(text));
        if path.try_exists().is_err() {
            self.has_unread_file.set(true);
        }
        Source::at(path)
    }

    #[cfg(feature = "install")]
    fn installed_source(&self, name: &PluginName, text: &str, pin: Option<String>) -> Source {
        use crate::fetch::{Fetcher, Location};
        let location = match Location::parse(text, |path| resolve(self.home(), path)) {
            Ok(location) => location,
            Err(error) => return Source::unusable(text, &format!("`source` is not usable: {error}")),
        };
        if let Location::Registry(reference) = &location
            && let (Some(named), Some(pin)) = (reference.digest(), &pin)
            && named != pin
        {
            return Source::unusable(
                text,
                &format!("`source` names {named}, and `digest` names {pin}; remove one of them"),
            );
        }
        let fetcher = Fetcher::new(name, location, self.settings, self.storage, self.config, self.network);
        if fetcher.key().is_err() {
            self.has_unread_file.set(true);
        }
        Source::Installed(Arc::new(fetcher), pin)
    }

    #[cfg(not(feature = "install"))]
    fn installed_source(&self, _: &PluginName, text: &str, _: Option<String>) -> Source {
        Source::unusable(text, &Error::MissingFeature("install").to_string())
    }

    fn is_a_local_server(&self, name: &str) -> bool {
        let has_a_command = self
            .config
            .plugins
            .get(name)
            .is_some_and(|plugin| plugin.command.is_some());
        has_a_command || self.source_text(name).and_then(PackageSpec::parse).is_some()
    }

    /// What the operator wrote, over the defaults of the bundled plugin with this name or source.
    fn plugin_config(&self, name: &str) -> (PluginConfig, Map<String, Value>) {
        let mut written = self
            .bundled(name)
            .map(|plugin| plugin.defaults.clone())
            .unwrap_or_else(|| {
                let original = self.source_text(name).and_then(|source| self.original_of(source));
                let mut defaults = original.map(|plugin| plugin.defaults.clone()).unwrap_or_default();
                defaults.retain(|key, _| key != "prefix" && key != "enabled");
                defaults
            });
        if self.is_a_local_server(name) {
            // A server takes longer to start than a plugin, and holds more that its caller would miss.
            let limits = json!({ "time": "2m", "memory": "1GiB", "idle": "10m", "write": "16GiB" });
            written = Map::from_iter([("limits".into(), limits)]);
        }
        for (key, value) in self.config.written_for_the_host(name) {
            match (written.get_mut(&key), value) {
                (Some(Value::Object(defaults)), Value::Object(limits)) if key == "limits" => defaults.extend(limits),
                (_, value) => {
                    written.insert(key, value);
                }
            }
        }
        for grant in self.settings.grants.get(name).into_iter().flatten() {
            grant.add_to(&mut written);
        }
        let mut config = PluginConfig::deserialize(&written).expect("each key was checked where it was written");
        written.shift_remove("config");
        if self
            .config
            .table_of(name)
            .is_some_and(|table| table.contains_key("config"))
        {
            config.own = self.config.plugins[name].own.clone();
        }
        (config, written)
    }

    fn database(&self, name: &PluginName, sql: &SqlConfig) -> Result<Option<PlannedDatabase>, String> {
        let postgres = |address| Some(PlannedDatabase::Postgres(Box::new(address)));
        match sql {
            SqlConfig::None => Ok(None),
            SqlConfig::Own => {
                let storage = self
                    .storage
                    .ok_or("`sql = true` needs a home to keep the database in; give a path")?;
                Ok(Some(
                    match storage.store.plugin_database(name).map_err(|error| error.to_string())? {
                        PluginDatabase::File(path) => PlannedDatabase::File { path, is_own: true },
                        PluginDatabase::Postgres(address) => PlannedDatabase::Postgres(address),
                    },
                ))
            }
            SqlConfig::File(path) => {
                let path = check_database(
                    &resolve(self.home(), path),
                    &self.settings.guarded_paths(self.config, true),
                )?;
                Ok(Some(PlannedDatabase::File { path, is_own: false }))
            }
            SqlConfig::Postgres(url) => {
                let address = url.resolve(self.home());
                let is_there = url.file().is_some_and(|file| resolve(self.home(), file).exists());
                if address.is_err() && is_there {
                    self.has_unread_file.set(true);
                }
                address.map(postgres).map_err(|problem| format!("`sql`: {problem}"))
            }
            SqlConfig::Share(owner) => match self.plugin_config(owner).0.sql {
                SqlConfig::None | SqlConfig::Share(_) => Err(format!(
                    "`sql` shares the database of {owner}, which has none of its own"
                )),
                sql => self.database(owner, &sql),
            },
        }
    }

    fn secret(&self, plugin: &PluginName, name: &str, secret: &SecretConfig) -> Result<String, String> {
        self.read_secret(plugin, name, secret.env.as_ref(), secret.file.as_ref())
    }

    fn client_secret(&self, plugin: &PluginName, config: &PluginConfig) -> Option<Result<String, String>> {
        Some(match config.oauth.as_ref()?.client_secret.as_ref()? {
            SecretSource::Env(variable) => self.read_secret(plugin, "", Some(variable), None),
            SecretSource::File(file) => self.read_secret(plugin, "", None, Some(file)),
        })
    }

    /// A secret's value, or how to supply it. One with neither a variable nor a file is stored in the home.
    fn read_secret(
        &self,
        plugin: &PluginName,
        name: &str,
        variable: Option<&String>,
        file: Option<&PathBuf>,
    ) -> Result<String, String> {
        let read = |path: PathBuf| {
            disk::read_text(&path).map_err(|error| {
                self.has_unread_file.set(true);
                format!("its file could not be read ({error})")
            })
        };
        let (value, remedy) = match (variable, file) {
            (Some(variable), _) => (
                std::env::var(variable).ok(),
                format!("set the environment variable {variable} for the host"),
            ),
            (_, Some(file)) => (
                read(resolve(self.home(), file))?,
                "put it in the `file` that toolyard.toml names, which is missing or empty".into(),
            ),
            _ => (
                self.home()
                    .map(|home| read(home.secret_file(plugin, name)))
                    .transpose()?
                    .flatten(),
                format!("run `toolyard secret set {plugin} {name}`"),
            ),
        };
        value
            .map(|value| value.trim_start_matches('\u{feff}').trim().to_owned())
            .filter(|value| !value.is_empty())
            .ok_or(remedy)
    }

    fn terms(&self, name: &PluginName, config: PluginConfig) -> Terms {
        let has_folders = !config.dirs.is_empty() || config.workspace.is_some();
        let protected = |from_writing: bool| {
            if has_folders || !from_writing && self.is_a_local_server(name) {
                self.settings.guarded_paths(self.config, from_writing)
            } else {
                Vec::new()
            }
        };
        Terms {
            prefix: config.prefix.clone().unwrap_or_else(|| format!("{name}-")),
            approval: config.approval.max(self.config.approval),
            record: config.record.unwrap_or(self.config.record),
            host_approve: self.config.approve.clone(),
            is_switched_off: self.switches.is_some_and(|switches| switches.is_off(name)),
            is_in_doubt: self.switches.is_none(),
            restarts: self.restarts.get(name).copied().unwrap_or(0),
            workspace: self.settings.workspace.clone(),
            network: self.config.network.clone(),
            database: self.database(name, &config.sql),
            secrets: config
                .secrets
                .iter()
                .map(|(key, secret)| (key.clone(), self.secret(name, key, secret)))
                .collect(),
            client_secret: self.client_secret(name, &config),
            protected: [false, true].map(protected),
            config: PluginConfig { digest: None, ..config },
        }
    }

    fn plan(&self, name: &PluginName, source: Source) -> Plan {
        let (config, written) = self.plugin_config(name);
        let source = match misfit(&source, &config) {
            Some(problem) => Source::Unusable(source.describe(), problem),
            None => source,
        };
        let text = self.source_text(name).unwrap_or_default();
        let original = match &source {
            Source::Bundled(original, _) => self.builtin(original),
            Source::Unusable(..) => None,
            _ => self.original_of(text),
        };
        let is_awaited = original.is_some_and(|plugin| plugin.availability != Availability::OnRequest);
        let reader = original
            .zip(reader_in(text))
            .map(|(plugin, (_, address))| Reader::new(plugin, address));
        let has_this_name = |plugin: &Plugin| plugin.name == *name && plugin.reserves_its_name();
        Plan {
            name: name.clone(),
            terms: self.terms(name, config),
            bundled: self.settings.plugins.iter().position(has_this_name),
            home: self.settings.home.clone(),
            network: self.network.clone(),
            source,
            written,
            policy: Value::Null,
            is_awaited,
            reader,
        }
    }
}

/// A setting that means nothing for this source, and that the operator would otherwise rely on.
fn misfit(source: &Source, config: &PluginConfig) -> Option<String> {
    let kind = source.kind();
    if matches!(source, Source::Unusable(..)) {
        return None;
    }
    if let Some(wanted) = config.runtime.filter(|wanted| *wanted != kind) {
        return Some(format!(
            "`runtime` is \"{wanted}\", and this can run only as \"{kind}\""
        ));
    }
    if config.oauth.is_some() && config.secrets.values().any(SecretConfig::is_an_authorization) {
        return Some("`oauth` and one of its secrets both give the Authorization header; remove one of them".into());
    }
    let is_local = matches!(source, Source::Local(..));
    // Whether a component is a command is known only once it has been compiled.
    let may_be_run = is_local || kind == RuntimeKind::Component;
    let settings = [
        ("`args`", !config.args.is_empty() && !may_be_run),
        ("`cwd`", config.cwd.is_some() && !may_be_run),
        (
            "`bin`",
            config.bin.is_some() && !matches!(source, Source::Local(Executable::Package(..), _)),
        ),
        (
            "`isolation = \"shared\"`",
            config.isolation == Isolation::Shared && !matches!(kind, RuntimeKind::Process | RuntimeKind::Remote),
        ),
        ("`oauth`", config.oauth.is_some() && kind != RuntimeKind::Remote),
        (
            "`calls`",
            !config.calls.is_empty() && (kind != RuntimeKind::Component || is_local),
        ),
        ("`sql`", config.sql != SqlConfig::None && is_local),
        ("`workspace`", config.workspace.is_some() && is_local),
        ("`config`", !config.own.is_empty() && is_local),
        (
            "a secret with `forward`",
            config.secrets.values().any(|secret| secret.forward) && is_local,
        ),
    ];
    let (setting, _) = settings.into_iter().find(|(_, is_misfit)| *is_misfit)?;
    Some(format!("{setting} does not apply to this {kind} plugin; remove it"))
}

#[cfg(test)]
mod tests;
