//! `switches.json`: what the admin tools may change, kept apart from the operator's own file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::document::Document;
use crate::{Error, Home};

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

impl Home {
    pub(crate) fn switches(&self) -> Result<Switches, Error> {
        self.parse_switches(self.read(Document::Switches)?)
    }

    fn parse_switches(&self, text: Option<String>) -> Result<Switches, Error> {
        let (Some(text), path) = (text, self.place_of(Document::Switches)) else { return Ok(Switches::default()) };
        let switches = serde_json::from_str::<Switches>(&text).ok().filter(|switches| switches.version == VERSION);
        switches.ok_or_else(|| {
            Error::Invalid(format!(
                "{} is damaged, or from a newer release; deleting it switches every plugin back on",
                path.display()
            ))
        })
    }

    pub(crate) fn set_switch(&self, server: &str, change: impl FnOnce(&mut Switch)) -> Result<(), Error> {
        self.edit(Document::Switches, |text| {
            let mut switches = Switches { version: VERSION, ..self.parse_switches(text)? };
            change(switches.servers.entry(server.into()).or_default());
            switches.servers.retain(|_, switch| *switch != Switch::default());
            Ok((Some(format!("{:#}\n", serde_json::json!(switches))), ()))
        })?;
        self.learn_from_cluster()
    }
}
