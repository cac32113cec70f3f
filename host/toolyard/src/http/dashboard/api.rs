//! The dashboard's JSON API. Each change is a method of `Home` that the CLI also calls.

use std::collections::HashMap;
use std::sync::Arc;

use http::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use toolyard_protocol::MAX_MESSAGE_BYTES;

use super::plugins;
use crate::http::{Refused, Visit};
use crate::journal::Filter;
use crate::{Caller, Error, Globs, Host, Key, LogFilter, NewKey, Rate, Scope, ToolFilter};

const MAX_UPLOAD_BYTES: usize = 128 << 20;

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        let is_the_requests_fault = matches!(error, Error::Invalid(_) | Error::Config { .. });
        Self::new(
            if is_the_requests_fault { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR },
            error.to_string(),
        )
    }
}

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body)
        .map_err(|error| Error::Invalid(error.to_string().split(" at line ").next().unwrap_or_default().into()))
}

#[derive(Deserialize)]
struct Trial {
    tool: String,
    arguments: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyForm {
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
        let Self { name, servers, allow, deny, routes, user, expires, rate } = self;
        let lifetime = expires
            .map(|time| humantime::parse_duration(&time))
            .transpose()
            .map_err(|_| Error::Invalid("the expiry is a time such as 90d".into()))?;
        Ok(NewKey {
            name,
            user,
            scope: Scope { servers: servers.unwrap_or(Scope::all().servers), tools: ToolFilter { allow, deny } },
            routes,
            lifetime,
            rate,
        })
    }
}

pub(super) async fn answer(host: &Host, Visit { head, body, door, .. }: Visit) -> Result<String, Refused> {
    let path: Vec<&str> = head.uri.path().split('/').skip(3).collect();
    let (body, _permit) = body
        .read_up_to(
            if path.last() == Some(&"upload") { MAX_UPLOAD_BYTES } else { MAX_MESSAGE_BYTES },
            &host.shared.bodies,
            "dashboard",
            door.config.request_time,
        )
        .await?;
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let query: HashMap<String, String> = query.into_owned().filter(|(_, value)| !value.is_empty()).collect();
    let (given, shared) = (|name: &str| query.get(name).cloned(), &host.shared);
    let limit = |usual: usize| given("limit").and_then(|limit| limit.parse().ok()).unwrap_or(usual).clamp(1, 1000);

    let answer = match (&head.method, &path[..]) {
        (&Method::GET, ["overview"]) => {
            let range =
                given("range").map(|range| parse(json!(range).to_string().as_bytes())).transpose()?.unwrap_or_default();
            shared.with_home(move |host, home| host.figures.overview(home, range, |_| true)).await?
        }
        (&Method::GET, ["security"]) => json!({ "findings": shared.security_check(false).await? }),
        (&Method::GET, ["plugins"]) => json!({ "plugins": shared.listable().await.describe() }),
        (&Method::GET, ["plugins", name]) => plugins::describe(shared, name.parse()?).await?,
        (&Method::POST, ["plugins", name, action]) => {
            plugins::change(shared, name.parse()?, action, body, query.contains_key("replace"))
                .await
                .map(|()| json!({}))?
        }
        (&Method::POST, ["call"]) => {
            let Trial { tool, arguments } = parse(&body)?;
            let caller = Arc::new(Caller { label: Some(("via", "dashboard".into())), ..Caller::local() });
            return Ok(host
                .call_tool(&caller, &tool, &arguments)
                .await
                .map_err(|error| Error::Invalid(error.message))?);
        }
        (&Method::GET, ["receipts"]) => {
            let until = given("before")
                .map(|time| time.parse())
                .transpose()
                .map_err(|_| Error::Invalid("`before` is an entry's `at`".into()))?;
            let (filter, text, limit) = (
                Filter { until, server: given("server"), outcome: given("outcome"), ..Filter::default() },
                given("q").unwrap_or_default(),
                limit(50),
            );
            let entries = shared.with_home(move |_, home| home.journal().newest(&filter, &text, limit)).await?;
            return Ok(format!(
                r#"{{"entries":[{}]}}"#,
                entries.into_iter().map(|entry| entry.json).collect::<Vec<_>>().join(",")
            ));
        }
        (&Method::GET, ["verify"]) => json!(shared.with_home(|_, home| home.journal().verify(None, None)).await?),
        (&Method::GET, ["keys"]) => {
            let describe = |key: &Key| {
                let mut described = key.describe();
                described["hasExpired"] = key.has_expired().into();
                described
            };
            json!({ "keys": shared.with_home(|_, home| home.keys()).await?.iter().map(describe).collect::<Vec<_>>() })
        }
        (&Method::POST, ["keys"]) => {
            json!({ "token": shared.with_home(move |_, home| home.create_key(parse::<KeyForm>(&body)?.into_key()?)).await? })
        }
        (&Method::POST, ["keys", "revoke"]) => {
            shared.with_home(move |_, home| home.revoke_key(&parse::<KeyForm>(&body)?.name)).await?;
            shared.key_changes.report();
            shared.key_changes.settled().await;
            json!({})
        }
        (&Method::GET, ["logs"]) => {
            let filter = LogFilter {
                kind: given("kind"),
                server: given("server"),
                contains: given("contains"),
                limit: limit(200),
            };
            json!({ "logs": shared.with_home(move |_, home| Ok(filter.apply(home.log().read()?))).await? })
        }
        _ => return Err(Refused::new(StatusCode::NOT_FOUND, "there is no such route")),
    };
    Ok(answer.to_string())
}
