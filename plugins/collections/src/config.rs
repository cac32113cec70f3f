use indexmap::IndexMap;
use toolyard_sdk::serde::{self, Deserialize, Deserializer};
use toolyard_sdk::{Error, Value, json};

use crate::kind::Kind;

/// `[plugins.collections.config]`.
#[derive(Default, Deserialize)]
#[serde(crate = "serde", default, deny_unknown_fields)]
pub struct Config {
    pub read_only: bool,
    /// The tables of an existing database to serve.
    pub tables: Option<Vec<String>>,
    pub collections: Option<IndexMap<String, CollectionConfig>>,
}

#[derive(Default, Deserialize)]
#[serde(crate = "serde", default, deny_unknown_fields)]
pub struct CollectionConfig {
    pub description: Option<String>,
    pub columns: IndexMap<String, Shorthand>,
    pub owner: Option<String>,
    pub read_only: bool,
    /// Columns to serve although they look secret.
    pub expose: Vec<String>,
    /// Columns to leave out although they do not look secret.
    pub hide: Vec<String>,
}

#[derive(Deserialize)]
#[serde(crate = "serde", deny_unknown_fields)]
pub struct ColumnConfig {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(default)]
    pub values: Vec<String>,
    #[serde(default)]
    pub required: bool,
    #[serde(default)]
    pub unique: bool,
    pub default: Option<Value>,
    pub description: Option<String>,
}

/// A column, or just its type.
pub struct Shorthand(pub ColumnConfig);

impl<'de> Deserialize<'de> for Shorthand {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut written = Value::deserialize(deserializer)?;
        if let Some(kind) = written.as_str().or(written["type"].as_str()).map(str::to_lowercase) {
            if !written.is_object() {
                written = json!({});
            }
            written["type"] = kind.into();
        }
        ColumnConfig::deserialize(written)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

pub fn invalid(collection: &str, problem: impl std::fmt::Display) -> Error {
    Error::new(
        "BAD_CONFIG",
        format!("the collection `{collection}` in toolyard.toml {problem}"),
    )
}
