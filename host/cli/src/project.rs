//! A plugin's project: its template, its copy of the SDK, and its language's build.

mod c;
mod c_tools;
mod rust;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use toolyard::PluginName;

/// The SDKs travel in the binary, so a project needs no checkout and no published package.
#[derive(rust_embed::Embed)]
#[folder = "../../sdk"]
#[exclude = "*/__pycache__/*"]
#[exclude = "*/.*_cache/*"]
#[exclude = "*/node_modules/*"]
struct Sdks;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
    C,
}

impl Language {
    const MARKERS: [(&str, Self); 4] = [
        ("Cargo.toml", Self::Rust),
        ("pyproject.toml", Self::Python),
        ("package.json", Self::Js),
        ("src/plugin.c", Self::C),
    ];

    /// The files under a folder of this language's SDK, by their paths inside it.
    fn files(self, folder: &str) -> impl Iterator<Item = (String, Vec<u8>)> {
        let prefix = format!("{}/{folder}", ["rust", "python", "js", "js", "c"][self as usize]);
        Sdks::iter().filter_map(move |path| {
            Some((
                path.strip_prefix(&prefix)?.to_owned(),
                Sdks::get(&path)?.data.into_owned(),
            ))
        })
    }

    fn template(self) -> impl Iterator<Item = (String, Vec<u8>)> {
        self.files(if matches!(self, Self::Ts) {
            "template-ts/"
        } else {
            "template/"
        })
    }

    /// The files that a build needs.
    fn sdk(self) -> Vec<(String, Vec<u8>)> {
        let is_needed = |path: &str| !path.starts_with("template") && !path.starts_with("tests/");
        let mut files: Vec<_> = self.files("").filter(|(path, _)| is_needed(path)).collect();
        // Only Rust's SDK has its own copy of the WIT, since it is also packaged as a crate.
        if !matches!(self, Self::Rust) {
            let wit = Self::Rust.files("wit/");
            files.extend(wit.map(|(name, contents)| (format!("wit/{name}"), contents)));
        }
        files
    }
}

pub fn javascript_sdk() -> Vec<(String, Vec<u8>)> {
    Language::Js.sdk()
}

pub struct Project {
    pub folder: PathBuf,
    pub name: PluginName,
    language: Language,
}

fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, contents))
        .with_context(|| path.display().to_string())
}

fn name_of(folder: &Path) -> Result<PluginName> {
    let name: PluginName = folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .parse()
        .context("a plugin is named after its folder")?;
    let is_taken = toolyard_bundled::ALL
        .iter()
        .any(|bundled| bundled.name.eq_ignore_ascii_case(&name));
    ensure!(
        !is_taken,
        "`{name}` is a bundled plugin's name; give the folder another"
    );
    Ok(name)
}

/// Runs a build tool, whose output is progress. `install` says how to get it.
fn run(command: &mut Command, install: &str) -> Result<Vec<u8>> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => anyhow!("`{program}` is not installed, or not on PATH; install {install}"),
            _ => anyhow!("`{program}` could not be run: {error}"),
        })?;
    ensure!(output.status.success(), BUILD_FAILED);
    Ok(output.stdout)
}

/// A driver that waits for a line on its input before it reads the sources. It ends by itself if that input closes.
pub struct WarmBuild(Child);

impl WarmBuild {
    /// Gives `None` if the driver is no longer waiting.
    fn finish(mut self) -> Option<ExitStatus> {
        let was_told = self.0.stdin.as_mut()?.write_all(b"\n").is_ok();
        self.0.wait().ok().filter(|_| was_told)
    }
}

const BUILD_FAILED: &str = "the build failed; the messages above say why";
const OUTPUT: &str = "plugin.wasm";
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const INSTALL_PYTHON: &str = "Python 3.10 or later, with venv, from https://www.python.org";

impl Project {
    pub fn create(folder: &Path, language: Language) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let project = Self {
            name: name_of(&folder)?,
            folder,
            language,
        };
        if fs::read_dir(&project.folder)
            .is_ok_and(|mut entries| entries.any(|entry| entry.is_ok_and(|entry| entry.file_name() != ".git")))
        {
            bail!(
                "{} is not empty, and nothing in it will be overwritten; name a new folder",
                project.folder.display()
            );
        }
        for (path, contents) in language.template() {
            // Under their real names, git and cargo would act on these two inside the SDK.
            let path = if path == "gitignore" {
                ".gitignore"
            } else {
                path.trim_end_matches(".template")
            };
            write(
                &project.folder.join(path),
                String::from_utf8(contents)?.replace("{{name}}", &project.name),
            )?;
        }
        project.write_sdk()?;
        Ok(project)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().with_context(|| folder.display().to_string())?;
        let marker = Language::MARKERS
            .into_iter()
            .find(|(file, _)| folder.join(file).is_file());
        let (_, language) = marker.with_context(|| {
            format!(
                "{} is no plugin's project; start one with `toolyard new`",
                folder.display()
            )
        })?;
        Ok(Self {
            name: name_of(&folder)?,
            folder,
            language,
        })
    }

    /// Where the SDK, the build tools and what they make are kept.
    fn work(&self, path: &str) -> PathBuf {
        self.folder.join(".toolyard").join(path)
    }

    /// Writes the SDK into the project. A current copy is left alone, since build tools go by the times of files.
    fn write_sdk(&self) -> Result<()> {
        let files = self.language.sdk();
        let mut hasher = DefaultHasher::new();
        files.hash(&mut hasher);
        let stamp = self.work("sdk/.version");
        let version = hasher.finish().to_string();
        if fs::read_to_string(&stamp).is_ok_and(|written| written == version) {
            return Ok(());
        }
        _ = fs::remove_dir_all(self.work("sdk"));
        for (path, contents) in &files {
            write(&self.work("sdk").join(path), contents)?;
        }
        write(&self.work(".gitignore"), "*\n")?;
        write(&stamp, version)
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        command
    }

    fn driver(&self, program: &str, script: &str) -> Command {
        let mut command = self.command(program);
        command
            .arg(self.work(script))
            .arg(self.work(OUTPUT))
            .stdout(std::io::stderr());
        command
    }

    /// Starts the part of the next build that does not depend on the sources, if the language has such a part.
    pub fn warm_up(&self) -> Option<WarmBuild> {
        if !matches!(self.language, Language::Python) {
            return None;
        }
        let mut driver = self.driver(PYTHON, "sdk/build.py");
        driver.arg("--wait").stdin(Stdio::piped()).spawn().ok().map(WarmBuild)
    }

    /// Builds the component.
    pub fn build(&self, warm: Option<WarmBuild>) -> Result<Vec<u8>> {
        self.write_sdk()?;
        let (program, script, install) = match self.language {
            Language::Rust => return rust::build(self),
            Language::C => return c::build(self),
            Language::Python => (PYTHON, "sdk/build.py", INSTALL_PYTHON),
            Language::Js | Language::Ts => (
                "node",
                "sdk/build.js",
                "Node.js 20 or later, with npm, from https://nodejs.org",
            ),
        };
        let output = self.work(OUTPUT);
        _ = fs::remove_file(&output);
        match warm.and_then(WarmBuild::finish) {
            Some(status) => ensure!(status.success(), BUILD_FAILED),
            None => _ = run(&mut self.driver(program, script), install)?,
        }
        fs::read(&output).with_context(|| output.display().to_string())
    }

    /// Changes whenever a source file is saved, added or removed.
    pub fn fingerprint(&self) -> u64 {
        let is_source = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_made = [
                "target",
                "node_modules",
                "__pycache__",
                "package-lock.json",
                "Cargo.lock",
            ]
            .contains(&&*name);
            entry.depth() == 0
                || !(is_made
                    || name.starts_with('.')
                    || name.ends_with('~')
                    || entry.path().join("toolyard.toml").exists()
                    || entry.path().join("data/journal").exists())
        };
        let mut hasher = DefaultHasher::new();
        let sources = walkdir::WalkDir::new(&self.folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_source);
        for entry in sources.flatten().filter(|entry| entry.file_type().is_file()) {
            let size_and_time = entry
                .metadata()
                .ok()
                .map(|metadata| (metadata.len(), metadata.modified().ok()));
            entry.path().hash(&mut hasher);
            size_and_time.hash(&mut hasher);
        }
        hasher.finish()
    }
}
