//! What a process has listed, and which of its tools the operator has accepted.
//!
//! Clients get their lists from here, so that no process starts before it is called.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;
use toolyard_disk as disk;
use toolyard_disk::{AtPath, Stamp};
use toolyard_store::blocking;

use crate::error::Error;
use crate::storage::parse_versioned;
use crate::token::short_digest;

const VERSION: u32 = 1;
/// A process that keeps making up tools must not fill the disk.
const MAX_TOOLS: usize = 5000;
const FILE: &str = "definitions.json";
/// How often the file is looked at, for what another host or `toolyard update` has written.
const POLL_PERIOD: Duration = Duration::from_millis(500);

/// A server's lists, as it gave them.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Lists {
    pub tools: Vec<Value>,
    pub resources: Vec<Value>,
    pub resource_templates: Vec<Value>,
    pub prompts: Vec<Value>,
    pub skills: Vec<Value>,
    pub instructions: Option<String>,
    /// Whether it has resources at all, listed or not.
    pub has_resources: bool,
    /// What could not be listed, and why.
    pub gaps: Vec<String>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Stored {
    version: u32,
    /// Names the program and the settings that gave `listed`.
    launch: String,
    pub accepted: Vec<Value>,
    pub listed: Lists,
}

impl Stored {
    /// The names of those of `tools` that are new, or differ from what was accepted.
    pub fn held_among(&self, tools: &[Value]) -> Vec<String> {
        let changed = tools.iter().filter(|tool| !self.accepted.contains(tool));
        changed
            .filter_map(|tool| tool["name"].as_str())
            .map(Into::into)
            .collect()
    }

    /// Names the tools that are listed now.
    pub fn revision(&self) -> String {
        short_digest(serde_json::json!(self.listed.tools).to_string(), 32)
    }
}

enum Place {
    File(PathBuf),
    /// A component's file is the operator's own choice, so whatever it lists is accepted, as any plugin's lists are.
    Memory(Box<Mutex<Option<Stored>>>),
}

pub(crate) struct Definitions {
    place: Place,
    launch: String,
    /// The stamp of the file when it was last read for a list.
    stamp: Mutex<Option<Stamp>>,
    written: Notify,
    has_been_current: AtomicBool,
}

fn read(file: &Path) -> Result<Option<Stored>, Error> {
    let Some(text) = disk::read_text(file).at(file)? else {
        return Ok(None);
    };
    parse_versioned(&text, VERSION)
        .map(Some)
        .map_err(|error| Error::Damaged {
            path: file.into(),
            problem: "is damaged or from a newer release; deleting it accepts the tools that the server has now",
            source: Some(error),
        })
}

impl Definitions {
    pub fn new(server_folder: &Path, launch: String) -> Arc<Self> {
        Self::at(Place::File(server_folder.join(FILE)), launch)
    }

    pub fn in_memory() -> Arc<Self> {
        Self::at(Place::Memory(Box::default()), String::new())
    }

    fn at(place: Place, launch: String) -> Arc<Self> {
        Arc::new(Self {
            place,
            launch,
            stamp: Mutex::default(),
            written: Notify::new(),
            has_been_current: false.into(),
        })
    }

    /// Forgets what was accepted, since another server takes this one's place. This blocks.
    pub fn forget(server_folder: &Path) -> Result<(), Error> {
        let file = server_folder.join(FILE);
        disk::unless_missing(std::fs::remove_file(&file)).at(&file)?;
        Ok(())
    }

    /// What is stored, whichever launch it is for.
    pub async fn read(self: &Arc<Self>) -> Result<Option<Stored>, Error> {
        let this = self.clone();
        blocking(move || match &this.place {
            Place::Memory(stored) => Ok(stored.lock().clone()),
            Place::File(file) => {
                *this.stamp.lock() = Stamp::of(file);
                read(file)
            }
        })
        .await
    }

    /// Like [`Self::read`], for someone who only looks, so that [`Self::changed`] still reports the change.
    pub async fn peek(self: &Arc<Self>) -> Result<Option<Stored>, Error> {
        let this = self.clone();
        blocking(move || match &this.place {
            Place::Memory(stored) => Ok(stored.lock().clone()),
            Place::File(file) => read(file),
        })
        .await
    }

    pub fn is_current(&self, stored: &Stored) -> bool {
        stored.launch == self.launch
    }

    pub fn note_current(&self) {
        self.has_been_current.store(true, Relaxed);
    }

    /// Whether this launch's lists have been served.
    pub fn has_been_current(&self) -> bool {
        self.has_been_current.load(Relaxed)
    }

    /// Waits until the file differs from what was last read.
    pub async fn changed(&self) {
        let Place::File(file) = &self.place else {
            return self.written.notified().await;
        };
        while Stamp::of(file) == *self.stamp.lock() {
            _ = tokio::time::timeout(POLL_PERIOD, self.written.notified()).await;
        }
    }

    /// Stores all that the server has listed. Its tools are accepted if it has never listed any before, or with `accept`.
    pub async fn store(self: &Arc<Self>, listed: Lists, accept: bool) -> Result<Stored, Error> {
        let launch = self.launch.clone();
        self.edit(move |before| {
            let accepted = before
                .filter(|_| !accept)
                .map_or_else(|| listed.tools.clone(), |before| before.accepted);
            Ok(Stored {
                version: VERSION,
                launch,
                accepted,
                listed,
            })
        })
        .await
    }

    /// Accepts the tools that are listed, if they are still those of this revision.
    pub async fn accept(self: &Arc<Self>, revision: String) -> Result<Stored, Error> {
        self.edit(move |before| {
            let changed = || Error::Unconfirmed("its tools have changed again, so nothing was accepted".into());
            let mut stored = before
                .filter(|stored| stored.revision() == revision)
                .ok_or_else(changed)?;
            stored.accepted.clone_from(&stored.listed.tools);
            Ok(stored)
        })
        .await
    }

    /// Stores the tools that a running process has. Its other lists may be its caller's own, so they are not kept.
    pub async fn note_tools(self: &Arc<Self>, tools: Vec<Value>) -> Result<Stored, Error> {
        let launch = self.launch.clone();
        self.edit(move |before| {
            let mut stored =
                before.ok_or_else(|| Error::NotFound("its stored tools are gone; restart the plugin".into()))?;
            // An update may have stored the next version's lists already.
            if stored.launch == launch {
                // A server may offer one client fewer tools than another, so none is taken off the list.
                let listed = &mut stored.listed.tools;
                let names = listed.iter().map(|tool| tool["name"].to_string());
                let places: HashMap<String, usize> = names.zip(0..).collect();
                for tool in tools {
                    match places.get(&tool["name"].to_string()) {
                        Some(&place) => listed[place] = tool,
                        None if listed.len() < MAX_TOOLS => listed.push(tool),
                        None => {}
                    }
                }
            }
            Ok(stored)
        })
        .await
    }

    async fn edit(
        self: &Arc<Self>,
        change: impl FnOnce(Option<Stored>) -> Result<Stored, Error> + Send + 'static,
    ) -> Result<Stored, Error> {
        let this = self.clone();
        blocking(move || match &this.place {
            Place::Memory(stored) => {
                let mut stored = stored.lock();
                let mut after = change(stored.clone())?;
                after.accepted.clone_from(&after.listed.tools);
                if stored.replace(after.clone()).is_some_and(|before| before != after) {
                    this.written.notify_one();
                }
                Ok(after)
            }
            Place::File(file) => {
                let lock = file.with_extension("lock");
                let _lock = disk::lock(&lock).at(&lock)?;
                let before = read(file)?;
                let after = change(before.clone())?;
                if before.as_ref() != Some(&after) {
                    let text = serde_json::to_vec_pretty(&after).map_err(Error::invalid_value)?;
                    disk::replace(file, &*text).at(file)?;
                    this.written.notify_one();
                }
                Ok(after)
            }
        })
        .await
    }
}
