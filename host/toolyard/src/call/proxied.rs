//! A request that a server runs: its questions, its progress and its log messages on their way to the client.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use toolyard_client::{Answer, Aside, Error, OpenQuestion, Request};
use toolyard_protocol::asking::{Asked, Questions};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::{RpcError, mend};
use toolyard_sandbox::{Call, Event, Failure};

use super::dialogue::{Dialogue, HOST_KEYS, MAX_ANSWERS, Unanswered};
use super::{Done, Record, Stop};
use crate::seals::refused;
use crate::servers::{Ended, Exchange, Party, Proxy, SIGN_IN_REQUIRED, Step};

/// The key of the question that an older server is waiting on.
const OPEN_QUESTION: &str = "question";
const INVALID_PARAMS: i64 = -32602;
const RESOURCE_NOT_FOUND: i64 = -32002;

impl Dialogue<'_> {
    /// Has the server run a request, through all the rounds of questions that it needs.
    pub async fn run_on_server(
        &mut self,
        record: &Record<'_>,
        proxy: &Proxy,
        mut request: Request,
    ) -> Result<Done, Stop> {
        let party = self.context.party();
        let tool = self.item.tool().map(|_| &*self.item.own_name);
        request.wants_progress = self.task.is_some() || self.relay.as_ref().is_some_and(|relay| relay.token.is_some());
        request.log_level = self.relay.as_ref().and_then(|relay| relay.level);
        request.takes_a_task = self.possible_task.is_some();
        request.needs_a_task = self.item.tool().is_some_and(|tool| tool.is_a_servers_task);
        let mut time_spent = Duration::ZERO;
        let mut denial = None;
        let mut has_offered_sign_in = self.is_back_from_sign_in(proxy).await;
        request.own_meta = self.context.meta.others.iter().cloned().collect();
        for _ in 0..=MAX_ANSWERS {
            self.check_visits()?;
            let call = self.prepare(Call {
                time_spent,
                ..record.call()
            });
            let exchange = match self.progress.parked.take() {
                Some(ticket) => Box::pin(self.take_up(proxy, &party, &ticket, call)).await?,
                None => {
                    let mut request = request.clone();
                    let mut answers = self.progress.answers.clone();
                    answers.retain(|key, _| !key.starts_with(HOST_KEYS));
                    for answer in answers.values_mut() {
                        narrow_roots(proxy, answer);
                    }
                    request.resume(answers, self.progress.servers_state.clone());
                    proxy.begin(&party, call, tool, request).await?
                }
            };
            let (mut exchange, step) = self.attend(proxy, &party, exchange, &mut denial).await?;
            if matches!(step, Step::BecameATask) {
                proxy.allow_task_time(&mut exchange);
                Box::pin(self.become_task(record)).await;
                (exchange, _) = Box::pin(self.attend(proxy, &party, exchange, &mut denial)).await?;
            }
            let (ended, time) = proxy.conclude(exchange, &party).await;
            time_spent += time;
            match ended {
                Ended::Answered(Answer::Complete(json), refused) => {
                    let denial = denial.or(refused);
                    // A server's author cannot be asked to fix a bad block, so the rest of its result is saved.
                    let mended = request.is_a_call().then(|| mend(self.item.kind, &json));
                    let json = mended.flatten().unwrap_or(json);
                    return Ok(Done { json, denial });
                }
                Ended::Answered(Answer::Questions(questions, state), _) => {
                    // Such a server keeps the earlier answers in its own state.
                    self.progress.answers.clear();
                    self.progress.servers_state = state;
                    Box::pin(self.ask(self.admit(questions)?)).await?;
                }
                Ended::Answered(Answer::Visits(visits), _) => Box::pin(self.ask_for_visits(visits)).await?,
                Ended::Refused(error, _) if matches!(*error, Error::ExitedAtLogLevel) => {}
                Ended::Refused(error, failure) if failure.code == SIGN_IN_REQUIRED && error.was_never_run() => {
                    Box::pin(self.offer_sign_in(proxy, failure, has_offered_sign_in)).await?;
                    has_offered_sign_in = true;
                }
                Ended::Refused(error, failure) => return Err(self.stop_for(*error, with_denial(failure, denial))),
                Ended::Failed(failure) => return Err(with_denial(failure, denial).into()),
            }
        }
        Err(self.too_many_questions().into())
    }

    /// The errors that mean something to a client reach it as they would from the server itself.
    fn stop_for(&self, error: Error, failure: Failure) -> Stop {
        if let Some(required) = error.missing_capabilities() {
            let missing = RpcError::missing_capability(required.clone());
            if self.asks_by_ending() {
                return missing.into();
            }
            return Failure::new("CLIENT_CANNOT_ANSWER", missing.message).into();
        }
        let Error::Rpc { code, message, .. } = error else {
            return failure.into();
        };
        match (self.item.kind, code) {
            (Kind::Resource | Kind::Template, INVALID_PARAMS | RESOURCE_NOT_FOUND) => {
                Failure::new("NOT_FOUND", message)
            }
            (Kind::Prompt, INVALID_PARAMS) => Failure::new("INVALID_ARGUMENTS", message),
            _ => failure,
        }
        .into()
    }

    /// Passes on all that the server sends, until its request is over or has become a task.
    ///
    /// `denial` gets the last question that it may not ask.
    async fn attend(
        &mut self,
        proxy: &Proxy,
        party: &Party,
        mut exchange: Exchange,
        denial: &mut Option<Failure>,
    ) -> Result<(Exchange, Step), Stop> {
        let this = &*self;
        let mut asking = FuturesUnordered::new();
        let open = loop {
            let step = tokio::select! {
                step = exchange.next(asking.is_empty()) => step,
                Some(()) = asking.next() => continue,
            };
            match step {
                Step::Over | Step::BecameATask => return Ok((exchange, step)),
                Step::Aside(Aside::Status(changes, message)) => {
                    if let Some(task) = this.task {
                        task.set_message(&message);
                    } else if let Some(observer) = this.observer() {
                        observer
                            .observe(Event::Progress(changes.into(), None, Some(message)))
                            .await;
                    }
                }
                Step::Aside(Aside::Progress(done, total, message)) => {
                    if let Some(observer) = this.observer() {
                        observer.observe(Event::Progress(done, total, message)).await;
                    }
                }
                Step::Aside(Aside::Log(message)) => {
                    if let Some(relay) = &this.relay {
                        relay.log(&proxy.hearing.attribute(message)).await;
                    }
                }
                Step::Aside(Aside::Question(open)) if !exchange.has_an_answer() => {
                    if let Err(refusal) = this.check_grant(&open.question) {
                        open.answer(Err("the host's operator has not allowed this".into()));
                        *denial = Some(refusal);
                    } else if let Err(missing) = this.can_answer(&open.question) {
                        open.answer(Err(missing.message));
                    } else if this.asks_by_ending() {
                        break open;
                    } else {
                        asking.push(Box::pin(this.put_to_client(proxy, open)));
                    }
                }
                Step::Aside(Aside::Question(_) | Aside::Acknowledged) => {}
            }
        };
        drop(asking);
        Err(self.park(proxy, party, exchange, open))
    }

    async fn put_to_client(&self, proxy: &Proxy, mut open: OpenQuestion) {
        let question = open.question.clone();
        let answer = tokio::select! {
            answer = self.wait_for_answer(OPEN_QUESTION, &question) => answer,
            () = open.withdrawn() => return,
        };
        match answer {
            Ok(answer) => give_answer(proxy, open, answer),
            Err(Unanswered {
                error: Some((code, message)),
                ..
            }) => open.refuse(code, message),
            Err(Unanswered { failure, .. }) => open.answer(Err(failure.message)),
        }
    }

    /// Ends the client's request with a question, and keeps the server's open for the answer.
    fn park(&mut self, proxy: &Proxy, party: &Party, exchange: Exchange, open: OpenQuestion) -> Stop {
        let questions = Questions::from([(OPEN_QUESTION.into(), open.question.clone())]);
        self.progress.answers.clear();
        self.progress.parked = Some(proxy.park(party, exchange, open));
        self.end_with(questions)
    }

    async fn take_up(&mut self, proxy: &Proxy, party: &Party, ticket: &str, call: Call) -> Result<Exchange, Stop> {
        let gone = "belongs to a call that is no longer waiting on this host, and that may have taken effect";
        let (mut exchange, open) = proxy.unpark(ticket).ok_or_else(|| refused(gone))?;
        proxy.resume(&mut exchange, call).await?;
        match self.progress.answers.shift_remove(OPEN_QUESTION) {
            Some(answer) => give_answer(proxy, open, answer),
            None if self.asks_by_ending() => return Err(self.park(proxy, party, exchange, open)),
            None => self.put_to_client(proxy, open).await,
        }
        Ok(exchange)
    }
}

fn with_denial(failure: Failure, denial: Option<Failure>) -> Failure {
    match denial {
        Some(denial) => failure.caused_by("; ", &denial),
        None => failure,
    }
}

fn give_answer(proxy: &Proxy, open: OpenQuestion, mut answer: Value) {
    if open.question.method == Asked::Roots {
        answer = proxy.hearing.roots.narrow(&answer);
    }
    open.answer(Ok(answer));
}

/// A client may bring answers that were never asked for, so they are known by their shape.
fn narrow_roots(proxy: &Proxy, answer: &mut Value) {
    if answer.get("roots").is_some() {
        *answer = proxy.hearing.roots.narrow(answer);
    }
}
