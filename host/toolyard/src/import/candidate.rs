//! One server of a client's, and the settings and grants that it would get.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use toolyard_net::NetGrant;
use toolyard_process::{find_on_path, is_always_visible};
use url::Url;

use super::command::{self, Launched};
use super::file::Entry;
use super::variables::Variables;
use super::{ClientApp, ClientConfig, apps, code};
use crate::config::RuntimeKind;
use crate::home::expand_tilde;
use crate::servers::{KnownServer, PackageSpec, Sensitivity, names_an_api, secret_name};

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
/// A confined process has its own of these.
const DROPPED_VARIABLES: [&str; 3] = ["PATH", "HOME", "TMPDIR"];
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

#[derive(Clone)]
pub(super) struct MovedSecret {
    /// The variable, flag or header that held it.
    pub origin: String,
    pub name: String,
    pub is_a_password: bool,
    /// Its value, if that is known here.
    pub value: Option<String>,
    /// The variable in which the client goes on giving it, and what the client's file says for that.
    pub from_client: Option<(String, Option<String>)>,
    /// For a remote server, where it goes.
    pub binding: Map<String, Value>,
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
        candidate.stays_because = candidate.read(entry, &variables).err().or(candidate.stays_because);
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
            return Err(format!("its client signs in to it, as its `{key}` says"));
        }
        if !entry.get("envFile").is_null() {
            return Err("it has an `envFile`; put those variables under `env` first".into());
        }
        let url = ["httpUrl", "url", "serverUrl"]
            .into_iter()
            .find_map(|key| entry.get(key).as_str());
        match (entry.get("command").as_str(), url) {
            (Some(command), _) => self.read_process(&variables.expand(command).map_err(unknown)?, entry, variables),
            (None, Some(url)) => self.read_remote(url, entry, variables),
            (None, None) => Err("it has neither a command nor a URL".into()),
        }
    }

    fn read_process(&mut self, command: &str, entry: &Entry, variables: &Variables) -> Result<(), String> {
        let mut words: Vec<String> = entry
            .get("args")
            .as_array()
            .into_iter()
            .flatten()
            .map(text_of)
            .collect();
        let mut command = command.to_owned();
        // Cursor lets the whole command line stand in `command`.
        if command.contains(' ') && !Path::new(&command).exists() {
            words.splice(..0, shlex::split(&command).unwrap_or_default());
            command = if words.is_empty() { command } else { words.remove(0) };
        }
        let cwd = entry
            .get("cwd")
            .as_str()
            .map(|cwd| variables.expand(cwd))
            .transpose()
            .map_err(unknown)?;
        let cwd = cwd.map(|cwd| {
            variables
                .project
                .clone()
                .unwrap_or_default()
                .join(expand_tilde(Path::new(&cwd)))
        });
        if cwd.as_ref().is_some_and(|cwd| !cwd.is_absolute()) {
            return Err("its `cwd` depends on where the client is started".into());
        }
        let base = cwd.clone().or(variables.project.clone());

        let mut script = None;
        let args = match command::understand(&command, &words)? {
            Launched::Package { spec, bin, args } => {
                self.source = spec.to_string();
                self.settings.extend([
                    ("source".into(), json!(self.source)),
                    ("runtime".into(), json!(self.runtime)),
                ]);
                self.settings.extend(bin.map(|bin| ("bin".into(), json!(bin))));
                self.package = Some(spec);
                args
            }
            Launched::Program => {
                let program = locate(&command, entry, variables, base.as_deref())?;
                self.source = program.to_string_lossy().into_owned();
                self.settings.insert("command".into(), json!(self.source));
                script = Some(program).filter(|program| code::is_source(program));
                &words
            }
        };
        self.read_args(args, variables, base.as_deref(), &mut script)?;
        self.read_env(entry, variables)?;
        if let Some(cwd) = cwd {
            self.settings.insert("cwd".into(), json!(cwd));
            self.folders.entry(cwd).or_default();
        }
        if let Some(script) = script {
            let project = code::project_around(&script);
            self.take_signs(code::read(project.as_ref().unwrap_or(&script)));
            if let Some(folder) = project
                .or(script.parent().map(Path::to_owned))
                .filter(|folder| !is_always_visible(folder))
            {
                if holds_much_else(&folder) {
                    return Err(format!(
                        "its script would need all of {}; give it a folder of its own",
                        folder.display()
                    ));
                }
                self.folders.entry(folder).or_default();
            }
        }
        // Clients start a project's servers in that project.
        if let Some(base) = base.filter(|base| self.folders.keys().any(|folder| base.starts_with(folder))) {
            self.settings.insert("cwd".into(), json!(base));
        }
        if let Some(known) = self.package.as_ref().and_then(KnownServer::of) {
            self.hosts
                .get_or_insert_default()
                .extend(known.hosts.iter().filter_map(|host| host.parse().ok()));
            self.header = known.header.map(Into::into);
            self.lacks_a_folder = known.needs_a_folder && self.folders.is_empty();
        }
        Ok(())
    }

    pub(super) fn take_signs(&mut self, signs: code::Signs) {
        // A token is for some host, whatever the code seems to say.
        if signs.is_offline && self.secrets.is_empty() {
            self.hosts.get_or_insert_default();
        }
        self.header = self.header.take().or(signs.header);
    }

    fn read_args(
        &mut self,
        args: &[String],
        variables: &Variables,
        base: Option<&Path>,
        script: &mut Option<PathBuf>,
    ) -> Result<(), String> {
        let mut moved = Vec::new();
        let mut flag = "";
        for argument in args {
            let (name, value) = match argument.split_once('=').filter(|_| argument.starts_with('-')) {
                Some((name, value)) => (name, value),
                None => (flag, &**argument),
            };
            let is_attached = value.len() < argument.len();
            flag = if argument.starts_with('-') && !is_attached {
                argument
            } else {
                ""
            };
            let origin = if name.is_empty() { "argument" } else { name };
            if flag.is_empty()
                && let Some(secret) = self.take_secret(origin, value, variables)?
            {
                // A secret is a whole argument, so its flag gets one of its own.
                moved.extend(is_attached.then(|| json!(name)));
                moved.push(secret);
                continue;
            }
            let mut value = variables.expand(value).map_err(unknown)?;
            if base.is_none() && ([".", ".."].contains(&&*value) || value.starts_with("./") || value.starts_with("../"))
            {
                return Err(format!("its argument `{value}` depends on where the client is started"));
            }
            if let Some(path) = existing_path(&value, base) {
                value = path.to_string_lossy().into_owned();
                if script.is_none() && self.package.is_none() && path.is_file() && code::is_source(&path) {
                    *script = Some(path);
                } else {
                    self.propose_folder_of(&path);
                }
            } else {
                self.propose_from(name, &value);
            }
            moved.push(json!(if is_attached { format!("{name}={value}") } else { value }));
        }
        if !moved.is_empty() {
            self.settings.insert("args".into(), moved.into());
        }
        Ok(())
    }

    fn read_env(&mut self, entry: &Entry, variables: &Variables) -> Result<(), String> {
        let mut env = Map::new();
        for (name, written) in texts_in(entry.get("env")) {
            if DROPPED_VARIABLES.contains(&&*name) {
                continue;
            }
            let value = match self.take_secret(&name, &written, variables)? {
                Some(secret) => secret,
                None => json!(self.propose_from(&name, &variables.expand(&written).map_err(unknown)?)),
            };
            env.insert(name, value);
        }
        // Codex passes these on from its own environment.
        for name in entry
            .get("env_vars")
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            let value = std::env::var(name).ok();
            match (Sensitivity::of(name, value.as_deref().unwrap_or("unknown")), value) {
                (Sensitivity::Plain, value) => {
                    env.extend(value.map(|value| (name.into(), json!(self.propose_from(name, &value)))))
                }
                (sensitivity, value) => {
                    let secret = self.add_secret(name, value);
                    secret.is_a_password = sensitivity == Sensitivity::Password;
                    secret.from_client = Some((name.into(), None));
                    env.insert(name.into(), json!({ "secret": secret.name }));
                }
            }
        }
        if !env.is_empty() {
            self.settings.insert("env".into(), env.into());
        }
        Ok(())
    }

    fn add_secret(&mut self, origin: &str, value: Option<String>) -> &mut MovedSecret {
        let mut name = secret_name(origin);
        if self.secrets.iter().any(|other| other.name == name) {
            name = format!("{name}_{}", self.secrets.len() + 1);
        }
        self.secrets.push_mut(MovedSecret {
            origin: origin.into(),
            name,
            is_a_password: false,
            value,
            from_client: None,
            binding: Map::new(),
        })
    }

    /// Adds a secret for what is written. The client goes on filling in a variable, so that it follows a new token.
    fn add_written_secret(&mut self, origin: &str, written: &str, variables: &Variables) -> &mut MovedSecret {
        let secret = self.add_secret(origin, variables.expand(written).ok());
        // A default may be the token itself, which must not stay in the client's file.
        if variables.are_in(written) && !variables.have_a_default_in(written) {
            let is_a_variable = origin
                .chars()
                .all(|character| character.is_ascii_uppercase() || character.is_ascii_digit() || character == '_');
            let variable = if is_a_variable {
                origin.into()
            } else {
                format!("TOOLYARD_SECRET_{}", secret.name.to_uppercase())
            };
            secret.from_client = Some((variable, Some(written.into())));
        }
        secret
    }

    /// If a value is a credential, makes it a secret and gives what takes its place.
    fn take_secret(&mut self, origin: &str, written: &str, variables: &Variables) -> Result<Option<Value>, String> {
        let value = variables.expand(written).ok();
        let sensitivity = match (
            Sensitivity::of(origin, value.as_deref().unwrap_or(written)),
            variables.are_in(written),
        ) {
            // The variable's own name may tell, as in `--login ${API_TOKEN}`.
            (Sensitivity::Plain, true) if !written.contains('/') => {
                Sensitivity::of(written, value.as_deref().unwrap_or("unknown"))
            }
            (sensitivity, _) => sensitivity,
        };
        if sensitivity == Sensitivity::Plain {
            return Ok(None);
        }
        if let Some(value) = &value {
            self.propose_host_of(value);
        }
        let secret = self.add_written_secret(origin, written, variables);
        secret.is_a_password = sensitivity == Sensitivity::Password;
        if secret.from_client.is_none() && secret.value.as_ref().is_none_or(|value| value.contains('\n')) {
            return Err(format!(
                "its {origin} is not one known line of text, as a secret must be"
            ));
        }
        Ok(Some(json!({ "secret": secret.name })))
    }

    /// Proposes the folder or the host that a value names.
    fn propose_from<'a>(&mut self, name: &str, value: &'a str) -> &'a str {
        let path = expand_tilde(Path::new(value));
        // A file that the server will make is not there yet.
        if path.is_absolute()
            && path
                .parent()
                .is_some_and(|folder| folder.is_dir() && folder.parent().is_some())
        {
            self.propose_folder_of(&path);
        }
        if names_an_api(name) {
            self.propose_host_of(value);
        }
        value
    }

    fn propose_folder_of(&mut self, path: &Path) {
        let folder = if path.is_dir() {
            path
        } else {
            path.parent().unwrap_or(path)
        };
        let in_users = std::env::home_dir().and_then(|user| Some(folder.strip_prefix(user).ok()?.to_owned()));
        let is_hidden = in_users.is_some_and(|inside| inside.to_string_lossy().starts_with('.'));
        if !path.is_dir() && (holds_much_else(folder) || is_hidden) {
            let problem = format!(
                "{} would need all of {}; move that file to a folder of its own",
                path.display(),
                folder.display()
            );
            self.stays_because = Some(problem);
        } else if !is_always_visible(folder) {
            self.folders.insert(folder.components().collect(), true);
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

    fn read_remote(&mut self, written: &str, entry: &Entry, variables: &Variables) -> Result<(), String> {
        self.runtime = RuntimeKind::Remote;
        let url = Url::parse(&variables.expand(written).map_err(unknown)?).ok();
        let mut url = url
            .filter(|url| url.password().is_none())
            .ok_or("its URL is not valid, or holds a password")?;
        if entry.get("type") == "sse" || url.path().ends_with("/sse") {
            return Err("it speaks the old HTTP+SSE binding".into());
        }
        if url
            .path()
            .split('/')
            .any(|segment| Sensitivity::of("", segment) != Sensitivity::Plain)
        {
            return Err("its URL's path seems to hold a token, which cannot be kept as a secret".into());
        }
        self.source = url.origin().ascii_serialization();
        self.propose_host_of(url.as_str());
        let pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        let (plain, secret): (Vec<_>, Vec<_>) = pairs
            .into_iter()
            .partition(|(key, value)| Sensitivity::of(key, value) == Sensitivity::Plain);
        if !secret.is_empty() {
            url.set_query(None);
            if !plain.is_empty() {
                url.query_pairs_mut().extend_pairs(plain);
            }
        }
        for (key, value) in secret {
            self.add_secret(&key, Some(value))
                .binding
                .insert("query".into(), json!(key));
        }
        for (header, written) in [texts_in(entry.get("headers")), texts_in(entry.get("http_headers"))].concat() {
            let bearer = written.strip_prefix("Bearer ");
            let secret = self.add_written_secret(&header, bearer.unwrap_or(&written), variables);
            secret.binding.insert("header".into(), json!(header));
            secret
                .binding
                .extend(bearer.map(|_| ("format".into(), json!("Bearer {}"))));
        }
        let bearer = entry
            .get("bearer_token_env_var")
            .as_str()
            .map(|variable| (None, variable.to_owned()));
        let named = texts_in(entry.get("env_http_headers"))
            .into_iter()
            .map(|(header, variable)| (Some(header), variable));
        for (header, variable) in named.chain(bearer) {
            let secret = self.add_secret(&variable, std::env::var(&variable).ok());
            secret
                .binding
                .extend(header.map(|header| ("header".into(), json!(header))));
            secret.from_client = Some((variable, None));
        }
        if let Some(secret) = self.secrets.iter().find(|secret| secret.value.is_none()) {
            return Err(format!(
                "the value of its {} is not known here, so it cannot be tried",
                secret.origin
            ));
        }
        self.settings.insert("source".into(), json!("builtin:upstream"));
        self.settings.insert("config".into(), json!({ "url": url }));
        Ok(())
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

/// Whether a folder is too wide to be granted only because one file is in it.
fn holds_much_else(folder: &Path) -> bool {
    let is_the_users = std::env::home_dir().is_some_and(|user| user.starts_with(folder));
    is_the_users || folder.components().count() <= 2 || folder == Path::new("/var/tmp")
}

/// The file or folder that an argument names. A bare word is taken for one only if it is a file.
fn existing_path(value: &str, base: Option<&Path>) -> Option<PathBuf> {
    let path = expand_tilde(Path::new(value));
    if path.is_absolute() {
        return Some(path).filter(|path| path.exists());
    }
    let path = base?.join(path).canonicalize().ok().filter(|_| !value.is_empty())?;
    Some(path).filter(|path| value.starts_with('.') || value.contains('/') || path.is_file())
}

/// The program's full path, since a client may start Toolyard with a bare `PATH`.
fn locate(command: &str, entry: &Entry, variables: &Variables, base: Option<&Path>) -> Result<PathBuf, String> {
    let found = if command.contains('/') {
        let path = base.unwrap_or(Path::new("")).join(expand_tilde(Path::new(command)));
        Some(path.components().collect::<PathBuf>()).filter(|path| path.is_absolute() && path.is_file())
    } else {
        let own_path = entry.get("env")["PATH"]
            .as_str()
            .and_then(|path| variables.expand(path).ok())
            .unwrap_or_default();
        let mut on_own_path = std::env::split_paths(&own_path).map(|folder| folder.join(command));
        on_own_path
            .find(|file| file.is_absolute() && file.is_file())
            .or_else(|| find_on_path(command))
    };
    found.ok_or_else(|| format!("its program `{command}` was not found"))
}
