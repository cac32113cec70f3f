//! The dashboard's page of keys.

use axum::extract::Extension;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Operator, parse, reply};
use crate::error::Error;
use crate::globs::Globs;
use crate::http::Answer;
use crate::key_file::Key;
use crate::keys::{Keys, NewKey};
use crate::rate::Rate;
use crate::scope::{Scope, ToolFilter};

pub(super) async fn list(Extension(operator): Extension<Operator>) -> Answer {
    let describe = |key: &Key| {
        let mut described = key.describe();
        described["hasExpired"] = key.has_expired().into();
        described
    };
    reply(json!({ "keys": Keys::of(&operator.storage).list().await?.iter().map(describe).collect::<Value>() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyForm {
    #[serde(default)]
    name: String,
    servers: Option<Vec<String>>,
    allow: Option<Globs>,
    #[serde(default)]
    deny: Globs,
    #[serde(default)]
    routes: Vec<String>,
    user: Option<String>,
    expires: Option<String>,
    rate: Option<Rate>,
}

impl KeyForm {
    fn into_key(self) -> Result<NewKey, Error> {
        let Self {
            name,
            servers,
            allow,
            deny,
            routes,
            user,
            expires,
            rate,
        } = self;
        let lifetime = expires
            .map(|time| humantime::parse_duration(&time))
            .transpose()
            .map_err(|_| Error::invalid_value("the expiry is a time such as 90d"))?;
        Ok(NewKey {
            name,
            user,
            scope: Scope {
                servers: servers.unwrap_or(Scope::all().servers),
                tools: ToolFilter { allow, deny },
            },
            routes,
            lifetime,
            rate,
        })
    }
}

pub(super) async fn create(Extension(operator): Extension<Operator>, body: Bytes) -> Answer {
    let key = parse::<KeyForm>(&body)?.into_key()?;
    reply(json!({ "token": Keys::of(&operator.storage).create(key).await? }))
}

pub(super) async fn preview(Extension(operator): Extension<Operator>, body: Bytes) -> Answer {
    let scope = parse::<KeyForm>(&body)?.into_key()?.scope;
    reply(json!(operator.host.catalog.listable().await.reach(&scope)))
}

pub(super) async fn revoke(Extension(Operator { host, storage, .. }): Extension<Operator>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct Named {
        id: String,
    }
    Keys::of(&storage).revoke_id(&parse::<Named>(&body)?.id).await?;
    host.access.key_changes.report();
    host.access.key_changes.settled().await;
    reply(json!({}))
}
