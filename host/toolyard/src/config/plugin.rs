use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};
use toolyard_net::NetGrant;
use toolyard_sandbox::{Isolation, Limits, SecretPlace};

use super::{RuntimeKind, SignInConfig, SqlConfig, Text};
use crate::globs::Globs;
use crate::name::is_plain_name;
use crate::scope::ToolFilter;

/// The keys that give a plugin authority.
pub(crate) const GRANT_KEYS: [&str; 10] = [
    "dirs",
    "workspace",
    "net",
    "post_reads",
    "secrets",
    "oauth",
    "sql",
    "sampling",
    "calls",
    "public",
];

/// `[plugins.<name>]`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PluginConfig {
    pub enabled: Option<bool>,
    pub source: Option<String>,
    /// The version of `source` that is served.
    #[serde(deserialize_with = "super::sources::digest")]
    pub digest: Option<String>,
    pub runtime: Option<RuntimeKind>,
    /// A program to run as a process, in place of `source`.
    pub command: Option<String>,
    /// Which of a package's programs is the server.
    pub bin: Option<String>,
    pub args: Vec<Text>,
    #[serde(deserialize_with = "super::launch::variables")]
    pub env: BTreeMap<String, Text>,
    pub cwd: Option<PathBuf>,
    #[serde(deserialize_with = "prefix")]
    pub prefix: Option<String>,
    pub tools: ToolFilter,
    /// Whether its tools are in clients' lists.
    pub listed: Option<bool>,
    /// Tools to run as read-only although they do not say so.
    pub read_only: Globs,
    /// Tools that run as tasks, within `limits.task_time`, although they do not say so.
    pub long_running: Globs,
    /// The names that tools get in place of their usual ones.
    #[serde(deserialize_with = "by_tool")]
    pub rename: BTreeMap<String, String>,
    /// The descriptions that tools get in place of their own.
    #[serde(deserialize_with = "by_tool")]
    pub descriptions: BTreeMap<String, String>,
    pub approve: Approve,
    pub approval: Approval,
    /// In place of the host's.
    pub record: Option<Recorded>,
    /// What clients are told of how to use it, in place of its own words.
    pub instructions: Option<String>,
    /// The plugin's own settings, which mean nothing to the host. They can be large, so plans share them.
    #[serde(rename = "config")]
    pub own: Arc<Map<String, Value>>,
    pub dirs: Vec<DirConfig>,
    pub workspace: Option<WorkspaceConfig>,
    pub net: Vec<NetGrant>,
    pub post_reads: bool,
    #[serde(deserialize_with = "secrets")]
    pub secrets: BTreeMap<String, SecretConfig>,
    #[serde(deserialize_with = "super::sign_in::checked")]
    pub oauth: Option<SignInConfig>,
    pub sql: SqlConfig,
    pub sampling: bool,
    /// The other tools that it may call, within its caller's scope.
    pub calls: Arc<Globs>,
    pub public: Globs,
    pub limits: Limits,
    pub isolation: Isolation,
    pub receipt_in_payload: bool,
}

impl PluginConfig {
    pub fn is_listed(&self) -> bool {
        self.listed != Some(false)
    }

    /// Whether calling other tools is its only way to change anything.
    pub fn writes_only_through_calls(&self) -> bool {
        let has_files = !self.dirs.is_empty() || self.workspace.is_some();
        !self.calls.is_empty() && !has_files && self.net.is_empty() && self.sql == SqlConfig::None
    }

    /// The secrets that its arguments and variables name, and that it has no table for.
    pub fn unbound_secrets(&self) -> BTreeSet<&String> {
        let named = self.args.iter().chain(self.env.values()).filter_map(|text| match text {
            Text::Secret(name) => Some(name),
            Text::Plain(_) => None,
        });
        named.filter(|name| !self.secrets.contains_key(*name)).collect()
    }
}

fn prefix<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let prefix = String::deserialize(deserializer)?;
    if !prefix.is_empty() && !is_plain_name(&prefix.replace('.', "_")) {
        return Err(de::Error::custom(
            "a prefix holds only ASCII letters, digits, `-`, `_` and `.`",
        ));
    }
    Ok(Some(prefix))
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"a folder such as { host = "~/notes", guest = "/notes" }"#
)]
pub(crate) struct DirConfig {
    pub host: PathBuf,
    /// By default, the same as on the host.
    pub guest: Option<String>,
    #[serde(default)]
    pub write: bool,
}

/// Lets the plugin read the `--workspace` folder at `/workspace`.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkspaceConfig {
    /// The one folder in it that the plugin may write.
    pub write: Option<String>,
}

/// Which tools the operator wants approved.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Approve {
    Writes,
    Tools(Globs),
}

impl Default for Approve {
    fn default() -> Self {
        Self::Tools(Globs::default())
    }
}

impl Approve {
    pub fn covers(&self, tool: &str, writes: bool) -> bool {
        match self {
            Self::Writes => writes,
            Self::Tools(globs) => globs.matches_name(tool),
        }
    }
}

impl TryFrom<Value> for Approve {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(word) if word.eq_ignore_ascii_case("writes") => Ok(Self::Writes),
            Value::Array(_) => Globs::deserialize(value)
                .map(Self::Tools)
                .map_err(|error| error.to_string()),
            _ => Err(r#"`approve` is "writes" or a list of globs, such as ["notes-delete_*"]"#.into()),
        }
    }
}

/// A text for each tool. TOML takes a dot in a bare key for a table.
fn by_tool<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let mut texts = BTreeMap::new();
    for (tool, value) in BTreeMap::<String, serde_json::Value>::deserialize(deserializer)? {
        let serde_json::Value::String(text) = value else {
            let problem = format!("`{tool}` needs a text; if the tool's name has a dot, put the name in quotes");
            return Err(serde::de::Error::custom(problem));
        };
        texts.insert(tool, text);
    }
    Ok(texts)
}

/// Who may approve a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    /// The person if the client can ask them, and otherwise the `approved` argument.
    #[default]
    Auto,
    /// Only a person, whom the client must ask.
    Person,
    /// Only the operator, in the dashboard or a terminal.
    Operator,
}

/// How much of a call is kept beside the journal. Each includes the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Recorded {
    #[default]
    Nothing,
    Arguments,
    Results,
}

impl TryFrom<String> for Recorded {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        match &*word.trim().to_lowercase() {
            "nothing" => Ok(Self::Nothing),
            "arguments" => Ok(Self::Arguments),
            "results" => Ok(Self::Results),
            _ => Err(r#"`record` is "nothing", "arguments", or "results" for both"#),
        }
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SecretConfig {
    pub env: Option<String>,
    pub file: Option<PathBuf>,
    #[serde(default)]
    pub forward: bool,
    header: Option<String>,
    query: Option<String>,
    format: Option<String>,
    /// The program gets the value itself, and not a placeholder.
    #[serde(default)]
    pub hand_over: bool,
    #[serde(default)]
    pub to: Vec<NetGrant>,
    #[serde(default)]
    pub except: Globs,
}

impl SecretConfig {
    pub fn place(&self) -> Result<SecretPlace, String> {
        match (&self.query, self.header.as_deref()) {
            (Some(_), Some(_)) => Err("give only one of `header` and `query`".into()),
            (Some(name), None) => Ok(SecretPlace::Query(name.clone())),
            (None, name) => {
                let name = name.unwrap_or("authorization");
                name.parse()
                    .map(SecretPlace::Header)
                    .map_err(|_| format!("`{name}` cannot name a header"))
            }
        }
    }

    /// Whether it goes in the `Authorization` header, or comes from the caller's.
    pub fn is_an_authorization(&self) -> bool {
        self.forward || matches!(self.place(), Ok(SecretPlace::Header(name)) if name == http::header::AUTHORIZATION)
    }

    pub fn format(&self) -> &str {
        let is_bearer = self.header.is_none() && self.query.is_none() && !self.forward;
        self.format
            .as_deref()
            .unwrap_or(if is_bearer { "Bearer {}" } else { "{}" })
    }

    fn check(&self, name: &str) -> Result<(), String> {
        let sources = [self.env.is_some(), self.file.is_some(), self.forward];
        let problem = if let Err(problem) = self.place() {
            problem
        } else if !is_plain_name(name) {
            "its name may hold only ASCII letters, digits, `-` and `_`".into()
        } else if sources.iter().filter(|is_given| **is_given).count() > 1 {
            "give only one of `env`, `file` and `forward`".into()
        } else if !self.format().contains("{}") {
            "`format` needs `{}` where the value goes".into()
        } else if self.hand_over && self.forward {
            "a caller's own credential cannot be handed over".into()
        } else if self.to.is_empty() && !self.hand_over {
            "`to` must name the origins that get it".into()
        } else if self.to.iter().any(NetGrant::is_any_host) {
            "`to` cannot be `*`, since any host could then collect it".into()
        } else {
            return Ok(());
        };
        Err(format!("secret `{name}`: {problem}"))
    }
}

/// A secret's table. serde's own message for any other type would quote the value, which may be the secret.
struct SecretTable(SecretConfig);

impl<'de> Deserialize<'de> for SecretTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretTableVisitor)
    }
}

struct SecretTableVisitor;

macro_rules! refuse_values {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E: de::Error>(self, _: $type) -> Result<SecretTable, E> {
            Err(E::custom("a secret's value does not go in this file; use `env`, `file` or `toolyard secret set`"))
        }
    )*};
}

impl<'de> de::Visitor<'de> for SecretTableVisitor {
    type Value = SecretTable;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(r#"a table such as { env = "TOKEN", to = ["api.example.com"] }"#)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<SecretTable, A::Error> {
        SecretConfig::deserialize(de::value::MapAccessDeserializer::new(table)).map(SecretTable)
    }

    refuse_values!(
        visit_str(&str),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64),
        visit_bool(bool)
    );
}

fn secrets<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, SecretConfig>, D::Error> {
    let mut secrets = BTreeMap::new();
    for (name, SecretTable(secret)) in BTreeMap::<String, SecretTable>::deserialize(deserializer)? {
        secret.check(&name).map_err(de::Error::custom)?;
        secrets.insert(name, secret);
    }
    Ok(secrets)
}
