//! What a server sends besides its answers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolyard_protocol::asking::Question;
use toolyard_protocol::notification::LogMessage;

pub(crate) const INTERNAL_ERROR: i32 = -32603;
const QUEUED: usize = 64;
/// How long one call may hold up a stream that other calls' answers come by too.
const PATIENCE: Duration = Duration::from_millis(100);

/// Hears what a server sends that belongs to no call.
pub trait Listener: Send + Sync {
    /// The server's `tools`, `resources` or `prompts` have changed.
    fn list_changed(&self, topic: &str);

    /// The resource with this URI has changed.
    fn resource_updated(&self, uri: &str);

    /// The server has logged something.
    fn logged(&self, message: LogMessage);

    /// The server asks for the client's folders. This gives the result of `roots/list`.
    fn roots(&self) -> Value;

    /// The server wrote something that is no message.
    fn stray_line(&self, line: &str);
}

/// What a server sends about a request before it answers.
#[derive(Debug)]
pub enum Aside {
    /// How far it has come, out of how much, with a message.
    Progress(f64, Option<f64>, Option<String>),
    /// A log message.
    Log(LogMessage),
    /// A question, which the request waits on.
    Question(OpenQuestion),
    /// What it says of the task that it has made of the request, with how often that has changed.
    Status(u32, String),
    /// It has accepted a subscription.
    Acknowledged,
}

/// A question that a server is waiting on. Dropping this tells it that no answer will come.
#[derive(Debug)]
pub struct OpenQuestion {
    /// What it asks.
    pub question: Question,
    pub(crate) reply: oneshot::Sender<Result<Value, (i32, String)>>,
}

/// Gives the client's result, or the code and message of an error.
pub(crate) type Replied = oneshot::Receiver<Result<Value, (i32, String)>>;

impl OpenQuestion {
    pub(crate) fn new(question: Question) -> (Self, Replied) {
        let (reply, replied) = oneshot::channel();
        (Self { question, reply }, replied)
    }

    /// Sends the client's result, or says why there is none.
    pub fn answer(self, answer: Result<Value, String>) {
        _ = self.reply.send(answer.map_err(|why| (INTERNAL_ERROR, why)));
    }

    /// Sends the error that the client has answered with.
    pub fn refuse(self, code: i32, message: String) {
        _ = self.reply.send(Err((code, message)));
    }

    /// Resolves when the server no longer wants an answer.
    pub async fn withdrawn(&mut self) {
        self.reply.closed().await;
    }
}

/// Where the asides of one request go.
#[derive(Clone)]
pub struct Asides {
    sender: mpsc::Sender<Aside>,
    is_behind: Arc<AtomicBool>,
}

impl Asides {
    /// A new queue, with its other end.
    pub fn channel() -> (Self, mpsc::Receiver<Aside>) {
        let (sender, receiver) = mpsc::channel(QUEUED);
        let is_behind = Arc::default();
        (Self { sender, is_behind }, receiver)
    }

    /// Waits for room, which slows only the request's own stream.
    pub(crate) async fn send(&self, aside: Aside) {
        _ = self.sender.send(aside).await;
    }

    /// For a stream that is shared. Once a client has fallen behind, what does not fit is dropped.
    pub(crate) async fn offer(&self, aside: Aside) {
        if self.is_behind.load(Relaxed) {
            _ = self.sender.try_send(aside);
        } else if self.sender.send_timeout(aside, PATIENCE).await.is_err() {
            self.is_behind.store(true, Relaxed);
        }
    }
}
