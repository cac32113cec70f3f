use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::watch;

/// With this much unread by the client, no more requests are read, guests started or messages taken.
const MAX_BACKLOG: usize = 32 << 20;

/// Lines on their way to stdout.
///
/// A thread of its own does any write that could block, so that a client which sends many
/// requests before it reads does not deadlock with us.
#[derive(Default)]
pub(super) struct Output {
    state: Mutex<State>,
    work: Condvar,
    drained: Condvar,
    pub is_full: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    is_writing: bool,
    is_closed: bool,
}

impl State {
    fn is_full(&self) -> bool {
        self.lines.len() > MAX_BACKLOG && !self.is_closed
    }
}

fn write(bytes: &[u8]) -> bool {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).is_ok()
}

/// A pipe that polls as writable takes `PIPE_BUF` bytes without blocking.
#[cfg(target_os = "linux")]
fn would_not_block(bytes: usize) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    bytes <= 4096
        && poll(
            &mut [PollFd::new(&io::stdout(), PollFlags::OUT)],
            Some(&Timespec::default()),
        ) == Ok(1)
}

#[cfg(not(target_os = "linux"))]
fn would_not_block(_: usize) -> bool {
    false
}

impl Output {
    pub fn start() -> io::Result<Arc<Self>> {
        let output = Arc::new(Self::default());
        let shared = output.clone();
        std::thread::Builder::new()
            .name("toolyard-stdout".into())
            .spawn(move || shared.write_until_closed())?;
        Ok(output)
    }

    fn write_until_closed(&self) {
        let mut state = self.state.lock();
        let mut lines = Vec::new();
        loop {
            self.work
                .wait_while(&mut state, |state| state.lines.is_empty() && !state.is_closed);
            if state.is_closed {
                return;
            }
            std::mem::swap(&mut lines, &mut state.lines);
            state.is_writing = true;
            state.is_closed = !MutexGuard::unlocked(&mut state, || write(&lines));
            state.is_writing = false;
            lines.clear();
            lines.shrink_to(1 << 20);
            self.is_full.send_replace(state.is_full());
            self.drained.notify_all();
        }
    }

    pub fn push(&self, message: &[u8]) {
        let mut state = self.state.lock();
        if !state.is_closed {
            state.lines.extend_from_slice(message);
            state.lines.push(b'\n');
        }
        if state.is_full() {
            self.is_full.send_replace(true);
        }
    }

    /// Starts writing, and says whether the client is still there.
    fn start_writing(&self, state: &mut State) -> bool {
        if state.lines.is_empty() || state.is_writing {
            // There is nothing to write, or the thread will find it when it is done.
        } else if would_not_block(state.lines.len()) {
            state.is_closed = !write(&state.lines);
            state.lines.clear();
            self.drained.notify_all();
        } else {
            self.work.notify_one();
        }
        !state.is_closed
    }

    /// Writes what was pushed, blocking while the backlog is too long.
    pub fn flush(&self) -> bool {
        let mut state = self.state.lock();
        self.start_writing(&mut state);
        self.drained.wait_while(&mut state, |state| state.is_full());
        !state.is_closed
    }

    /// Writes a message, waiting while the backlog is too long.
    pub async fn send(&self, message: &[u8]) {
        self.push(message);
        self.start_writing(&mut self.state.lock());
        _ = self.is_full.subscribe().wait_for(|is_full| !is_full).await;
    }

    /// Blocks until everything is written.
    pub fn close(&self) {
        let mut state = self.state.lock();
        self.start_writing(&mut state);
        self.drained.wait_while(&mut state, |state| {
            (state.is_writing || !state.lines.is_empty()) && !state.is_closed
        });
        state.is_closed = true;
        self.work.notify_one();
    }
}
