//! What a plugin asks for, beside what it has.

use serde::Serialize;
use serde_json::Value;
use toolyard_protocol::json::excerpt;

use crate::catalog::{Plan, Server};
use crate::config::SqlConfig;

/// Something that a plugin asks for and has not been granted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Want {
    /// Such as `net api.example.com`.
    pub what: String,
    /// The command that would grant it.
    pub command: Option<String>,
    /// For a folder to write, the want of only reading it.
    #[serde(skip)]
    includes: Option<String>,
}

/// Each thing that `server` wants and `plan` does not give.
pub(super) fn unmet(server: &Server, plan: &Plan) -> Vec<Want> {
    let wants = server.runtime.as_ref().and_then(|runtime| runtime.about["wants"].as_object());
    let each = wants.into_iter().flatten().flat_map(|(kind, value)| {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(move |item| (&**kind, item))
    });
    each.filter(|(_, item)| !item.is_null() && **item != false)
        .filter_map(|(kind, item)| want(kind, item, plan))
        .collect()
}

fn want(kind: &str, item: &Value, Plan { name, config, .. }: &Plan) -> Option<Want> {
    let text = item.as_str().or(item["guest"].as_str()).map_or_else(|| item.to_string(), str::to_owned);
    // The plugin chooses this word, and the operator pastes it into a shell.
    let word = shlex::try_quote(&excerpt(&text, 300).replace(char::is_control, "?")).unwrap_or_default().into_owned();
    let write = if item["write"] == true { " --write" } else { "" };
    let is_folder = |dir: &&crate::config::DirConfig| {
        dir.guest.as_deref().unwrap_or(&dir.host.to_string_lossy()).trim_matches('/') == text.trim_matches('/')
    };
    let (is_granted, what, command) = match kind {
        "net" => (
            text.parse().is_ok_and(|origin| config.net.contains(&origin)),
            format!("net {word}"),
            format!("grant {name} net {word}"),
        ),
        "dirs" => (
            config.dirs.iter().filter(is_folder).any(|dir| dir.write || write.is_empty()),
            format!("dir {word}{write}"),
            format!("grant {name} dir FOLDER --guest {word}{write}"),
        ),
        "secrets" => (
            config.secrets.contains_key(&text),
            format!("secret {word}"),
            format!("secret set {name} {word} --to ORIGIN"),
        ),
        "sql" => (!matches!(config.sql, SqlConfig::None), "sql".into(), format!("grant {name} sql")),
        "sampling" => (config.sampling, "sampling".into(), format!("grant {name} sampling")),
        _ => return Some(Want { what: format!("{} {word}", excerpt(kind, 64)), command: None, includes: None }),
    };
    let includes = (kind == "dirs" && !write.is_empty()).then(|| format!("dir {word}"));
    (!is_granted).then(|| Want { what, command: Some(format!("toolyard {command}")), includes })
}

impl Want {
    /// Whether this is no more than `other`.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        other.what == self.what || other.includes.as_ref() == Some(&self.what)
    }
}
