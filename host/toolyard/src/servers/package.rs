//! A plugin's installed packages. Each has a folder that is named for the digest of its lock file.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_process::{Launch, Mount, Program, find_on_path};
use toolyard_protocol::json::excerpt;
use toolyard_store::blocking;

use super::confinement::{self, Confinement};
use super::spec::{PackageSpec, Registry};
use super::{npm, pypi};
use crate::error::Error;
use crate::storage::parse_versioned;

/// Where a process finds its package.
pub(super) const PACKAGE: &str = "/run/toolyard/package";
const MANIFEST: &str = "manifest.json";
const MANIFEST_VERSION: u32 = 1;
const MAX_METADATA_BYTES: u64 = 64 << 20;

/// What the host knows of an installed package. It is kept beside the package's files, where no script can write.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Manifest {
    version: u32,
    source: String,
    pub digest: String,
    pub contents: Contents,
}

/// What installing has found out.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Contents {
    pub version: String,
    /// The Node or Python that it was installed for.
    pub interpreter: PathBuf,
    /// The folder of its programs, inside its files.
    pub bin: PathBuf,
    pub programs: Vec<String>,
    /// The folder of its own code, without its dependencies.
    pub code: PathBuf,
    /// Its install scripts were left out, since nothing could confine them. It then serves only as a component.
    #[serde(default)]
    pub lacks_scripts: bool,
}

#[derive(Clone)]
pub(crate) struct Package {
    pub spec: PackageSpec,
    pub files: PathBuf,
    pub manifest: Manifest,
}

impl Package {
    pub(super) fn read(&self, path: &str) -> Result<String, Error> {
        read_inside(&self.files, path.as_ref())
    }

    /// Which of its programs is the server.
    pub fn program(&self, spec: &PackageSpec, chosen: Option<&str>) -> Result<String, Error> {
        let programs = &self.manifest.contents.programs;
        let named = programs
            .iter()
            .find(|program| *program == chosen.unwrap_or(spec.short_name()));
        match (named, &programs[..], chosen) {
            (Some(program), ..) | (None, [program], None) => Ok(program.clone()),
            (None, [], _) => Err(Error::Package(format!(
                "{spec} has no program to run, so it is no server"
            ))),
            _ => Err(Error::ProgramUnknown(format!(
                "{spec} has the programs {}; say which is the server",
                excerpt(&programs.join(", "), 500)
            ))),
        }
    }
}

/// A package that is being installed.
pub(super) struct Staging<'a> {
    pub spec: &'a PackageSpec,
    pub files: PathBuf,
    pub confinement: &'a Confinement,
    pub can_confine: bool,
}

impl Staging<'_> {
    /// Runs the user's own npm or uv, with their settings. The caller sees to it that no package's code runs.
    pub async fn run_tool(&self, tool: &'static str, arguments: &[&str]) -> Result<Result<String, String>, Error> {
        let mut command = Command::new(find_tool(tool)?);
        command.args(arguments).current_dir(&self.files).stdin(Stdio::null());
        let output = blocking(move || command.output()).await.at(Path::new(tool))?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() {
            return Ok(Ok(text(&output.stdout)));
        }
        let complaint = text(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Err(format!("{tool} said: {}", excerpt(&complaint, 1500))))
    }

    /// A confined run that may change the package's files. It sees no settings of the user's.
    pub fn launch(&self, command: Vec<String>, programs: &[&Program]) -> Result<Launch, Error> {
        let mut launch = self.confinement.launch(command, programs);
        launch.mounts.push(Mount::Bind {
            host: self.files.clone(),
            guest: PACKAGE.into(),
            write: true,
        });
        launch.folder = PACKAGE.into();
        // Caches and build trees are too large to keep in memory.
        let home = self.files.with_file_name(BUILD_HOME);
        disk::create_folder(&home).at(&home)?;
        launch.home = Some(home);
        Ok(launch)
    }

    pub async fn run_confined(&self, what: &str, launch: Launch) -> Result<(), Error> {
        confinement::run(launch)
            .await?
            .map_err(|problem| self.failed(format!("{what} failed: {problem}")))
    }

    pub fn failed(&self, why: impl std::fmt::Display) -> Error {
        Error::Package(format!("{} could not be installed: {why}", self.spec))
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Result<String, Error> {
        read_inside(&self.files, path.as_ref())
    }

    pub fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let file = self.files.join(name);
        Ok(fs::write(&file, text).at(&file)?)
    }
}

/// Reads one of a package's files. A script may have left a link or a pipe in its place.
fn read_inside(files: &Path, path: &Path) -> Result<String, Error> {
    let file = files.join(path);
    let read = || {
        let folder = cap_std::fs::Dir::open_ambient_dir(files, cap_std::ambient_authority())?;
        let metadata = folder.metadata(path)?;
        if !metadata.is_file() || metadata.len() > MAX_METADATA_BYTES {
            return Err(std::io::Error::other("it is not an ordinary file of a usual size"));
        }
        folder.read_to_string(path)
    };
    Ok(read().at(&file)?)
}

const BUILD_HOME: &str = "build-home";

pub(super) fn find_tool(tool: &str) -> Result<PathBuf, Error> {
    let remedy = if tool == "uv" {
        "install it, as with `pipx install uv`"
    } else {
        "install Node.js"
    };
    find_on_path(tool).ok_or_else(|| Error::Package(format!("`{tool}` is not on the PATH; {remedy}")))
}

pub(super) async fn find_program(command: impl Into<PathBuf>) -> Result<Program, Error> {
    let command = command.into();
    blocking(move || Program::find(&command, &[]))
        .await
        .map_err(|error| Error::Package(error.to_string()))
}

pub(crate) struct Packages {
    folder: PathBuf,
    confinement: Confinement,
    /// Whether a process can be confined on this machine.
    can_confine: bool,
}

impl Packages {
    pub fn new(server_folder: &Path, confinement: Confinement, can_confine: bool) -> Self {
        Self {
            can_confine,
            folder: server_folder.join("packages"),
            confinement,
        }
    }

    /// The copy that has this digest. Without one it is the first from this very source, since a later one may be held.
    async fn find(&self, spec: &PackageSpec, digest: Option<&str>) -> Option<Package> {
        let folder = self.folder.clone();
        let mut copies = blocking(move || {
            let read = |copy: fs::DirEntry| {
                let file = copy.path().join(MANIFEST);
                let manifest: Manifest = parse_versioned(&disk::read_text(&file).ok()??, MANIFEST_VERSION).ok()?;
                let is_in_place = copy.file_name() == *folder_name(&manifest.digest);
                Some((
                    file.metadata().ok()?.modified().ok()?,
                    copy.path().join("files"),
                    manifest,
                ))
                .filter(|_| is_in_place)
            };
            disk::entries(folder).filter_map(read).collect::<Vec<_>>()
        })
        .await;
        copies.retain(|(_, _, manifest)| {
            let source = PackageSpec::parse(&manifest.source).and_then(Result::ok);
            match digest {
                Some(digest) => manifest.digest == digest && source.is_some_and(|source| source.is_same_package(spec)),
                None => source.as_ref() == Some(spec),
            }
        });
        let (_, files, manifest) = copies.into_iter().min_by_key(|(installed, ..)| *installed)?;
        Some(Package {
            spec: spec.clone(),
            files,
            manifest,
        })
    }

    pub async fn find_or_fetch(&self, spec: &PackageSpec, pin: Option<&str>) -> Result<Package, Error> {
        match self.find(spec, pin).await {
            Some(package) => Ok(package),
            None => Box::pin(self.fetch(spec, pin)).await,
        }
    }

    /// Asks the registry what `spec` means now, and installs that unless the home has it.
    pub async fn fetch(&self, spec: &PackageSpec, pin: Option<&str>) -> Result<Package, Error> {
        let staged = disk::create_folder(&self.folder)
            .and_then(|()| tempfile::Builder::new().prefix("staged-").tempdir_in(&self.folder))
            .at(&self.folder)?;
        let staging = Staging {
            spec,
            files: staged.path().join("files"),
            confinement: &self.confinement,
            can_confine: self.can_confine,
        };
        fs::create_dir(&staging.files).at(&staging.files)?;
        let (lock, python) = match spec.registry {
            Registry::Npm => (npm::lock(&staging).await?, None),
            Registry::Pypi => {
                let (lock, python) = pypi::lock(&staging).await?;
                (lock, Some(python))
            }
        };
        let digest = toolyard_sandbox::digest(format!("{spec}\n{lock}").as_bytes());
        if let Some(pin) = pin.filter(|pin| *pin != digest) {
            return Err(Error::Untrusted(format!(
                "this home has no copy of {spec} with the digest {pin}, and the registry now gives other versions; \
                 move the pin with `toolyard update {}`",
                self.confinement.plugin
            )));
        }
        if let Some(package) = self.find(spec, Some(&digest)).await
            && package.manifest.contents.interpreter.exists()
            && !(package.manifest.contents.lacks_scripts && self.can_confine)
        {
            return Ok(package);
        }
        let contents = match python {
            None => npm::install(&staging, &lock).await?,
            Some(python) => pypi::install(&staging, python).await?,
        };
        let manifest = Manifest {
            version: MANIFEST_VERSION,
            source: spec.to_string(),
            digest,
            contents,
        };
        let place = self.folder.join(folder_name(&manifest.digest));
        let package = Package {
            spec: spec.clone(),
            files: place.join("files"),
            manifest,
        };
        let text = serde_json::to_vec_pretty(&package.manifest).map_err(Error::invalid_value)?;
        blocking(move || put_in_place(staged.path(), &text, &place).at(&place)).await?;
        Ok(package)
    }

    /// Deletes every copy but those with these digests.
    pub async fn forget_all_but(&self, digests: &[&str]) {
        let kept: Vec<String> = digests.iter().map(|digest| folder_name(digest).to_owned()).collect();
        let folder = self.folder.clone();
        blocking(move || {
            for copy in disk::entries(folder) {
                let name = copy.file_name().to_string_lossy().into_owned();
                // A host may be installing into a staged folder right now.
                if !kept.contains(&name) && !name.starts_with("staged-") {
                    _ = disk::remove_tree(&copy.path());
                }
            }
        })
        .await;
    }
}

fn folder_name(digest: &str) -> &str {
    digest.trim_start_matches("sha256:")
}

/// This blocks.
fn put_in_place(staged: &Path, manifest: &[u8], place: &Path) -> std::io::Result<()> {
    disk::remove_tree(&staged.join(BUILD_HOME))?;
    disk::replace(&staged.join(MANIFEST), manifest)?;
    match disk::unless_missing(fs::read(place.join(MANIFEST)))? {
        // Another process has installed the same meanwhile, and may be running it.
        Some(other) if other == manifest => Ok(()),
        _ => {
            disk::remove_tree(place)?;
            fs::rename(staged, place)
        }
    }
}
