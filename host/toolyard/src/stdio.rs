//! MCP on stdin and stdout, one message a line.
//!
//! The reading thread runs each request until it first has to wait, and only then hands it to the
//! runtime. Most calls therefore go from pipe to pipe without changing threads.

mod backlog;
mod output;

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use backlog::Backlog;
use output::Output;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;
use toolyard_protocol::{ErrorKind, Incoming, MAX_MESSAGE_BYTES, Message, Revision, RpcError, decode};

use crate::dispatch::{self, Link, Outbox, Reply};
use crate::host::Shared;
use crate::journal::Counted;
use crate::session::Session;
use crate::{Caller, Host, subscription};

impl Host {
    /// Serves `caller` on this process's stdin and stdout, until the input ends or `stop`
    /// resolves. The calls then in flight are answered before it returns.
    pub async fn serve_stdio(&self, caller: Caller, stop: impl Future<Output = ()>) -> io::Result<()> {
        let (session, output, tasks) =
            (Arc::new(Session::within(&self.shared.closing)), Output::start()?, TaskTracker::new());
        let (outbox, mut outgoing) = mpsc::channel(16);
        let link = Link {
            session: Some(session.clone()),
            is_behind: Some(output.is_full.subscribe()),
            ..Link::direct(Arc::new(caller))
        };
        let reader = Reader {
            host: self.shared.clone(),
            link,
            session: session.clone(),
            outbox,
            output: output.clone(),
            backlog: Backlog::new(self.shared.budgets.memory.total()),
            tasks: tasks.clone(),
            is_relaying: false,
        };
        let (runtime, (ended, input_ended)) = (Handle::current(), oneshot::channel());
        // Guests start on their own stacks, but validation recurses on this one.
        std::thread::Builder::new().name("toolyard-stdin".into()).stack_size(8 << 20).spawn(move || {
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
}

struct Reader {
    host: Arc<Shared>,
    link: Link,
    session: Arc<Session>,
    outbox: Outbox,
    output: Arc<Output>,
    backlog: Arc<Backlog>,
    tasks: TaskTracker,
    is_relaying: bool,
}

impl Reader {
    fn run(mut self) -> io::Result<()> {
        let (mut input, mut line) = (BufReader::with_capacity(64 << 10, io::stdin()), Vec::new());
        loop {
            // Answers are gathered while more requests are already here, and then written at once.
            if memchr::memchr(b'\n', input.buffer()).is_none() && !self.output.flush() {
                return Ok(());
            }
            line.clear();
            line.shrink_to(1 << 20);
            if input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 2).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            let _handling = self.tasks.token();
            if self.session.ended.is_cancelled() {
                return Ok(());
            }
            let message = line.strip_suffix(b"\n").map_or(&line[..], |text| text.strip_suffix(b"\r").unwrap_or(text));
            if message.len() > MAX_MESSAGE_BYTES {
                self.output.push(&Reply::error(None, &RpcError::too_large(), Revision::UNSTATED).json);
                if !line.ends_with(b"\n") {
                    self.output.flush();
                    input.skip_until(b'\n')?;
                }
            } else if !message.trim_ascii().is_empty() {
                self.start(decode(message), message.len());
            }
        }
    }

    /// Pauses while too many requests are unanswered, and refuses these ones if that does not help.
    fn admit(&self, incoming: &Incoming, size: usize) -> bool {
        let is_request = |message: &Message| matches!(message, Message::Request(_));
        if self.backlog.has_room(size) || !incoming.messages().iter().any(is_request) {
            return true;
        }
        self.output.flush();
        if self.backlog.wait_for_room(size) {
            return true;
        }
        let busy = "the host is busy: too many requests are waiting, so this one was not run; send it again when some have been answered";
        let id = if let Incoming::One(Message::Request(request)) = incoming { Some(&request.id) } else { None };
        self.output.push(&Reply::error(id, &RpcError::new(ErrorKind::Internal, busy), Revision::UNSTATED).json);
        if let Some(journal) = &self.host.journal {
            journal.count(Counted::RateLimited);
        }
        false
    }

    fn start(&mut self, incoming: Incoming, size: usize) {
        if !self.admit(&incoming, size) {
            return;
        }
        if matches!(incoming, Incoming::One(Message::Initialized)) && !std::mem::replace(&mut self.is_relaying, true) {
            self.relay_changes();
        }
        let (host, mut link) = (self.host.clone(), self.link.clone());
        let streams = link.may_stream(&incoming);
        link.outbox = streams.then(|| self.outbox.clone());
        let mut work = Box::pin(async move { dispatch::handle(&host, &link, incoming).await });
        match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            // It must not overtake its own notifications.
            Poll::Ready(Some(reply)) if streams => self.send_later(async { Some(reply) }, size),
            Poll::Ready(reply) => reply.iter().for_each(|reply| self.output.push(&reply.json)),
            Poll::Pending => self.send_later(work, size),
        }
    }

    fn send_later(&self, work: impl Future<Output = Option<Reply>> + Send + 'static, size: usize) {
        let (outbox, waiting) = (self.outbox.clone(), self.backlog.add(size));
        self.tasks.spawn(async move {
            let _waiting = waiting;
            if let Some(reply) = work.await {
                _ = outbox.send(reply.json).await;
            }
        });
    }

    fn relay_changes(&self) {
        let (host, caller, session, outbox) =
            (self.host.clone(), self.link.caller.clone(), self.session.clone(), self.outbox.clone());
        self.tasks.spawn(async move {
            let relay = subscription::relay(&host, &caller, &outbox, None, || session.state().interests.clone());
            session.ended.run_until_cancelled(relay).await;
        });
    }
}
