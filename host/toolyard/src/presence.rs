//! The hosts that are running on a home.

use std::fs::File;
use std::io::{Seek, Write};
use std::net::SocketAddr;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toolyard_disk as disk;
use toolyard_disk::locks::{try_lock, try_lock_shared};

use crate::home::Home;

#[derive(Deserialize, Serialize)]
pub(crate) struct Listener {
    pub address: SocketAddr,
    pub is_tls: bool,
    pub no_auth: bool,

    /// Where a browser finds its dashboard, if it serves one.
    pub dashboard: Option<String>,
}

/// What only a running host knows of the home.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Status {
    pub process: u32,
    /// What it cannot read or will not accept.
    pub troubles: Vec<String>,
    /// Whether the config that it runs on came from a file that was not blank.
    pub has_settings: bool,
}

/// The file with a host's status. It is opened at the start, since the problem to report may be that no more files can
/// be opened.
pub(crate) struct StatusFile {
    file: File,
    path: std::path::PathBuf,
    published: Option<Status>,
}

impl StatusFile {
    pub fn publish(&mut self, status: Status) {
        if self.published.as_ref() != Some(&status) {
            let text = serde_json::json!(status).to_string();
            self.published = self.write(&text).is_ok().then_some(status);
        }
    }

    fn write(&mut self, text: &str) -> std::io::Result<()> {
        self.file.set_len(0)?;
        self.file.rewind()?;
        self.file.write_all(text.as_bytes())
    }
}

impl Drop for StatusFile {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

/// What living processes have put in a folder. The files of those that have ended are removed.
fn read_held<T: DeserializeOwned>(folder: &Path) -> Vec<T> {
    let read = |entry: std::fs::DirEntry| {
        let file = File::open(entry.path()).ok()?;
        let contents = serde_json::from_reader(std::io::BufReader::new(&file)).ok()?;
        if try_lock_shared(&file).is_ok() {
            _ = std::fs::remove_file(entry.path());
            return None;
        }
        Some(contents)
    };
    disk::entries(folder).filter_map(read).collect()
}

/// What the hosts that run on a home tell other processes. Each holds a lock on a file, which outlives no process.
pub(crate) struct Presence<'a>(pub &'a Home);

/// All of these block.
impl Presence<'_> {
    fn in_use_file(&self) -> std::io::Result<File> {
        disk::open_private(&self.0.data().join("locks/in-use"))
    }

    /// Says that a host stores things in this home's own files, for as long as the file is held.
    pub fn mark_in_use(&self) -> Option<File> {
        self.in_use_file().ok().filter(|file| try_lock_shared(file).is_ok())
    }

    pub fn is_in_use(&self) -> bool {
        self.in_use_file().is_ok_and(|file| try_lock(&file).is_err())
    }

    /// Makes a listener known for as long as the file is held.
    pub fn announce(&self, listener: &Listener) -> std::io::Result<File> {
        // Reading the listeners removes the files of those that have ended.
        self.listeners();
        let mut file = disk::lock(&self.0.data().join(format!("listeners/{}.json", uuid::Uuid::new_v4())))?;
        file.write_all(&serde_json::to_vec(listener)?)?;
        Ok(file)
    }

    pub fn listeners(&self) -> Vec<Listener> {
        read_held(&self.0.data().join("listeners"))
    }

    pub fn open_status(&self) -> std::io::Result<StatusFile> {
        self.statuses();
        let path = self.0.data().join(format!("locks/hosts/{}.json", uuid::Uuid::new_v4()));
        Ok(StatusFile {
            file: disk::lock(&path)?,
            path,
            published: None,
        })
    }

    pub fn statuses(&self) -> Vec<Status> {
        read_held(&self.0.data().join("locks/hosts"))
    }

    /// Whether some host runs on settings from the config file, whatever that file holds now.
    pub fn has_host_with_settings(&self) -> bool {
        self.statuses().iter().any(|host| host.has_settings)
    }
}
