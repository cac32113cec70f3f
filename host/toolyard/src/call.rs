//! The call path: route, validate, check, approve, run, record.

mod approval;
mod arguments;
mod authority;
mod dialogue;
mod direct;
mod inner;
mod mask;
mod proxied;
mod record;
mod relay;
mod requests;
mod sign_in;
mod skills;
mod span;
mod tasks;
mod visits;

use std::pin::pin;
use std::sync::Arc;

use dialogue::{Dialogue, Subject};
pub(crate) use direct::{call_directly, get_prompt_directly, read_resource_directly};
use inner::{InnerCall, InnerCalls};
pub(crate) use record::{Ending, Record, RequestKind};
pub(crate) use requests::{complete, get_prompt, read_resource};
pub(crate) use skills::{get_skill, list_skills, read_directory};
pub(crate) use tasks::{act_on_task, call_tool_as_task};
use toolyard_client::Request;
use toolyard_protocol::asking::{self, Questions};
use toolyard_protocol::json::{Outline, excerpt};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::params::CallTool;
use toolyard_protocol::result::ToolResult;
use toolyard_protocol::{ErrorKind, Revision, RpcError};
use toolyard_sandbox::Failure;
use tracing::Instrument;

use crate::catalog::{Item, Tool};
use crate::config::Recorded;
use crate::link::{Link, RequestContext};
use crate::name::suggestion;
use crate::servers::{FAILED, UNAVAILABLE};
use crate::state::HostState;
use crate::tasks::RunningTask;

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

/// Where a call comes from.
#[derive(Clone, Copy)]
enum Origin<'a> {
    /// A client that waits for the result.
    Client,
    /// A client that takes tasks, so the call can become this one.
    Task(&'a Arc<RunningTask>),
    Plugin(&'a InnerCall<'a>),
}

/// `tools/call`, for a client that waits for the result.
pub(crate) fn call_tool<'a>(
    context: RequestContext<'a>,
    params: &'a CallTool,
) -> impl Future<Output = Result<Vec<u8>, RpcError>> + 'a {
    run_call(context, params, Origin::Client)
}

/// The steps of a call. Whatever happens, even if this future is dropped, the journal gets an entry.
async fn run_call(context: RequestContext<'_>, params: &CallTool, origin: Origin<'_>) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let (task, inner) = match origin {
        Origin::Client => (None, None),
        Origin::Task(task) => (Some(task), None),
        Origin::Plugin(inner) => (None, Some(inner)),
    };
    let name = params.name.as_deref();
    let mut record = Record::of_request(
        context,
        RequestKind::ToolCall,
        name.unwrap_or_default(),
        params.arguments.text(),
    );
    record.inner = inner;
    let span = span::of_call(context, name, &record.id);
    let outcome = pin!(async {
        let routed = route(host, link, name, &mut record).await;
        if record.records(Recorded::Arguments) {
            Box::pin(record.record_arguments()).await;
        }
        if let Some(inner) = inner {
            inner.admit(routed.as_deref().ok())?;
        }
        let item = routed?;
        let tool = item.tool().ok_or_else(|| unknown(Kind::Tool, &item.name))?;
        let authority = record.authority();
        let steps = pin!(async {
            check_task_support(context, tool)?;
            let validated = arguments::validate(context, &item, tool, &params.arguments, inner).await;
            record.has_invalid_arguments = validated.is_err();
            let arguments = validated?;
            if !host.hooks.before_call.is_empty() {
                Box::pin(host.hooks.check(record.pending_call(&item, &arguments.json))).await?;
            }
            let mut dialogue = Dialogue::resume(
                context,
                &item,
                Subject::Arguments(params.arguments.text()),
                &params.resumption,
            )?;
            if inner.is_some_and(|inner| !inner.may_ask) {
                dialogue.ask_nothing();
            }
            if tool.needs_approval {
                record.approval = Some(Box::pin(approval::obtain(&mut dialogue, &arguments, &mut record)).await?);
            }
            record.begin().await?;
            dialogue.possible_task = task;
            if task.is_some() && dialogue.is_a_task_from_the_start() {
                Box::pin(dialogue.become_task(&record)).await;
            }
            if let Some(proxy) = item.runtime.proxy() {
                let request = Request::call_tool(&item.own_name, &arguments.json);
                return Box::pin(dialogue.run_on_server(&record, proxy, request)).await;
            }
            record.inner_calls = InnerCalls::of(context, &item, &record);
            let invoke = |call| {
                item.runtime
                    .call_tool(&link.caller, call, &item.own_name, &arguments.json)
            };
            let done = dialogue.run(&record, invoke).await?;
            match &record.inner_calls {
                Some(calls) => Box::pin(calls.forward_if_asked(done, &mut dialogue, &arguments, params)).await,
                None => Ok(done),
            }
        });
        authority.guard(steps).await
    })
    .instrument(span)
    .await;
    if let (Some(task), Err(Stop::Failed(failure))) = (task, &outcome)
        && ["TRAP", FAILED].contains(&&*failure.code)
    {
        task.note_crash(record.with_effects(failure.clone()));
    }
    let answer = conclude(record, &outcome, revision).await;
    if let Some(inner) = inner {
        inner.keep(outcome);
    }
    answer
}

fn check_task_support(context: RequestContext<'_>, tool: &Tool) -> Result<(), RpcError> {
    let needs_a_task = tool.long_running.is_some_and(|long_running| long_running.needs_a_task);
    if needs_a_task && context.revision.is_stateless() && !context.meta.takes_tasks() {
        return Err(toolyard_protocol::tasks::not_declared());
    }
    Ok(())
}

fn unknown(kind: Kind, name: &str) -> RpcError {
    RpcError::new(
        ErrorKind::UnknownName,
        format!("Unknown {}: {}", kind.noun(), excerpt(name, 128)),
    )
}

/// Why nothing with this name is served to the caller.
fn missing(host: &HostState, link: &Link, kind: Kind, name: &str) -> Stop {
    let catalog = host.catalog.current();
    let Some(server) = catalog.down_with(name, &link.caller) else {
        // Only what the caller may use is suggested, so this tells nothing of the rest.
        let known = catalog.visible(kind, &link.caller).map(|item| &*item.name);
        let nearest = suggestion(excerpt(name, 128), known);
        let error = unknown(kind, name);
        return RpcError::new(error.kind, format!("{}{nearest}", error.message)).into();
    };
    let plugin = server.name();
    let code = if server.plan.source.is_a_server() {
        UNAVAILABLE
    } else {
        "PLUGIN_UNAVAILABLE"
    };
    // The cause may name the host's files, so only the person at this machine is given it.
    let cause = match &server.problem {
        Some(problem) if link.caller.is_local() && link.caller.delegations.is_empty() => problem,
        _ => "it did not load, and the host's log says why",
    };
    Failure::own(code, format!("{plugin} is unavailable: {cause}")).into()
}

/// A tool outside the caller's scope looks exactly like one that does not exist.
async fn route(host: &HostState, link: &Link, name: Option<&str>, record: &mut Record<'_>) -> Result<Arc<Item>, Stop> {
    let name = name.ok_or_else(|| RpcError::invalid_params("`name` is missing: say which tool to call"))?;
    let item = host.catalog.find(Kind::Tool, name).await;
    let for_a_page = || host.catalog.current().tool_for_a_page(name, &link.caller).cloned();
    let item = item.or_else(|| for_a_page().filter(|_| record.inner.is_none()));
    if let Some(item) = &item {
        record.set_target(item);
        record.is_out_of_scope = !item.is_visible_to(&link.caller);
    }
    item.filter(|_| !record.is_out_of_scope)
        .ok_or_else(|| missing(host, link, Kind::Tool, name))
}

/// Adds the receipt, journals the call, and encodes its result.
async fn conclude(
    mut record: Record<'_>,
    outcome: &Result<Done, Stop>,
    revision: Revision,
) -> Result<Vec<u8>, RpcError> {
    let failed = |failure: &Failure| {
        (
            ToolResult::failure(&failure.code, &failure.message, revision),
            Some(failure.clone()),
        )
    };
    let outline = Outline::new(outcome.as_ref().map_or("", |done| &done.json));
    let (mut result, failure) = match outcome {
        Ok(Done { denial, .. }) => match ToolResult::parse(&outline, revision) {
            Ok(mut result) if result.is_error() => {
                let mut failure = Failure::new(Failure::GENERIC, result.first_text().unwrap_or_default());
                if let Some(denial) = denial {
                    if !failure.message.contains(&denial.message) {
                        result.push_text(&denial.message);
                    }
                    failure = failure.caused_by("; ", denial);
                }
                if let Some(note) = record.note_on_effects(&failure) {
                    result.push_text(&note);
                }
                (result, Some(failure))
            }
            Ok(result) => (result, None),
            Err(malformed) => failed(&record.with_effects(Failure::new("BAD_RESULT", malformed.to_string()))),
        },
        Err(Stop::Failed(failure)) => failed(&record.with_effects(failure.clone())),
        Err(Stop::Protocol(error)) => {
            let failure = if record.has_invalid_arguments {
                Failure::new("PROTOCOL_ERROR", &*error.message)
            } else {
                Failure::own("PROTOCOL_ERROR", &*error.message)
            };
            _ = record
                .finish(&record.receipt(Some(false)), Ending::Failed(&failure))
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
    if outcome.is_ok() && record.records(Recorded::Results) {
        Box::pin(record.record_result(&result.payload())).await;
    }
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
