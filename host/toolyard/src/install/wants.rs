//! What a plugin asks for, beside what it has.

use serde::Serialize;
use toolyard_protocol::json::excerpt;

use crate::catalog::{Plan, Server, Wanted};
use crate::name::PluginName;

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
    pub(super) fn new(wanted: &Wanted, plugin: &PluginName) -> Self {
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
            Wanted::Variable(name) => {
                return Self {
                    what: format!("env {}", shell_word(name)),
                    command: None,
                };
            }
            Wanted::Sql => ("sql".into(), format!("grant {plugin} sql")),
            Wanted::Sampling => ("sampling".into(), format!("grant {plugin} sampling")),
            Wanted::Unknown { kind, text } => {
                return Self {
                    what: format!("{} {}", excerpt(kind, 64), shell_word(text)),
                    command: None,
                };
            }
        };
        Self {
            what,
            command: Some(format!("toolyard {arguments}")),
        }
    }
}

/// The plugin chooses this word, and the operator pastes it into a shell.
pub(super) fn shell_word(text: &str) -> String {
    shlex::try_quote(&excerpt(text, 300).replace(char::is_control, "?"))
        .unwrap_or_default()
        .into_owned()
}

/// Each thing that `server` wants and `plan` does not give.
pub(super) fn unmet<'a>(server: &'a Server, plan: &Plan) -> Vec<&'a Wanted> {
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
