//! One server of a client's, and the settings and grants that it would get.

mod process;
mod remote;
mod secrets;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrets::MovedSecret;
use serde_json::{Map, Value, json};
use toolyard_net::NetGrant;
use url::Url;

use super::file::Entry;
use super::variables::Variables;
use super::{ClientApp, ClientConfig, apps};
use crate::config::RuntimeKind;
use crate::servers::PackageSpec;

/// The keys of an entry that say how its server is reached. The rest, such as its timeouts and filters, stay.
const LAUNCH_KEYS: [&str; 12] = [
    "command",
    "args",
    "env",
    "cwd",
    "envFile",
    "url",
    "httpUrl",
    "serverUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
];
const SIGN_IN_KEYS: [&str; 8] = [
    "oauth",
    "oauth_resource",
    "auth",
    "authProviderType",
    "scopes",
    "headersHelper",
    "http_headers_helper",
    "bearer_token",
];
/// How long a server's call may take unless its limits say otherwise.
const USUAL_CALL_SECONDS: f64 = 120.0;
const DATABASE_PORTS: [(&str, u16); 5] = [
    ("postgres", 5432),
    ("postgresql", 5432),
    ("mysql", 3306),
    ("redis", 6379),
    ("mongodb", 27017),
];

/// A server in a client's config, and what moving it would grant. The operator settles what is open.
#[derive(Clone)]
#[non_exhaustive]
pub struct Candidate {
    /// Its name in the client.
    pub name: String,
    /// Why it stays as it is, if that is known already.
    pub stays_because: Option<String>,
    /// What would run it.
    pub runtime: RuntimeKind,
    /// Its package, its program or its origin.
    pub source: String,
    /// The folders that it would be granted, each with whether it may write there.
    pub folders: BTreeMap<PathBuf, bool>,
    /// It is of no use without a folder, and none is named.
    pub lacks_a_folder: bool,
    /// The hosts that it would be granted, if they are known.
    pub hosts: Option<Vec<NetGrant>>,
    /// Whether the operator lets it hold its credentials itself.
    pub hand_over: bool,
    /// Whether the operator accepts its read-only hints.
    pub accept_read_only: bool,
    pub(super) entry: Entry,
    pub(super) package: Option<PackageSpec>,
    /// The plugin's settings, but for its grants.
    pub(super) settings: Map<String, Value>,
    pub(super) secrets: Vec<MovedSecret>,
    /// The header that it sends its token in, if not `Authorization`.
    pub(super) header: Option<String>,
    is_codex: bool,
}

/// It leaves out the credentials.
impl std::fmt::Debug for Candidate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Candidate")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

fn texts_in(table: &Value) -> Vec<(String, String)> {
    let members = table
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null());
    members.map(|(name, value)| (name.clone(), text_of(value))).collect()
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn unknown(variable: String) -> String {
    format!("the value of {variable} is not known here")
}

impl Candidate {
    /// This blocks.
    pub(super) fn new(entry: &Entry, config: &ClientConfig) -> Self {
        let mut candidate = Self {
            name: entry.name().into(),
            stays_because: None,
            runtime: RuntimeKind::Process,
            source: String::new(),
            folders: BTreeMap::new(),
            lacks_a_folder: false,
            hosts: None,
            hand_over: false,
            accept_read_only: false,
            entry: entry.clone(),
            package: None,
            settings: Map::new(),
            secrets: Vec::new(),
            header: None,
            is_codex: config.app == Some(ClientApp::Codex),
        };
        let variables = Variables {
            app: config.app,
            project: entry.project().or_else(|| apps::project_of(&config.path)),
        };
        candidate.stays_because = candidate.read(entry, &variables).err();
        candidate
    }

    /// The variables, flags and headers that become secrets.
    pub fn secrets(&self) -> Vec<&str> {
        self.secrets.iter().map(|secret| &*secret.origin).collect()
    }

    /// Those of its secrets that it could use only by holding them.
    pub fn passwords(&self) -> Vec<&str> {
        let has_no_host = self
            .hosts
            .as_ref()
            .is_some_and(|hosts| hosts.iter().all(NetGrant::is_any_host));
        let held = self.secrets.iter().filter(|secret| secret.is_a_password || has_no_host);
        held.map(|secret| &*secret.origin).collect()
    }

    /// Whether its hosts may yet be settled by its code, once its package has been fetched.
    pub fn awaits_its_code(&self) -> bool {
        self.hosts.is_none() && self.package.is_some() && self.secrets.is_empty()
    }

    fn read(&mut self, entry: &Entry, variables: &Variables) -> Result<(), String> {
        if entry.starts_toolyard() {
            return Err("it is behind Toolyard already".into());
        }
        if entry.is_excluded || entry.get("disabled") == true || entry.get("enabled") == false {
            return Err("it is switched off".into());
        }
        for (key, is_right) in [
            ("args", Value::is_array as fn(&Value) -> bool),
            ("env", Value::is_object),
        ] {
            if !entry.get(key).is_null() && !is_right(entry.get(key)) {
                return Err(format!("its `{key}` is not written as its client expects"));
            }
        }
        if let Some(key) = SIGN_IN_KEYS.iter().find(|key| !entry.get(key).is_null()) {
            return Err(format!(
                "its `{key}` sets up a sign-in for its client alone; add it with `toolyard install URL`"
            ));
        }
        if !entry.get("envFile").is_null() {
            return Err("it has an `envFile`; put those variables under `env` first".into());
        }
        self.read_timeout(entry);
        let url = ["httpUrl", "url", "serverUrl"]
            .into_iter()
            .find_map(|key| entry.get(key).as_str());
        match (entry.get("command").as_str(), url) {
            (Some(command), _) => self.read_process(&variables.expand(command).map_err(unknown)?, entry, variables),
            (None, Some(url)) => self.read_remote(url, entry, variables),
            (None, None) => Err("it has neither a command nor a URL".into()),
        }
    }

    /// A call that the client would have waited for must not run into the host's shorter limit.
    fn read_timeout(&mut self, entry: &Entry) {
        let from_milliseconds = entry.get("timeout").as_f64().map(|milliseconds| milliseconds / 1000.0);
        let seconds = entry.get("tool_timeout_sec").as_f64().or(from_milliseconds);
        if let Some(seconds) = seconds.filter(|seconds| *seconds > USUAL_CALL_SECONDS) {
            let time = format!("{}s", seconds.ceil() as u32);
            self.settings.insert("limits".into(), json!({ "time": time }));
        }
    }

    fn propose_host_of(&mut self, value: &str) {
        let Ok(url) = Url::parse(value) else { return };
        let origin = match DATABASE_PORTS.iter().find(|(scheme, _)| *scheme == url.scheme()) {
            Some((_, port)) => format!(
                "tcp://{}:{}",
                url.host_str().unwrap_or_default(),
                url.port().unwrap_or(*port)
            ),
            None => url.origin().ascii_serialization(),
        };
        if url.has_host()
            && origin != "null"
            && let Ok(grant) = origin.parse()
        {
            let hosts = self.hosts.get_or_insert_default();
            if !hosts.contains(&grant) {
                hosts.push(grant);
            }
        }
    }

    /// Its entry in the client's file, once `program` serves it.
    pub(super) fn rewritten(&self, program: &Path, arguments: &[&str]) -> Map<String, Value> {
        let mut rest = self.entry.settings.clone();
        rest.retain(|key, _| !LAUNCH_KEYS.contains(&&**key));
        let mut entry = Map::new();
        entry.extend(rest.shift_remove("type").map(|_| ("type".into(), json!("stdio"))));
        entry.extend([("command".into(), json!(program)), ("args".into(), json!(arguments))]);
        entry.extend(rest);
        for (variable, written) in self.secrets.iter().filter_map(|secret| secret.from_client.as_ref()) {
            if let Some(written) = written {
                entry.entry("env").or_insert(json!({}))[variable] = json!(written);
            } else if self.is_codex
                && let Value::Array(passed) = entry.entry("env_vars").or_insert(json!([]))
                && !passed.contains(&json!(variable))
            {
                passed.push(json!(variable));
            }
        }
        entry
    }
}
