//! What widely used servers need, which their packages do not say.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use toolyard_disk as disk;
use toolyard_process::{HOME, Mount, find_on_path};

use super::PackageSpec;

/// The memory server keeps its file inside its own package unless this variable names another.
const MEMORY_FILE: (&str, &str) = ("MEMORY_FILE_PATH", "memory.jsonl");

#[derive(Clone, Copy)]
pub(crate) struct KnownServer {
    /// The hosts that it reaches.
    pub hosts: &'static [&'static str],
    /// The header that it sends its token in, if not `Authorization`.
    pub header: Option<&'static str>,
    /// It is of no use without a folder, which its arguments need not name.
    pub needs_a_folder: bool,
    /// A variable, and the file in its private home that this names unless the operator has set it.
    pub data_file: Option<(&'static str, &'static str)>,
    /// Variables that it gets unless the operator has set them.
    env: &'static [(&'static str, &'static str)],
    /// It makes commits, so it is told the user's name and address in git.
    pub commits: bool,
}

impl KnownServer {
    /// The variables that it gets unless the operator has set them.
    pub(super) fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let data_file = self
            .data_file
            .map(|(variable, file)| (variable.to_owned(), format!("{HOME}/{file}")));
        let fixed = self
            .env
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()));
        fixed.chain(data_file)
    }

    pub fn of(spec: &PackageSpec) -> Option<Self> {
        let offline = Self {
            hosts: &[],
            header: None,
            needs_a_folder: false,
            data_file: None,
            env: &[],
            commits: false,
        };
        let reaching = |hosts| Self { hosts, ..offline };
        let package = PackageSpec {
            version: None,
            extras: String::new(),
            ..spec.clone()
        };
        Some(match &*package.to_string() {
            "pypi:mcp-server-git" => Self {
                needs_a_folder: true,
                commits: true,
                ..offline
            },
            "npm:@modelcontextprotocol/server-filesystem" => Self {
                needs_a_folder: true,
                ..offline
            },
            "npm:@modelcontextprotocol/server-memory" => Self {
                data_file: Some(MEMORY_FILE),
                ..offline
            },
            "npm:@modelcontextprotocol/server-everything"
            | "npm:@modelcontextprotocol/server-sequential-thinking"
            | "pypi:mcp-server-time" => offline,
            // Where `node -v` works, it runs `npm install` in its read-only package, and the call fails.
            // An option that Node refuses has it make its Markdown in Python.
            "pypi:mcp-server-fetch" => Self {
                env: &[("NODE_OPTIONS", "--not-for-this-server")],
                ..reaching(&["*"])
            },
            "npm:@modelcontextprotocol/server-github" => reaching(&["api.github.com"]),
            "npm:@modelcontextprotocol/server-slack" => reaching(&["slack.com"]),
            "npm:@modelcontextprotocol/server-brave-search" => Self {
                header: Some("X-Subscription-Token"),
                ..reaching(&["api.search.brave.com"])
            },
            _ => return None,
        })
    }
}

/// Writes the user's name and address to `file`, as git's config for the system, which a repository's own overrides.
/// The rest of the user's config may hold credentials. This blocks.
pub(super) fn git_identity(file: &Path) -> io::Result<Mount> {
    let mut config = String::from("[user]\n");
    for key in ["name", "email"] {
        let Some(git) = find_on_path("git") else { break };
        let mut asking = Command::new(git);
        asking
            .args(["config", "--get", &format!("user.{key}")])
            .current_dir("/")
            .stdin(Stdio::null());
        let value = String::from_utf8_lossy(&asking.output()?.stdout)
            .trim()
            .replace(['"', '\\', '#', ';', '\n'], "");
        if !value.is_empty() {
            config += &format!("{key} = {value}\n");
        }
    }
    if disk::read_text(file)?.as_ref() != Some(&config) {
        disk::replace(file, config.as_bytes())?;
    }
    Ok(Mount::Bind {
        host: file.canonicalize()?,
        guest: "/etc/gitconfig".into(),
        write: false,
    })
}
