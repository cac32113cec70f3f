//! Putting plugins into a home and taking them out: from files, and from OCI registries.

mod origin;
mod registry;
mod signature;
mod supply;
mod update;
mod wants;

use std::path::Path;
use std::sync::Arc;

pub(crate) use origin::Origin;
pub(crate) use supply::Supply;
pub use update::{Update, UpdateMode, UpdateState};
pub use wants::Want;

use crate::blocking::blocking;
use crate::catalog::{Catalog, Fault, Plan, Server, Source, Trial};
use crate::config::{Config, GRANT_KEYS, SourceConfig};
use crate::error::AtPath;
use crate::home::expand_tilde;
use crate::{Compiler, Error, Home, HostBuilder, PluginInfo, PluginName, disk};

pub(crate) const MAX_COMPONENT_BYTES: u64 = 256 << 20;

/// Hears how many bytes of a download have come, out of how many.
pub(crate) type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

fn quiet() -> Progress {
    Arc::new(|_, _| {})
}

/// Installs, updates and removes a home's plugins. A running host follows what it does.
pub struct Installer {
    options: HostBuilder,
    home: Home,
    progress: Progress,
}

/// What to install.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// `oci://registry/name:tag`, or the path of a component.
    pub source: String,
    /// By default, the repository's last part or the file's stem.
    pub name: Option<PluginName>,
    /// A cosign public key, which everything from this repository must be signed with from now on.
    pub public_key: Option<std::path::PathBuf>,
    /// Whether it may take the place, the grants and the data of a plugin from somewhere else.
    pub replace: bool,
}

/// A plugin that has been installed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Installed {
    /// The plugin as it is with no grants.
    pub info: PluginInfo,
    /// The digest in the config.
    pub pin: String,
    /// Whether its signature was checked.
    pub is_signed: bool,
    /// What it asks for and does not have.
    pub wants: Vec<Want>,
}

impl HostBuilder {
    /// An installer for the home, which knows the plugins that were added here.
    pub fn installer(self) -> Result<Installer, Error> {
        Ok(Installer { home: self.required_home()?.clone(), options: self, progress: quiet() })
    }
}

fn describe(server: &Server, source: String) -> PluginInfo {
    PluginInfo { source, warnings: server.warnings.clone(), ..PluginInfo::new(server, &Catalog::default()) }
}

impl Home {
    /// Checks a component and saves it as `plugins/<name>.wasm`, where a running host picks it up.
    pub async fn add_plugin(
        &self,
        name: &PluginName,
        wasm: Vec<u8>,
        compiler: Option<Compiler>,
    ) -> Result<PluginInfo, Error> {
        let path = self.plugins().join(format!("{name}.wasm"));
        let options = HostBuilder { compiler, ..HostBuilder::default().cache(self.cache()).limits_of(self) };
        let server = Trial::new(options)?.examine(name, wasm.clone()).await?;
        if let (Some(problem), Some(Fault::Crashed)) = (&server.problem, server.fault) {
            return Err(Error::Invalid(format!("{name} cannot be a plugin: {problem}")));
        }
        let info = describe(&server, path.display().to_string());
        blocking(move || disk::replace(&path, &wasm[..]).at(&path)).await.map(|()| info)
    }
}

impl Installer {
    /// Has `listener` told how many bytes of each download have come, out of how many.
    pub fn on_progress(self, listener: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(listener), ..self }
    }

    /// Keeps two installers from deleting each other's copies.
    async fn take_turn(&self) -> Result<std::fs::File, Error> {
        let home = self.home.clone();
        blocking(move || home.lock("install")).await
    }

    fn check_not_bundled(&self, name: &PluginName, advice: &str) -> Result<(), Error> {
        match self.options.plugins.iter().any(|plugin| plugin.name.eq_ignore_ascii_case(name)) {
            true => Err(Error::Invalid(format!("`{name}` is a bundled plugin's name; {advice}"))),
            false => Ok(()),
        }
    }

    /// A plugin from one place must not come by what was granted to one from another.
    fn check_vacant(&self, trial: &Trial, name: &PluginName, origin: &Origin) -> Result<(), Error> {
        let plans = trial.plans();
        let holder = match plans.iter().find(|plan| plan.name.eq_ignore_ascii_case(name)) {
            Some(Plan { source: Source::Installed(supply, _), name: other, .. })
                if other == name && supply.origin.place() == origin.place() =>
            {
                return Ok(());
            }
            Some(plan) => format!("there is already a plugin named {}, from {}", plan.name, plan.source.describe()),
            None if trial.config.written_for(name).keys().any(|key| GRANT_KEYS.contains(&key.as_str())) => {
                format!("the config already has grants for {name}")
            }
            None => return Ok(()),
        };
        Err(Error::Invalid(format!(
            "{holder}; choose another name with --name, or pass --replace to give this one its grants and data"
        )))
    }

    /// Fetches a component, checks it, keeps a copy, and pins its digest in the config. It grants nothing.
    pub async fn install(&self, request: Request) -> Result<Installed, Error> {
        let origin = Origin::parse(&request.source, |path| {
            std::path::absolute(expand_tilde(path)).unwrap_or_else(|_| path.into())
        })?;
        let name = request
            .name
            .map_or_else(|| origin.name().map_err(|error| Error::Invalid(format!("{error}, with --name"))), Ok)?;
        self.check_not_bundled(&name, "choose another with --name")?;
        let (_turn, trial) = (self.take_turn().await?, Trial::new(self.options.clone())?);
        if !request.replace {
            self.check_vacant(&trial, &name, &origin)?;
        }
        let mut supply = Supply::new(&name, origin, &self.options, &trial.config, &trial.network);
        let new_key = request.public_key.map(|path| disk::read(&expand_tilde(&path)).at(&path)).transpose()?;
        new_key.iter().try_for_each(|key| supply.require_key(key))?;
        let artifact = supply.fetch(None, &self.progress).await?;
        let server = trial.examine(&name, artifact.wasm.clone()).await?;

        let (home, supply, pin) = (self.home.clone(), Arc::new(supply), artifact.digest.clone());
        let (plugin, kept) = (name.clone(), supply.clone());
        blocking(move || {
            kept.keep(&artifact)?;
            new_key.iter().try_for_each(|key| home.trust_key(&kept.origin.place(), &plugin, key))?;
            home.pin(&plugin, &kept.origin.to_string(), &artifact.digest)?;
            kept.forget_all_but(&artifact.digest);
            Ok(())
        })
        .await?;
        let granted = Trial::new(self.options.clone())?.plan(&name);
        let wants = granted.map(|plan| wants::unmet(&server, &plan)).unwrap_or_default();
        Ok(Installed { info: describe(&server, supply.origin.to_string()), pin, is_signed: supply.has_key(), wants })
    }

    /// Publishes a component, or the home's plugin of that name, and returns its address with its digest.
    pub async fn push(&self, plugin: &str, destination: &str) -> Result<String, Error> {
        let Origin::Registry(reference) = Origin::parse(destination, Path::to_owned)? else {
            return Err(Error::Invalid("say where to push it, as oci://registry/name:tag".into()));
        };
        let trial = Trial::new(self.options.clone())?;
        let wasm = match trial.plan(plugin) {
            Some(plan) => {
                plan.source.read().await.map_err(|problem| Error::Invalid(format!("{plugin}: {problem}")))?.to_vec()
            }
            None => read_component(&expand_tilde(Path::new(plugin)))?,
        };
        let origin = Origin::Registry(reference.clone());
        let name = Origin::File(plugin.into()).name().or_else(|_| origin.name()).or_else(|_| "plugin".parse())?;
        let info = describe(&trial.examine(&name, wasm.clone()).await?, String::new());
        let supply = Supply::new(&name, origin, &self.options, &trial.config, &trial.network);
        let digest = supply.registry(&reference, oci_client::RegistryOperation::Push).await?.push(wasm, &info).await?;
        Ok(format!("oci://{}@{digest}", supply.origin.place()))
    }

    /// Takes away a plugin's code and its place in the config, grants included. With `purge`, its own
    /// database and its stored secrets go too. Returns the files that stay.
    pub async fn remove(&self, name: &PluginName, purge: bool) -> Result<Vec<std::path::PathBuf>, Error> {
        self.check_not_bundled(name, &format!("turn it off with `enabled = false` under `[plugins.{name}]`"))?;
        let (_turn, trial, home, name) =
            (self.take_turn().await?, Trial::new(self.options.clone())?, self.home.clone(), name.clone());
        let is_sharer =
            |plan: &&Plan| matches!(&plan.config.sql, crate::config::SqlConfig::Share(owner) if *owner == name);
        if let Some(sharer) = trial.plans().iter().find(is_sharer) {
            return Err(Error::Invalid(format!(
                "{} shares the database of {name}; change its `sql` first",
                sharer.name
            )));
        }
        blocking(move || home.remove_plugin(&name, purge)).await
    }
}

impl Home {
    pub(crate) fn installed(&self, plugin: &PluginName) -> std::path::PathBuf {
        self.data().join("installed").join(&**plugin)
    }

    fn remove_plugin(&self, name: &PluginName, purge: bool) -> Result<Vec<std::path::PathBuf>, Error> {
        let within = |folder: std::path::PathBuf, is_its: &dyn Fn(&str) -> bool| -> Vec<_> {
            let files = disk::entries(folder);
            files
                .filter(|file| {
                    file.file_name().to_str().and_then(|file| file.strip_prefix(&**name)).is_some_and(is_its)
                })
                .map(|file| file.path())
                .collect()
        };
        let code = within(self.plugins(), &|rest| rest.eq_ignore_ascii_case(".wasm"));
        let data = [
            within(self.data(), &|rest| [".db", ".db-wal", ".db-shm"].contains(&rest)),
            within(self.secrets(), &|rest| rest.starts_with('.')),
        ]
        .concat();
        let is_configured = Config::read(self)?.plugins.contains_key(name);
        if !is_configured && code.is_empty() && !self.installed(name).exists() && (data.is_empty() || !purge) {
            return Err(Error::Invalid(format!("there is no plugin named `{name}`")));
        }
        // The code goes first, or for a moment it would be served without its filters.
        code.iter().try_for_each(|file| std::fs::remove_file(file).at(file))?;
        is_configured.then(|| self.unconfigure(name)).transpose()?;
        disk::unless_missing(std::fs::remove_dir_all(self.installed(name))).at(&self.installed(name))?;
        if self.switches()?.servers.contains_key(&**name) && !self.is_in_cluster() {
            self.set_switch(name, |switch| *switch = Default::default())?;
        }
        data.iter()
            .filter(|_| purge)
            .try_for_each(|file| disk::unless_missing(std::fs::remove_file(file)).map(drop).at(file))?;
        Ok(data.into_iter().filter(|file| file.exists()).collect())
    }

    fn trust_key(&self, repository: &str, plugin: &PluginName, key: &[u8]) -> Result<(), Error> {
        let file = format!("trusted/{plugin}-{}.pub", &toolyard_sandbox::digest(key)["sha256:".len()..][..8]);
        disk::replace(&self.path().join(&file), key).at(&self.path().join(&file))?;
        self.set_public_key(repository, &file)
    }
}

/// Reads a component's file, unless it is past the limit on size.
pub fn read_component(path: &Path) -> Result<Vec<u8>, Error> {
    match path.metadata().at(path)? {
        file if !file.is_file() => Err(Error::Invalid(format!("{} is not a file", path.display()))),
        file if file.len() > MAX_COMPONENT_BYTES => Err(too_large()),
        _ => disk::read(path).at(path),
    }
}

fn too_large() -> Error {
    Error::Invalid(format!("it is larger than the limit of {} MiB", MAX_COMPONENT_BYTES >> 20))
}

impl Config {
    /// One setting from the longest entry of `[sources]` that covers a repository and has it.
    fn source_setting<T>(&self, repository: &str, setting: impl Fn(&SourceConfig) -> Option<T>) -> Option<T> {
        let covering =
            self.sources.iter().filter(|(prefix, _)| format!("{repository}/").starts_with(&format!("{}/", prefix.0)));
        covering.rev().find_map(|(_, source)| setting(source))
    }
}
