//! Making a task of a call, and the three methods about tasks.

use std::pin::pin;

use futures_util::future::{Either, select};
use serde_json::Map;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::params::{CallTool, TaskAction};
use toolyard_protocol::{ErrorKind, RpcError, result, tasks};

use super::dialogue::Dialogue;
use super::{Origin, Record, run_call};
use crate::error::Error;
use crate::link::{Link, RequestContext};

/// `tools/call` from a client that takes tasks.
pub(crate) async fn call_tool_as_task(context: RequestContext<'_>, params: &CallTool) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let item = host
        .catalog
        .find(Kind::Tool, params.name.as_deref().unwrap_or_default())
        .await;
    // A server does not say which of its tools are long, and decides for each call.
    let may_be_long = item.is_some_and(|item| {
        item.runtime.proxy().is_some() || item.tool().is_some_and(|tool| tool.long_running.is_some())
    });
    // Anonymous callers cannot be told apart, so none of them could own a task.
    let prepared = if may_be_long && link.caller.id().is_some() {
        host.tasks.prepare()
    } else {
        None
    };
    let Some((task, announced)) = prepared else {
        return run_call(context, params, Origin::Client).await;
    };
    // The task outlives the connection, so what it has for the client is passed on by this function.
    let (outbox, mut messages) = mpsc::channel(1);
    let link = Link {
        outbox: link.outbox.as_ref().map(|_| outbox),
        session: None,
        departed: None,
        ..link.clone()
    };
    let owned = (host.clone(), context.meta.clone(), params.clone());
    let work = async move {
        let (host, meta, params) = &owned;
        let link = &link;
        let context = RequestContext {
            host,
            link,
            meta,
            revision,
        };
        task.run(run_call(context, params, Origin::Task(&task)), &host.lifecycle.closing)
            .await
    };
    // Until there is a task, cancelling the request cancels the call.
    let running = AbortOnDropHandle::new(host.lifecycle.tasks.spawn(work));
    let passing_on = async {
        while let (Some(message), Some(outbox)) = (messages.recv().await, &context.link.outbox) {
            _ = outbox.send(message).await;
        }
    };
    // Unless the call becomes a task, its last message goes out before its result.
    let announced = match select(announced, pin!(passing_on)).await {
        Either::Left((Ok(task), _)) => Some(task),
        Either::Left((Err(_), passing_on)) => {
            passing_on.await;
            None
        }
        Either::Right(((), announced)) => announced.await.ok(),
    };
    if let Some(task) = announced {
        running.detach();
        return Ok(task.created());
    }
    let outcome = running.await.ok().flatten();
    outcome.unwrap_or_else(|| Err(RpcError::new(ErrorKind::Internal, "the call ended without a result")))
}

impl Dialogue<'_> {
    pub(super) fn is_a_task_from_the_start(&self) -> bool {
        let long_running = self.item.tool().and_then(|tool| tool.long_running);
        long_running.is_some_and(|how| !how.asks_first || !self.progress.answers.is_empty())
    }

    /// Makes a task of a call that has passed every check, if its client takes tasks.
    pub(super) async fn become_task(&mut self, record: &Record<'_>) {
        let Some(task) = self.possible_task else { return };
        task.start(
            &self.context.link.caller,
            self.item.server(),
            &self.item.name,
            &record.id,
        )
        .await;
        self.task = Some(task).filter(|task| task.has_started());
    }
}

/// `tasks/get`, `tasks/update` and `tasks/cancel`.
pub(crate) async fn act_on_task(
    context: RequestContext<'_>,
    id: &str,
    action: &TaskAction,
) -> Result<Vec<u8>, RpcError> {
    if !context.meta.takes_tasks() {
        return Err(tasks::not_declared());
    }
    let tasks = &context.host.tasks;
    let caller = &context.link.caller;
    let acknowledge = |is_there: bool| is_there.then(|| result::complete(&Map::new(), context.revision, None));
    let answer = match action {
        TaskAction::Get => tasks.get(id, caller).await.map(|task| Some(task?.described())),
        TaskAction::Update(answers) => tasks.answer(id, caller, answers).await.map(acknowledge),
        TaskAction::Cancel => tasks.cancel(id, caller).await.map(acknowledge),
    };
    // Another caller's task looks exactly like one that does not exist.
    let unknown = || RpcError::invalid_params("there is no such task, or it is no longer kept");
    answer.map_err(unreadable)?.ok_or_else(unknown)
}

/// The cause names the host's files or its database, so it goes only to the log.
fn unreadable(error: Error) -> RpcError {
    tracing::warn!("a task could not be read: {error}");
    RpcError::new(ErrorKind::Internal, "the host's tasks are unavailable; try again soon")
}
