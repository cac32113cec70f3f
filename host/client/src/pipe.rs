//! The stdio transport: one message a line, with many requests in flight.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use toolyard_sandbox::Event;

use crate::Error;
use crate::message::{Incoming, Listener, Outgoing, notification};

const QUEUED_MESSAGES: usize = 8;
/// Progress beyond this is dropped, so that one slow client does not hold up the answers to others.
const QUEUED_EVENTS: usize = 64;
/// What a line costs beyond its text, so that a flood of empty lines counts too.
const LINE_OVERHEAD: u64 = 64;

/// A server at the other end of two streams.
pub struct Pipe {
    requests: Arc<Mutex<Requests>>,
    output: mpsc::Sender<Vec<u8>>,
    writer: AbortOnDropHandle<()>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Requests {
    waiting: HashMap<u64, Waiting>,
    /// Why nothing more is read, once that is so.
    ended: Option<Error>,
}

struct Waiting {
    answer: oneshot::Sender<Result<String, Error>>,
    progress: Option<mpsc::Sender<Event>>,
}

impl Pipe {
    /// Starts reading. A server that writes a line of more than `limit` bytes, or that much with no message in it, is given up.
    pub fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
        limit: u64,
        listener: Arc<dyn Listener>,
    ) -> Self {
        let (sender, queue) = mpsc::channel(QUEUED_MESSAGES);
        let requests = Arc::<Mutex<Requests>>::default();
        let reader = Reader {
            requests: requests.clone(),
            output: sender.clone(),
            listener,
            limit,
        };
        Self {
            requests,
            output: sender,
            writer: AbortOnDropHandle::new(tokio::spawn(write_lines(queue, output))),
            _reader: AbortOnDropHandle::new(tokio::spawn(reader.run(input))),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.requests.lock().ended.is_none() && !self.output.is_closed()
    }

    /// Closes the server's input, which is how a client asks it to stop.
    pub(crate) fn close(&self) {
        self.writer.abort();
    }

    pub(crate) async fn send(&self, json: Vec<u8>) -> Result<(), Error> {
        self.output
            .send(json)
            .await
            .map_err(|_| Error::NotSent("it has closed its input".into()))
    }

    pub(crate) async fn exchange(&self, request: Outgoing<'_>) -> Result<String, Error> {
        let (answer, mut answered) = oneshot::channel();
        let (progress, mut events) = request.observer.map(|_| mpsc::channel(QUEUED_EVENTS)).unzip();
        {
            let mut requests = self.requests.lock();
            if requests.ended.is_some() {
                return Err(Error::NotSent("it has closed its output".into()));
            }
            requests.waiting.insert(request.id, Waiting { answer, progress });
        }
        let _cancel = scopeguard::guard((), |()| self.cancel(request.id, request.method));
        self.send(request.json).await?;
        // The reader drops the sender of events together with the answer, so all progress is passed on before it.
        if let (Some(observer), Some(events)) = (request.observer, &mut events) {
            while let Some(event) = events.recv().await {
                observer.observe(event).await;
            }
        }
        (&mut answered)
            .await
            .unwrap_or_else(|_| Err(Error::Lost("it is no longer read".into())))
    }

    /// Tells the server that a request is no longer wanted, unless it has been answered.
    fn cancel(&self, id: u64, method: &str) {
        let was_waiting = self.requests.lock().waiting.remove(&id).is_some();
        if was_waiting && method != "initialize" {
            _ = self
                .output
                .try_send(notification("notifications/cancelled", json!({ "requestId": id })));
        }
    }
}

/// Writing has a task of its own, so that a request that is dropped never leaves half a line.
async fn write_lines(mut queue: mpsc::Receiver<Vec<u8>>, mut output: impl AsyncWrite + Unpin) {
    while let Some(mut line) = queue.recv().await {
        line.push(b'\n');
        if output.write_all(&line).await.is_err() {
            return;
        }
    }
}

struct Reader {
    requests: Arc<Mutex<Requests>>,
    output: mpsc::Sender<Vec<u8>>,
    listener: Arc<dyn Listener>,
    limit: u64,
}

impl Reader {
    async fn run(self, input: impl AsyncRead + Unpin) {
        let ending = self.read_lines(BufReader::with_capacity(64 << 10, input)).await;
        let mut requests = self.requests.lock();
        for (_, waiting) in requests.waiting.drain() {
            _ = waiting.answer.send(Err(ending.clone()));
        }
        requests.ended = Some(ending);
    }

    async fn read_lines(&self, mut input: BufReader<impl AsyncRead + Unpin>) -> Error {
        // The bytes since the last answer, so that a server cannot keep the host reading for nothing.
        let mut unasked = 0;
        loop {
            let mut line = Vec::new();
            let length = match (&mut input).take(self.limit + 1).read_until(b'\n', &mut line).await {
                Ok(0) => return Error::Lost("it closed its output".into()),
                Ok(length) => length as u64,
                Err(error) => return Error::Lost(error.to_string()),
            };
            let was_awaited = length <= self.limit && self.take_line(&String::from_utf8_lossy(&line));
            unasked = if was_awaited {
                0
            } else {
                unasked + length + LINE_OVERHEAD
            };
            if unasked > self.limit {
                return Error::TooLarge;
            }
        }
    }

    /// Says whether the line held an answer that a request was waiting for.
    fn take_line(&self, line: &str) -> bool {
        // A server that prints without a line end leaves that text in front of its next message.
        let starts = [line.find('{'), line.find(r#"{"jsonrpc""#), line.find(r#"{"result""#)];
        let parse_from = |start: usize| Some((start, Incoming::parse(&line[start..])?));
        let Some((start, message)) = starts.into_iter().flatten().find_map(parse_from) else {
            self.listener.stray_line(line);
            return false;
        };
        if start > 0 {
            self.listener.stray_line(&line[..start]);
        }
        match message {
            Incoming::Answer(id, outcome) => {
                let waiting = id.as_u64().and_then(|id| self.requests.lock().waiting.remove(&id));
                return waiting.is_some_and(|waiting| waiting.answer.send(outcome).is_ok());
            }
            Incoming::Progress(token, event) => {
                let requests = self.requests.lock();
                if let Some(progress) = token
                    .as_u64()
                    .and_then(|id| requests.waiting.get(&id)?.progress.as_ref())
                {
                    _ = progress.try_send(event);
                }
            }
            Incoming::ListChanged => self.listener.list_changed(),
            Incoming::Question(reply) => _ = self.output.try_send(reply),
            Incoming::OtherNotification => {}
        }
        false
    }
}
