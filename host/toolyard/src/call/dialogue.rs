//! All that passes between a running plugin and the client: questions, progress and log messages.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use toolyard_protocol::asking::{Asked, Question, Questions, parse_answers};
use toolyard_protocol::json::excerpt;
use toolyard_protocol::params::Resumption;
use toolyard_protocol::{Id, LogLevel, Revision, notification};
use toolyard_sandbox::{Call, Event, Failure, Observer, Outcome, Reply};

use super::authority::credential_ended;
use super::{Done, Record, Stop};
use crate::catalog::Item;
use crate::link::{Link, Outbox, RequestContext};
use crate::name::PluginName;
use crate::seals::{LIFETIME_SECONDS, Progress, Ticket};
use crate::state::HostState;

/// Keys of the host's own questions start with this, and a plugin's may not.
pub(super) const HOST_KEYS: &str = "toolyard/";
const MAX_ANSWERS: usize = 64;

/// What a request asks of its item. Sealed state is valid only for a request with the same subject.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// The arguments, as JSON text.
    Arguments(&'a str),
    Uri(&'a str),
}

pub(super) struct Dialogue<'a> {
    pub host: &'a HostState,
    link: &'a Link,
    subject: Subject<'a>,
    revision: Revision,
    pub item: &'a Item,
    capabilities: Option<Arc<str>>,
    relay: Option<Arc<dyn Observer>>,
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
            host,
            link,
            meta,
            revision,
        } = context;
        let (capabilities, log_level) = match &link.session {
            _ if revision.is_stateless() => (
                meta.capabilities
                    .as_deref()
                    .map(|raw| raw.get())
                    .filter(|text| *text != "{}")
                    .map(Into::into),
                meta.log_level,
            ),
            Some(session) if link.outbox.is_some() => {
                let state = session.state();
                (state.capabilities.clone(), state.log_level)
            }
            _ => (None, None),
        };
        let token = &meta.progress_token;
        let relay = link
            .outbox
            .as_ref()
            .filter(|_| token.is_some() || log_level.is_some())
            .map(|outbox| {
                Arc::new(Relay {
                    outbox: outbox.clone(),
                    token: token.clone(),
                    highest: Mutex::new(f64::NEG_INFINITY),
                    level: log_level,
                    server: item.server().clone(),
                    revision,
                }) as _
            });
        let mut dialogue = Self {
            host,
            link,
            subject,
            revision,
            item,
            capabilities,
            relay,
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

    /// Names the caller and the request. Clients may write the same arguments in another order.
    fn binding(&self) -> Vec<u8> {
        let (uri, mut arguments) = match self.subject {
            Subject::Arguments(json) => (None, serde_json::from_str(json).unwrap_or_default()),
            Subject::Uri(uri) => (Some(uri), json!({})),
        };
        arguments.sort_all_objects();
        let digest = self.item.runtime.digest();
        json!([
            self.link.caller.identity,
            self.item.kind.noun(),
            self.item.name,
            digest,
            uri,
            arguments
        ])
        .to_string()
        .into_bytes()
    }

    pub fn can_answer(&self, question: &Question) -> Result<(), toolyard_protocol::RpcError> {
        let capabilities = self
            .capabilities
            .as_ref()
            .and_then(|text| serde_json::from_str(text).ok());
        question.check(&capabilities.unwrap_or_default(), self.revision)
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
                    return Err(Failure::new("ASKED_AFTER_WRITE", message).into());
                }
                Reply::Ask(json) => Box::pin(self.ask(self.admit(&json)?)).await?,
            }
        }
        Err(Failure::new(
            "BAD_RESULT",
            format!(
                "{} went on asking questions past the limit of {MAX_ANSWERS}",
                self.item.name
            ),
        )
        .into())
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
            observer: self.relay.clone(),
            is_client_behind: self.link.is_behind.clone(),
            ..call
        }
    }

    /// Reads a plugin's questions, and refuses those that it may not ask.
    fn admit(&self, json: &str) -> Result<Questions, Failure> {
        let plan = &self.item.runtime.plan;
        let is_sound = |questions: &Questions| {
            (1..=MAX_ANSWERS).contains(&questions.len()) && questions.keys().all(|key| !key.starts_with(HOST_KEYS))
        };
        let questions = toolyard_protocol::json::check_bounds(json)
            .ok()
            .and_then(|()| serde_json::from_str(json).ok())
            .filter(is_sound);
        let questions = questions.ok_or_else(|| {
            Failure::new(
                "BAD_RESULT",
                format!(
                    "{} asked something other than 1 to {MAX_ANSWERS} MCP questions",
                    self.item.name
                ),
            )
        })?;
        if !plan.terms.config.sampling && questions.values().any(|question| question.method == Asked::Sampling) {
            let denial = Failure::not_granted(&plan.name, "use the client's model", &["sampling"]);
            tracing::warn!(server = &*plan.name, kind = "denial", "{denial}");
            return Err(denial);
        }
        Ok(questions)
    }

    /// Gets answers into `progress`. From 2026-07-28 on, that means ending this request.
    pub async fn ask(&mut self, questions: Questions) -> Result<(), Stop> {
        let answerable = questions.values().try_for_each(|question| self.can_answer(question));
        if self.revision.is_stateless() {
            answerable?;
            return Err(Stop::Asked(
                Box::new(questions),
                self.host.seals.seal(self.progress.clone(), &self.binding()),
            ));
        }
        answerable.map_err(|error| Failure::new("CLIENT_CANNOT_ANSWER", error.message))?;
        for (key, question) in questions {
            let answer = tokio::select! {
                answer = self.ask_directly(&question) => answer,
                () = self.link.caller.ended() => return Err(credential_ended().into()),
            };
            let answer = answer.map_err(|why| Failure::new("NO_ANSWER", format!("the client {why}")))?;
            self.progress.answers.insert(key, answer);
        }
        Ok(())
    }

    async fn ask_directly(&self, question: &Question) -> Result<Value, String> {
        let (session, outbox) = self
            .link
            .session
            .as_ref()
            .zip(self.link.outbox.as_ref())
            .ok_or("cannot be reached")?;
        let id = Id::Text(format!("toolyard-{}", uuid::Uuid::new_v4().simple()));
        let asking = session.ask(&id, async {
            outbox.send(question.to_request(&id, self.revision)).await.is_ok()
        });
        // Unless the client answers or leaves, it is told that the question no longer stands.
        let withdraw = scopeguard::guard((), |()| {
            _ = outbox.try_send(notification::cancelled(&id));
        });
        let answer = tokio::select! {
            answer = asking => answer,
            () = outbox.closed() => None,
            () = self.host.lifecycle.closing.cancelled() => return Err("had not answered when the host began to shut down".into()),
            () = tokio::time::sleep(Duration::from_secs(LIFETIME_SECONDS.unsigned_abs())) => {
                return Err("did not answer in time".into());
            }
        };
        scopeguard::ScopeGuard::into_inner(withdraw);
        let answer = answer
            .ok_or("left without answering")?
            .map_err(|error| format!("answered with the error {}", excerpt(error.get(), 300)))?;
        serde_json::from_str(answer.get())
            .ok()
            .filter(Value::is_object)
            .ok_or_else(|| "gave an answer that is not an object".into())
    }
}

struct Relay {
    outbox: Outbox,
    token: Option<Id>,
    /// Progress must rise, even when the plugin runs again after a question.
    highest: Mutex<f64>,
    level: Option<LogLevel>,
    server: PluginName,
    revision: Revision,
}

impl Relay {
    fn has_risen(&self, done: f64) -> bool {
        let mut highest = self.highest.lock();
        let has_risen = done > *highest;
        *highest = highest.max(done);
        has_risen
    }
}

impl Observer for Relay {
    fn observe(&self, event: Event) -> BoxFuture<'_, ()> {
        use LogLevel::*;
        let message = match event {
            Event::Progress(done, ..) if !self.has_risen(done) => None,
            Event::Progress(done, total, message) => self
                .token
                .as_ref()
                .map(|token| notification::progress(token, done, total, message.as_deref(), self.revision)),
            Event::Log(severity, message) => {
                let level = [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency]
                    .get(severity)
                    .copied();
                level
                    .filter(|level| self.level.is_some_and(|wanted| *level >= wanted))
                    .map(|level| notification::log(level, &self.server, &message))
            }
        };
        Box::pin(async {
            if let Some(message) = message {
                _ = self.outbox.send(message).await;
            }
        })
    }
}
