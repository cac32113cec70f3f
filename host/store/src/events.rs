//! What the hosts of a cluster hear from each other.

use std::time::Instant;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Document, Error};

/// What one host tells the others at once. All but the last name a plugin first.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Notice {
    /// The plugin's `tools`, `resources` or `prompts` have changed.
    List(String, String),
    /// The plugin's resource at this URI has changed.
    Resource(String, String),
    /// The plugin is to be loaded afresh.
    Restart(String),
    /// The client of this session has sent something that another host may be waiting for.
    Session(String, serde_json::Value),
}

/// What has happened since the last update.
#[derive(Debug)]
pub struct Update {
    /// Every change before this moment has now been reported.
    pub as_of: Instant,
    /// The documents that a running host follows, and that have changed. At first that is all of them.
    pub changed: Vec<Document>,
    /// What other hosts have published.
    pub notices: Vec<Notice>,
}

/// Follows a shared store.
#[async_trait]
pub trait Subscription: Send {
    /// Waits for a change, or for a short while if there is none. After an error, subscribe again.
    async fn next(&mut self) -> Result<Update, Error>;
}
