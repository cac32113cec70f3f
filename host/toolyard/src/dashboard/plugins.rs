//! One plugin's page of the dashboard.

use std::collections::HashSet;

use axum::extract::{Extension, Path};
use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_net::NetGrant;
use toolyard_protocol::listing::Kind;
use toolyard_store::blocking;

use super::api::{Operator, parse, reply};
use super::logins;
use crate::catalog::PluginInfo;
use crate::config::{Config, ConfigFile, Grant, PluginEdit, SecretBinding};
use crate::error::Error;
use crate::home::Home;
use crate::http::{Answer, Refused};
use crate::install::held_difference;
use crate::log::{Log, LogFilter};
use crate::name::PluginName;
use crate::scope::ToolFilter;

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
        ["calls", tools] => Some(json!({ "kind": "calls", "tools": tools })),
        [kind @ ("sql" | "sampling")] => Some(json!({ "kind": kind })),
        _ => None,
    }
}

pub(super) async fn list(Extension(operator): Extension<Operator>) -> Answer {
    let catalog = operator.host.catalog.listable().await;
    let problem = catalog.config_problem.as_ref();
    let of_the_home = catalog
        .warnings
        .iter()
        .filter(|(plugin, warning)| plugin.is_none() && Some(warning) != problem);
    let warnings: Vec<_> = of_the_home.map(|(_, warning)| warning).collect();
    reply(json!({ "plugins": catalog.describe(), "config_problem": problem, "warnings": warnings }))
}

pub(super) async fn describe(Extension(operator): Extension<Operator>, Path(name): Path<String>) -> Answer {
    let name: PluginName = name.parse()?;
    let can_remove = !operator.installer().is_bundled(&name);
    let Operator { host, storage, .. } = operator;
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
            Log::of(&storage.home).read(&denials)?,
            ConfigFile::of(&storage.home).settings_of(&name)?,
        ))
    });
    let (denials, settings) = read.await?;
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
    described["settings"] = json!(settings);
    described["config_problem"] = json!(catalog.config_problem);
    described["can_remove"] = can_remove.into();
    described["can_update"] = server.plan.source.is_installed().into();
    // A plugin whose stored tools cannot be read has that as its problem.
    described["held"] = held_difference(server).await.unwrap_or_default().into();
    described["sign_in"] = logins::describe(server).await;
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
    #[serde(default)]
    replace: bool,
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
    Calls {
        tools: String,
    },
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
    query: Option<String>,
    #[serde(default)]
    hand_over: bool,
    #[serde(default)]
    replace: bool,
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
            Self::Calls { tools } => Grant::Calls(tools),
        }
    }
}

pub(super) async fn grant(Extension(operator): Extension<Operator>, Path(name): Path<String>, body: Bytes) -> Answer {
    let name = name.parse()?;
    let GrantForm { grant, revoke, replace } = parse(&body)?;
    let mut grant = grant.into_grant(&operator.storage.home);
    if revoke {
        // A row stands for one grant, and the same folder may be granted at another place too.
        if let Grant::Dir { host, guest, .. } = &mut grant {
            guest.get_or_insert_with(|| host.to_string_lossy().into_owned());
        }
        operator.installer().check_held(&name, &grant)?;
        operator.editor().revoke(name, grant).await?;
    } else {
        if let Some(old) = operator.installer().check_grant(&name, &grant)?.filter(|_| !replace) {
            return Err(Error::Unconfirmed(format!("this takes the place of {old}")).into());
        }
        operator.editor().grant(name, grant).await?;
    }
    operator.applied(json!({})).await
}

pub(super) async fn secret(
    Extension(operator): Extension<Operator>,
    Path(plugin): Path<String>,
    body: Bytes,
) -> Answer {
    let plugin: PluginName = plugin.parse()?;
    let form: SecretForm = parse(&body)?;
    if form.remove {
        operator.editor().remove_secret(plugin, form.name).await?;
        return operator.applied(json!({})).await;
    }
    let set = move |file: &ConfigFile| {
        let config = Config::read(&file.home)?;
        let exists = config
            .plugins
            .get(&plugin)
            .is_some_and(|config| config.secrets.contains_key(&form.name));
        if exists && !form.replace {
            return Err(Error::Unconfirmed(format!(
                "{plugin} already has a secret named `{}`",
                form.name
            )));
        }
        if [&form.header, &form.query]
            .iter()
            .all(|text| text.as_ref().is_some_and(|text| !text.is_empty()))
        {
            return Err(Error::invalid_value("give a header or a query parameter, and not both"));
        }
        let binding = SecretBinding {
            header: form.header,
            query: form.query,
            hand_over: form.hand_over,
            format: form.format,
            to: form.to,
            except: Vec::new(),
        };
        file.set_secret(&plugin, &form.name, form.value.trim(), &binding)
    };
    operator.editor().apply(set).await?;
    operator.applied(json!({})).await
}

pub(super) async fn settings(
    Extension(operator): Extension<Operator>,
    Path(name): Path<String>,
    body: Bytes,
) -> Answer {
    let plugin: PluginName = name.parse()?;
    let mut edit: PluginEdit = parse(&body)?;
    if let Some(source) = &edit.source {
        operator.installer().check_source(&plugin, source.trim()).await?;
    }
    let enabled = edit.enabled.take();
    let filter = edit.tools.clone().unwrap_or_default();
    let edited = plugin.clone();
    operator
        .editor()
        .apply(move |file| file.edit_settings(&edited, &edit))
        .await?;
    if let Some(is_enabled) = enabled {
        operator.installer().set_enabled(&plugin, is_enabled).await?;
    }
    operator.host.catalog.reload().await;
    idle_rules(&operator, &plugin, &filter).await
}

pub(super) async fn check_filter(
    Extension(operator): Extension<Operator>,
    Path(name): Path<String>,
    body: Bytes,
) -> Answer {
    idle_rules(&operator, &name, &parse(&body)?).await
}

/// The tools of a plugin that is not serving are not known, so its rules get no warning.
async fn idle_rules(operator: &Operator, plugin: &str, filter: &ToolFilter) -> Answer {
    let catalog = operator.host.catalog.listable().await;
    let server = catalog.servers.get(plugin).filter(|server| server.serving().is_some());
    reply(json!({ "warnings": server.map(|server| server.idle_rules(filter)).unwrap_or_default() }))
}
