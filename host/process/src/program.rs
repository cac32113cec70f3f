//! Finding a program, and the least that a process must see to run it. All of this blocks.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Mount, is_always_visible};

pub(crate) const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const MAX_LINKS: usize = 40;
const MAX_INTERPRETERS: usize = 4;
/// These put stand-ins on the `PATH`, and each answers `which NAME` with the real program.
const VERSION_MANAGERS: [&str; 6] = ["pyenv", "nodenv", "rbenv", "asdf", "mise", "volta"];
/// What an interpreter needs of the folder that it is installed in. The rest may be the user's own files.
const INSTALLATION_PARTS: [&str; 5] = ["bin", "lib", "lib64", "include", "pyvenv.cfg"];

/// A program on the host, with what it needs to run.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Where it is, both on the host and for the process.
    pub path: PathBuf,
    /// The program, its interpreter and their libraries, all read-only.
    pub mounts: Vec<Mount>,
    /// The folders that hold it and its interpreter.
    pub search_path: Vec<PathBuf>,
}

fn is_executable(path: &Path) -> bool {
    let Ok(metadata) = path.metadata() else { return false };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o111 == 0 {
        return false;
    }
    metadata.is_file()
}

/// The program with this name on the `PATH`. A relative entry is passed over, since clients start us in any folder.
pub fn find_on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| USUAL_PATH.into());
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|file| is_executable(file))
}

impl Program {
    /// Finds a program by its absolute path, or by its name on the `PATH`. `visible` is what the process sees anyway.
    pub fn find(command: &Path, visible: &[PathBuf]) -> io::Result<Self> {
        let path = locate(command)?;
        let mut program = Self {
            path: path.clone(),
            ..Self::default()
        };
        let mut next = Some(path);
        for _ in 0..MAX_INTERPRETERS {
            let Some(file) = next else { break };
            program.expose(&file, visible)?;
            next = interpreter_of(&file)?
                .map(|interpreter| locate(&interpreter))
                .transpose()?;
        }
        Ok(program)
    }

    /// Exposes a file, and each link on the way to it.
    fn expose(&mut self, file: &Path, visible: &[PathBuf]) -> io::Result<()> {
        self.search_path.extend(file.parent().map(Path::to_owned));
        let follow = |link: &PathBuf| Some(without_dots(&link.parent()?.join(link.read_link().ok()?)));
        let hops = std::iter::successors(Some(file.to_owned()), follow).take(MAX_LINKS);
        for hop in hops.chain([file.canonicalize()?]) {
            for path in needed_for(&hop) {
                let mounted = self.mounts.iter().map(Mount::guest);
                let is_visible = mounted
                    .chain(visible.iter().map(|folder| &**folder))
                    .any(|seen| path.starts_with(seen));
                if !is_visible && !is_always_visible(&path) {
                    self.mounts.push(mount_for(path)?);
                }
            }
        }
        Ok(())
    }
}

fn locate(command: &Path) -> io::Result<PathBuf> {
    let (found, problem) = if command.is_absolute() {
        (
            Some(without_dots(command)).filter(|file| is_executable(file)),
            "is not a program that can be run",
        )
    } else {
        (
            find_on_path(&command.to_string_lossy()),
            "is not on the host's PATH; give its full path",
        )
    };
    let found =
        found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("`{}` {problem}", command.display())))?;
    Ok(behind_shim(&found).unwrap_or(found))
}

/// The program that a version manager's stand-in would run.
fn behind_shim(file: &Path) -> Option<PathBuf> {
    let folder = file.parent()?;
    let root = folder.parent()?;
    let manager = root.file_name()?.to_str()?.trim_start_matches('.');
    if !VERSION_MANAGERS.contains(&manager) || !(folder.ends_with("shims") || manager == "volta") {
        return None;
    }
    let own = Some(root.join("bin").join(manager)).filter(|program| is_executable(program));
    let mut which = Command::new(own.or_else(|| find_on_path(manager))?);
    // A project's own files must not choose the version.
    which
        .arg("which")
        .arg(file.file_name()?)
        .current_dir(root)
        .stdin(Stdio::null());
    let answer = String::from_utf8(which.output().ok()?.stdout).ok()?;
    Some(PathBuf::from(answer.trim())).filter(|real| real.is_absolute() && is_executable(real))
}

/// What a script's first line names.
fn interpreter_of(file: &Path) -> io::Result<Option<PathBuf>> {
    let mut start = Vec::new();
    File::open(file)?.take(256).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let Some(line) = start.strip_prefix("#!").and_then(|rest| rest.lines().next()) else {
        return Ok(None);
    };
    // pip and uv start a script with the shell where the path of its Python would not fit on that line.
    let beside = file.canonicalize()?.with_file_name("python");
    if start.contains("'''exec'") && is_executable(&beside) {
        return Ok(Some(beside));
    }
    let is_the_interpreter = |word: &&str| !word.ends_with("/env") && !word.starts_with('-') && !word.contains('=');
    Ok(line.split_whitespace().find(is_the_interpreter).map(PathBuf::from))
}

/// What must be visible for this file to run: its installation, its npm package, or only itself.
fn needed_for(file: &Path) -> Vec<PathBuf> {
    if let Some(prefix) = file
        .parent()
        .filter(|folder| folder.ends_with("bin"))
        .and_then(Path::parent)
        && is_installation(prefix, file)
    {
        let parts = INSTALLATION_PARTS.iter().map(|part| prefix.join(part));
        return parts.filter(|part| part.symlink_metadata().is_ok()).collect();
    }
    let modules = file
        .ancestors()
        .filter(|folder| folder.ends_with("node_modules"))
        .last();
    vec![modules.unwrap_or(file).to_owned()]
}

/// Whether `prefix` is a virtual environment, or where the interpreter `file` is installed.
fn is_installation(prefix: &Path, file: &Path) -> bool {
    if std::env::home_dir().is_some_and(|home| home.starts_with(prefix)) {
        return false;
    }
    if prefix.join("pyvenv.cfg").is_file() {
        return true;
    }
    // Tools put links to interpreters into `~/.local/bin`, and the rest of `~/.local` is not theirs.
    let is_link_to_elsewhere = file.read_link().is_ok_and(|target| target.components().count() > 1);
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_an_interpreter = ["python", "pypy", "node", "ruby", "java"]
        .contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    is_an_interpreter && !is_link_to_elsewhere && prefix.join("lib").is_dir()
}

/// A link is copied and not followed, so that it cannot bring in what it points at.
fn mount_for(path: PathBuf) -> io::Result<Mount> {
    Ok(match fs::read_link(&path) {
        Ok(target) => Mount::Link { target, guest: path },
        Err(_) => Mount::Bind {
            host: path.canonicalize()?,
            guest: path,
            write: false,
        },
    })
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    /// Makes files, where `a -> b` is a link and `a = text` has that text. Returns what running the last one exposes.
    fn exposed(files: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let mut last = PathBuf::new();
        for file in files {
            let file = file.replace("ROOT", root.to_str().unwrap());
            let words: Vec<&str> = file.splitn(3, ' ').collect();
            last = root.join(words[0]);
            fs::create_dir_all(last.parent().unwrap()).unwrap();
            if let [_, "->", target] = words[..] {
                symlink(target, &last).unwrap();
            } else {
                fs::write(&last, words.get(2).unwrap_or(&"")).unwrap();
                fs::set_permissions(&last, fs::Permissions::from_mode(0o755)).unwrap();
            }
        }
        let describe = |mount: &Mount| {
            let path = mount.guest().strip_prefix(&root).unwrap().display();
            if matches!(mount, Mount::Link { .. }) {
                format!("{path}@")
            } else {
                path.to_string()
            }
        };
        Program::find(&last, &[]).unwrap().mounts.iter().map(describe).collect()
    }

    #[test]
    fn a_program_among_the_users_own_brings_nothing_else() {
        assert_eq!(
            exposed(&["local/lib/other", "local/bin/other", "local/bin/tool"]),
            ["local/bin/tool"]
        );
    }

    #[test]
    fn a_script_in_a_virtual_environment_brings_it_and_its_python() {
        let files = [
            "python/bin/python3.12",
            "python/lib/os.py",
            "python/share/notes",
            "project/.env",
            "project/venv/pyvenv.cfg",
            "project/venv/bin/python -> ROOT/python/bin/python3.12",
            "project/venv/bin/tool = #!ROOT/project/venv/bin/python",
            "local/bin/tool -> ../../project/venv/bin/tool",
        ];
        let expected = [
            "local/bin/tool@",
            "project/venv/bin",
            "project/venv/pyvenv.cfg",
            "python/bin",
            "python/lib",
        ];
        assert_eq!(exposed(&files), expected);
    }

    #[test]
    fn a_link_to_an_interpreter_does_not_bring_its_neighbours() {
        let files = [
            "uv/bin/python3",
            "uv/lib/os.py",
            "local/lib/other",
            "local/bin/python3 -> ROOT/uv/bin/python3",
        ];
        assert_eq!(exposed(&files), ["local/bin/python3@", "uv/bin", "uv/lib"]);
    }

    #[test]
    fn a_part_of_an_installation_that_is_a_link_is_not_followed() {
        let files = ["ssh/id", "venv/pyvenv.cfg", "venv/lib -> ROOT/ssh", "venv/bin/python"];
        assert_eq!(exposed(&files), ["venv/bin", "venv/lib@", "venv/pyvenv.cfg"]);
    }
}
