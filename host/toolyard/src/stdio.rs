//! MCP on stdin and stdout, one message a line.
//!
//! The reading thread runs each request until it first has to wait, and only then hands it to the
//! runtime. Most calls therefore go from pipe to pipe without changing threads.

mod output;

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use output::Output;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use toolyard_protocol::{Incoming, decode};

use crate::caller::Caller;
use crate::state::HostState;
use crate::stream::{Line, MAX_LINE_BYTES, Peer};

/// Serves until the input ends or `stop` resolves, and then answers the calls in flight.
pub(crate) async fn serve(host: &Arc<HostState>, caller: Caller, stop: impl Future<Output = ()>) -> io::Result<()> {
    let output = Output::start()?;
    let (peer, mut outgoing) = Peer::new(host, caller, output.is_full.subscribe());
    let session = peer.session.clone();
    let tasks = peer.tasks.clone();
    let reader = Reader {
        peer,
        output: output.clone(),
    };
    let runtime = Handle::current();
    let (ended, input_ended) = oneshot::channel();
    // Guests start on their own stacks, but validation recurses on this one.
    std::thread::Builder::new()
        .name("toolyard-stdin".into())
        .stack_size(8 << 20)
        .spawn(move || {
            let _runtime = runtime.enter();
            _ = ended.send(reader.run());
        })?;

    let finish = async {
        let result = tokio::select! {
            result = input_ended => result.unwrap_or(Ok(())),
            () = stop => Ok(()),
            () = session.ended.cancelled() => Ok(()),
        };
        session.ended.cancel();
        tasks.close();
        tasks.wait().await;
        result
    };
    let pump = async {
        while let Some(message) = outgoing.recv().await {
            output.send(&message).await;
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = finish => result,
        never = pump => never,
    };
    while let Ok(message) = outgoing.try_recv() {
        output.push(&message);
    }
    tokio::task::spawn_blocking(move || output.close()).await?;
    result
}

struct Reader {
    peer: Peer,
    output: Arc<Output>,
}

impl Reader {
    fn run(mut self) -> io::Result<()> {
        let mut input = BufReader::with_capacity(64 << 10, io::stdin());
        let mut line = Vec::new();
        loop {
            // Answers are gathered while more requests are already here, and then written at once.
            if memchr::memchr(b'\n', input.buffer()).is_none() && !self.output.flush() {
                return Ok(());
            }
            line.clear();
            line.shrink_to(1 << 20);
            if input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            let _handling = self.peer.tasks.token();
            if self.peer.session.ended.is_cancelled() {
                return Ok(());
            }
            match Line::of(&line) {
                Line::Blank => {}
                Line::Message(text) => self.start(decode(text), text.len()),
                Line::TooLarge => {
                    self.output.push(&Peer::too_large());
                    if !line.ends_with(b"\n") {
                        self.output.flush();
                        input.skip_until(b'\n')?;
                    }
                }
            }
        }
    }

    fn start(&mut self, incoming: Incoming, size: usize) {
        // Reading pauses while too many requests are unanswered. If that frees no room, this message is refused.
        if !self.peer.has_room_for(&incoming, size) {
            self.output.flush();
            if !self.peer.backlog.wait_for_room(size) {
                self.output.push(&self.peer.refuse(&incoming));
                return;
            }
        }
        let (work, streams) = self.peer.handle(incoming);
        let mut work = Box::pin(work);
        match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            // An answer must not overtake its own notifications.
            Poll::Ready(Some(reply)) if streams => self.peer.answer_later(async { Some(reply) }, size),
            Poll::Ready(Some(reply)) => self.output.push(&reply.json),
            Poll::Ready(None) => {}
            Poll::Pending => self.peer.answer_later(work, size),
        }
    }
}
