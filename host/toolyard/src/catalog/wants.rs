//! What a plugin asks for, beside what it has.

use std::path::Path;

use serde::Serialize;
use toolyard_protocol::json::excerpt;

use super::about::Wanted;
use super::{Executable, Plan, Server, Source};
use crate::config::Text;
use crate::home::{expand_tilde, resolve};
use crate::name::PluginName;
use crate::servers::KnownServer;

/// Something that a plugin asks for and has not been granted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Want {
    /// Such as `net api.example.com`.
    pub what: String,
    /// The command that would grant it.
    pub command: Option<String>,
}

impl Want {
    fn with_no_command(kind: &str, text: &str) -> Self {
        Self {
            what: format!("{} {}", excerpt(kind, 64), shell_word(text)),
            command: None,
        }
    }

    pub(crate) fn new(wanted: &Wanted, plugin: &PluginName) -> Self {
        let (what, arguments) = match wanted {
            Wanted::Net(origin) => {
                let origin = shell_word(origin);
                (format!("net {origin}"), format!("grant {plugin} net {origin}"))
            }
            Wanted::Dir { guest, write } => {
                let place = shell_word(guest) + if *write { " --write" } else { "" };
                (
                    format!("dir {place}"),
                    format!("grant {plugin} dir FOLDER --guest {place}"),
                )
            }
            Wanted::Secret(name) => {
                let name = shell_word(name);
                (
                    format!("secret {name}"),
                    format!("secret set {plugin} {name} --to ORIGIN"),
                )
            }
            Wanted::BoundSecret(name, options) => {
                let name = shell_word(name);
                let options: String = options
                    .iter()
                    .map(|(option, text)| format!(" --{option} {}", shell_word(text)))
                    .collect();
                (format!("secret {name}"), format!("secret set {plugin} {name}{options}"))
            }
            Wanted::AnyDir { write: false } => ("a folder".into(), format!("grant {plugin} dir FOLDER")),
            Wanted::AnyDir { write: true } => {
                ("a folder to write".into(), format!("grant {plugin} dir FOLDER --write"))
            }
            Wanted::Calls(glob) => {
                let glob = shell_word(glob);
                (format!("calls {glob}"), format!("grant {plugin} calls {glob}"))
            }
            Wanted::Variable(name) => return Self::with_no_command("env", name),
            Wanted::Setting(key) => return Self::with_no_command("config", key),
            Wanted::Sql => ("sql".into(), format!("grant {plugin} sql")),
            Wanted::Sampling => ("sampling".into(), format!("grant {plugin} sampling")),
            Wanted::Unknown { kind, text } => return Self::with_no_command(kind, text),
        };
        Self {
            what,
            command: Some(format!("toolyard {arguments}")),
        }
    }
}

/// The plugin chooses this word, and the operator pastes it into a shell.
pub(crate) fn shell_word(text: &str) -> String {
    shlex::try_quote(&excerpt(text, 300).replace(char::is_control, "?"))
        .unwrap_or_default()
        .into_owned()
}

/// Each thing that `server` wants and `plan` does not give.
pub(crate) fn unmet<'a>(server: &'a Server, plan: &Plan) -> Vec<&'a Wanted> {
    let Some(runtime) = &server.runtime else {
        return Vec::new();
    };
    runtime
        .about
        .wants
        .iter()
        .filter(|wanted| !wanted.is_granted_by(&plan.terms.config))
        .collect()
}

impl Plan {
    /// A package does not say what it wants, so this goes by its arguments and by what is known of it.
    pub fn wants_of_package(&self) -> Vec<Want> {
        let Source::Local(Executable::Package(spec, _), _) = &self.source else {
            return Vec::new();
        };
        let config = &self.terms.config;
        let mut wants = Vec::new();
        for text in config.args.iter().chain(config.env.values()) {
            let Text::Plain(text) = text else { continue };
            let path = expand_tilde(Path::new(text));
            let is_granted = config
                .dirs
                .iter()
                .any(|dir| path.starts_with(resolve(self.home.as_ref(), &dir.host)));
            if path.is_absolute() && path.is_dir() && !is_granted {
                let folder = shell_word(&path.to_string_lossy());
                wants.push(Want {
                    what: format!("dir {folder}"),
                    command: Some(format!("toolyard grant {} dir {folder} --write", self.name)),
                });
            }
        }
        let hosts = KnownServer::of(spec).map_or(&[][..], |known| known.hosts);
        let hosts = hosts.iter().map(|host| Wanted::Net(host.to_string()));
        let secrets = config
            .unbound_secrets()
            .into_iter()
            .map(|secret| Wanted::Secret(secret.clone()));
        let unmet = hosts.chain(secrets).filter(|wanted| !wanted.is_granted_by(config));
        wants.extend(unmet.map(|wanted| Want::new(&wanted, &self.name)));
        wants
    }
}

impl Server {
    /// All that it wants and does not have, and each secret that has no value.
    pub(super) fn lacking(&self) -> Vec<String> {
        let plan = &self.plan;
        let own = unmet(self, plan)
            .into_iter()
            .map(|wanted| Want::new(wanted, &plan.name));
        let unset = plan.missing_secrets().map(|(name, _)| format!("secret {name}"));
        own.chain(plan.wants_of_package())
            .map(|want| want.what)
            .chain(unset)
            .collect()
    }
}
