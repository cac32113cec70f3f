//! Taking each message from a server to the request that it belongs to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;
use toolyard_protocol::asking::{Asked, Question};
use toolyard_protocol::notification::{LogMessage, SUBSCRIPTION_ID};

use crate::aside::{INTERNAL_ERROR, Replied};
use crate::message::{Incoming, Outgoing, number_in, reply};
use crate::{Aside, Asides, Error, Listener, OpenQuestion};

/// A server's questions beyond this many at once are refused.
const MAX_OPEN_QUESTIONS: usize = 256;
/// Its requests beyond this many at once get no reply at all.
const MAX_OPEN_REQUESTS: usize = MAX_OPEN_QUESTIONS + 64;
const METHOD_NOT_FOUND: i32 = -32601;

pub(crate) struct Inbox {
    pub listener: Arc<dyn Listener>,
    /// Several callers use this connection, so what names no request could be about any of them.
    is_shared: bool,
    state: Mutex<State>,
    open_requests: Arc<Semaphore>,
    /// This is cancelled once nothing more will be read.
    pub ended: CancellationToken,
}

#[derive(Default)]
struct State {
    waiting: BTreeMap<u64, Waiting>,
    /// What withdraws each open question, by the JSON of its id.
    questions: HashMap<String, CancellationToken>,
}

struct Waiting {
    answer: oneshot::Sender<Result<String, Error>>,
    is_a_call: bool,
    asides: Option<Asides>,
    /// Each question that is with this request's client holds a clone.
    asked: Arc<()>,
}

/// A question that has been given to a call.
struct Put {
    replied: Replied,
    call: u64,
    _asked: Arc<()>,
}

/// A request that has been sent. Once this is dropped, nothing more is delivered to it.
pub(crate) struct Awaited<'a> {
    inbox: &'a Inbox,
    id: u64,
    answer: oneshot::Receiver<Result<String, Error>>,
}

impl Awaited<'_> {
    pub async fn answer(mut self) -> Result<String, Error> {
        let answer = (&mut self.answer).await;
        answer.unwrap_or_else(|_| Err(Error::Lost("it is no longer read".into())))
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.inbox.state.lock().waiting.remove(&self.id);
    }
}

/// The reply to a request of the server's.
pub(crate) struct Reply {
    /// This gives nothing if the server withdraws its request.
    message: BoxFuture<'static, Option<Vec<u8>>>,
    place: OwnedSemaphorePermit,
}

impl Reply {
    /// Sends it in the background, once it is there.
    pub fn send_with<F: Future + Send>(self, send: impl FnOnce(Vec<u8>) -> F + Send + 'static) {
        tokio::spawn(async move {
            let _place = self.place;
            if let Some(message) = self.message.await {
                send(message).await;
            }
        });
    }
}

/// What came of one message.
pub(crate) enum Delivery {
    /// It answered the request with this id.
    Answered(u64),
    /// It is a request.
    Asked(Reply),
    /// Nothing more is to be done about it.
    Done,
}

impl Inbox {
    pub fn new(listener: Arc<dyn Listener>, is_shared: bool) -> Arc<Self> {
        Arc::new(Self {
            listener,
            is_shared,
            state: Mutex::default(),
            ended: CancellationToken::new(),
            open_requests: Arc::new(Semaphore::new(MAX_OPEN_REQUESTS)),
        })
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub fn expect(&self, request: &Outgoing) -> Result<Awaited<'_>, Error> {
        let (sender, answer) = oneshot::channel();
        let mut state = self.state.lock();
        if self.has_ended() {
            return Err(Error::NotSent("it has closed its output".into()));
        }
        let waiting = Waiting {
            answer: sender,
            is_a_call: request.is_a_call,
            asides: request.asides.cloned(),
            asked: Arc::default(),
        };
        state.waiting.insert(request.id, waiting);
        Ok(Awaited {
            inbox: self,
            id: request.id,
            answer,
        })
    }

    /// Fails every request, since nothing more will be read.
    pub fn end(&self, ending: &Error) {
        let mut state = self.state.lock();
        self.ended.cancel();
        for waiting in std::mem::take(&mut state.waiting).into_values() {
            _ = waiting.answer.send(Err(ending.clone()));
        }
    }

    /// `stream` is the request whose own stream the message came by, if it did.
    pub async fn deliver(self: &Arc<Self>, message: Incoming, stream: Option<u64>) -> Delivery {
        match message {
            Incoming::Answer(id, outcome) => self.take_answer(&id, outcome, stream),
            Incoming::Request { id, method, params } => match self.open_requests.clone().try_acquire_owned() {
                Ok(place) => {
                    let message = self.take_request(id, &method, params, stream).await;
                    Delivery::Asked(Reply { message, place })
                }
                Err(_) => Delivery::Done,
            },
            Incoming::Notification { method, params } => self.take_notification(&method, params, stream).await,
        }
    }

    fn take_answer(&self, id: &Value, outcome: Result<String, Error>, stream: Option<u64>) -> Delivery {
        let mut state = self.state.lock();
        // A server may leave out the id when it refuses a method that it does not know.
        let sole_question = match state.waiting.first_key_value() {
            Some((id, waiting)) if state.waiting.len() == 1 && !waiting.is_a_call && outcome.is_err() => Some(*id),
            _ => None,
        };
        let id = if id.is_null() {
            stream.or(sole_question)
        } else {
            number_in(id)
        };
        let Some((id, waiting)) = id.and_then(|id| state.waiting.remove_entry(&id)) else {
            return Delivery::Done;
        };
        _ = waiting.answer.send(outcome);
        Delivery::Answered(id)
    }

    fn asides_of(&self, id: Option<u64>) -> Option<Asides> {
        self.state.lock().waiting.get(&id?)?.asides.clone()
    }

    /// The call that a message which names none is taken to be about: the oldest of those with the fewest questions.
    fn likely_call(&self) -> Option<u64> {
        let state = self.state.lock();
        let calls = state.waiting.iter().filter(|(_, waiting)| waiting.is_a_call);
        if self.is_shared && calls.clone().count() > 1 {
            return None;
        }
        let listening = calls.filter(|(_, waiting)| waiting.asides.is_some());
        listening
            .min_by_key(|(_, waiting)| Arc::strong_count(&waiting.asked))
            .map(|(id, _)| *id)
    }

    /// Gives a question to a call, if that can take one.
    async fn put(&self, question: &Question, call: Option<u64>) -> Option<Put> {
        let call = call?;
        let (asides, asked) = {
            let state = self.state.lock();
            let waiting = state.waiting.get(&call)?;
            (waiting.asides.clone()?, waiting.asked.clone())
        };
        let (question, replied) = OpenQuestion::new(question.clone());
        asides.offer(Aside::Question(question)).await;
        Some(Put {
            replied,
            call,
            _asked: asked,
        })
    }

    /// Waits for the client's reply. If the call was only a guess and ends first, the question was another call's.
    async fn reply_to(
        &self,
        question: &Question,
        mut put: Put,
        is_a_guess: bool,
    ) -> Option<Result<Value, (i32, String)>> {
        loop {
            if let Ok(reply) = (&mut put.replied).await {
                return Some(reply);
            }
            if !is_a_guess || self.is_shared || self.state.lock().waiting.contains_key(&put.call) {
                return None;
            }
            put = self.put(question, self.likely_call()).await?;
        }
    }

    async fn take_notification(&self, method: &str, params: Value, stream: Option<u64>) -> Delivery {
        let (request, aside) = match method.strip_prefix("notifications/").unwrap_or_default() {
            "progress" => {
                let Some(done) = params["progress"].as_f64() else {
                    return Delivery::Done;
                };
                let message = params["message"].as_str().map(Into::into);
                let progress = Aside::Progress(done, params["total"].as_f64(), message);
                (number_in(&params["progressToken"]), progress)
            }
            "message" => {
                let Ok(message) = LogMessage::deserialize(params) else {
                    return Delivery::Done;
                };
                let call = stream.or_else(|| self.likely_call().filter(|_| !self.is_shared));
                if call.is_none() {
                    self.listener.logged(message);
                    return Delivery::Done;
                }
                (call, Aside::Log(message))
            }
            "subscriptions/acknowledged" => (
                stream.or(number_in(&params["_meta"][SUBSCRIPTION_ID])),
                Aside::Acknowledged,
            ),
            topic => {
                self.take_change(topic, &params, stream);
                return Delivery::Done;
            }
        };
        match self.asides_of(request) {
            Some(asides) if stream.is_some() => asides.send(aside).await,
            Some(asides) => asides.offer(aside).await,
            None => {}
        }
        Delivery::Done
    }

    fn take_change(&self, topic: &str, params: &Value, stream: Option<u64>) {
        // A change that is announced in the answer to a listing would only have the host list again.
        let is_a_listing = |waiting: &Waiting| !waiting.is_a_call && waiting.asides.is_none();
        if stream.is_some_and(|id| self.state.lock().waiting.get(&id).is_some_and(is_a_listing)) {
            return;
        }
        match (topic.split_once('/'), params["uri"].as_str()) {
            (Some((list @ ("tools" | "resources" | "prompts"), "list_changed")), _) => self.listener.list_changed(list),
            (Some(("resources", "updated")), Some(uri)) => self.listener.resource_updated(uri),
            _ if topic == "cancelled" => {
                if let Some(question) = self.state.lock().questions.get(&params["requestId"].to_string()) {
                    question.cancel();
                }
            }
            _ => {}
        }
    }

    async fn take_request(
        self: &Arc<Self>,
        id: Value,
        method: &str,
        params: Value,
        stream: Option<u64>,
    ) -> BoxFuture<'static, Option<Vec<u8>>> {
        let at_once = |outcome| Box::pin(std::future::ready(Some(reply(&id, outcome))));
        if method == "ping" {
            return at_once(Ok(json!({})));
        }
        let Ok(asked) = Asked::deserialize(json!(method)) else {
            return at_once(Err((METHOD_NOT_FOUND, "this client does not have that method".into())));
        };
        if self.state.lock().questions.len() >= MAX_OPEN_QUESTIONS {
            return at_once(Err((INTERNAL_ERROR, "too many questions are open".into())));
        }
        let mut params = if let Value::Object(params) = params {
            params
        } else {
            Default::default()
        };
        // These would have the client speak of the server's request, which it does not know.
        params.retain(|key, _| key != "task" && key != "_meta");
        let question = Question { method: asked, params };
        let Some(put) = self.put(&question, stream.or_else(|| self.likely_call())).await else {
            return at_once(match asked {
                Asked::Roots => Ok(self.listener.roots()),
                _ => Err((INTERNAL_ERROR, "there is no call whose client could be asked".into())),
            });
        };

        let withdrawn = self.ended.child_token();
        self.state.lock().questions.insert(id.to_string(), withdrawn.clone());
        let inbox = self.clone();
        Box::pin(async move {
            let answer = withdrawn
                .run_until_cancelled(inbox.reply_to(&question, put, stream.is_none()))
                .await;
            inbox.state.lock().questions.remove(&id.to_string());
            let answer = match answer? {
                Some(answer) => answer,
                // A server that wants its folders for itself must get them, although the call ended first.
                None if asked == Asked::Roots => Ok(inbox.listener.roots()),
                None => Err((INTERNAL_ERROR, "the call ended before its client answered".into())),
            };
            Some(reply(&id, answer))
        })
    }
}
