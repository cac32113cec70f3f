//! All that passes between a running plugin and the client: questions, progress and log messages.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Map, Value, json};
use toolyard_protocol::asking::{Asked, Question, Questions, parse_answers};
use toolyard_protocol::json::excerpt;
use toolyard_protocol::params::Resumption;
use toolyard_protocol::{Id, RpcError, notification};
use toolyard_sandbox::{Call, Failure, Observer, Outcome, Reply};

use super::authority::credential_ended;
use super::relay::Relay;
use super::{Done, Record, Stop};
use crate::catalog::Item;
use crate::link::RequestContext;
use crate::seals::{LIFETIME_SECONDS, Progress, Ticket};
use crate::tasks::RunningTask;

/// Keys of the host's own questions start with this, and a plugin's may not.
pub(super) const HOST_KEYS: &str = "toolyard/";
pub(super) const MAX_ANSWERS: usize = 64;

/// What a request asks of its item. Sealed state is valid only for a request with the same subject.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// The arguments, as JSON text.
    Arguments(&'a str),
    Uri(&'a str),
}

/// Why a question got no answer.
pub(super) struct Unanswered {
    pub failure: Failure,
    /// The code and message of the error that the client gave, if it did.
    pub error: Option<(i32, String)>,
}

impl From<&str> for Unanswered {
    fn from(why: &str) -> Self {
        let failure = Failure::own("NO_ANSWER", format!("the client {why}"));
        Self { failure, error: None }
    }
}

impl Unanswered {
    fn with_error(json: &str) -> Self {
        let error: Value = serde_json::from_str(json).unwrap_or_default();
        let code = error["code"].as_i64().and_then(|code| code.try_into().ok());
        let said = excerpt(json, 300);
        Self {
            error: code.zip(error["message"].as_str().map(Into::into)),
            failure: Self::from(&*format!("answered with the error {said}"))
                .failure
                .quoting(said),
        }
    }
}

impl From<Unanswered> for Stop {
    fn from(unanswered: Unanswered) -> Self {
        unanswered.failure.into()
    }
}

pub(super) struct Dialogue<'a> {
    pub context: RequestContext<'a>,
    subject: Subject<'a>,
    pub item: &'a Item,
    capabilities: Option<Arc<str>>,
    may_ask: bool,
    pub relay: Option<Arc<Relay>>,
    /// What the call can become, if its client takes tasks.
    pub possible_task: Option<&'a Arc<RunningTask>>,
    /// The task that the call has become. Its questions and its progress then go there.
    pub task: Option<&'a Arc<RunningTask>>,
    pub progress: Progress,
    /// The ticket of the sealed state that the client brought back.
    pub ticket: Option<Ticket>,
}

impl<'a> Dialogue<'a> {
    /// Takes up the request where an earlier round left it.
    pub fn resume(
        context: RequestContext<'a>,
        item: &'a Item,
        subject: Subject<'a>,
        resumption: &Resumption,
    ) -> Result<Self, Stop> {
        let RequestContext {
            host, link, revision, ..
        } = context;
        // Before 2026-07-28, a client can be asked only on a stream.
        let can_be_reached = revision.is_stateless() || link.outbox.is_some();
        let mut dialogue = Self {
            context,
            subject,
            item,
            capabilities: context.capabilities().filter(|_| can_be_reached),
            relay: Relay::new(context, item.server()).map(Arc::new),
            may_ask: true,
            possible_task: None,
            task: None,
            progress: Progress::default(),
            ticket: None,
        };
        if revision.is_stateless() {
            if let Some(state) = &resumption.request_state {
                let (progress, ticket) = host.seals.open(state, &dialogue.binding())?;
                dialogue.progress = progress;
                dialogue.ticket = Some(ticket);
            }
            if let Some(answers) = &resumption.input_responses {
                dialogue.progress.answers.extend(parse_answers(answers.get())?);
            }
        }
        Ok(dialogue)
    }

    /// Makes every question fail, as it would for a client that can answer none.
    pub fn ask_nothing(&mut self) {
        self.capabilities = None;
        self.may_ask = false;
    }

    /// Names the caller and the request. Clients may write the same arguments in another order.
    fn binding(&self) -> Vec<u8> {
        let (uri, mut arguments) = match self.subject {
            Subject::Arguments(json) => (None, serde_json::from_str(json).unwrap_or_default()),
            Subject::Uri(uri) => (Some(uri), json!({})),
        };
        arguments.sort_all_objects();
        let digest = self.item.runtime.digest();
        json!([
            self.context.link.caller.identity,
            self.item.kind.noun(),
            self.item.name,
            digest,
            uri,
            arguments
        ])
        .to_string()
        .into_bytes()
    }

    pub fn can_answer(&self, question: &Question) -> Result<(), RpcError> {
        let capabilities = self
            .capabilities
            .as_ref()
            .and_then(|text| serde_json::from_str(text).ok());
        question.check(&capabilities.unwrap_or_default(), self.context.revision)
    }

    /// Calls the plugin, and again after each round of questions, until it is done.
    pub async fn run<F: Future<Output = Outcome<Reply>>>(
        &mut self,
        record: &Record<'_>,
        invoke: impl Fn(Call) -> F,
    ) -> Result<Done, Stop> {
        let mut time_spent = Duration::ZERO;
        for _ in 0..=MAX_ANSWERS {
            let Outcome { result, denial, time } = invoke(self.prepare(Call {
                time_spent,
                ..record.call()
            }))
            .await;
            time_spent += time;
            match result? {
                Reply::Done(json) => return Ok(Done { json, denial }),
                Reply::Ask(_) if record.has_effects() => {
                    let message = format!(
                        "{} asked a question after it had written; asking runs it again, so it must ask first",
                        self.item.name
                    );
                    return Err(Failure::own("ASKED_AFTER_WRITE", message).into());
                }
                Reply::Ask(json) => {
                    let questions = toolyard_protocol::json::check_bounds(&json)
                        .ok()
                        .and_then(|()| serde_json::from_str(&json).ok());
                    Box::pin(self.ask(self.admit(questions.unwrap_or_default())?)).await?;
                }
            }
        }
        Err(self.too_many_questions().into())
    }

    pub fn too_many_questions(&self) -> Failure {
        let message = format!(
            "{} went on asking questions past the limit of {MAX_ANSWERS}",
            self.item.name
        );
        Failure::own("BAD_RESULT", message)
    }

    /// Hears of the call's progress.
    pub fn observer(&self) -> Option<Arc<dyn Observer>> {
        match self.task {
            Some(task) => Some(task.clone()),
            None => self.relay.clone().map(|relay| relay as _),
        }
    }

    pub fn prepare(&self, call: Call) -> Call {
        let own_answers = || {
            self.progress
                .answers
                .iter()
                .filter(|(key, _)| !key.starts_with(HOST_KEYS))
                .map(|(key, answer)| (key.clone(), answer.clone()))
        };
        Call {
            client_capabilities: self.capabilities.clone(),
            answers: (!self.progress.answers.is_empty())
                .then(|| Value::from(own_answers().collect::<Map<_, _>>()).to_string().into()),
            observer: self.observer(),
            is_long_running: self.item.tool().is_some_and(|tool| tool.long_running.is_some()),
            is_client_behind: self.context.link.is_behind.clone(),
            ..call
        }
    }

    /// Refuses the questions that a plugin may not ask.
    pub fn admit(&self, questions: Questions) -> Result<Questions, Failure> {
        if !(1..=MAX_ANSWERS).contains(&questions.len()) || questions.keys().any(|key| key.starts_with(HOST_KEYS)) {
            let message = format!(
                "{} asked something other than 1 to {MAX_ANSWERS} MCP questions",
                self.item.name
            );
            return Err(Failure::own("BAD_RESULT", message));
        }
        questions.values().try_for_each(|question| self.check_grant(question))?;
        Ok(questions)
    }

    pub fn check_grant(&self, question: &Question) -> Result<(), Failure> {
        let plan = &self.item.runtime.plan;
        if question.method == Asked::Sampling && !plan.terms.config.sampling {
            let denial = Failure::not_granted(&plan.name, "use the client's model", &["sampling"]);
            tracing::warn!(server = &*plan.name, kind = "denial", "{denial}");
            return Err(denial);
        }
        Ok(())
    }

    /// Whether a question ends this request, for the client to send it again with the answer.
    pub fn asks_by_ending(&self) -> bool {
        self.context.revision.is_stateless() && self.task.is_none() && self.may_ask
    }

    /// Ends this request with questions, and with all that the next one needs.
    pub fn end_with(&self, questions: Questions) -> Stop {
        let state = self.context.host.seals.seal(self.progress.clone(), &self.binding());
        Stop::Asked(Box::new(questions), state)
    }

    /// Gets answers into `progress`. From 2026-07-28 on, that means ending this request, unless it has become a task.
    pub async fn ask(&mut self, questions: Questions) -> Result<(), Stop> {
        let answerable = questions.values().try_for_each(|question| self.can_answer(question));
        if self.asks_by_ending() {
            answerable?;
            return Err(self.end_with(questions));
        }
        answerable.map_err(|error| Failure::own("CLIENT_CANNOT_ANSWER", error.message))?;
        let asking: Vec<_> = questions
            .iter()
            .map(|(key, question)| self.wait_for_answer(key, question))
            .collect();
        let mut answers = Vec::new();
        // A task shows all of its questions at once, and an older client gets one after the other.
        if self.task.is_some() {
            answers = try_join_all(asking).await?;
        } else {
            for asked in asking {
                answers.push(asked.await?);
            }
        }
        self.progress.answers.extend(questions.into_keys().zip(answers));
        Ok(())
    }

    /// Asks a client that can be asked while the call goes on.
    pub async fn wait_for_answer(&self, key: &str, question: &Question) -> Result<Value, Unanswered> {
        let answer = async {
            let Some(task) = self.task else {
                return self.ask_directly(question).await;
            };
            let patience = self.item.runtime.plan.terms.config.limits.task_time;
            let answer = tokio::time::timeout(patience, task.ask(key, question)).await;
            answer.ok().flatten().ok_or_else(|| "did not answer in time".into())
        };
        let caller = &self.context.link.caller;
        // A task outlives the access token that it was started with, since its client renews that to fetch it.
        let ended = async {
            match self.task {
                Some(_) => caller.revoked.cancelled().await,
                None => caller.ended().await,
            }
        };
        tokio::select! {
            answer = answer => answer,
            () = ended => Err(Unanswered { failure: credential_ended(), error: None }),
        }
    }

    async fn ask_directly(&self, question: &Question) -> Result<Value, Unanswered> {
        let (session, outbox) = self
            .context
            .link
            .session
            .as_ref()
            .zip(self.context.link.outbox.as_ref())
            .ok_or("cannot be reached")?;
        let id = Id::Text(format!("toolyard-{}", uuid::Uuid::new_v4().simple()));
        let asking = session.ask(&id, async {
            outbox
                .send(question.to_request(&id, self.context.revision))
                .await
                .is_ok()
        });
        // Unless the client answers or leaves, it is told that the question no longer stands.
        let withdraw = scopeguard::guard((), |()| {
            _ = outbox.try_send(notification::cancelled(&id));
        });
        let answer = tokio::select! {
            answer = asking => answer,
            () = outbox.closed() => None,
            () = self.context.host.lifecycle.closing.cancelled() => return Err("had not answered when the host began to shut down".into()),
            () = tokio::time::sleep(Duration::from_secs(LIFETIME_SECONDS.unsigned_abs())) => {
                return Err("did not answer in time".into());
            }
        };
        scopeguard::ScopeGuard::into_inner(withdraw);
        let answer = answer
            .ok_or("left without answering")?
            .map_err(|error| Unanswered::with_error(error.get()))?;
        serde_json::from_str(answer.get())
            .ok()
            .filter(Value::is_object)
            .ok_or_else(|| "gave an answer that is not an object".into())
    }
}
