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
    /// A folder of the operator's choice.
    AnyDir {
        write: bool,
    },
    Secret(String),
    /// A secret, with the options of `toolyard secret set` that say where it goes.
    BoundSecret(String, Vec<(&'static str, String)>),
    Setting(String),
    Calls(String),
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

fn binding_in(secret: &Value) -> Vec<(&'static str, String)> {
    let origins: Vec<&str> = secret["to"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    let mut options = vec![(
        "to",
        if origins.is_empty() {
            "ORIGIN".into()
        } else {
            origins.join(",")
        },
    )];
    for option in ["header", "query", "format"] {
        options.extend(secret[option].as_str().map(|text| (option, text.to_owned())));
    }
    options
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
            "dirs" if item.is_object() && item["guest"].is_null() => Self::AnyDir {
                write: item["write"] == true,
            },
            "dirs" => Self::Dir {
                guest: text,
                write: item["write"] == true,
            },
            "secrets" => match item["name"].as_str() {
                Some(name) => Self::BoundSecret(name.into(), binding_in(item)),
                None => Self::Secret(text),
            },
            "config" => Self::Setting(text),
            "calls" => Self::Calls(if *item == true { "*".into() } else { text }),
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
            // The operator of a plugin that could use any host has chosen some.
            Self::Net(origin) if origin == "*" => !config.net.is_empty(),
            Self::Net(origin) => origin.parse().is_ok_and(|origin| config.net.contains(&origin)),
            Self::Dir { guest, write } => config.dirs.iter().any(|dir| {
                let seen_at = dir
                    .guest
                    .clone()
                    .unwrap_or_else(|| dir.host.to_string_lossy().into_owned());
                seen_at.trim_matches('/') == guest.trim_matches('/') && dir.write >= *write
            }),
            Self::AnyDir { write } => {
                config.dirs.iter().any(|dir| dir.write >= *write) || config.workspace.is_some() && !write
            }
            Self::Secret(name) | Self::BoundSecret(name, _) => config.secrets.contains_key(name),
            Self::Setting(key) => config.own.contains_key(key),
            Self::Calls(_) => !config.calls.is_empty(),
            Self::Variable(name) => config.env.contains_key(name),
            Self::Sql => config.sql != SqlConfig::None,
            Self::Sampling => config.sampling,
            Self::Unknown { .. } => false,
        }
    }
}
