//! A client's connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

/// Up to this size, joining an answer's head and body is cheaper than a vectored write.
const JOINED_BYTES: usize = 2048;

/// Where a connection is in its current request. The socket sees only bytes, so the service keeps this up to date.
#[derive(Default)]
pub(super) struct Phase(AtomicU8);

impl Phase {
    /// A new connection starts here, so that one which sends nothing is not kept for the whole idle time.
    const READING_HEADERS: u8 = 0;
    const ANSWERING: u8 = 1;
    const IDLE: u8 = 2;

    pub fn begin_answer(&self) {
        self.0.store(Self::ANSWERING, Relaxed);
    }

    pub fn end_answer(&self) {
        self.0.store(Self::IDLE, Relaxed);
    }
}

/// Fails when the client takes longer than `patience` over a request's headers, or takes none of an answer for that
/// long. hyper's own limit on headers would also count the time between requests.
pub(super) struct Socket {
    stream: TcpStream,
    patience: Duration,
    pub phase: Arc<Phase>,
    headers_due: Deadline,
    write_due: Deadline,
}

/// A timer that starts when it is first waited for.
#[derive(Default)]
struct Deadline(Option<Pin<Box<Sleep>>>);

impl Deadline {
    fn poll<T>(&mut self, patience: Duration, context: &mut Context) -> Poll<io::Result<T>> {
        let timer = self.0.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)));
        timer
            .as_mut()
            .poll(context)
            .map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl Socket {
    pub fn new(stream: TcpStream, patience: Duration) -> Self {
        _ = stream.set_nodelay(true);
        Self {
            stream,
            patience,
            phase: Arc::default(),
            headers_due: Deadline::default(),
            write_due: Deadline::default(),
        }
    }

    fn watch(&mut self, written: Poll<io::Result<usize>>, context: &mut Context) -> Poll<io::Result<usize>> {
        if written.is_pending() {
            return self.write_due.poll(self.patience, context);
        }
        self.write_due = Deadline::default();
        self.headers_due = Deadline::default();
        written
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let this = &mut *self;
        let read = Pin::new(&mut this.stream).poll_read(context, buffer);
        match this.phase.0.load(Relaxed) {
            Phase::IDLE if read.is_ready() => this.phase.0.store(Phase::READING_HEADERS, Relaxed),
            Phase::READING_HEADERS if read.is_pending() => return this.headers_due.poll(this.patience, context),
            _ => {}
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.watch(written, context)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if let [head, body] = parts
            && head.len() + body.len() <= JOINED_BYTES
        {
            let mut joined = [0; JOINED_BYTES];
            let length = head.len() + body.len();
            joined[..head.len()].copy_from_slice(head);
            joined[head.len()..length].copy_from_slice(body);
            return self.poll_write(context, &joined[..length]);
        }
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        self.watch(written, context)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
