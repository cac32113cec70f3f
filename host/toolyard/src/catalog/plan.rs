//! What should be loaded for one plugin.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};
use toolyard_net::Network;
use toolyard_net::postgres::Address;

use super::Source;
use super::document::Reader;
use crate::config::{Approval, Approve, NetworkConfig, PluginConfig, Recorded, SignInConfig, Text, holds_a_password};
use crate::home::{Home, resolve};
use crate::name::PluginName;
use crate::plugin::Contents;

/// All that is needed to load one plugin.
pub(crate) struct Plan {
    pub name: PluginName,
    pub source: Source,
    pub terms: Terms,
    /// Its settings but `config` as they were written, bundled defaults included, to show and to mask.
    pub written: Map<String, Value>,
    /// If its source is a document, the code that reads it.
    pub reader: Option<Reader>,
    /// What a policy that came with its code says of it, unless that is to be read from the home.
    pub(super) policy: Value,
    /// Its place among the bundled plugins, if it has the name of one.
    pub(super) bundled: Option<usize>,
    /// Whether a list waits for it however long it takes to compile.
    pub(super) is_awaited: bool,
    pub(super) home: Option<Home>,
    /// What [`Terms::network`] describes.
    pub(super) network: Arc<Network>,
}

/// All that a plugin runs under, apart from its code.
///
/// When these differ in any way, the plugin is loaded again and the old one serves no further call. So
/// whatever gives or withholds a right belongs here, where the derived comparison cannot leave it out.
#[derive(PartialEq)]
pub(crate) struct Terms {
    /// The config without its `digest`. A new pin changes only the code, so the old code may serve until the new has
    /// loaded.
    pub config: PluginConfig,
    pub prefix: String,
    /// The stricter of the plugin's and the host's.
    pub approval: Approval,
    /// The plugin's, or else the host's.
    pub record: Recorded,
    pub(super) host_approve: Approve,
    pub(super) is_switched_off: bool,
    /// Whether the cluster has yet to say if the plugin is switched off.
    pub(super) is_in_doubt: bool,
    pub(super) restarts: u64,
    pub(super) workspace: Option<PathBuf>,
    pub(super) network: NetworkConfig,
    pub database: Result<Option<PlannedDatabase>, String>,
    /// Each secret's value, or how to supply it.
    pub(super) secrets: BTreeMap<String, Result<String, String>>,
    /// The same for `oauth.client_secret`.
    pub(super) client_secret: Option<Result<String, String>>,
    /// The paths that its folders may not expose to a reader, and to a writer. Without folders, both lists are empty,
    /// but that a process is always kept from the first.
    pub(super) protected: [Vec<PathBuf>; 2],
}

/// A plugin's database.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PlannedDatabase {
    /// A SQLite file. `is_own` says that Toolyard makes it.
    File {
        path: PathBuf,
        is_own: bool,
    },
    Postgres(Box<Address>),
}

impl Plan {
    /// The same plan for other code, or for another document.
    pub fn with_code(self, wasm: Vec<u8>) -> Self {
        let source = Source::Bundled(self.name.clone(), Contents::Component(Arc::new(wasm.into()), None));
        Self { source, ..self }
    }

    /// What an installed component's policy wants, in the form in which a plugin describes itself.
    pub(super) async fn policy(&self) -> Value {
        match &self.source {
            #[cfg(feature = "install")]
            Source::Installed(fetcher, Some(pin)) => fetcher.kept_policy(pin).await,
            _ => self.policy.clone(),
        }
    }

    /// Leaves it enough to start, and nothing with which to change anything or send anything away.
    pub fn disarm(&mut self) {
        let config = &mut self.terms.config;
        config.net.clear();
        config.calls = Arc::default();
        for dir in &mut config.dirs {
            dir.write = false;
        }
        for secret in config.secrets.values_mut() {
            secret.hand_over = false;
        }
    }

    pub fn has_files(&self) -> bool {
        let config = &self.terms.config;
        !config.dirs.is_empty() || config.workspace.is_some() && self.terms.workspace.is_some()
    }

    pub fn is_enabled(&self) -> bool {
        self.terms.config.enabled != Some(false) && !self.terms.is_switched_off
    }

    /// Whether the operator wants calls of this tool approved, or of any that it `covers`.
    pub(super) fn asks_approval_for(&self, tool: &str, covers: &[String], writes: bool) -> bool {
        let Terms {
            config, host_approve, ..
        } = &self.terms;
        // Each inner call is approved by itself, so a plugin that can change nothing else needs no approval for them.
        let writes = writes && !config.writes_only_through_calls();
        let mut names = covers.iter().map(String::as_str).chain([tool]);
        names.any(|name| config.approve.covers(name, writes) || host_approve.covers(name, writes))
    }

    /// What the program is given for an argument or a variable.
    pub(super) fn text_of(&self, text: &Text) -> Result<String, String> {
        match text {
            Text::Plain(text) => Ok(text.clone()),
            Text::Secret(name)
                if self
                    .terms
                    .config
                    .secrets
                    .get(name)
                    .is_some_and(|secret| secret.hand_over) =>
            {
                let value = self.terms.secrets[name].clone();
                value.map_err(|remedy| format!("its secret `{name}` has no value; {remedy}"))
            }
            Text::Secret(name) => Ok(toolyard_sandbox::placeholder(name)),
        }
    }

    pub(super) fn variables(&self) -> Result<Vec<(String, String)>, String> {
        self.terms
            .config
            .env
            .iter()
            .map(|(name, text)| Ok((name.clone(), self.text_of(text)?)))
            .collect()
    }

    /// The same plan with the value of a secret that has not been stored yet.
    pub fn set_secret(&mut self, name: &str, value: String) {
        self.terms.secrets.insert(name.into(), Ok(value));
    }

    pub fn secret_values(&self) -> impl Iterator<Item = &String> {
        let database = self.written.get("sql").and_then(|sql| match sql {
            Value::String(url) if holds_a_password(url) => Some(url),
            _ => None,
        });
        self.terms
            .secrets
            .values()
            .chain(&self.terms.client_secret)
            .flatten()
            .chain(database)
    }

    /// Each secret that has no value, and how to supply it.
    pub fn missing_secrets(&self) -> impl Iterator<Item = (&String, &String)> {
        let stored = self
            .terms
            .secrets
            .iter()
            .filter(|(name, _)| !self.terms.config.secrets[*name].forward);
        stored.filter_map(|(name, value)| Some((name, value.as_ref().err()?)))
    }

    /// Whether one of its tools or prompts could have this exposed name.
    pub fn could_name(&self, name: &str) -> bool {
        name.starts_with(&self.terms.prefix) || self.terms.config.rename.values().any(|new| new == name)
    }

    /// The plugin with the lower value wins a clash of names.
    pub fn precedence(&self) -> (usize, &str) {
        (self.bundled.unwrap_or(usize::MAX), &self.name)
    }

    pub(super) fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        let config = &self.terms.config;
        let files = config
            .secrets
            .values()
            .filter_map(|secret| secret.file.as_ref())
            .chain(config.oauth.as_ref().and_then(SignInConfig::secret_file))
            .chain(config.sql.url_file());
        files.map(|file| resolve(self.home.as_ref(), file))
    }
}
