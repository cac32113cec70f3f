//! Waiting for a call that the server runs as a task.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use toolyard_protocol::Method;
use toolyard_protocol::asking::Questions;
use toolyard_protocol::json::Members;
use toolyard_protocol::tasks::Status;

use super::calls::questions_in;
use super::{Answer, Client, Request, parse};
use crate::aside::Replied;
use crate::channel::in_background;
use crate::{Aside, Error, OpenQuestion};

/// In 2025-11-25, the method that waits for a task's result.
pub(super) const OLD_RESULT: &str = "tasks/result";
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const USUAL_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A task outlives its connection, so this many polls in a row may fail before it is given up.
const MAX_FAILED_POLLS: usize = 20;

impl Client {
    /// Runs `waiting`, and cancels the task unless that ends with its result.
    async fn until_done(
        self: &Arc<Self>,
        request: &Request,
        task: &Value,
        waiting: impl Future<Output = Result<String, Error>>,
    ) -> Result<Answer, Error> {
        let cancel = request.follow_up(Method::CancelTask, json!({ "taskId": task }));
        let unless_done = scopeguard::guard(self.clone(), |client| {
            in_background(async move { client.send(&cancel).await });
        });
        // The task has run, so no later refusal may pass for one of the call itself.
        let result = waiting.await.map_err(|error| match error {
            error if error.was_never_run() => Error::Lost(format!("its task could not be followed: it {error}")),
            error => error,
        })?;
        scopeguard::ScopeGuard::into_inner(unless_done);
        Ok(Answer::Complete(result))
    }

    /// `created` is the result of a request of 2025-11-25 that asked for a task.
    pub(super) async fn await_old_task(self: &Arc<Self>, request: &Request, created: String) -> Result<Answer, Error> {
        let id = parse(&created)?["task"]["taskId"].take();
        if id.is_null() {
            return Ok(Answer::Complete(created));
        }
        let mut fetch = request.follow_up(Method::Unknown(OLD_RESULT.into()), json!({ "taskId": id }));
        fetch.asides = request.asides.clone();
        self.until_done(request, &id, self.send(&fetch)).await
    }

    pub(super) async fn await_task(self: &Arc<Self>, request: &Request, created: &str) -> Result<Answer, Error> {
        let id = parse(created)?["taskId"].take();
        request.became_a_task.cancel();
        self.until_done(request, &id, self.poll_task(request, &id)).await
    }

    async fn poll_task(&self, request: &Request, id: &Value) -> Result<String, Error> {
        let get = request.follow_up(Method::GetTask, json!({ "taskId": id }));
        let mut questions = TaskQuestions::default();
        let mut last_message = String::new();
        let mut changes = 0;
        let mut failures = 0;
        loop {
            let text = match self.send(&get).await {
                Ok(text) => text,
                Err(error) if error.may_pass() && self.is_open() && failures < MAX_FAILED_POLLS => {
                    failures += 1;
                    sleep(USUAL_PAUSE).await;
                    continue;
                }
                Err(error) => return Err(error),
            };
            failures = 0;
            let members: Members = serde_json::from_str(&text).unwrap_or_default();
            if let Some(result) = members.get("result") {
                return Ok(result.get().into());
            }
            let task = parse(&text)?;
            match task["status"].as_str().and_then(Status::parse) {
                Some(Status::Working | Status::InputRequired) => {}
                Some(Status::Failed) => return Err(Error::from_rpc(&task["error"])),
                Some(Status::Cancelled) => return Err(Error::Lost("the server cancelled its task".into())),
                Some(Status::Completed) | None => return Err(Error::Malformed("a task that is not MCP")),
            }
            if let (Some(asides), Some(message)) = (&request.asides, task["statusMessage"].as_str())
                && message != last_message
            {
                last_message = message.into();
                changes += 1;
                asides.send(Aside::Status(changes, message.into())).await;
            }
            questions.ask(request, questions_in(&task)?).await;
            let wanted = task["pollIntervalMs"]
                .as_u64()
                .map_or(USUAL_PAUSE, Duration::from_millis);
            if let Ok((key, answer)) = timeout(wanted.clamp(SHORTEST_PAUSE, LONGEST_PAUSE), questions.answer()).await {
                let answer = answer.ok_or(Error::Malformed("a question that the client did not answer"))?;
                let params = json!({ "taskId": id, "inputResponses": { key: answer } });
                self.send(&request.follow_up(Method::UpdateTask, params)).await?;
            }
        }
    }
}

/// The questions that a task shows, by their keys. Each waits for its answer, or has had it.
#[derive(Default)]
struct TaskQuestions(HashMap<String, Option<Replied>>);

impl TaskQuestions {
    /// Puts the new ones among these to the client, and withdraws those that the task no longer shows.
    async fn ask(&mut self, request: &Request, shown: Questions) {
        self.0.retain(|key, _| shown.contains_key(key));
        for (key, question) in shown {
            let Entry::Vacant(place) = self.0.entry(key) else {
                continue;
            };
            let (question, replied) = OpenQuestion::new(question);
            place.insert(Some(replied));
            if let Some(asides) = &request.asides {
                asides.send(Aside::Question(question)).await;
            }
        }
    }

    /// Waits for the next question to be answered, or given up.
    async fn answer(&mut self) -> (String, Option<Value>) {
        poll_fn(|context| {
            for (key, waiting) in &mut self.0 {
                if let Some(Poll::Ready(reply)) = waiting.as_mut().map(|replied| replied.poll_unpin(context)) {
                    *waiting = None;
                    return Poll::Ready((key.clone(), reply.ok().and_then(Result::ok)));
                }
            }
            Poll::Pending
        })
        .await
    }
}
