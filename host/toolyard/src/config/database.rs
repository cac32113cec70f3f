//! Settings that name a database.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use toolyard_disk as disk;
use toolyard_net::postgres::{Address, is_url};

use crate::home::{Home, resolve};
use crate::name::PluginName;

/// `[cluster]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterConfig {
    pub database: DatabaseUrl,
    #[serde(default = "ten_seconds", deserialize_with = "toolyard_sandbox::parse_duration")]
    pub trust_keys: Duration,
}

fn ten_seconds() -> Duration {
    Duration::from_secs(10)
}

/// A PostgreSQL URL, or where to find one.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum DatabaseUrl {
    Given(Box<Address>),
    Env(String),
    File(PathBuf),
}

impl TryFrom<Value> for DatabaseUrl {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let only = |key: &str| value.as_object().filter(|table| table.len() == 1)?.get(key)?.as_str();
        match (value.as_str(), only("env"), only("file")) {
            (Some(url), ..) => url
                .parse::<Address>()
                .map(|address| Self::Given(Box::new(address)))
                .map_err(|error| error.to_string()),
            (_, Some(variable), _) if !variable.contains("://") => Ok(Self::Env(variable.into())),
            (.., Some(file)) if !file.contains("://") => Ok(Self::File(file.into())),
            _ => Err(r#"a database is "postgres://…", { env = "<variable>" } or { file = "<path>" }"#.into()),
        }
    }
}

impl DatabaseUrl {
    pub fn resolve(&self, home: Option<&Home>) -> Result<Address, String> {
        let (text, place) = match self {
            #[cfg_attr(
                not(feature = "postgres"),
                expect(unreachable_code, reason = "there are no addresses")
            )]
            Self::Given(address) => return Ok(Address::clone(address)),
            Self::Env(variable) => (
                std::env::var(variable).ok(),
                format!("the environment variable {variable}"),
            ),
            Self::File(file) => (
                disk::read_text(&resolve(home, file)).ok().flatten(),
                format!("the file {}", file.display()),
            ),
        };
        let text = text.ok_or_else(|| format!("{place} should hold the database's URL, and is missing"))?;
        text.trim_start_matches('\u{feff}')
            .parse()
            .map_err(|problem| format!("{place}: {problem}"))
    }

    pub fn file(&self) -> Option<&PathBuf> {
        if let Self::File(file) = self { Some(file) } else { None }
    }
}

/// Takes the password out of a setting that is a URL.
pub(crate) fn hide_password(setting: Option<&mut Value>) {
    if let Some(Value::String(url)) = setting
        && let Ok(address) = url.parse::<Address>()
    {
        *url = address.to_string();
    }
}

/// A plugin's `sql`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum SqlConfig {
    #[default]
    None,
    Own,
    File(PathBuf),
    Postgres(DatabaseUrl),
    Share(PluginName),
}

impl SqlConfig {
    /// Whether another plugin can name this one in its `share`.
    pub fn can_be_shared(&self) -> bool {
        !matches!(self, Self::None | Self::Share(_))
    }

    pub fn url_file(&self) -> Option<&PathBuf> {
        if let Self::Postgres(url) = self {
            url.file()
        } else {
            None
        }
    }
}

impl TryFrom<Value> for SqlConfig {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const FROM_ENVIRONMENT: &str = r#"to take `sql` from the environment, write { env = "<variable>" }"#;
        match &value {
            Value::Bool(false) => Ok(Self::None),
            Value::Bool(true) => Ok(Self::Own),
            Value::String(url) if url.contains("://") && !is_url(url) => Err(
                "`sql` names a database by URL, and only postgres:// is supported; for SQLite, \
                    give a path"
                    .into(),
            ),
            Value::String(name) if name.starts_with('$') => Err(FROM_ENVIRONMENT.into()),
            Value::String(path) if !is_url(path) && !["", "true", "false"].contains(&&*path.to_lowercase()) => {
                Ok(Self::File(path.into()))
            }
            Value::Object(table) if table.len() == 1 && value["share"].is_string() => {
                PluginName::deserialize(&value["share"])
                    .map(Self::Share)
                    .map_err(|error| error.to_string())
            }
            _ if value.as_str().is_some_and(is_url) || value.get("env").or(value.get("file")).is_some() => {
                value.try_into().map(Self::Postgres)
            }
            _ => Err(
                "`sql` is true (with no quotes), the path of a SQLite file, a postgres:// URL, \
                { env = \"<variable>\" } or { share = \"<plugin>\" }"
                    .into(),
            ),
        }
    }
}
