//! The call path: route, validate, check, approve, run, record.

mod approval;
mod arguments;
mod authority;
mod dialogue;
mod direct;
mod mask;
mod record;
mod requests;
mod span;

use std::pin::pin;
use std::sync::Arc;

use dialogue::{Dialogue, Subject};
pub(crate) use direct::{call_directly, get_prompt_directly, read_resource_directly};
pub(crate) use record::{Ending, Record, RequestKind};
pub(crate) use requests::{complete, get_prompt, read_resource};
use toolyard_protocol::asking::{self, Questions};
use toolyard_protocol::json::{Outline, excerpt};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::params::CallTool;
use toolyard_protocol::result::ToolResult;
use toolyard_protocol::{ErrorKind, Revision, RpcError};
use toolyard_sandbox::Failure;
use tracing::Instrument;

use crate::catalog::Item;
use crate::link::{Link, RequestContext};
use crate::state::HostState;

/// Why a request ended without the plugin's result.
#[derive(Debug)]
enum Stop {
    Protocol(RpcError),
    Failed(Failure),
    /// The client must answer and send the request again, with this state.
    Asked(Box<Questions>, String),
}

impl From<RpcError> for Stop {
    fn from(error: RpcError) -> Self {
        Self::Protocol(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// A plugin's result, and the last thing that it was refused on the way.
struct Done {
    json: String,
    denial: Option<Failure>,
}

/// `tools/call`. Whatever happens, even if this future is dropped, the journal gets an entry.
pub(crate) async fn call_tool(context: RequestContext<'_>, params: &CallTool) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let name = params.name.as_deref();
    let mut record = Record::new(
        host,
        &link.caller,
        RequestKind::ToolCall,
        name.unwrap_or_default(),
        params.arguments.text(),
    );
    let span = span::of_call(context, name, &record.id);
    let outcome = pin!(async {
        let item = route(host, link, name, &mut record).await?;
        let tool = item.tool().ok_or_else(|| unknown(Kind::Tool, &item.name))?;
        let authority = record.authority();
        let steps = pin!(async {
            let arguments = arguments::validate(context, &item, tool, &params.arguments).await?;
            if !host.hooks.before_call.is_empty() {
                Box::pin(host.hooks.check(record.pending_call(&item, &arguments.json))).await?;
            }
            let mut dialogue = Dialogue::resume(
                context,
                &item,
                Subject::Arguments(params.arguments.text()),
                &params.resumption,
            )?;
            if tool.needs_approval {
                record.approval = Some(Box::pin(approval::obtain(&mut dialogue, &arguments)).await?);
            }
            record.begin().await?;
            dialogue
                .run(&record, |call| {
                    item.runtime
                        .call_tool(&link.caller, call, &item.own_name, &arguments.json)
                })
                .await
        });
        authority.guard(steps).await
    })
    .instrument(span)
    .await;
    conclude(record, outcome, revision).await
}

fn unknown(kind: Kind, name: &str) -> RpcError {
    RpcError::new(
        ErrorKind::UnknownName,
        format!("Unknown {}: {}", kind.noun(), excerpt(name, 128)),
    )
}

/// A tool outside the caller's scope looks exactly like one that does not exist.
async fn route(
    host: &HostState,
    link: &Link,
    name: Option<&str>,
    record: &mut Record<'_>,
) -> Result<Arc<Item>, RpcError> {
    let name = name.ok_or_else(|| RpcError::invalid_params("`name` is missing: say which tool to call"))?;
    let item = host
        .catalog
        .find(Kind::Tool, name)
        .await
        .ok_or_else(|| unknown(Kind::Tool, name))?;
    record.set_target(&item);
    if item.is_visible_to(&link.caller) {
        Ok(item)
    } else {
        Err(unknown(Kind::Tool, name))
    }
}

/// Adds the receipt, journals the call, and encodes its result.
async fn conclude(
    mut record: Record<'_>,
    outcome: Result<Done, Stop>,
    revision: Revision,
) -> Result<Vec<u8>, RpcError> {
    let failed = |failure: &Failure| {
        (
            ToolResult::failure(&failure.code, &failure.message, revision),
            Some(failure.clone()),
        )
    };
    let outline = Outline::new(outcome.as_ref().map_or("", |done| &done.json));
    let (mut result, failure) = match &outcome {
        Ok(Done { denial, .. }) => match ToolResult::parse(&outline, revision) {
            Ok(mut result) if result.is_error() => {
                let failure = Failure::new(Failure::GENERIC, result.first_text().unwrap_or_default());
                if let Some(denial) = denial
                    && !failure.message.contains(&denial.message)
                {
                    result.push_text(&denial.message);
                }
                if let Some(note) = record.note_on_effects(&failure) {
                    result.push_text(note);
                }
                (result, Some(failure))
            }
            Ok(result) => (result, None),
            Err(malformed) => failed(&record.with_effects(Failure::new("BAD_RESULT", malformed.to_string()))),
        },
        Err(Stop::Failed(failure)) => failed(&record.with_effects(failure.clone())),
        Err(Stop::Protocol(error)) => {
            _ = record
                .finish(
                    &record.receipt(Some(false)),
                    Ending::Failed(&Failure::new("PROTOCOL_ERROR", &*error.message)),
                )
                .await;
            return Err(error.clone());
        }
        Err(Stop::Asked(questions, state)) => {
            let receipt = record.receipt(Some(false));
            _ = record.finish(&receipt, Ending::Asked).await;
            return Ok(asking::input_required(
                questions,
                state,
                &[(record::META_KEY, &receipt)],
            ));
        }
    };
    let receipt = record.receipt(Some(failure.is_none()));
    record.put_in_payload(&receipt, &mut result);
    let salt = record.commit_to(&result);
    if let Err(unrecorded) = record
        .finish(&receipt, failure.as_ref().map_or(Ending::Ok, Ending::Failed))
        .await
    {
        return Ok(failed(&unrecorded)
            .0
            .encode(&[(record::META_KEY, &record.receipt(Some(false)))]));
    }
    Ok(match salt {
        Some(salt) => result.encode(&[(record::META_KEY, &receipt), (record::SALT_KEY, salt.as_bytes())]),
        None => result.encode(&[(record::META_KEY, &receipt)]),
    })
}
