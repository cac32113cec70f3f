//! Starting one plugin's server as a confined process.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OnceCell;
use toolyard_disk as disk;
use toolyard_process::{HOME, Launch, Mount, Output, Program, is_always_visible};
use toolyard_sandbox::{Limits, Outbound};
use toolyard_store::blocking;

use super::known::git_identity;
use super::package::PACKAGE;
use super::spec::Registry;
use super::{Confinement, KnownServer, Package};
use crate::token::short_digest;

pub(crate) enum Target {
    /// A program's absolute path, or its name on the `PATH`.
    Command(PathBuf),
    /// A package, and which of its programs is the server.
    Package(Box<Package>, String),
}

impl Target {
    pub fn package(&self) -> Option<&Package> {
        if let Self::Package(package, _) = self {
            Some(package)
        } else {
            None
        }
    }

    pub fn digest(&self) -> Option<&str> {
        Some(&self.package()?.manifest.digest)
    }

    /// The program that must be found on the host.
    fn outside_program(&self) -> PathBuf {
        let package = match self {
            Self::Command(command) => return command.clone(),
            Self::Package(package, _) => package,
        };
        let interpreter = &package.manifest.contents.interpreter;
        // A version manager removes old versions. Any Node will do, but a virtual environment needs its own Python.
        if package.spec.registry == Registry::Npm && !interpreter.exists() {
            "node".into()
        } else {
            interpreter.clone()
        }
    }
}

/// What a process is started for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// Reading its lists, with a home that is thrown away.
    Listing,
    /// The calls of this user. An anonymous caller's home is thrown away.
    CallsOf(Option<&'a str>),
    /// Everyone's calls.
    Shared,
}

impl Purpose<'_> {
    /// Its private home in a plugin's folder, if that is kept.
    pub fn home_in(self, server_folder: &Path) -> Option<PathBuf> {
        match self {
            Self::Listing | Self::CallsOf(None) => None,
            Self::CallsOf(Some(user)) => Some(private_home(server_folder, user)),
            Self::Shared => Some(server_folder.join("homes/shared")),
        }
    }
}

/// What the operator has a server started with.
pub(crate) struct Arguments {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    /// The values of the secrets that it holds itself.
    pub handed_over: Vec<String>,
}

pub(crate) struct Launcher {
    pub confinement: Confinement,
    pub outbound: Arc<Outbound>,
    pub limits: Limits,
    pub target: Target,
    pub arguments: Arguments,
    /// The granted folders.
    pub folders: Vec<Mount>,
    /// The plugin's folder in the host's home.
    pub folder: PathBuf,
    /// This is found at the first start, since asking a version manager is slow.
    pub program: OnceCell<Program>,
}

/// Where a user's private home is kept, in a plugin's folder.
pub(crate) fn private_home(server_folder: &Path, user: &str) -> PathBuf {
    let name = match user {
        "local" => user.into(),
        _ => format!("user-{}", short_digest(user, 32)),
    };
    server_folder.join("homes").join(name)
}

impl Launcher {
    async fn program(&self) -> io::Result<&Program> {
        let find = || {
            let command = self.target.outside_program();
            let at_own_path =
                |folder: &&Mount| matches!(folder, Mount::Bind { host, guest, .. } if *host == disk::real_path(guest));
            let visible: Vec<PathBuf> = self
                .folders
                .iter()
                .filter(at_own_path)
                .map(|folder| folder.guest().into())
                .collect();
            blocking(move || Program::find(&command, &visible))
        };
        self.program.get_or_try_init(find).await
    }

    /// Where a process that has started sees its program and its interpreter.
    pub(super) fn program_paths(&self) -> Vec<PathBuf> {
        let mounts = self.program.get().into_iter().flat_map(|program| &program.mounts);
        mounts.map(|mount| mount.guest().into()).collect()
    }

    pub(super) async fn launch(&self, purpose: Purpose<'_>) -> io::Result<Launch> {
        let is_listing = matches!(purpose, Purpose::Listing);
        let program = self.program().await?;
        let mut launch = self
            .confinement
            .launch(vec![program.path.to_string_lossy().into()], &[program]);
        if let Target::Package(package, name) = &self.target {
            let bin = Path::new(PACKAGE).join(&package.manifest.contents.bin);
            launch.command = vec![bin.join(name).to_string_lossy().into()];
            launch.search_path.insert(0, bin);
            launch.mounts.push(Mount::Bind {
                host: package.files.clone(),
                guest: PACKAGE.into(),
                write: false,
            });
            if let Some(known) = KnownServer::of(&package.spec) {
                launch.env.extend(known.variables());
                if known.commits && !is_listing {
                    let file = self.folder.join("gitconfig");
                    launch.mounts.push(blocking(move || git_identity(&file)).await?);
                }
            }
        }
        launch.command.extend(self.arguments.args.iter().cloned());
        launch.env.extend(self.arguments.env.iter().cloned());
        launch.mounts.extend(self.folders.iter().cloned());
        launch.folder = self.arguments.cwd.clone().unwrap_or(HOME.into());
        launch.home = purpose.home_in(&self.folder);
        launch.outbound = self.outbound.clone();
        launch.limits = self.limits.clone();
        launch.output = Output::new(
            self.confinement.plugin.clone(),
            &self.limits,
            self.arguments.handed_over.clone(),
        );
        blocking(move || prepare(launch, is_listing)).await
    }
}

/// This blocks.
fn prepare(mut launch: Launch, is_listing: bool) -> io::Result<Launch> {
    for mount in &launch.mounts {
        // A process may have put a link in the place of a folder above, since the grant was checked.
        if let Mount::Bind { host, guest, .. } = mount
            && guest != Path::new(PACKAGE)
            && host.canonicalize().ok().as_ref() != Some(host)
        {
            return Err(io::Error::other(format!(
                "{} has been moved or removed; restart the plugin",
                host.display()
            )));
        }
    }
    if let Some(home) = &launch.home {
        disk::create_folder(home)?;
    }
    let mut empty = vec![launch.folder.clone()];
    // A server may refuse to start without the folders that its arguments name, and they may not be granted yet.
    if is_listing {
        empty.extend(
            launch.command[1..]
                .iter()
                .map(PathBuf::from)
                .filter(|path| path.is_absolute() && path.is_dir()),
        );
    }
    launch.mounts.extend(
        empty
            .into_iter()
            .filter(|path| !is_always_visible(path))
            .map(Mount::Empty),
    );
    Ok(launch)
}
