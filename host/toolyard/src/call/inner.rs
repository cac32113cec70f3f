//! The calls that a plugin makes as its caller. Each takes the whole call path, as a client's would.

mod history;
mod listing;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use futures_util::future::BoxFuture;
use history::History;
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolyard_journal::Counted;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::params::{CallTool, Resumption};
use toolyard_protocol::{Effects, ErrorKind, Meta, Revision, RpcError};
use toolyard_sandbox::{Attempt, EffectLog, Failure, Tools};

use super::arguments::{Arguments, without_approved};
use super::dialogue::Dialogue;
use super::direct::call_params;
use super::{Done, Ending, Origin, Record, Stop, run_call};
use crate::catalog::Item;
use crate::link::{Link, RequestContext};
use crate::state::HostState;

/// How many plugins may stand between a client and a tool.
const MAX_DEPTH: usize = 4;

/// All the inner calls of one call.
pub(super) struct InnerCalls {
    host: Arc<HostState>,
    /// Its caller is narrowed to the plugin's grant. It leads back to nobody.
    link: Link,
    meta: Meta,
    revision: Revision,
    item: Arc<Item>,
    request_id: String,
    effects: Option<Arc<EffectLog>>,
    /// Whether the client can be asked something for this call.
    may_ask: bool,
    /// This is shared by all the calls below one from a client.
    allowance: Arc<Allowance>,
    history: Mutex<History>,
    has_heard_back: AtomicBool,
    /// The name and the arguments of the call whose result is to be this one's.
    forwarded: Mutex<Option<(String, String)>>,
}

struct Allowance {
    made: AtomicUsize,
    /// The tool that the client called, whose plugin's limit holds.
    first: Arc<Item>,
}

/// One inner call, while it runs.
pub(super) struct InnerCall<'a> {
    pub parent: &'a InnerCalls,
    pub may_ask: bool,
    /// Whether the client's own request said that the user has approved exactly this call.
    pub is_marked_approved: bool,
    state: Mutex<InnerState>,
}

#[derive(Default)]
struct InnerState {
    /// To the parent, a write is one change, which is under way until it ends.
    attempt: Option<Attempt>,
    failure: Option<Failure>,
    outcome: Option<Result<Done, Stop>>,
}

impl InnerCalls {
    /// Gives `None` unless the plugin has the `calls` grant.
    pub fn of(context: RequestContext<'_>, item: &Arc<Item>, record: &Record<'_>) -> Option<Arc<Self>> {
        let grant = Some(&item.runtime.plan.terms.config.calls).filter(|calls| !calls.is_empty())?;
        let allowance = match record.inner {
            Some(inner) => inner.parent.allowance.clone(),
            None => Arc::new(Allowance {
                made: AtomicUsize::new(0),
                first: item.clone(),
            }),
        };
        Some(Arc::new(Self {
            host: context.host.clone(),
            link: Link {
                caller: Arc::new(context.link.caller.through(grant)),
                outbox: None,
                is_behind: None,
                ..context.link.clone()
            },
            meta: context.meta.clone(),
            revision: context.revision,
            item: item.clone(),
            request_id: record.id.clone(),
            effects: record.effects.clone(),
            may_ask: record.inner.is_none_or(|inner| inner.may_ask),
            allowance,
            history: Mutex::default(),
            has_heard_back: AtomicBool::new(false),
            forwarded: Mutex::default(),
        }))
    }

    pub fn request_id(&self) -> &str {
        &self.request_id
    }

    pub fn tool(&self) -> &str {
        &self.item.name
    }

    /// Says which of them have taken effect, or may have.
    pub fn account(&self) -> Option<String> {
        self.history.lock().account()
    }

    /// Whether the plugin has seen what another tool answered.
    pub fn has_heard_back(&self) -> bool {
        self.has_heard_back.load(Relaxed)
    }

    /// A plugin cannot speak for the user, so `approved` stays only where it is an ordinary argument of the tool.
    async fn params(&self, name: &str, arguments: &str) -> Result<CallTool, Failure> {
        let item = self.host.catalog.find(Kind::Tool, name).await;
        let is_ordinary = item.is_some_and(|item| {
            let is_declared = item.definition["inputSchema"]["properties"].get("approved").is_some();
            is_declared && item.tool().is_some_and(|tool| !tool.needs_approval)
        });
        let stripped = if is_ordinary { None } else { without_approved(arguments) };
        call_params(name, stripped.as_deref().unwrap_or(arguments)).map_err(as_failure)
    }

    /// The future is boxed, since it holds the call path that holds it.
    fn run<'a>(
        &'a self,
        link: &'a Link,
        params: &'a CallTool,
        inner: &'a InnerCall<'a>,
    ) -> BoxFuture<'a, Result<Done, Stop>> {
        Box::pin(async move {
            let context = RequestContext {
                host: &self.host,
                link,
                meta: &self.meta,
                revision: self.revision,
            };
            _ = run_call(context, params, Origin::Plugin(inner)).await;
            inner
                .state
                .lock()
                .outcome
                .take()
                .expect("a call that ends keeps its outcome")
        })
    }

    /// If the plugin has forwarded its call, makes that call, and gives its result in place of `done`.
    pub async fn forward_if_asked(
        &self,
        done: Done,
        dialogue: &mut Dialogue<'_>,
        own_arguments: &Arguments<'_>,
        own_params: &CallTool,
    ) -> Result<Done, Stop> {
        let Some((name, arguments)) = self.forwarded.lock().take() else {
            return Ok(done);
        };
        if self
            .effects
            .as_ref()
            .is_some_and(|effects| effects.so_far() != Effects::None)
        {
            let message = format!(
                "{} forwarded its call after it had written, and a question would run it again",
                self.tool()
            );
            return Err(Failure::own("ASKED_AFTER_WRITE", message).into());
        }
        let mut params = self.params(&name, &arguments).await?;
        if let Some(state) = dialogue.progress.forwarded.take() {
            params.resumption = Resumption {
                request_state: Some(state),
                input_responses: own_params.resumption.input_responses.clone(),
            };
        }
        let is_from_a_client = dialogue.context.link.caller.delegations.is_empty();
        let inner = InnerCall {
            parent: self,
            may_ask: self.may_ask && dialogue.task.is_none(),
            is_marked_approved: is_from_a_client && approves(own_arguments, &name, &arguments),
            state: Mutex::default(),
        };
        let link = Link {
            caller: self.link.caller.clone(),
            ..dialogue.context.link.clone()
        };
        match self.run(&link, &params, &inner).await {
            Err(Stop::Asked(questions, state)) => {
                dialogue.progress.forwarded = Some(state);
                Err(dialogue.end_with(*questions))
            }
            Err(Stop::Protocol(error)) if error.kind == ErrorKind::UnknownName => Err(as_failure(error).into()),
            outcome => outcome,
        }
    }
}

/// Whether a client's arguments are `{name, arguments, approved: true}`, for exactly this call.
fn approves(sent: &Arguments<'_>, name: &str, arguments: &str) -> bool {
    let own: Value = serde_json::from_str(&sent.json).unwrap_or_default();
    let named = Some(&own["arguments"]).filter(|named| !named.is_null());
    (sent.is_marked_approved || own["approved"] == true)
        && own["name"] == name
        && serde_json::from_str::<Value>(arguments).is_ok_and(|arguments| arguments == *named.unwrap_or(&json!({})))
}

fn as_failure(error: RpcError) -> Failure {
    let code = match error.kind {
        ErrorKind::UnknownName => "NOT_FOUND",
        _ => "PROTOCOL_ERROR",
    };
    Failure::new(code, error.message)
}

impl Tools for InnerCalls {
    fn list(&self, known_version: String) -> BoxFuture<'_, String> {
        Box::pin(async move {
            let catalog = self.host.catalog.listable().await;
            let tools = catalog.visible(Kind::Tool, &self.link.caller);
            let others: Vec<&Item> = tools
                .filter(|tool| tool.server() != self.item.server())
                .map(|tool| &**tool)
                .collect();
            listing::list(&others, &known_version)
        })
    }

    fn describe(&self, name: String) -> BoxFuture<'_, Result<String, Failure>> {
        Box::pin(async move {
            let item = self.host.catalog.find(Kind::Tool, &name).await;
            let item = item.filter(|item| item.is_visible_to(&self.link.caller));
            Ok(listing::describe(
                &*item.ok_or_else(|| as_failure(super::unknown(Kind::Tool, &name)))?,
            ))
        })
    }

    fn call(&self, name: String, arguments: String) -> BoxFuture<'_, Result<String, Failure>> {
        Box::pin(async move {
            self.has_heard_back.store(true, Relaxed);
            let params = self.params(&name, &arguments).await?;
            let inner = InnerCall {
                parent: self,
                may_ask: false,
                is_marked_approved: false,
                state: Mutex::default(),
            };
            match (
                self.run(&self.link, &params, &inner).await,
                inner.state.lock().failure.take(),
            ) {
                (Err(Stop::Protocol(error)), _) => Err(as_failure(error)),
                (_, Some(failure)) | (Err(Stop::Failed(failure)), None) => Err(failure),
                (Err(Stop::Asked(..)), None) => Err(Failure::new(
                    "CLIENT_CANNOT_ANSWER",
                    format!("{name} has a question, which cannot be asked now"),
                )),
                (Ok(done), None) => Ok(done.json),
            }
        })
    }

    fn forward(&self, name: String, arguments: String) -> Result<(), Failure> {
        let mut forwarded = self.forwarded.lock();
        if forwarded.is_some() {
            return Err(Failure::own("CALL_LIMIT", "a call can be forwarded only once"));
        }
        *forwarded = Some((name, arguments));
        Ok(())
    }
}

impl InnerCall<'_> {
    /// Applies what holds for an inner call alone. `item` is its tool, if there is one.
    pub fn admit(&self, item: Option<&Item>) -> Result<(), Failure> {
        let InnerCalls {
            host, link, allowance, ..
        } = self.parent;
        let plan = &allowance.first.runtime.plan;
        let most = plan.terms.config.limits.calls;
        if allowance.made.fetch_add(1, Relaxed) >= most {
            return Err(Failure::limit(
                "CALL_LIMIT",
                &plan.name,
                format_args!("made more than {most} calls of other tools"),
                "calls",
            ));
        }
        if link.caller.delegations.len() > MAX_DEPTH {
            return Err(Failure::own(
                "CALL_LIMIT",
                format!("calls of other tools may be nested only {MAX_DEPTH} deep"),
            ));
        }
        if let Some(Err(wait)) = link.caller.limiter.as_ref().map(|limiter| limiter.check(link.address)) {
            host.recorder.count(Counted::RateLimited);
            let message = format!("the caller is past its rate; try again in {} s", wait.as_secs() + 1);
            return Err(Failure::own("RATE_LIMITED", message));
        }
        match item.filter(|item| item.tool().is_some_and(|tool| tool.writes)) {
            Some(item) if self.parent.effects.is_none() => Err(Failure::read_only(
                self.parent.item.server(),
                format_args!("call {}, which may write", item.name),
            )),
            _ => Ok(()),
        }
    }

    pub fn begin_writing(&self) -> Result<(), Failure> {
        let attempt = self.parent.effects.as_ref().and_then(EffectLog::attempt);
        let attempt = attempt
            .ok_or_else(|| Failure::own("STOPPED", "the call that made this one has ended, so nothing was run"))?;
        self.state.lock().attempt = Some(attempt);
        Ok(())
    }

    /// Passes on to the parent how this call ended, and what it has changed.
    pub fn end(&self, tool: &str, request_id: &str, ending: Ending, effects: Effects) {
        let mut state = self.state.lock();
        let mut history = self.parent.history.lock();
        history.count();
        if let Ending::Failed(failure) = ending {
            state.failure = Some(failure.clone());
        }
        let Some(attempt) = state.attempt.take() else { return };
        match (ending, effects) {
            (Ending::Ok, _) => {
                attempt.settle(true);
                history.note_write(tool, request_id, "took effect");
            }
            (_, Effects::Some) => {
                attempt.settle(true);
                history.note_write(tool, request_id, "failed after it had changed something");
            }
            (_, Effects::None) | (Ending::Asked, _) => attempt.settle(false),
            (Ending::Failed(failure), Effects::Unknown) if !failure.is_an_interruption() => {}
            (_, Effects::Unknown) => history.note_write(tool, request_id, "may have taken effect"),
        }
    }

    pub fn keep(&self, outcome: Result<Done, Stop>) {
        self.state.lock().outcome = Some(outcome);
    }
}
