//! The stdio transport: one message a line, with many requests in flight.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::inbox::{Delivery, Inbox};
use crate::message::{Incoming, Outgoing};
use crate::{Error, Listener};

const QUEUED_MESSAGES: usize = 8;
/// What a line costs beyond its text, so that a flood of empty lines counts too.
const LINE_OVERHEAD: u64 = 64;

/// A server at the other end of two streams.
pub struct Pipe {
    inbox: Arc<Inbox>,
    output: mpsc::Sender<Vec<u8>>,
    writer: AbortOnDropHandle<()>,
    /// The writer ends a little after it is told to, and no request may be sent in between.
    is_closed: AtomicBool,
    _reader: AbortOnDropHandle<()>,
}

impl Pipe {
    /// Starts reading. A server that writes a line of more than `limit` bytes, or that much that nobody asked for, is
    /// given up. `is_shared` says that several callers will use it.
    pub fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
        limit: u64,
        listener: Arc<dyn Listener>,
        is_shared: bool,
    ) -> Self {
        let (sender, queue) = mpsc::channel(QUEUED_MESSAGES);
        let inbox = Inbox::new(listener, is_shared);
        let reader = Reader {
            inbox: inbox.clone(),
            output: sender.clone(),
            limit,
        };
        Self {
            inbox,
            output: sender,
            writer: AbortOnDropHandle::new(tokio::spawn(write_lines(queue, output))),
            is_closed: AtomicBool::new(false),
            _reader: AbortOnDropHandle::new(tokio::spawn(reader.run(input))),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.is_closed.load(SeqCst) && !self.inbox.has_ended() && !self.output.is_closed()
    }

    /// Resolves once nothing more can be sent.
    pub(crate) async fn closed(&self) {
        tokio::select! {
            () = self.output.closed() => {}
            () = self.inbox.ended.cancelled() => {}
        }
    }

    /// Closes the server's input, which is how a client asks it to stop.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.writer.abort();
    }

    pub(crate) async fn send(&self, json: Vec<u8>) -> Result<(), Error> {
        self.output
            .send(json)
            .await
            .map_err(|_| Error::NotSent("it has closed its input".into()))
    }

    pub(crate) async fn exchange(&self, request: Outgoing<'_>) -> Result<String, Error> {
        let awaited = self.inbox.expect(&request)?;
        self.send(request.json).await?;
        awaited.answer().await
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
    inbox: Arc<Inbox>,
    output: mpsc::Sender<Vec<u8>>,
    limit: u64,
}

impl Reader {
    async fn run(self, input: impl AsyncRead + Unpin) {
        let ending = self.read_lines(BufReader::with_capacity(64 << 10, input)).await;
        self.inbox.end(&ending);
    }

    async fn read_lines(&self, mut input: BufReader<impl AsyncRead + Unpin>) -> Error {
        // The bytes since the last answer, so that a server cannot keep the host reading for nothing.
        let mut unasked = 0;
        loop {
            let mut line = Vec::new();
            let length = match (&mut input).take(self.limit + 1).read_until(b'\n', &mut line).await {
                Ok(0) => return Error::Lost("it closed its output".into()),
                Ok(length) if length as u64 > self.limit => return Error::TooLarge,
                Ok(length) => length as u64,
                Err(error) => return Error::Lost(error.to_string()),
            };
            unasked += length + LINE_OVERHEAD;
            match self.take_line(&String::from_utf8_lossy(&line)).await {
                Delivery::Answered(_) => unasked = 0,
                Delivery::Asked(reply) => {
                    let output = self.output.clone();
                    reply.send_with(async move |message| output.send(message).await);
                }
                Delivery::Done => {}
            }
            if unasked > self.limit {
                return Error::TooLarge;
            }
        }
    }

    async fn take_line(&self, line: &str) -> Delivery {
        // A server that prints without a line end leaves that text in front of its next message.
        let mut starts = ["{", r#"{"jsonrpc""#, r#"{"result""#]
            .into_iter()
            .filter_map(|start| line.find(start));
        let Some((start, message)) = starts.find_map(|start| Some((start, Incoming::parse(&line[start..])?))) else {
            self.inbox.listener.stray_line(line);
            return Delivery::Done;
        };
        if start > 0 {
            self.inbox.listener.stray_line(&line[..start]);
        }
        self.inbox.deliver(message, None).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use toolyard_protocol::notification::LogMessage;

    use super::*;

    struct Deaf;

    impl Listener for Deaf {
        fn list_changed(&self, _: &str) {}
        fn resource_updated(&self, _: &str) {}
        fn logged(&self, _: LogMessage) {}
        fn stray_line(&self, _: &str) {}
        fn roots(&self) -> Value {
            Value::Null
        }
    }

    #[tokio::test]
    async fn a_pipe_is_not_open_from_the_moment_that_it_is_closed() {
        let (input, _server) = tokio::io::duplex(64);
        let pipe = Pipe::new(input, tokio::io::sink(), 1024, Arc::new(Deaf), false);
        assert!(pipe.is_open());
        pipe.close();
        assert!(!pipe.is_open());
    }
}
