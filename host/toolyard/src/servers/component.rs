//! Starting one plugin's server as a component.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tempfile::TempDir;
use tokio::sync::{Mutex, OnceCell, OwnedMutexGuard};
use toolyard_disk as disk;
use toolyard_process::HOME;
use toolyard_sandbox::{Code, DirGrant, Invocation, Settings};
use toolyard_store::{Lock, Store, blocking};

use super::launcher::{Arguments, Purpose};
use super::package::PACKAGE;
use super::{KnownServer, Package};
use crate::error::Error;

const TEMPORARY: &str = "/tmp";

/// Gives a component's code, or says why there is none.
pub(crate) type LoadCode = Box<dyn Fn() -> BoxFuture<'static, Result<Arc<Code>, String>> + Send + Sync>;
/// Opens a plugin's grants for one instance. This blocks.
pub(crate) type OpenGrants = Box<dyn Fn() -> Result<Settings, String> + Send + Sync>;

pub(crate) struct ComponentLauncher {
    pub plugin: Arc<str>,
    /// A package's code is loaded at its first start, since its lists are stored.
    pub code: OnceCell<Arc<Code>>,
    pub load_code: Option<LoadCode>,
    pub open_grants: OpenGrants,
    pub arguments: Arguments,
    /// The package that it was built from, and the plugin's folder in the host's home.
    pub package: Option<(Package, PathBuf)>,
    pub store: Option<Arc<dyn Store>>,
    pub writing: Arc<Mutex<()>>,
}

/// Why an instance is started.
pub(super) struct Occasion<'a> {
    pub purpose: Purpose<'a>,
    pub credential: Arc<str>,
    /// Whether it is for a write, or for its lists, which is when it can set itself up as a plugin's `init` does.
    pub may_write: bool,
}

/// All that one instance is started with.
pub(super) struct Prepared {
    pub code: Arc<Code>,
    pub settings: Settings,
    pub invocation: Invocation,
    /// Holds the folders that go when the instance does.
    pub scratch: TempDir,
    /// Whether its start can change something that other instances use too.
    pub needs_the_write_lock: bool,
}

/// Keeps every other instance of a plugin from writing, in this process and in others.
pub(super) type WriteLock = (Option<Lock>, OwnedMutexGuard<()>);

impl ComponentLauncher {
    pub(super) async fn lock_writes(&self) -> Result<WriteLock, Error> {
        let here = self.writing.clone().lock_owned().await;
        let everywhere = match &self.store {
            Some(store) => Some(store.lock(&format!("write-{}", self.plugin)).await?),
            None => None,
        };
        Ok((everywhere, here))
    }

    pub(super) async fn prepare(self: &Arc<Self>, occasion: &Occasion<'_>) -> Result<Prepared, String> {
        let purpose = occasion.purpose;
        let credential = occasion.credential.clone();
        let load = async || self.load_code.as_ref().ok_or("it has no code")?().await;
        let code = self.code.get_or_try_init(load).await?.clone();
        let home = self.package.as_ref().and_then(|(_, folder)| purpose.home_in(folder));
        let is_listing = matches!(purpose, Purpose::Listing);
        let needs_the_write_lock = occasion.may_write || home.is_some();
        let this = self.clone();
        blocking(move || {
            let mut settings = (this.open_grants)()?;
            let scratch = this.add_folders(&mut settings, home, is_listing);
            let scratch = scratch.map_err(|error| format!("its private folders cannot be made: {error}"))?;
            settings.env = this.variables();
            let folder = this
                .arguments
                .cwd
                .as_ref()
                .map(|cwd| cwd.to_string_lossy().into_owned());
            let invocation = Invocation {
                args: [this.plugin.to_string()]
                    .into_iter()
                    .chain(this.arguments.args.iter().cloned())
                    .collect(),
                folder: folder.or(this.package.as_ref().map(|_| HOME.into())),
                credential,
            };
            Ok(Prepared {
                code,
                settings,
                invocation,
                scratch,
                needs_the_write_lock,
            })
        })
        .await
    }

    /// A package gets what it would as a process, and the operator's own variables win.
    fn variables(&self) -> Vec<(String, String)> {
        let mut variables = indexmap::IndexMap::new();
        if let Some((package, _)) = &self.package {
            variables.extend([("HOME".into(), HOME.into()), ("TMPDIR".into(), TEMPORARY.into())]);
            variables.extend(KnownServer::of(&package.spec).iter().flat_map(KnownServer::variables));
        }
        variables.extend(self.arguments.env.iter().cloned());
        variables.into_iter().collect()
    }

    /// Adds a package's own files, its home and its temporary folder. This blocks.
    fn add_folders(
        &self,
        settings: &mut Settings,
        home: Option<PathBuf>,
        is_listing: bool,
    ) -> std::io::Result<TempDir> {
        // No grant can expose the home's data, so a package's files are safe from other plugins there.
        let place = self
            .package
            .as_ref()
            .map_or_else(std::env::temp_dir, |(_, folder)| folder.join("scratch"));
        disk::create_folder(&place)?;
        let scratch = tempfile::Builder::new().prefix("toolyard-").tempdir_in(place)?;
        let mut own = Vec::new();
        if let Some((package, _)) = &self.package {
            own.push((package.files.clone(), PACKAGE, false));
            own.push((home.unwrap_or(scratch.path().join("home")), HOME, true));
            own.push((scratch.path().join("tmp"), TEMPORARY, true));
        }
        let dirs = &mut settings.grants.dirs;
        let is_granted =
            |dirs: &[DirGrant], path: &str| dirs.iter().any(|dir| Path::new(path).starts_with(dir.guest()));
        // A server may refuse to start without the folders that its arguments name, and they may not be granted yet.
        for argument in self.arguments.args.iter().filter(|_| is_listing) {
            if Path::new(argument).is_absolute() && Path::new(argument).is_dir() && !is_granted(dirs, argument) {
                own.push((scratch.path().join("empty"), argument.trim_end_matches('/'), false));
            }
        }
        for (host, guest, write) in own {
            if dirs.iter().all(|dir| dir.guest() != guest) {
                disk::create_folder(&host)?;
                dirs.push(DirGrant::open(&host, guest, write)?.private());
            }
        }
        Ok(scratch)
    }
}
