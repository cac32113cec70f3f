//! `switches.json`: what the admin tools may change, kept apart from the operator's own file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolyard_store::{Document, LastKnown, Store};

use crate::error::Error;
use crate::storage::parse_versioned;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Switches {
    version: u32,
    pub servers: BTreeMap<String, Switch>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Switch {
    pub disabled: bool,
    pub title: Option<String>,
}

impl Switches {
    pub async fn read(store: &dyn Store) -> Result<Self, Error> {
        Self::parse(store, store.read(Document::Switches).await?.as_deref())
    }

    /// The switches, without waiting for any server. In a cluster, this is `None` until they have been read once.
    pub fn last_known(store: &dyn Store) -> Result<Option<Self>, Error> {
        match store.last_known(Document::Switches)? {
            LastKnown::Unread => Ok(None),
            LastKnown::Read(text) => Self::parse(store, text.as_deref()).map(Some),
        }
    }

    fn parse(store: &dyn Store, text: Option<&str>) -> Result<Self, Error> {
        let Some(text) = text else { return Ok(Self::default()) };
        parse_versioned(text, VERSION).map_err(|error| Error::Damaged {
            path: store.place_of(Document::Switches),
            problem: "is damaged, or from a newer release; deleting it switches every plugin back on",
            source: Some(error),
        })
    }

    pub fn is_off(&self, server: &str) -> bool {
        self.servers.get(server).is_some_and(|switch| switch.disabled)
    }

    pub async fn set(store: &dyn Store, server: &str, change: impl FnOnce(&mut Switch)) -> Result<(), Error> {
        let edit = store.edit(Document::Switches).await?;
        let mut switches = Self {
            version: VERSION,
            ..Self::parse(store, edit.text())?
        };
        change(switches.servers.entry(server.into()).or_default());
        switches.servers.retain(|_, switch| *switch != Switch::default());
        Ok(edit.save(format!("{:#}\n", json!(switches))).await?)
    }
}
