//! Putting plugins into a home and taking them out: from files, OCI registries, npm and PyPI.

mod bundled;
mod checks;
#[cfg(feature = "oauth")]
mod login;
mod package;
mod pinned;
mod remote;
mod remove;
mod server_update;
mod update;

use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "oauth")]
pub use login::{Login, LoginOptions};
pub(crate) use package::read_only_names;
pub(crate) use remote::{Need, allow_sign_in, find_need};
pub(crate) use server_update::held_difference;
use toolyard_disk as disk;
use toolyard_disk::AtPath;
pub use update::{Update, UpdateMode, UpdateState};

use crate::catalog::{Inspector, Plan, PluginInfo, Source, Want};
use crate::component::read_component;
use crate::config::{ConfigFile, GRANT_KEYS, RuntimeKind, reader_in, web_url};
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::fetch::{Fetcher, Labels, Location, Operation, Progress, no_progress};
use crate::home::{absolute, expand_tilde};
use crate::name::PluginName;
use crate::servers::PackageSpec;
use crate::settings::Settings;
use crate::storage::Storage;
use crate::token::short_digest;

/// Installs, updates and removes a home's plugins. A running host follows what it does.
///
/// ```no_run
/// # async fn install(home: toolyard::Home) -> Result<(), toolyard::Error> {
/// use toolyard::{Host, InstallRequest};
///
/// let installer = Host::builder().home(home).installer()?;
/// let request = InstallRequest { source: "oci://registry.example/team/notes:1".into(), ..Default::default() };
/// for want in installer.install(request).await?.wants {
///     println!("it wants {}", want.what);
/// }
/// # Ok(()) }
/// ```
pub struct Installer {
    settings: Arc<Settings>,
    pub(crate) storage: Storage,
    progress: Progress,
    /// An update goes only to the version with this digest.
    expected: Option<String>,
}

impl std::fmt::Debug for Installer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Installer")
            .field("storage", &self.storage)
            .finish_non_exhaustive()
    }
}

/// What to install.
#[derive(Clone, Debug, Default)]
pub struct InstallRequest {
    /// `oci://registry/name:tag`, `npm:PKG`, `pypi:PKG`, `builtin:NAME`, `openapi:FILE_OR_URL`, a server's URL, or the path of a component.
    pub source: String,
    /// By default, the repository's last part or the file's stem.
    pub name: Option<PluginName>,
    /// A cosign public key, which everything from this repository must be signed with from now on.
    pub public_key: Option<std::path::PathBuf>,
    /// Whether it may take the place, the grants and the data of a plugin from somewhere else.
    pub replace: bool,
    /// The runtime that it must get.
    pub runtime: Option<RuntimeKind>,
    /// Which of a package's programs is the server.
    pub bin: Option<String>,
    /// A package's arguments.
    pub args: Vec<String>,
    /// A package's variables. One that looks like a credential is not kept: it gets a secret's placeholder.
    pub env: Vec<(String, String)>,
    /// Whether to put the tools that a package says are read-only into `read_only`.
    pub accept_read_only: bool,
    /// Members for the `config` table of a bundled plugin.
    pub config: serde_json::Map<String, serde_json::Value>,
    /// Whether to set `listed = false`.
    pub is_unlisted: bool,
}

/// A plugin that has been installed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Installed {
    /// The plugin as it is with no grants.
    pub info: PluginInfo,
    /// The digest in the config. A remote server and a bundled plugin have none.
    pub pin: String,
    /// Whether its signature was checked.
    pub is_signed: bool,
    /// Why an npm server runs as a process, if the request left that open.
    pub not_a_component: Option<String>,
    /// What it asks for and does not have.
    pub wants: Vec<Want>,
}

impl Installer {
    pub(crate) fn new(settings: Arc<Settings>, storage: Storage) -> Self {
        Self {
            settings,
            storage,
            progress: no_progress(),
            expected: None,
        }
    }

    /// Has `listener` told how many bytes of each download have come, out of how many.
    pub fn on_progress(self, listener: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self {
            progress: Arc::new(listener),
            ..self
        }
    }

    pub(crate) fn expecting(self, expected: Option<String>) -> Self {
        Self { expected, ..self }
    }

    fn check_expected(&self, digest: &str) -> Result<(), Error> {
        if self.expected.as_ref().is_some_and(|expected| expected != digest) {
            return Err(Error::Unconfirmed(
                "its source has yet another version now, so check again".into(),
            ));
        }
        Ok(())
    }

    /// Keeps two installers from deleting each other's copies.
    pub(crate) async fn lock_installs(&self) -> Result<toolyard_store::Lock, Error> {
        Ok(Storage::in_folder(&self.storage.home).store.lock("install").await?)
    }

    pub(crate) fn inspector(&self) -> Result<Inspector, Error> {
        Inspector::new(self.settings.clone(), Some(self.storage.clone()))
    }

    fn fetcher(&self, inspector: &Inspector, name: &PluginName, location: Location) -> Fetcher {
        Fetcher::new(
            name,
            location,
            &self.settings,
            Some(&self.storage),
            &inspector.config,
            &inspector.network,
        )
    }

    pub(crate) fn is_bundled(&self, name: &PluginName) -> bool {
        self.settings
            .plugins
            .iter()
            .any(|plugin| plugin.reserves_its_name() && plugin.name.eq_ignore_ascii_case(name))
    }

    /// Fails unless the request may have this name.
    fn check_name(
        &self,
        inspector: &Inspector,
        name: &PluginName,
        request: &InstallRequest,
        is_same: impl Fn(&Plan) -> bool,
    ) -> Result<(), Error> {
        if self.is_bundled(name) {
            return Err(Error::BundledName(name.to_string()));
        }
        if request.replace {
            Ok(())
        } else {
            self.check_vacant(inspector, name, is_same)
        }
    }

    /// A plugin from one place must not come by what was granted to one from another.
    fn check_vacant(
        &self,
        inspector: &Inspector,
        name: &PluginName,
        is_same: impl Fn(&Plan) -> bool,
    ) -> Result<(), Error> {
        let plans = inspector.plans();
        let holder = match plans.iter().find(|plan| plan.name.eq_ignore_ascii_case(name)) {
            Some(plan) if plan.name == *name && is_same(plan) => return Ok(()),
            Some(plan) => format!(
                "there is already a plugin named {}, from {}",
                plan.name,
                plan.source.describe()
            ),
            None if inspector
                .config
                .written_for(name)
                .keys()
                .any(|key| GRANT_KEYS.contains(&key.as_str())) =>
            {
                format!("the config already has grants for {name}")
            }
            None => return Ok(()),
        };
        Err(Error::NameTaken(holder))
    }

    /// Fetches a component or a package, keeps a copy, and pins its digest in the config. It grants nothing.
    ///
    /// A remote server is granted only its own origin, and the public ones that signing in to it needs.
    pub async fn install(&self, request: InstallRequest) -> Result<Installed, Error> {
        let is_unlisted = request.is_unlisted;
        let mut installed = self.install_source(request).await?;
        if is_unlisted {
            let unlisted = serde_json::Map::from_iter([("listed".into(), false.into())]);
            self.set_keys(&installed.info.name, unlisted).await?;
            installed.info.listed = false;
        }
        Ok(installed)
    }

    async fn install_source(&self, request: InstallRequest) -> Result<Installed, Error> {
        let builtin = request.source.trim().strip_prefix("builtin:").map(str::to_owned);
        let is_bundled = builtin.is_some() || reader_in(&request.source).is_some();
        if !is_bundled && !request.config.is_empty() {
            return Err(Error::invalid_value(
                "a config can be given only for builtin:… and openapi:…",
            ));
        }
        if is_bundled && request.public_key.is_some() {
            return Err(Error::invalid_value(
                "only a plugin from a registry has a signature to check",
            ));
        }
        if let Some(spec) = PackageSpec::parse(&request.source) {
            return self.install_package(spec?, request).await;
        }
        let url = web_url(request.source.trim());
        let kind = if url.is_some() {
            RuntimeKind::Remote
        } else {
            RuntimeKind::Component
        };
        let is_for_a_package = request.runtime.is_some_and(|runtime| runtime != kind)
            || request.bin.is_some()
            || !request.args.is_empty()
            || !request.env.is_empty();
        if is_for_a_package {
            return Err(Error::invalid_value(
                "arguments, variables and a process are only for npm:… and pypi:…",
            ));
        }
        if let Some(url) = url {
            return self.install_remote(url, request).await;
        }
        if let Some(builtin) = builtin {
            return self.install_builtin(&builtin, request).await;
        }
        match Location::parse(&request.source, |path| absolute(path).unwrap_or_else(|_| path.into()))? {
            location @ Location::Document(..) => self.install_document(location, request).await,
            location => self.install_component(location, request).await,
        }
    }

    async fn install_component(&self, location: Location, request: InstallRequest) -> Result<Installed, Error> {
        let name = match request.name.clone() {
            Some(name) => name,
            None => location.name().map_err(|error| Error::UnnamedPlugin(error.into()))?,
        };
        let _lock = self.lock_installs().await?;
        let inspector = self.inspector()?;
        let is_same = |plan: &Plan| matches!(&plan.source, Source::Installed(fetcher, _) if fetcher.location.place() == location.place());
        self.check_name(&inspector, &name, &request, is_same)?;
        let mut fetcher = self.fetcher(&inspector, &name, location);
        let new_key = request
            .public_key
            .map(|path| disk::read(&expand_tilde(&path)).at(&path))
            .transpose()?;
        if let Some(key) = &new_key {
            fetcher.require_key(key)?;
        }
        let mut artifact = fetcher.fetch(None, &self.progress).await?;
        let server = inspector
            .examine(&name, artifact.contents.clone(), artifact.policy.clone())
            .await?;

        let source = fetcher.location.to_string();
        pinned::check_reinstall(&inspector, &source, &mut artifact, &server, request.replace).await?;
        let pin = artifact.digest.clone();
        let is_signed = fetcher.has_key();
        let plugin = name.clone();
        let keep_and_pin = move |file: &ConfigFile| {
            fetcher.keep(&artifact)?;
            if let Some(key) = &new_key {
                trust_key(file, &fetcher.location.place(), &plugin, key)?;
            }
            file.pin(&plugin, &fetcher.location.to_string(), &artifact.digest)?;
            fetcher.forget_all_but(&artifact.digest);
            Ok(())
        };
        ConfigEditor::with_storage(&self.storage).apply(keep_and_pin).await?;
        Ok(Installed {
            is_signed,
            ..self.report(&server, source, pin)?
        })
    }

    /// Publishes a component, or the home's plugin of that name, and returns its address with its digest.
    pub async fn push(&self, plugin: &str, destination: &str) -> Result<String, Error> {
        let Location::Registry(reference) = Location::parse(destination, Path::to_owned)? else {
            return Err(Error::invalid_value("say where to push it, as oci://registry/name:tag"));
        };
        let inspector = self.inspector()?;
        let wasm = match inspector.plan(plugin) {
            Some(plan) => plan
                .source
                .read()
                .await
                .map_err(|error| Error::NoComponent(format!("{plugin}: {error}")))?
                .to_vec(),
            None => read_component(&expand_tilde(Path::new(plugin)))?,
        };
        let location = Location::Registry(reference.clone());
        let name = Location::File(plugin.into())
            .name()
            .or_else(|_| location.name())
            .or_else(|_| "plugin".parse())?;
        let info = PluginInfo::alone(
            &inspector.examine(&name, wasm.clone(), serde_json::Value::Null).await?,
            String::new(),
        );
        let fetcher = self.fetcher(&inspector, &name, location);
        let labels = Labels {
            name: &name,
            version: info.version,
            description: info.description,
        };
        let digest = fetcher
            .registry(&reference, Operation::Push)
            .await
            .push(wasm, labels)
            .await?;
        Ok(format!("oci://{}@{digest}", fetcher.location.place()))
    }
}

/// Keeps a public key in the home, and requires it of a repository from now on.
fn trust_key(config: &ConfigFile, repository: &str, plugin: &PluginName, key: &[u8]) -> Result<(), Error> {
    let file = format!("trusted/{plugin}-{}.pub", short_digest(key, 8));
    let path = config.home.path().join(&file);
    disk::replace(&path, key).at(&path)?;
    config.set_public_key(repository, &file)
}
