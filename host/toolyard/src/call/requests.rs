//! The requests besides `tools/call` that run a plugin. None of them may write.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::result::{self, Malformed};
use toolyard_protocol::{ErrorKind, Params, Revision, RpcError, asking};
use toolyard_sandbox::{Export, Failure};

use super::dialogue::Dialogue;
use super::{Ending, Record, Stop, record, unknown};
use crate::catalog::{Detail, Item};
use crate::dispatch::Link;
use crate::host::Shared;

impl From<Malformed> for Stop {
    fn from(malformed: Malformed) -> Self {
        Failure::new("BAD_RESULT", malformed.to_string()).into()
    }
}

/// These requests have no `isError`, so a failure is a protocol error.
fn settle(outcome: Result<Vec<u8>, Stop>) -> Result<Vec<u8>, RpcError> {
    outcome.or_else(|stop| match stop {
        Stop::Asked(questions, state) => Ok(asking::input_required(&questions, &state, &[])),
        Stop::Protocol(error) => Err(error),
        Stop::Failed(Failure { code, message }) if code == "INVALID_ARGUMENTS" => {
            Err(RpcError::invalid_params(message))
        }
        Stop::Failed(Failure { code, message }) => {
            Err(RpcError::new(ErrorKind::Internal, format!("{code}: {message}")))
        }
    })
}

/// `resources/read`.
pub(crate) async fn read_resource(
    host: &Arc<Shared>,
    link: &Link,
    params: &Params,
    revision: Revision,
) -> Result<Vec<u8>, RpcError> {
    let uri = params.uri.as_deref().ok_or_else(|| RpcError::invalid_params("`uri` is missing"))?;
    let item = host.listable().await.resource(uri).cloned();
    // What a template is filled in with is an argument, so the journal has only the listed URI.
    let arguments = json!([uri]).to_string();
    let mut record =
        Record::new(host, &link.caller, "resource_read", item.as_ref().map_or("", |item| &item.name), &arguments);
    let outcome = async {
        let not_found = || Stop::from(RpcError::resource_not_found(uri));
        let item = item.as_ref().ok_or_else(not_found)?;
        record.aim_at(item);
        record.detail = Some(("uri", json!(item.uri())));
        if !item.is_visible_to(&link.caller) {
            return Err(not_found());
        }
        let mut dialogue = Dialogue::resume(host, link, params, revision, item)?;
        record.begin().await?;
        let read = dialogue.run(&record, |call| item.runtime.request(call, Export::ReadResource, &item.own_name, uri));
        match record.authority().guard(read).await {
            Err(Stop::Failed(failure)) if failure.code == "NOT_FOUND" => Err(not_found()),
            done => {
                let receipt = record.receipt(Some(true));
                result::resource(&done?.json, revision, &[(record::META_KEY, &receipt)])?.ok_or_else(not_found)
            }
        }
    };
    let outcome = outcome.await;
    let refusal;
    let ending = match &outcome {
        Ok(_) => Ending::Ok,
        Err(Stop::Asked(..)) => Ending::Asked,
        Err(Stop::Failed(failure)) => Ending::Failed(failure),
        Err(Stop::Protocol(error)) => {
            refusal = Failure::new("PROTOCOL_ERROR", &*error.message);
            Ending::Failed(&refusal)
        }
    };
    _ = record.finish(&record.receipt(Some(outcome.is_ok())), ending).await;
    settle(outcome)
}

async fn find_prompt(host: &Shared, link: &Link, name: Option<&str>) -> Result<Arc<Item>, RpcError> {
    let name = name.ok_or_else(|| RpcError::invalid_params("`name` is missing: say which prompt"))?;
    host.find(Kind::Prompt, name)
        .await
        .filter(|item| item.is_visible_to(&link.caller))
        .ok_or_else(|| unknown(Kind::Prompt, name))
}

/// `prompts/get`.
pub(crate) async fn get_prompt(
    host: &Arc<Shared>,
    link: &Link,
    params: &Params,
    revision: Revision,
) -> Result<Vec<u8>, RpcError> {
    let item = find_prompt(host, link, params.name.as_deref()).await?;
    let given: BTreeMap<String, String> = serde_json::from_str(params.arguments())
        .map_err(|_| RpcError::invalid_params("a prompt's `arguments` are an object of strings"))?;
    if let Detail::Prompt(required) = &item.detail
        && let Some(missing) = required.iter().find(|name| !given.contains_key(*name))
    {
        return Err(RpcError::invalid_params(format!("the prompt {} needs the argument `{missing}`", item.name)));
    }
    let mut record = Record::new(host, &link.caller, "prompt_get", &item.name, "{}").unjournaled();
    record.aim_at(&item);
    let outcome = async {
        let mut dialogue = Dialogue::resume(host, link, params, revision, &item)?;
        record.begin().await?;
        let get = dialogue
            .run(&record, |call| item.runtime.request(call, Export::GetPrompt, &item.own_name, params.arguments()));
        let done = record.authority().guard(get).await?;
        Ok(result::prompt(&done.json, revision)?)
    };
    settle(outcome.await)
}

/// `completion/complete`.
pub(crate) async fn complete(
    host: &Arc<Shared>,
    link: &Link,
    params: &Params,
    revision: Revision,
) -> Result<Vec<u8>, RpcError> {
    let [reference, argument, context] =
        [&params.reference, &params.argument, &params.context].map(|value| value.as_deref().unwrap_or(&Value::Null));
    let (kind, item) = match (reference["type"].as_str(), reference["uri"].as_str()) {
        (Some("ref/prompt"), _) => ("prompt", find_prompt(host, link, reference["name"].as_str()).await?),
        (Some("ref/resource"), Some(uri)) => {
            let item = host.listable().await.listed(uri).filter(|item| item.is_visible_to(&link.caller)).cloned();
            ("resource", item.ok_or_else(|| unknown(Kind::Template, uri))?)
        }
        _ => return Err(RpcError::invalid_params("`ref` must name a `ref/prompt` or a `ref/resource`")),
    };
    let (name, value) = argument["name"]
        .as_str()
        .zip(argument["value"].as_str())
        .ok_or_else(|| RpcError::invalid_params("`argument` needs a `name` and a `value`"))?;
    let chosen = context["arguments"].as_object().cloned().unwrap_or_default();
    let request = json!({ "kind": kind, "name": item.own_name, "argument": name, "value": value, "arguments": chosen })
        .to_string();
    let mut record = Record::new(host, &link.caller, "completion", &item.name, "{}").unjournaled();
    record.aim_at(&item);
    let outcome = async {
        record.begin().await?;
        let call = Dialogue::resume(host, link, params, revision, &item)?.prepare(record.call());
        let suggestions = match item.runtime.exporting(Export::Complete) {
            Some(plugin) => record.authority().guard(async { plugin.complete(call, &request).await.result }).await?,
            None => "[]".into(),
        };
        Ok(result::completion(&suggestions, revision)?)
    };
    settle(outcome.await)
}
