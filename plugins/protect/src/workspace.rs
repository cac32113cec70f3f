//! Paths inside the workspace. The host enforces the boundary; this module explains why a path is refused.

use std::fs;
use std::io::ErrorKind;

use sha2::{Digest, Sha256};
use toolyard_sdk::{Error, Result, data};

pub const OUTPUTS: &str = ".protected";
const MOUNT: &str = "/workspace";
/// The code for a file that the host keeps from plugins, as it does a database that it has open.
pub const WITHHELD: &str = "PERMISSION_DENIED";
/// WASI's `EPERM`. A file whose own permissions forbid reading it gives `EACCES` instead.
const NOT_PERMITTED: i32 = 63;

#[data]
struct Config {
    /// From the host: the workspace's path as given, and then its real path.
    workspace: Option<[String; 2]>,
}

fn host_paths() -> Result<[String; 2]> {
    let missing = || {
        Error::new(
            "NO_WORKSPACE",
            "there is no workspace; start toolyard with `--workspace DIR`, naming the project's folder",
        )
    };
    Ok(toolyard_sdk::config::<Config>()?
        .workspace
        .ok_or_else(missing)?
        .map(|path| path.replace('\\', "/")))
}

/// Tells this workspace from others that share the database.
pub fn identity() -> Result<String> {
    host_paths().map(|[_, real]| real)
}

pub fn hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Joins `path` to `base` and resolves `.` and `..`. Returns `None` if the result leaves the root.
pub fn join(base: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A folder and each one above it, ending with the empty path.
pub fn ancestors(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| (!folder.is_empty()).then(|| parent(folder)))
}

/// The text of a file, by its path from the workspace.
pub fn read_text(path: &str) -> Option<String> {
    Folder(".".into())
        .read(path)
        .ok()
        .map(|bytes| text(&bytes).into_owned())
}

/// A folder, by its path from the workspace, which is itself `.`.
#[derive(Clone)]
pub struct Folder(pub String);

impl Folder {
    pub fn resolve(typed: &str) -> Result<Self> {
        let roots = host_paths()?;
        let path = typed.replace('\\', "/");
        let outside = || {
            Error::new(
                "OUTSIDE_WORKSPACE",
                format!("`{typed}` is outside the workspace, or leads there through a symlink"),
            )
        };
        let inside = |root: &String| {
            path.strip_prefix(root.trim_end_matches('/'))
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_absolute = path.starts_with('/') || path.get(1..3) == Some(":/");
        let relative = if is_absolute {
            roots.iter().find_map(inside)
        } else {
            Some(&*path)
        };
        let relative = relative.and_then(|relative| join("", relative)).ok_or_else(outside)?;
        let relative = relative
            .strip_suffix("package.json")
            .filter(|rest| rest.is_empty() || rest.ends_with('/'))
            .map_or(&*relative, |rest| rest.trim_end_matches('/'));
        let folder = Self(if relative.is_empty() { "." } else { relative }.into());
        match fs::metadata(folder.path("")) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(outside()),
            _ => Ok(folder),
        }
    }

    pub fn is_output(&self) -> bool {
        self.0.split('/').next() == Some(OUTPUTS)
    }

    /// Where the plugin finds a file of this folder.
    pub fn path(&self, file: &str) -> String {
        format!("{MOUNT}/{}", join(&self.0, file).unwrap_or_default())
    }

    pub fn exists(&self) -> bool {
        fs::symlink_metadata(self.path("")).is_ok_and(|metadata| metadata.is_dir())
    }

    /// What is at a path, without following a symlink there.
    pub fn kind(&self, path: &str) -> Option<fs::FileType> {
        join(&self.0, path)?;
        fs::symlink_metadata(self.path(path))
            .ok()
            .map(|metadata| metadata.file_type())
    }

    pub fn read(&self, file: &str) -> Result<Vec<u8>> {
        use std::io::Read;
        const SMALL_FILE_BYTES: u64 = 1 << 20;
        // `fs::read` would ask for the size first, which is one more call to the host.
        let mut bytes = Vec::with_capacity(16 << 10);
        let failed = |error: std::io::Error| match error.raw_os_error() {
            Some(NOT_PERMITTED) => Error::new(WITHHELD, format!("{file}: the host does not let a plugin open it")),
            _ => Error::from(error).context(file),
        };
        let opened = fs::File::open(self.path(file)).map_err(failed)?;
        opened.take(SMALL_FILE_BYTES).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() as u64 == SMALL_FILE_BYTES {
            let most = crate::inventory::MAX_BYTES;
            if fs::metadata(self.path(file)).map_err(failed)?.len() > most as u64 {
                return Err(Error::new(
                    "TOO_LARGE",
                    format!(
                        "{file} is larger than the limit of {} MiB; narrow `files` in its package.json",
                        most >> 20
                    ),
                ));
            }
            return fs::read(self.path(file)).map_err(failed);
        }
        bytes.shrink_to_fit();
        Ok(bytes)
    }

    /// The entries of one of its folders, in order.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, fs::FileType)>> {
        let entries = fs::read_dir(self.path(folder)).and_then(|entries| {
            entries
                .map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))))
                .collect()
        });
        let entries: Vec<_> =
            entries.map_err(|error| Error::from(error).context(format_args!("{}/{folder}", self.0)))?;
        let path = |name: std::ffi::OsString| {
            format!(
                "{folder}{}{}",
                if folder.is_empty() { "" } else { "/" },
                name.to_string_lossy()
            )
        };
        let mut entries: Vec<_> = entries.into_iter().map(|(name, kind)| (path(name), kind)).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }
}

/// A file's text, without its byte order mark.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
}

/// The line and column, both from 1, of a byte offset.
pub fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    (
        before.matches('\n').count() + 1,
        before.rsplit('\n').next().unwrap_or_default().chars().count() + 1,
    )
}
