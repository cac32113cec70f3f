//! Reading a server that its client starts as a program.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use toolyard_process::{find_on_path, is_always_visible};

use super::{Candidate, text_of, texts_in, unknown};
use crate::home::expand_tilde;
use crate::import::code;
use crate::import::command::{self, Launched};
use crate::import::file::Entry;
use crate::import::variables::Variables;
use crate::servers::{KnownServer, Sensitivity, names_an_api};

/// A confined process has its own of these.
const DROPPED_VARIABLES: [&str; 3] = ["PATH", "HOME", "TMPDIR"];

impl Candidate {
    pub(super) fn read_process(&mut self, command: &str, entry: &Entry, variables: &Variables) -> Result<(), String> {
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

    pub(in crate::import) fn take_signs(&mut self, signs: code::Signs) {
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
                    self.propose_folder_of(&path)?;
                }
            } else {
                self.propose_from(name, &value)?;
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
                None => {
                    let value = variables.expand(&written).map_err(unknown)?;
                    self.propose_from(&name, &value)?;
                    json!(value)
                }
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
                (Sensitivity::Plain, None) => {}
                (Sensitivity::Plain, Some(value)) => {
                    self.propose_from(name, &value)?;
                    env.insert(name.into(), json!(value));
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

    /// Proposes the folder or the host that a value names.
    fn propose_from(&mut self, name: &str, value: &str) -> Result<(), String> {
        let path = expand_tilde(Path::new(value));
        // A file that the server will make is not there yet.
        if path.is_absolute()
            && path
                .parent()
                .is_some_and(|folder| folder.is_dir() && folder.parent().is_some())
        {
            self.propose_folder_of(&path)?;
        }
        if names_an_api(name) {
            self.propose_host_of(value);
        }
        Ok(())
    }

    fn propose_folder_of(&mut self, path: &Path) -> Result<(), String> {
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
            return Err(problem);
        }
        if !is_always_visible(folder) {
            self.folders.insert(folder.components().collect(), true);
        }
        Ok(())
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
