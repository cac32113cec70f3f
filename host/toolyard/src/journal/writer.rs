//! The queue between calls and the thread that writes the stream.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;
use toolyard_protocol::json::ObjectWriter;

use super::Journal;
use super::refusals::Refusals;
use super::stream::Stream;
use crate::{Error, clock};

/// How long an entry that nobody waits for may gather company.
const LINGER: Duration = Duration::from_millis(25);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const COUNT_PERIOD: Duration = Duration::from_secs(60);
/// Past this, reads wait for the disk too, which holds them to its pace.
const BACKLOG_BYTES: usize = 8 << 20;
/// While the journal cannot be written, entries past this are only counted.
const MAX_QUEUED_BYTES: usize = 64 << 20;

/// Events that are counted and not listed, so that strangers cannot fill the disk.
#[derive(Clone, Copy)]
pub(crate) enum Counted {
    FailedSignIn,
    RateLimited,
    LostEntry,
}

const COUNTED_KINDS: [&str; 3] = ["failed_sign_ins", "rate_limited", "entries_lost"];

type Written = Result<(), Arc<str>>;

/// Appends to the journal. Dropping it writes what is queued and closes the stream.
pub(crate) struct Writer {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    wake: Condvar,
}

#[derive(Default)]
struct Queue {
    entries: Vec<u8>,
    waiters: Vec<oneshot::Sender<Written>>,
    counts: [u64; COUNTED_KINDS.len()],
    refusals: Refusals,
    /// Entries that found the queue full, and whose count is not on disk yet.
    dropped: u64,
    is_failing: bool,
    is_closing: bool,
}

impl Queue {
    fn push(&mut self, kind: &str, fill: impl FnOnce(&mut ObjectWriter)) {
        let mut entry = ObjectWriter::new(&mut self.entries);
        fill(entry.text("at", &*clock::now()).text("kind", kind));
        drop(entry);
        self.entries.push(b'\n');
    }

    fn has_counts(&self) -> bool {
        self.counts.iter().any(|count| *count > 0) || self.refusals.count > 0
    }

    fn push_counts(&mut self) {
        for (kind, count) in COUNTED_KINDS.into_iter().zip(std::mem::take(&mut self.counts)) {
            if count > 0 {
                self.push(kind, |entry| _ = entry.value("count", &count));
            }
        }
        let (count, callers) = self.refusals.take();
        if count > 0 {
            self.push("refused_calls", |entry| _ = entry.value("count", &count).value("callers", &callers));
        }
    }
}

impl Writer {
    /// Starts the thread. No file is touched until there is an entry.
    pub fn start(journal: Journal) -> Result<Self, Error> {
        let (shared, since) = (Arc::new(Shared::default()), Timestamp::now());
        let for_thread = shared.clone();
        let thread =
            std::thread::Builder::new().name("toolyard-journal".into()).spawn(move || for_thread.run(&journal, since));
        Ok(Self {
            shared,
            thread: Mutex::new(Some(thread.map_err(|error| Error::Journal(format!("could not start: {error}")))?)),
        })
    }

    /// Queues an entry, and says whether the caller should wait for the disk to catch up.
    pub fn append(&self, kind: &str, fill: impl FnOnce(&mut ObjectWriter)) -> bool {
        let mut queue = self.shared.queue.lock();
        if queue.entries.is_empty() {
            self.shared.wake.notify_one();
        }
        if queue.entries.len() < MAX_QUEUED_BYTES {
            queue.push(kind, fill);
        } else {
            queue.counts[Counted::LostEntry as usize] += 1;
            queue.dropped += 1;
        }
        queue.entries.len() > BACKLOG_BYTES && !queue.is_failing
    }

    pub fn count(&self, event: Counted) {
        let mut queue = self.shared.queue.lock();
        if !queue.has_counts() {
            self.shared.wake.notify_one();
        }
        queue.counts[event as usize] += 1;
    }

    /// Says whether a refused call may have an entry of its own. If not, it has been counted.
    pub fn has_room_for_refusal(&self, user: Option<&str>) -> bool {
        let mut queue = self.shared.queue.lock();
        if !queue.has_counts() {
            self.shared.wake.notify_one();
        }
        queue.refusals.admit(user)
    }

    pub fn is_failing(&self) -> bool {
        self.shared.queue.lock().is_failing
    }

    fn request_sync(&self) -> oneshot::Receiver<Written> {
        let (sender, receiver) = oneshot::channel();
        let mut queue = self.shared.queue.lock();
        if queue.entries.len() >= MAX_QUEUED_BYTES {
            _ = sender.send(Err("too many entries are waiting".into()));
        } else if !queue.is_closing {
            queue.waiters.push(sender);
            self.shared.wake.notify_one();
        }
        receiver
    }

    /// Waits until everything queued so far is on disk.
    pub async fn sync(&self) -> Result<(), Error> {
        unwritten(self.request_sync().await)
    }

    pub fn sync_blocking(&self) -> Result<(), Error> {
        unwritten(futures_executor::block_on(self.request_sync()))
    }

    /// Writes what is queued and closes the stream. Returns how many entries could not be written. This blocks.
    pub fn close(&self) -> u64 {
        self.shared.queue.lock().is_closing = true;
        self.shared.wake.notify_one();
        let Some(thread) = self.thread.lock().take() else { return 0 };
        _ = thread.join();
        let queue = self.shared.queue.lock();
        memchr::memchr_iter(b'\n', &queue.entries).count() as u64 + queue.dropped
    }
}

fn unwritten(answer: Result<Written, oneshot::error::RecvError>) -> Result<(), Error> {
    answer
        .unwrap_or_else(|_| Err("the host is shutting down".into()))
        .map_err(|cause| Error::Journal(format!("cannot be written: {cause}")))
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn run(&self, journal: &Journal, since: Timestamp) {
        let (mut stream, mut entries, mut counts_due) = (None::<Stream>, Vec::new(), Instant::now());
        let mut queue = self.queue.lock();
        loop {
            self.wait_for_work(&mut queue, counts_due);
            let is_closing = queue.is_closing;
            if queue.has_counts() && (is_closing || counts_due <= Instant::now()) {
                queue.push_counts();
                counts_due = Instant::now() + COUNT_PERIOD;
            }
            std::mem::swap(&mut entries, &mut queue.entries);
            let waiters = std::mem::take(&mut queue.waiters);
            let written: Written = MutexGuard::unlocked(&mut queue, || {
                let written =
                    write(&mut stream, journal, since, &entries, is_closing).map_err(|error| error.to_string().into());
                waiters.into_iter().for_each(|waiter| _ = waiter.send(written.clone()));
                written
            });
            let was_failing = std::mem::replace(&mut queue.is_failing, written.is_err());
            if written.is_ok() {
                queue.dropped = queue.counts[Counted::LostEntry as usize];
            }
            match written {
                Ok(()) if was_failing => tracing::info!("the journal can be written again"),
                Ok(()) => {}
                Err(cause) => {
                    if !was_failing {
                        tracing::error!("the journal cannot be written, so tools that write are refused: {cause}");
                    }
                    entries.append(&mut queue.entries);
                    std::mem::swap(&mut entries, &mut queue.entries);
                }
            }
            entries.clear();
            entries.shrink_to(4 << 20);
            if is_closing {
                return;
            }
        }
    }

    fn wait_for_work(&self, queue: &mut MutexGuard<Queue>, counts_due: Instant) {
        let is_urgent = |queue: &Queue| queue.is_closing || !queue.waiters.is_empty();
        while queue.entries.is_empty() && !is_urgent(queue) {
            if !queue.has_counts() {
                self.wake.wait(queue);
            } else if self.wake.wait_until(queue, counts_due).timed_out() {
                break;
            }
        }
        let pause = if queue.is_failing { RETRY_PAUSE } else { LINGER };
        self.wake.wait_while_for(queue, |queue| !is_urgent(queue), pause);
    }
}

fn write(
    stream: &mut Option<Stream>,
    journal: &Journal,
    since: Timestamp,
    entries: &[u8],
    close: bool,
) -> Result<(), Error> {
    if entries.is_empty() && !(close && stream.is_some()) {
        return Ok(());
    }
    if let Some(current) = stream {
        if current.write(entries, close)? {
            return Ok(());
        }
        tracing::error!("a journal segment was removed or changed while it was being written; a new stream starts");
        *stream = None;
    }
    let is_stored = stream.insert(Stream::start(journal, since)?).write(entries, close)?;
    journal.home.keep_reserve();
    stream
        .take_if(|_| !is_stored)
        .map_or(Ok(()), |_| Err(Error::Journal("lost a segment that it had just made".into())))
}
