//! Making a plugin of one server, once it has been seen to work.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_net::NetGrant;
use toolyard_store::blocking;

use super::{Candidate, code};
use crate::catalog::{Inspector, Plan, PluginInfo};
use crate::config::RuntimeKind;
use crate::error::Error;
use crate::install::{Installer, Need, allow_sign_in, find_need, read_only_names};
use crate::name::PluginName;
use crate::servers::{KnownServer, PackageSpec, private_home};

/// The keys that tell whether a plugin is the very server that is being moved.
const IDENTITY: [&str; 8] = ["source", "command", "bin", "args", "env", "cwd", "config", "prefix"];

/// What became of one server.
#[derive(Debug)]
#[non_exhaustive]
pub struct Moved {
    /// Its name in the client.
    pub name: String,
    /// Its plugin, or why it stays as it was.
    pub outcome: Result<PluginInfo, Error>,
}

impl Candidate {
    /// Why its grants are not settled, if they are not.
    fn open_question(&self) -> Option<Error> {
        let name = self.name.clone();
        let passwords = self.passwords().join(", ");
        if self.lacks_a_folder && self.folders.is_empty() {
            Some(Error::FoldersUnknown(name))
        } else if self.hosts.is_none() {
            Some(Error::HostsUnknown(name))
        } else if !passwords.is_empty() && !self.hand_over {
            Some(Error::NeedsHandingOver {
                server: name,
                secrets: passwords,
            })
        } else {
            None
        }
    }

    fn with_grants(&self) -> Map<String, Value> {
        let mut settings = self.settings.clone();
        let hosts = self.hosts.clone().unwrap_or_default();
        let is_covered = |folder: &Path, write: bool| {
            let mut others = self.folders.iter().filter(|(other, _)| *other != folder);
            others.any(|(other, other_write)| folder.starts_with(other) && *other_write >= write)
        };
        let folders = self
            .folders
            .iter()
            .filter(|(folder, write)| !is_covered(folder, **write));
        let dirs = folders.map(|(host, write)| {
            if *write {
                json!({ "host": host, "write": true })
            } else {
                json!({ "host": host })
            }
        });
        // A token crosses the network in the clear only for a server that has no HTTPS host at all.
        let has_only_cleartext = hosts.iter().all(NetGrant::is_cleartext);
        let gets_tokens = |host: &&NetGrant| !host.is_any_host() && (!host.is_cleartext() || has_only_cleartext);
        let mut secrets = Map::new();
        for secret in &self.secrets {
            let mut binding = secret.binding.clone();
            binding.extend(
                secret
                    .from_client
                    .as_ref()
                    .map(|(variable, _)| ("env".into(), json!(variable))),
            );
            if self.hand_over && secret.binding.is_empty() && self.runtime == RuntimeKind::Process {
                binding.insert("hand_over".into(), json!(true));
            } else {
                binding.insert(
                    "to".into(),
                    hosts.iter().filter(gets_tokens).map(|host| json!(host)).collect(),
                );
                binding.extend(self.header.as_ref().map(|header| ("header".into(), json!(header))));
            }
            secrets.insert(secret.name.clone(), binding.into());
        }
        let grants = [
            ("dirs", dirs.collect()),
            ("net", json!(hosts)),
            ("secrets", secrets.into()),
        ];
        let given = grants
            .into_iter()
            .filter(|(_, grant): &(_, Value)| *grant != json!([]) && *grant != json!({}));
        settings.extend(given.map(|(key, grant)| (key.into(), grant)));
        settings
    }
}

impl Installer {
    /// Leaves nothing in the home if the server cannot be moved, unless it only awaits a sign-in.
    pub(super) async fn move_server(&self, candidate: &mut Candidate) -> Result<PluginInfo, Error> {
        if let Some(reason) = &candidate.stays_because {
            return Err(Error::Conflict(reason.clone()));
        }
        // The client's saved permissions go by the tools' names.
        candidate.settings.insert("prefix".into(), json!(""));
        let inspector = self.inspector()?;
        let (name, exists) = self.name_for(candidate, &inspector)?;
        if exists {
            if inspector.plan(&name).is_none_or(|plan| !plan.is_enabled()) {
                return Err(Error::Conflict(format!("its plugin {name} is switched off")));
            }
            return self.reuse_plugin(candidate, &name, &inspector).await;
        }
        if let Some(question) = candidate.open_question().filter(|_| !candidate.awaits_its_code()) {
            return Err(question);
        }
        let moved = self.add_plugin(candidate, &name, &inspector).await;
        if moved.is_err() {
            let folder = self.storage.home.server(&name);
            _ = blocking(move || disk::remove_tree(&folder)).await;
        }
        moved
    }

    /// Adds the folders and hosts that the plan shows to the plugin that is this server already.
    async fn reuse_plugin(
        &self,
        candidate: &Candidate,
        name: &PluginName,
        inspector: &Inspector,
    ) -> Result<PluginInfo, Error> {
        let before = inspector.config.written_for(name);
        let mut settings = before.clone();
        let proposed = candidate.with_grants();
        for key in ["dirs", "net"] {
            for grant in proposed.get(key).and_then(Value::as_array).into_iter().flatten() {
                if let Value::Array(granted) = settings.entry(key).or_insert(json!([]))
                    && !granted.contains(grant)
                {
                    granted.push(grant.clone());
                }
            }
        }
        let info = try_out(candidate, name, inspector, &mut settings).await?;
        settings.retain(|key, value| before.get(key) != Some(value));
        if !settings.is_empty() {
            self.set_keys(name, settings).await?;
        }
        Ok(info)
    }

    /// A name that nothing else has or had, or that of the plugin which is this very server already.
    fn name_for(&self, candidate: &Candidate, inspector: &Inspector) -> Result<(PluginName, bool), Error> {
        let plain = |character: char| {
            if character.is_ascii_alphanumeric() || character == '_' {
                character
            } else {
                '-'
            }
        };
        let stem: String = candidate.name.chars().map(plain).take(56).collect();
        let stem = Some(stem.trim_matches('-'))
            .filter(|stem| !stem.is_empty())
            .unwrap_or("server");
        let plans = inspector.plans();
        let home = &self.storage.home;
        let names = [stem.to_owned()]
            .into_iter()
            .chain((2..10_000).map(|number| format!("{stem}-{number}")));
        for name in names
            .filter_map(|name| name.parse::<PluginName>().ok())
            .filter(|name| !self.is_bundled(name))
        {
            let written = inspector.config.written_for(&name);
            let has_same_secrets = candidate.secrets.iter().all(|secret| {
                let binding = written
                    .get("secrets")
                    .map_or(&Value::Null, |secrets| &secrets[&secret.name]);
                match &secret.from_client {
                    Some((variable, _)) => binding["env"] == **variable,
                    None => {
                        binding.is_object()
                            && disk::read_text(&home.secret_file(&name, &secret.name)).ok().flatten() == secret.value
                    }
                }
            });
            if IDENTITY
                .iter()
                .all(|key| written.get(*key) == candidate.settings.get(*key))
                && has_same_secrets
            {
                return Ok((name, true));
            }
            let has_data = home.server(&name).join("homes").exists();
            if written.is_empty() && !has_data && plans.iter().all(|plan| !plan.name.eq_ignore_ascii_case(&name)) {
                return Ok((name, false));
            }
        }
        Err(Error::Conflict("every name for it is taken".into()))
    }

    async fn add_plugin(
        &self,
        candidate: &mut Candidate,
        name: &PluginName,
        inspector: &Inspector,
    ) -> Result<PluginInfo, Error> {
        let home = self.storage.home.clone();
        let folder = home.server(name);
        disk::remove_tree(&folder).at(&folder)?;
        if let Some(spec) = candidate.package.clone() {
            let bare = Map::from_iter([("source".into(), json!(spec.to_string()))]);
            let package = inspector
                .packages(&inspector.plan_with(name, bare)?)
                .await?
                .fetch(&spec, None)
                .await?;
            candidate
                .settings
                .insert("digest".into(), json!(package.manifest.digest));
            if KnownServer::of(&spec).is_none() {
                let code = package.files.join(&package.manifest.contents.code);
                candidate.take_signs(blocking(move || code::read(&code)).await);
            }
        }
        if let Some(question) = candidate.open_question() {
            return Err(question);
        }
        let mut settings = candidate.with_grants();
        if candidate.runtime == RuntimeKind::Remote
            && candidate.secrets.is_empty()
            && let Ok(Need::SignIn { public, .. }) = find_need(inspector, name, &settings).await
        {
            // Signing in needs the plugin, and the client keeps its own entry until that has worked.
            allow_sign_in(&mut settings, &public);
            self.set_keys(name, settings).await?;
            return Err(Error::SignIn(format!(
                "it needs a sign-in; run `toolyard login {name}`, and then this command again"
            )));
        }
        let info = try_out(candidate, name, inspector, &mut settings).await?;
        if let Some(spec) = &candidate.package {
            carry_data_over(spec, &candidate.settings, &private_home(&folder, "local"))?;
        }
        for secret in candidate.secrets.iter().filter(|secret| secret.from_client.is_none()) {
            let file = home.secret_file(name, &secret.name);
            disk::replace(&file, secret.value.as_deref().unwrap_or_default().as_bytes()).at(&file)?;
        }
        self.set_keys(name, settings).await?;
        Ok(info)
    }
}

/// Loads the plugin with these settings, and adds its read-only hints to them if the operator accepts those.
async fn try_out(
    candidate: &Candidate,
    name: &PluginName,
    inspector: &Inspector,
    settings: &mut Map<String, Value>,
) -> Result<PluginInfo, Error> {
    let load = async |settings: &Map<String, Value>| {
        let mut plan = inspector.plan_with(name, settings.clone())?;
        set_secrets(candidate, &mut plan);
        check(inspector, plan).await
    };
    let info = load(settings).await?;
    if !candidate.accept_read_only || read_only_names(&info).is_empty() {
        return Ok(info);
    }
    settings.insert("read_only".into(), json!(read_only_names(&info)));
    load(settings).await
}

fn set_secrets(candidate: &Candidate, plan: &mut Plan) {
    for secret in &candidate.secrets {
        if let Some(value) = &secret.value {
            plan.set_secret(&secret.name, value.clone());
        }
    }
}

/// Loads a plugin, and fails unless the client would get every tool that it has now.
async fn check(inspector: &Inspector, plan: Plan) -> Result<PluginInfo, Error> {
    let source = plan.source.describe();
    let server = inspector.load(plan).await;
    server.close().await;
    let info = PluginInfo::alone(&server, source);
    if let Some(problem) = &info.problem {
        return Err(Error::NotLoaded(format!("it does not load: {problem}")));
    }
    if server.unserved > 0 {
        return Err(Error::NotLoaded(format!(
            "it would lose something: {}",
            info.warnings.join("; ")
        )));
    }
    Ok(info)
}

/// Copies the file that a server has been keeping inside its package, in npx's cache, to its private home.
fn carry_data_over(spec: &PackageSpec, settings: &Map<String, Value>, home: &Path) -> Result<(), Error> {
    let Some((variable, file)) = KnownServer::of(spec).and_then(|known| known.data_file) else {
        return Ok(());
    };
    match settings.get("env").and_then(|env| env[variable].as_str()) {
        Some(path) if path.starts_with(['/', '~']) => return Ok(()),
        Some(_) => {
            let problem =
                format!("its {variable} is inside its own package, which becomes read-only; give a full path first");
            return Err(Error::Conflict(problem));
        }
        None => {}
    }
    let named = ["npm_config_cache", "NPM_CONFIG_CACHE"]
        .into_iter()
        .find_map(std::env::var_os)
        .map(PathBuf::from);
    let cache = named
        .or_else(|| Some(std::env::home_dir()?.join(".npm")))
        .unwrap_or_default();
    let in_copy = |copy: std::fs::DirEntry| {
        copy.path()
            .join("node_modules")
            .join(&spec.name)
            .join("dist")
            .join(file)
    };
    let files = disk::entries(cache.join("_npx")).map(in_copy);
    let newest = files
        .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file)))
        .max();
    if let Some((_, from)) = newest {
        let to = home.join(file);
        disk::replace(&to, &*disk::read(&from).at(&from)?).at(&to)?;
    }
    Ok(())
}
