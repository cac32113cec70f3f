//! The hosts that are running on a home.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{Home, disk};

#[derive(Deserialize, Serialize)]
pub(crate) struct Listener {
    pub address: SocketAddr,
    pub is_tls: bool,
    pub no_auth: bool,

    /// Where a browser finds its dashboard, if it serves one.
    pub dashboard: Option<String>,
}

impl Home {
    fn in_use_file(&self) -> std::io::Result<File> {
        disk::open_append(&self.data().join("locks/in-use"))
    }

    /// Says that a host stores things in this home's own files, for as long as the file is held.
    pub(crate) fn mark_in_use(&self) -> Option<File> {
        self.in_use_file().ok().filter(|file| file.try_lock_shared().is_ok())
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.in_use_file().is_ok_and(|file| file.try_lock().is_err())
    }

    /// Makes a listener known for as long as the file is held. The lock outlives no process.
    pub(crate) fn announce(&self, listener: &Listener) -> std::io::Result<File> {
        self.listeners();
        let mut file = disk::lock(&self.data().join(format!("listeners/{}.json", uuid::Uuid::new_v4())))?;
        file.write_all(&serde_json::to_vec(listener)?).map(|()| file)
    }

    pub(crate) fn listeners(&self) -> Vec<Listener> {
        let read = |entry: std::fs::DirEntry| {
            let file = File::open(entry.path()).ok()?;
            let listener = serde_json::from_reader(&file).ok()?;
            file.try_lock_shared().map(|()| _ = std::fs::remove_file(entry.path())).err().map(|_| listener)
        };
        disk::entries(self.data().join("listeners")).filter_map(read).collect()
    }
}
