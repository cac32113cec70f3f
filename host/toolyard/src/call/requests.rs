//! The requests besides `tools/call` that run a plugin. None of them may write.

use std::sync::Arc;

use serde_json::json;
use toolyard_client::Request;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::params::{Complete, GetPrompt, ReadResource, Reference, Resumption};
use toolyard_protocol::result::{self, Malformed};
use toolyard_protocol::{ErrorKind, Method, RpcError, asking};
use toolyard_sandbox::{Export, Failure};

use super::dialogue::{Dialogue, Subject};
use super::{Ending, Record, RequestKind, Stop, missing, record, unknown};
use crate::catalog::{Detail, Item};
use crate::config::Recorded;
use crate::link::RequestContext;

impl From<Malformed> for Stop {
    fn from(malformed: Malformed) -> Self {
        Failure::new("BAD_RESULT", malformed.to_string()).into()
    }
}

/// These requests have no `isError`, so a failure is a protocol error.
fn as_error(stop: Stop) -> RpcError {
    match stop {
        Stop::Protocol(error) => error,
        Stop::Failed(Failure { code, message, .. }) if code == "INVALID_ARGUMENTS" => RpcError::invalid_params(message),
        Stop::Failed(Failure { code, message, .. }) => RpcError::new(ErrorKind::Internal, format!("{code}: {message}")),
        Stop::Asked(..) => RpcError::new(
            ErrorKind::Internal,
            "the server asked a question where none is possible",
        ),
    }
}

fn settle(outcome: Result<Vec<u8>, Stop>) -> Result<Vec<u8>, RpcError> {
    outcome.or_else(|stop| match stop {
        Stop::Asked(questions, state) => Ok(asking::input_required(&questions, &state, &[])),
        stop => Err(as_error(stop)),
    })
}

/// `resources/read`.
pub(crate) async fn read_resource(context: RequestContext<'_>, params: &ReadResource) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let uri = &*params.uri;
    let item = host.catalog.listable().await.resource_for(uri, &link.caller).cloned();
    // The values in a template count as arguments, so the journal gets only the listed URI.
    let arguments = json!([uri]).to_string();
    let mut record = Record::of_request(
        context,
        RequestKind::ResourceRead,
        item.as_ref().map_or("", |item| &item.name),
        &arguments,
    );
    let outcome = async {
        let not_found = || Stop::from(RpcError::resource_not_found(uri));
        let item = item.as_ref().ok_or_else(not_found)?;
        record.set_target(item);
        record.detail = Some(("uri", json!(item.uri())));
        if record.records(Recorded::Arguments) {
            record.record_arguments().await;
        }
        record.is_out_of_scope = !item.is_visible_to(&link.caller);
        if record.is_out_of_scope {
            return Err(not_found());
        }
        let mut dialogue = Dialogue::resume(context, item, Subject::Uri(uri), &params.resumption)?;
        record.begin().await?;
        let read = async {
            let Some(proxy) = item.runtime.proxy() else {
                let invoke = |call| {
                    item.runtime
                        .request(&link.caller, call, Kind::Resource, &item.own_name, uri)
                };
                return dialogue.run(&record, invoke).await;
            };
            let request = Request::new(Method::ReadResource, json!({ "uri": uri }));
            dialogue.run_on_server(&record, proxy, request).await
        };
        match record.authority().guard(read).await {
            Err(Stop::Failed(failure)) if failure.code == "NOT_FOUND" => Err(not_found()),
            done => {
                let receipt = record.receipt(Some(true));
                let meta = [(record::META_KEY, &*receipt)];
                result::resource(&done?.json, revision, &meta)?.ok_or_else(not_found)
            }
        }
    };
    let outcome = outcome.await;
    if let Some(result) = outcome.as_ref().ok().filter(|_| record.records(Recorded::Results)) {
        record.record_result(result).await;
    }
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

async fn find_prompt(context: RequestContext<'_>, name: &str) -> Result<Arc<Item>, RpcError> {
    let RequestContext { host, link, .. } = context;
    let mut item = host.catalog.find(Kind::Prompt, name).await;
    if item.is_none() {
        let own = host.catalog.current().own_items(Kind::Prompt, &context.party()).await;
        item = own.into_iter().find(|item| *item.name == *name).map(Arc::new);
    }
    item.filter(|item| item.is_visible_to(&link.caller))
        .ok_or_else(|| as_error(missing(host, link, Kind::Prompt, name)))
}

/// `prompts/get`.
pub(crate) async fn get_prompt(context: RequestContext<'_>, params: &GetPrompt) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let item = find_prompt(context, &params.name).await?;
    if let Detail::Prompt(required) = &item.detail
        && let Some(missing) = required.iter().find(|name| !params.arguments.contains_key(*name))
    {
        return Err(RpcError::invalid_params(format!(
            "the prompt {} needs the argument `{missing}`",
            item.name
        )));
    }
    let mut record = Record::new(host, &link.caller, RequestKind::Unjournaled, &item.name, "{}");
    let arguments = json!(params.arguments).to_string();
    record.set_target(&item);
    let outcome = async {
        let mut dialogue = Dialogue::resume(context, &item, Subject::Arguments(&arguments), &params.resumption)?;
        record.begin().await?;
        let get = async {
            let Some(proxy) = item.runtime.proxy() else {
                let invoke = |call| {
                    item.runtime
                        .request(&link.caller, call, Kind::Prompt, &item.own_name, &arguments)
                };
                return dialogue.run(&record, invoke).await;
            };
            let params = json!({ "name": item.own_name, "arguments": params.arguments });
            dialogue
                .run_on_server(&record, proxy, Request::new(Method::GetPrompt, params))
                .await
        };
        let done = record.authority().guard(get).await?;
        Ok(result::prompt(&done.json, revision)?)
    };
    settle(outcome.await)
}

/// `completion/complete`.
pub(crate) async fn complete(context: RequestContext<'_>, params: &Complete) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let (kind, item) = match &params.reference {
        Reference::Prompt(name) => ("prompt", find_prompt(context, name).await?),
        Reference::Template(uri) => {
            let item = host
                .catalog
                .listable()
                .await
                .listed(uri)
                .filter(|item| item.is_visible_to(&link.caller))
                .cloned();
            ("resource", item.ok_or_else(|| unknown(Kind::Template, uri))?)
        }
    };
    let Complete {
        argument,
        value,
        chosen,
        ..
    } = params;
    if item.runtime.proxy().is_some() {
        let reference = match item.uri() {
            Some(uri) => json!({ "type": "ref/resource", "uri": uri }),
            None => json!({ "type": "ref/prompt", "name": item.own_name }),
        };
        let mut params = json!({ "ref": reference, "argument": { "name": argument, "value": value } });
        if !chosen.is_empty() {
            params["context"] = json!({ "arguments": chosen });
        }
        let found = ask_server(context, &item, Request::new(Method::Complete, params)).await?;
        return settle(result::servers_completion(&found, revision).map_err(Stop::from));
    }
    let request =
        json!({ "kind": kind, "name": item.own_name, "argument": argument, "value": value, "arguments": chosen })
            .to_string();
    let mut record = Record::new(host, &link.caller, RequestKind::Unjournaled, &item.name, "{}");
    record.set_target(&item);
    let outcome = async {
        record.begin().await?;
        let dialogue = Dialogue::resume(context, &item, Subject::Arguments("{}"), &Resumption::default())?;
        let call = dialogue.prepare(record.call());
        let suggestions = match item.runtime.exporting(Export::Complete) {
            Some(plugin) => {
                record
                    .authority()
                    .guard(async { plugin.complete(call, &request).await.result })
                    .await?
            }
            None => "[]".into(),
        };
        Ok(result::completion(&suggestions, revision)?)
    };
    settle(outcome.await)
}

/// Has an item's server answer a request that runs nothing and is not journaled, and gives its result.
pub(super) async fn ask_server(
    context: RequestContext<'_>,
    item: &Arc<Item>,
    request: Request,
) -> Result<String, RpcError> {
    let mut record = Record::new(
        context.host,
        &context.link.caller,
        RequestKind::Unjournaled,
        &item.name,
        "{}",
    );
    record.set_target(item);
    let outcome = async {
        let proxy = item.runtime.proxy().ok_or_else(|| unknown(item.kind, &item.name))?;
        let mut dialogue = Dialogue::resume(context, item, Subject::Arguments("{}"), &Resumption::default())?;
        record.begin().await?;
        record
            .authority()
            .guard(dialogue.run_on_server(&record, proxy, request))
            .await
    };
    Ok(outcome.await.map_err(as_error)?.json)
}
