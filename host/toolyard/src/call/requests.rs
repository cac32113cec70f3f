//! The requests besides `tools/call` that run a plugin. None of them may write.

use std::sync::Arc;

use serde_json::json;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::params::{Complete, GetPrompt, ReadResource, Reference, Resumption};
use toolyard_protocol::result::{self, Malformed};
use toolyard_protocol::{ErrorKind, RpcError, asking};
use toolyard_sandbox::{Export, Failure};

use super::dialogue::{Dialogue, Subject};
use super::{Ending, Record, RequestKind, Stop, record, unknown};
use crate::catalog::{Detail, Item};
use crate::link::{Link, RequestContext};
use crate::state::HostState;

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
pub(crate) async fn read_resource(context: RequestContext<'_>, params: &ReadResource) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let uri = &*params.uri;
    let item = host.catalog.listable().await.resource(uri).cloned();
    // The values in a template count as arguments, so the journal gets only the listed URI.
    let arguments = json!([uri]).to_string();
    let mut record = Record::new(
        host,
        &link.caller,
        RequestKind::ResourceRead,
        item.as_ref().map_or("", |item| &item.name),
        &arguments,
    );
    let outcome = async {
        let not_found = || Stop::from(RpcError::resource_not_found(uri));
        let item = item.as_ref().ok_or_else(not_found)?;
        record.set_target(item);
        record.detail = Some(("uri", json!(item.uri())));
        if !item.is_visible_to(&link.caller) {
            return Err(not_found());
        }
        let mut dialogue = Dialogue::resume(context, item, Subject::Uri(uri), &params.resumption)?;
        record.begin().await?;
        let read = dialogue.run(&record, |call| {
            item.runtime
                .request(&link.caller, call, Kind::Resource, &item.own_name, uri)
        });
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

async fn find_prompt(host: &HostState, link: &Link, name: &str) -> Result<Arc<Item>, RpcError> {
    host.catalog
        .find(Kind::Prompt, name)
        .await
        .filter(|item| item.is_visible_to(&link.caller))
        .ok_or_else(|| unknown(Kind::Prompt, name))
}

/// `prompts/get`.
pub(crate) async fn get_prompt(context: RequestContext<'_>, params: &GetPrompt) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let item = find_prompt(host, link, &params.name).await?;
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
        let get = dialogue.run(&record, |call| {
            item.runtime
                .request(&link.caller, call, Kind::Prompt, &item.own_name, &arguments)
        });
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
        Reference::Prompt(name) => ("prompt", find_prompt(host, link, name).await?),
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
