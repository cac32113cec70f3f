//! `toolyard.toml`.

mod comments;
mod database;
mod edit;
mod exposure;
mod grant;
mod http;
mod launch;
mod narrow;
mod plugin;
mod secret;
mod settings;
mod sign_in;
mod sources;
mod syntax;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
pub(crate) use database::{ClusterConfig, DatabaseUrl, SqlConfig, hide_password};
pub(crate) use edit::ConfigFile;
pub(crate) use exposure::{check_database, check_folder};
pub use grant::Grant;
pub(crate) use grant::guest_path;
pub(crate) use http::{AnonymousConfig, Auth, HttpConfig, OAuthConfig, Origin, TlsConfig};
pub use launch::RuntimeKind;
pub(crate) use launch::Text;
pub(crate) use narrow::keep_revocations;
use parking_lot::Mutex;
pub use plugin::Approval;
pub(crate) use plugin::{Approve, DirConfig, GRANT_KEYS, PluginConfig, Recorded, SecretConfig};
pub use secret::SecretBinding;
use serde::Deserialize;
use serde_json::{Map, Value};
pub(crate) use settings::PluginEdit;
use sha2::{Digest, Sha256};
pub(crate) use sign_in::{SecretSource, SignInConfig};
use sources::SourcePrefix;
pub(crate) use sources::{SourceConfig, reader_in, registry_name, web_url};
pub(crate) use syntax::{holds_a_password, parse};
use toolyard_net::Network;
use toolyard_sandbox::HostLimits;
use url::Url;

use crate::error::Error;
use crate::home::{Home, resolve};
use crate::name::PluginName;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub admin_tools: Option<bool>,
    /// Adds to each plugin's own `approve`.
    pub approve: Approve,
    /// The least that any plugin's `approval` may be.
    pub approval: Approval,
    /// How long a call waits for the operator.
    #[serde(deserialize_with = "toolyard_sandbox::parse_some_duration")]
    approval_time: Option<Duration>,
    pub record: Recorded,
    /// Whether each call gets a line in the log.
    pub log_calls: bool,
    /// What clients are told first.
    pub instructions: Option<String>,
    pub http: HttpConfig,
    pub network: NetworkConfig,
    pub limits: HostLimits,
    pub journal: JournalConfig,
    pub cluster: Option<ClusterConfig>,
    pub sources: BTreeMap<SourcePrefix, SourceConfig>,
    pub plugins: BTreeMap<PluginName, PluginConfig>,
    /// The whole config as JSON, to lay over a bundled plugin's defaults and to see what has changed.
    #[serde(skip)]
    pub written: Map<String, Value>,
}

/// `[journal]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct JournalConfig {
    /// How long entries are kept; by default, until the operator prunes them.
    #[serde(deserialize_with = "retention")]
    pub keep: Option<Duration>,
    /// How long recorded arguments and results are kept; by default, as long as their entries.
    #[serde(deserialize_with = "retention")]
    pub keep_recorded: Option<Duration>,
    /// How much room those may take.
    #[serde(deserialize_with = "toolyard_sandbox::parse_some_size")]
    recorded_size: Option<ByteSize>,
}

impl JournalConfig {
    pub fn recorded_size(&self) -> u64 {
        self.recorded_size.unwrap_or(ByteSize::gib(1)).as_u64()
    }
}

/// Refuses the unit `M`. In a limit, `6M` is six minutes, and here that reading would delete half a year of entries.
fn retention<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    use serde::de::{Error, IntoDeserializer};
    let text = String::deserialize(deserializer)
        .map_err(|_| Error::custom(r#"write this in quotes and with a unit, such as "90d""#))?;
    if text
        .split(|character: char| !character.is_alphabetic())
        .any(|unit| unit.eq_ignore_ascii_case("m"))
    {
        return Err(Error::custom(format!(
            "`{text}` could mean minutes or months; write `min` or `months`"
        )));
    }
    toolyard_sandbox::parse_some_duration(text.into_deserializer())
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NetworkConfig {
    pub ca: Option<PathBuf>,
    pub proxy: Option<Url>,
}

impl NetworkConfig {
    pub fn open(&self, home: Option<&Home>) -> Result<Arc<Network>, Error> {
        let ca = self.ca.as_ref().map(|path| resolve(home, path));
        Ok(Arc::new(Network::new(ca.as_deref(), self.proxy.as_ref())?))
    }
}

impl Config {
    /// Whether the file is missing, or holds nothing but comments.
    pub fn is_blank(&self) -> bool {
        self.written.is_empty()
    }

    pub fn approval_time(&self) -> Duration {
        self.approval_time.unwrap_or(Duration::from_secs(300))
    }

    pub fn parse(text: &str, file: &str) -> Result<Self, Error> {
        let (mut config, written): (Self, _) = parse(text, file)?;
        // A plugin gets a TOML date as text, and serde has read it as a table.
        for (name, plugin) in &mut config.plugins {
            if let Value::Object(own) = &written["plugins"][&**name]["config"] {
                plugin.own = Arc::new(own.clone());
            }
        }
        Ok(Self { written, ..config })
    }

    /// Like [`Self::parse`]. One change to a home reads the same text many times over, so the last result is kept.
    pub fn parse_shared(text: &str, file: &str) -> Result<Arc<Self>, Error> {
        static LAST: Mutex<Option<([u8; 32], Arc<Config>)>> = Mutex::new(None);
        let digest = Sha256::digest(text).into();
        // The lock is held while parsing, so that those who want the same text wait for it.
        let mut last = LAST.lock();
        if let Some((_, config)) = last.as_ref().filter(|(known, _)| *known == digest) {
            return Ok(config.clone());
        }
        let config = Arc::new(Self::parse(text, file)?);
        *last = Some((digest, config.clone()));
        Ok(config)
    }

    pub fn read(home: &Home) -> Result<Arc<Self>, Error> {
        Self::parse_shared(&ConfigFile::of(home).text()?, &home.config_file().display().to_string())
    }

    /// What no grant may expose: the home's own files and secrets, and to a writer also the code and
    /// certificates that the config trusts.
    pub fn guarded_paths(&self, home: Option<&Home>, from_writing: bool) -> Vec<PathBuf> {
        let mut paths = self.secret_files();
        if from_writing {
            paths.extend(self.trusted_files());
        }
        let of_home = home.into_iter().flat_map(Home::protected_paths);
        of_home.chain(paths.iter().map(|path| resolve(home, path))).collect()
    }

    /// The files named in the config that hold a secret, a private key or a database's URL.
    fn secret_files(&self) -> Vec<PathBuf> {
        let secrets = self.plugins.values().flat_map(|plugin| plugin.secrets.values());
        let mut files: Vec<PathBuf> = secrets.filter_map(|secret| secret.file.clone()).collect();
        let sign_ins = self.plugins.values().filter_map(|plugin| plugin.oauth.as_ref());
        files.extend(sign_ins.filter_map(SignInConfig::secret_file).cloned());
        files.extend(self.http.tls.as_ref().map(|tls| tls.key.clone()));
        files.extend(
            self.plugins
                .values()
                .filter_map(|plugin| plugin.sql.url_file())
                .cloned(),
        );
        files.extend(
            self.cluster
                .as_ref()
                .and_then(|cluster| cluster.database.file())
                .cloned(),
        );
        files
    }

    /// The files named in the config that hold code, a CA's certificate or a public key.
    fn trusted_files(&self) -> Vec<PathBuf> {
        let sources = self.plugins.values().filter_map(|plugin| plugin.source.as_ref());
        let local = sources.filter(|source| {
            !["builtin:", "npm:", "pypi:"]
                .iter()
                .any(|scheme| source.starts_with(scheme))
                && !source.contains("://")
        });
        let mut files: Vec<PathBuf> = local.map(PathBuf::from).collect();
        files.extend(self.network.ca.clone());
        files.extend(self.sources.values().filter_map(|source| source.public_key.clone()));
        files
    }

    /// One setting from the longest entry of `[sources]` that covers a repository and has it.
    pub fn source_setting<T>(&self, repository: &str, setting: impl Fn(&SourceConfig) -> Option<T>) -> Option<T> {
        let covering = self
            .sources
            .iter()
            .filter(|(prefix, _)| format!("{repository}/").starts_with(&format!("{}/", prefix.0)));
        covering.rev().find_map(|(_, source)| setting(source))
    }

    /// This config, with other settings for one plugin.
    pub fn with_plugin(&self, plugin: &str, settings: Map<String, Value>) -> Result<Self, Error> {
        let mut written = self.written.clone();
        written.entry("plugins").or_insert(Map::new().into())[plugin] = settings.into();
        let config = Self::deserialize(&written).map_err(Error::invalid_value)?;
        Ok(Self { written, ..config })
    }

    /// What the operator wrote under `[plugins.<name>]`.
    pub fn written_for(&self, plugin: &str) -> Map<String, Value> {
        self.table_of(plugin).cloned().unwrap_or_default()
    }

    /// The same without its `config`.
    pub fn written_for_the_host(&self, plugin: &str) -> Map<String, Value> {
        let settings = self.table_of(plugin).into_iter().flatten();
        let settings = settings.filter(|(key, _)| *key != "config");
        settings.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn table_of(&self, plugin: &str) -> Option<&Map<String, Value>> {
        self.written.get("plugins")?.get(plugin)?.as_object()
    }
}
