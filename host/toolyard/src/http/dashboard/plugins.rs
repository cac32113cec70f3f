//! One plugin's page of the dashboard.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::listing::Kind;

use super::api::parse;
use crate::config::PluginEdit;
use crate::host::Shared;
use crate::http::Refused;
use crate::{Error, Grant, LogFilter, NetGrant, PluginInfo, PluginName, SecretBinding};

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

pub(super) async fn describe(host: &Arc<Shared>, name: PluginName) -> Result<Value, Refused> {
    let catalog = host.catalog_without(|loading| loading.is(&name)).await;
    let server =
        catalog.servers.get(&name).ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "there is no such plugin"))?;
    let read = host.with_home(move |_, home| {
        let denials =
            LogFilter { kind: Some("denial".into()), server: Some(name.to_string()), contains: None, limit: 1000 };
        Ok((denials.apply(home.log().read()?), home.config_text(&name)?))
    });
    let ((denials, config), mut seen) = (read.await?, HashSet::new());
    let denials = denials.iter().rev().filter(|denial| seen.insert(&denial.message)).take(MAX_DENIALS);

    let mut described = json!(PluginInfo::new(server, &catalog));
    described["definitions"] =
        server.items.iter().filter(|item| item.kind == Kind::Tool).map(|item| json!(item.definition)).collect();
    described["settings"] =
        json!({ "source": server.plan.config.source, "config": config, "tools": server.plan.config.tools });
    described["denials"] = denials
        .map(|denial| {
            json!({
                "at": denial.at,
                "message": denial.message,
                "grant": suggested_grant(&denial.message, server.name()),
            })
        })
        .collect();
    Ok(described)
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

pub(super) async fn change(
    host: &Arc<Shared>,
    name: PluginName,
    action: &str,
    body: Bytes,
    replace: bool,
) -> Result<(), Refused> {
    if action == "upload" {
        upload(host, &name, body, replace).await?;
    } else {
        let action = action.to_owned();
        host.with_home(move |_, home| match &*action {
            "grant" => {
                let GrantForm { grant, revoke } = parse(&body)?;
                // A browser has no current folder, so a relative path is as in the config.
                let path = |path: String| home.resolve(path.as_ref());
                let grant = match grant {
                    GrantFields::Dir { host, guest, write } => Grant::Dir { host: path(host), guest, write },
                    GrantFields::Net { host } => Grant::Net(host),
                    GrantFields::Sql { file } => {
                        file.map_or(Grant::Sql(None), |name| Grant::database(&name, |file| home.resolve(file)))
                    }
                    GrantFields::SharedSql { plugin } => Grant::SharedSql(plugin),
                    GrantFields::Sampling => Grant::Sampling,
                };
                if revoke { home.revoke(&name, &grant) } else { home.grant(&name, &grant) }
            }
            "secret" => match parse(&body)? {
                SecretForm { name: secret, remove: true, .. } => home.remove_secret(&name, &secret),
                SecretForm { name: secret, value, to, header, format, .. } => home.set_secret(
                    &name,
                    &secret,
                    value.trim(),
                    &SecretBinding { header, format, to, except: Vec::new() },
                ),
            },
            "settings" => home.edit_settings(&name, &parse::<PluginEdit>(&body)?),
            _ => Err(Error::Invalid("there is no such action".into())),
        })
        .await?;
    }
    host.reload().await;
    Ok(())
}

async fn upload(host: &Shared, name: &PluginName, wasm: Bytes, replace: bool) -> Result<(), Refused> {
    let home = host.home.as_ref().ok_or_else(|| Error::Invalid("this host has no home".into()))?;
    let (catalog, file) = (host.catalog.load_full(), home.plugins().join(format!("{name}.wasm")));
    match catalog.servers.get(name).map(|server| &server.plan.source) {
        Some(source) if source.file() != Some(&file) => {
            Err(Error::Invalid(format!("`{name}` is taken by {}; give the file another name", source.describe()))
                .into())
        }
        _ if file.exists() && !replace => Err(Refused::new(
            StatusCode::CONFLICT,
            format!("there is already a plugin named {name}, whose grants this one would get"),
        )),
        _ => Ok(home.add_plugin(name, wasm.into(), host.compiler.clone()).await.map(drop)?),
    }
}
