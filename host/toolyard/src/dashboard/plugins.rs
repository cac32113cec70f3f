//! One plugin's page of the dashboard.

use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::{Extension, Path};
use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_net::NetGrant;
use toolyard_protocol::listing::Kind;
use toolyard_store::blocking;

use super::api::{Operator, Query, parse, reply};
use crate::catalog::PluginInfo;
use crate::config::{ConfigFile, Grant, PluginEdit, SecretBinding};
use crate::drop_in::add_plugin;
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::home::Home;
use crate::http::{Answer, Refused};
use crate::log::{Log, LogFilter};
use crate::name::PluginName;
use crate::settings::Settings;
use crate::switches::Switches;

const MAX_DENIALS: usize = 20;

/// The grant in the command that ends a denial.
fn suggested_grant(message: &str, plugin: &str) -> Option<Value> {
    let words = shlex::split(message.strip_suffix('`')?.rsplit_once("; allow it with `")?.1)?;
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match words.strip_prefix(&["toolyard", "grant", plugin])? {
        ["dir", host, rest @ ..] => Some(json!({
            "kind": "dir",
            "host": host,
            "guest": rest.strip_prefix(&["--guest"]).and_then(<[_]>::first),
            "write": rest.last() == Some(&"--write"),
        })),
        ["net", host] => Some(json!({ "kind": "net", "host": host })),
        [kind @ ("sql" | "sampling")] => Some(json!({ "kind": kind })),
        _ => None,
    }
}

pub(super) async fn list(Extension(operator): Extension<Operator>) -> Answer {
    reply(json!({ "plugins": operator.host.catalog.listable().await.describe() }))
}

pub(super) async fn describe(
    Extension(Operator { host, storage, .. }): Extension<Operator>,
    Path(name): Path<String>,
) -> Answer {
    let name: PluginName = name.parse()?;
    let catalog = host.catalog.once_loaded(|loading| loading.is(&name)).await;
    let server = catalog
        .servers
        .get(&name)
        .ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "there is no such plugin"))?;
    let read = blocking(move || {
        let denials = LogFilter {
            kind: Some("denial".into()),
            server: Some(name.to_string()),
            contains: None,
            limit: 1000,
        };
        Ok::<_, Error>((
            denials.apply(Log::of(&storage.home).read()?),
            ConfigFile::of(&storage.home).config_text(&name)?,
        ))
    });
    let (denials, config) = read.await?;
    let mut seen = HashSet::new();
    let denials = denials
        .iter()
        .rev()
        .filter(|denial| seen.insert(&denial.message))
        .take(MAX_DENIALS);

    let mut described = json!(PluginInfo::new(server, &catalog));
    described["definitions"] = server
        .items
        .iter()
        .filter(|item| item.kind == Kind::Tool)
        .map(|item| json!(item.definition))
        .collect();
    described["settings"] =
        json!({ "source": server.plan.terms.config.source, "config": config, "tools": server.plan.terms.config.tools });
    described["denials"] = denials
        .map(|denial| {
            json!({
                "at": denial.at,
                "message": denial.message,
                "grant": suggested_grant(&denial.message, server.name()),
            })
        })
        .collect();
    reply(described)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GrantForm {
    grant: GrantFields,
    #[serde(default)]
    revoke: bool,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
enum GrantFields {
    Dir {
        host: String,
        guest: Option<String>,
        #[serde(default)]
        write: bool,
    },
    Net {
        host: NetGrant,
    },
    Sql {
        file: Option<String>,
    },
    SharedSql {
        plugin: PluginName,
    },
    Sampling,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SecretForm {
    name: String,
    #[serde(default)]
    remove: bool,
    #[serde(default)]
    value: String,
    #[serde(default)]
    to: Vec<NetGrant>,
    header: Option<String>,
    format: Option<String>,
}

impl GrantFields {
    /// A browser has no current folder, so a relative path starts at the home, as in the config.
    fn into_grant(self, home: &Home) -> Grant {
        match self {
            Self::Dir { host, guest, write } => Grant::Dir {
                host: home.resolve(host.as_ref()),
                guest,
                write,
            },
            Self::Net { host } => Grant::Net(host),
            Self::Sql { file: None } => Grant::Sql(None),
            Self::Sql { file: Some(name) } => Grant::database(&name, |file| home.resolve(file)),
            Self::SharedSql { plugin } => Grant::SharedSql(plugin),
            Self::Sampling => Grant::Sampling,
        }
    }
}

/// Answers once the host has taken up a change.
async fn applied(operator: &Operator) -> Answer {
    operator.host.catalog.reload().await;
    reply(json!({}))
}

pub(super) async fn grant(Extension(operator): Extension<Operator>, Path(name): Path<String>, body: Bytes) -> Answer {
    let name = name.parse()?;
    let GrantForm { grant, revoke } = parse(&body)?;
    let grant = grant.into_grant(&operator.storage.home);
    let editor = ConfigEditor::with_storage(&operator.storage);
    if revoke {
        editor.revoke(name, grant).await?;
    } else {
        editor.grant(name, grant).await?;
    }
    applied(&operator).await
}

pub(super) async fn secret(
    Extension(operator): Extension<Operator>,
    Path(plugin): Path<String>,
    body: Bytes,
) -> Answer {
    let plugin = plugin.parse()?;
    let SecretForm {
        name,
        remove,
        value,
        to,
        header,
        format,
    } = parse(&body)?;
    let editor = ConfigEditor::with_storage(&operator.storage);
    if remove {
        editor.remove_secret(plugin, name).await?;
    } else {
        editor
            .set_secret(
                plugin,
                name,
                value.trim().into(),
                SecretBinding {
                    header,
                    format,
                    to,
                    except: Vec::new(),
                    ..SecretBinding::default()
                },
            )
            .await?;
    }
    applied(&operator).await
}

pub(super) async fn settings(
    Extension(operator): Extension<Operator>,
    Path(name): Path<String>,
    body: Bytes,
) -> Answer {
    let plugin: PluginName = name.parse()?;
    let edit: PluginEdit = parse(&body)?;
    let enables = edit.enabled == Some(true);
    ConfigEditor::with_storage(&operator.storage)
        .apply(move |file| file.edit_settings(&plugin, &edit))
        .await?;
    if enables {
        Switches::set(&*operator.storage.store, &name, |switch| switch.disabled = false).await?;
    }
    applied(&operator).await
}

pub(super) async fn upload(
    Extension(operator): Extension<Operator>,
    Extension(settings): Extension<Arc<Settings>>,
    Path(name): Path<String>,
    query: Query,
    wasm: Bytes,
) -> Answer {
    let name: PluginName = name.parse()?;
    let home = &operator.storage.home;
    let file = home.plugins().join(format!("{name}.wasm"));
    if let Some(server) = operator.host.catalog.current().servers.get(&name)
        && server.plan.source.file() != Some(&file)
    {
        let holder = server.plan.source.describe();
        return Err(Error::Conflict(format!("`{name}` is taken by {holder}; give the file another name")).into());
    }
    if file.exists() && query.get("replace").is_none() {
        let message = format!("there is already a plugin named {name}, whose grants this one would get");
        return Err(Refused::new(StatusCode::CONFLICT, message));
    }
    add_plugin(home, &name, wasm.into(), settings.compiler.clone()).await?;
    applied(&operator).await
}
