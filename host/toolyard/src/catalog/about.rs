//! What a component says of itself. Nothing in it is trusted, and nothing in it is a reason not to load.

use serde_json::{Map, Value};

use crate::config::{PluginConfig, SqlConfig};

#[derive(Default)]
pub(crate) struct About {
    pub version: Option<String>,
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub wants: Vec<Wanted>,
    /// The wants as the plugin wrote them, to show the operator.
    pub wants_as_written: Map<String, Value>,
}

/// One thing that a plugin asks to be granted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wanted {
    Net(String),
    Dir {
        guest: String,
        write: bool,
    },
    Secret(String),
    Variable(String),
    Sql,
    Sampling,
    /// Something that this release cannot grant.
    Unknown {
        kind: String,
        text: String,
    },
}

impl About {
    pub fn read(described: &Value) -> Self {
        let wants_as_written = described["wants"].as_object().cloned().unwrap_or_default();
        let mut wants = Vec::new();
        for (kind, value) in &wants_as_written {
            // A single item counts as a list of one, so that no spelling hides a want.
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            wants.extend(items.iter().filter_map(|item| Wanted::read(kind, item)));
        }
        Self {
            version: described["version"].as_str().map(Into::into),
            description: described["description"].as_str().map(Into::into),
            instructions: described["instructions"].as_str().map(Into::into),
            wants,
            wants_as_written,
        }
    }

    /// Where the plugin expects to find folders.
    pub fn wanted_dirs(&self) -> Vec<String> {
        let guest_of = |wanted: &Wanted| match wanted {
            Wanted::Dir { guest, .. } => Some(guest.clone()),
            _ => None,
        };
        self.wants.iter().filter_map(guest_of).collect()
    }
}

impl Wanted {
    fn read(kind: &str, item: &Value) -> Option<Self> {
        if item.is_null() || *item == false {
            return None;
        }
        let text = item
            .as_str()
            .or(item["guest"].as_str())
            .map_or_else(|| item.to_string(), str::to_owned);
        Some(match kind {
            "net" => Self::Net(text),
            "dirs" => Self::Dir {
                guest: text,
                write: item["write"] == true,
            },
            "secrets" => Self::Secret(text),
            "env" => Self::Variable(text),
            "sql" => Self::Sql,
            "sampling" => Self::Sampling,
            _ => Self::Unknown {
                kind: kind.into(),
                text,
            },
        })
    }

    /// Whether this is no more than `other`.
    pub fn is_within(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Dir { guest, write },
                Self::Dir {
                    guest: other_guest,
                    write: other_write,
                },
            ) => guest == other_guest && write <= other_write,
            _ => self == other,
        }
    }

    pub fn is_granted_by(&self, config: &PluginConfig) -> bool {
        match self {
            Self::Net(origin) => origin.parse().is_ok_and(|origin| config.net.contains(&origin)),
            Self::Dir { guest, write } => config.dirs.iter().any(|dir| {
                let seen_at = dir
                    .guest
                    .clone()
                    .unwrap_or_else(|| dir.host.to_string_lossy().into_owned());
                seen_at.trim_matches('/') == guest.trim_matches('/') && dir.write >= *write
            }),
            Self::Secret(name) => config.secrets.contains_key(name),
            Self::Variable(name) => config.env.contains_key(name),
            Self::Sql => config.sql != SqlConfig::None,
            Self::Sampling => config.sampling,
            Self::Unknown { .. } => false,
        }
    }
}
