//! Calls in the dashboard: making one, those that wait or run, and their receipts.

use std::sync::Arc;

use axum::extract::{Extension, Path};
use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolyard_journal::{Filter, Recorded, ToolMatcher};

use super::api::{Operator, Query, parse, reply};
use crate::approvals::{Approvals, WaitingCall};
use crate::call;
use crate::caller::Caller;
use crate::error::Error;
use crate::http::{Answer, pages};
use crate::keys::Keys;
use crate::lifecycle::on_own_thread;

pub(super) async fn try_tool(Extension(operator): Extension<Operator>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct CallForm {
        tool: String,
        arguments: String,
    }
    let CallForm { tool, arguments } = parse(&body)?;
    let caller = Arc::new(Caller {
        label: Some(("via", "dashboard".into())),
        address: operator.address,
        ..Caller::local().with_client("dashboard")
    });
    let result = call::call_directly(&operator.host, &caller, &tool, &arguments).await;
    Ok(pages::json(
        StatusCode::OK,
        result.map_err(|error| Error::invalid_value(error.message))?,
    ))
}

pub(super) async fn receipts(Extension(operator): Extension<Operator>, query: Query) -> Answer {
    let until = query.get("before").map(|time| time.parse()).transpose();
    let until = until.map_err(|_| Error::invalid_value("`before` is an entry's `at`"))?;
    let filter = Filter {
        until,
        server: query.get("server"),
        outcome: query.get("outcome"),
        client: query.get("client"),
        session: query.get("session"),
        tool: query.get("tool").map(|tool| ToolMatcher::new(move |name| name == tool)),
        ..Filter::default()
    };
    let text = query.get("q").unwrap_or_default();
    let journal = operator.storage.journal();
    let limit = query.limit(50, 1000);
    let entries = on_own_thread(async move { journal.newest(&filter, &text, limit).await })
        .await
        .map_err(Error::from)?;
    let lines: Vec<String> = entries.into_iter().map(|entry| entry.json).collect();
    Ok(pages::json(
        StatusCode::OK,
        format!(r#"{{"entries":[{}]}}"#, lines.join(",")),
    ))
}

pub(super) async fn verify(Extension(operator): Extension<Operator>) -> Answer {
    let journal = operator.storage.journal();
    let report = on_own_thread(async move { journal.verify(None, None).await }).await;
    reply(json!(report.map_err(Error::from)?))
}

pub(super) async fn receipt(Extension(operator): Extension<Operator>, Path(id): Path<String>) -> Answer {
    let journal = operator.storage.journal();
    let read = on_own_thread(async move {
        let entry = journal.find(&id).await?;
        Ok::<_, Error>((journal.recorded(&entry).await?, entry))
    });
    let (recorded, entry) = read.await?;
    let describe = |(part, recorded)| match recorded {
        Recorded::Kept(recording) => (part, json!({ "state": "kept", "text": recording.text })),
        Recorded::Gone => (part, json!({ "state": "gone" })),
        Recorded::Altered => (part, json!({ "state": "altered" })),
    };
    let recorded = Value::from(recorded.into_iter().map(describe).collect::<Map<_, _>>());
    Ok(pages::json(
        StatusCode::OK,
        format!(r#"{{"entry":{},"recorded":{recorded}}}"#, entry.json),
    ))
}

pub(super) async fn approvals(Extension(operator): Extension<Operator>) -> Answer {
    let describe = |call: &WaitingCall| {
        let mut described = json!(call);
        described["id"] = json!(call.request_id);
        described["arguments"] = json!(call.arguments);
        described
    };
    let waiting = Approvals::of(&operator.storage).list().await?;
    reply(json!({ "approvals": waiting.iter().map(describe).collect::<Value>() }))
}

pub(super) async fn decide(Extension(operator): Extension<Operator>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct Decision {
        id: String,
        approve: bool,
    }
    let Decision { id, approve } = parse(&body)?;
    Approvals::of(&operator.storage).decide(&id, approve).await?;
    reply(json!({}))
}

pub(super) async fn tasks(Extension(operator): Extension<Operator>) -> Answer {
    let mut tasks = operator.host.tasks.list().await?;
    // A task knows its owner by the id of their key, which means little to a person.
    let keys = Keys::of(&operator.storage).list().await?;
    for task in &mut tasks {
        let owner = task["owner"].as_str().unwrap_or_default();
        if let Some(key) = keys.iter().find(|key| owner.starts_with(&format!("key:{}:", key.id))) {
            task["owner"] = json!(key.name);
        }
    }
    reply(json!({ "tasks": tasks }))
}

pub(super) async fn cancel_task(Extension(operator): Extension<Operator>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct Named {
        id: String,
    }
    if !operator
        .host
        .tasks
        .cancel_for_operator(&parse::<Named>(&body)?.id)
        .await?
    {
        return Err(Error::NotFound("that task has ended already".into()).into());
    }
    reply(json!({}))
}
