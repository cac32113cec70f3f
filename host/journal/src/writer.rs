//! The queue between calls and the thread that writes the stream.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use toolyard_protocol::json::ObjectWriter;
use toolyard_store::{Reserve, in_place};

use crate::recording_table::{self, Queued};
use crate::refusals::Refusals;
use crate::stream::Stream;
use crate::{Error, Journal, Recording, clock};

/// How long an entry that nobody waits for stays queued, so that others can join its batch.
const LINGER: Duration = Duration::from_millis(25);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const COUNT_PERIOD: Duration = Duration::from_secs(60);
/// With more than this queued, read-only calls wait for the disk too, so that they cannot outrun it.
const BACKLOG_BYTES: usize = 8 << 20;
/// While the journal cannot be written, entries past this are only counted.
const MAX_QUEUED_BYTES: usize = 64 << 20;

/// Events that are counted and not listed, so that strangers cannot fill the disk.
#[derive(Clone, Copy, Debug)]
pub enum Counted {
    /// A credential was refused.
    FailedSignIn,
    /// A request was past its rate, or its share of a budget.
    RateLimited,
    /// An entry found the queue full.
    LostEntry,
}

const COUNTED_KINDS: [&str; 3] = ["failed_sign_ins", "rate_limited", "entries_lost"];

type Written = Result<(), Arc<Error>>;

/// Appends to the journal, in a stream of its own.
///
/// A thread of its own seals and stores the entries, so that neither hashing nor waiting for the disk holds
/// up a runtime, however busy that is.
pub struct Writer {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// Whether the store's connections are driven by the runtime that the writer was started on.
    needs_runtime: bool,
}

impl std::fmt::Debug for Writer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Writer").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    wake: Condvar,
}

struct Waiter {
    sender: oneshot::Sender<Written>,
    needs_recordings: bool,
}

#[derive(Default)]
struct Queue {
    entries: Vec<u8>,
    recordings: Vec<Queued>,
    recording_bytes: usize,
    /// How many bytes of recordings the store may hold.
    recording_limit: u64,
    waiters: Vec<Waiter>,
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

    fn unwritten(&self) -> u64 {
        memchr::memchr_iter(b'\n', &self.entries).count() as u64 + self.dropped
    }

    fn has_counts(&self) -> bool {
        self.counts.iter().any(|count| *count > 0) || self.refusals.count > 0
    }

    fn push_counts(&mut self) {
        for (kind, count) in COUNTED_KINDS.into_iter().zip(std::mem::take(&mut self.counts)) {
            if count > 0 {
                self.push(kind, |entry| {
                    entry.value("count", &count);
                });
            }
        }
        let (count, callers) = self.refusals.take();
        if count > 0 {
            self.push("refused_calls", |entry| {
                entry.value("count", &count).value("callers", &callers);
            });
        }
    }
}

impl Writer {
    /// Starts the thread, within a Tokio runtime. No file is touched until there is an entry.
    pub fn start(journal: Journal) -> Result<Self, Error> {
        let runtime = Handle::try_current().map_err(|error| Error::Start(std::io::Error::other(error)))?;
        let needs_runtime = journal.store.is_shared();
        let shared = Arc::new(Shared::default());
        let output = Output {
            journal,
            runtime,
            since: Timestamp::now(),
            stream: None,
            keeping: Ok(()),
        };
        let for_thread = shared.clone();
        let thread = std::thread::Builder::new()
            .name("toolyard-journal".into())
            .spawn(move || for_thread.run(output));
        Ok(Self {
            shared,
            thread: Mutex::new(Some(thread.map_err(Error::Start)?)),
            needs_runtime,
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

    /// Queues one part of a call, to be stored before any entry that is appended later. The store keeps `limit` bytes
    /// of those. Says whether the caller should wait for the disk to catch up.
    pub fn keep(
        &self,
        request_id: &str,
        caller: Option<&str>,
        part: &'static str,
        recording: Recording,
        limit: u64,
    ) -> bool {
        let queued = Queued {
            request_id: request_id.into(),
            caller: recording_table::owner(caller),
            at: Timestamp::now(),
            part,
            recording,
        };
        let mut queue = self.shared.queue.lock();
        queue.recording_limit = limit;
        if queue.recording_bytes < MAX_QUEUED_BYTES {
            queue.recording_bytes += queued.bytes();
            queue.recordings.push(queued);
        }
        queue.recording_bytes > BACKLOG_BYTES && !queue.is_failing
    }

    /// Counts an event. The counts are journaled once a minute.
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
        queue.refusals.admit(user, Instant::now())
    }

    /// Whether the last try to write failed.
    pub fn is_failing(&self) -> bool {
        self.shared.queue.lock().is_failing
    }

    /// Waits until every entry that has been queued so far is stored.
    pub async fn sync(&self) -> Result<(), Error> {
        self.wait(false).await
    }

    /// Like [`Self::sync`], and fails too if recordings could not be stored.
    pub async fn sync_with_recordings(&self) -> Result<(), Error> {
        self.wait(true).await
    }

    async fn wait(&self, needs_recordings: bool) -> Result<(), Error> {
        let (sender, receiver) = oneshot::channel();
        {
            let mut queue = self.shared.queue.lock();
            if queue.entries.len() >= MAX_QUEUED_BYTES || needs_recordings && queue.recording_bytes >= MAX_QUEUED_BYTES
            {
                return Err(Error::QueueFull);
            }
            if queue.is_closing {
                return Err(Error::Closed);
            }
            queue.waiters.push(Waiter {
                sender,
                needs_recordings,
            });
            self.shared.wake.notify_one();
        }
        receiver.await.map_err(|_| Error::Closed)?.map_err(Error::Unwritten)
    }

    /// Tells the thread to finish, and returns it unless that has been done before.
    fn start_closing(&self) -> Option<JoinHandle<()>> {
        self.shared.queue.lock().is_closing = true;
        self.shared.wake.notify_one();
        self.thread.lock().take()
    }

    /// Writes what is queued and closes the stream. Returns how many entries could not be written.
    pub async fn close(&self) -> u64 {
        let Some(thread) = self.start_closing() else { return 0 };
        // The join must not block this thread, which may be the only one that drives the store's connections.
        _ = tokio::task::spawn_blocking(move || thread.join()).await;
        self.shared.queue.lock().unwritten()
    }
}

impl Drop for Writer {
    /// Closes the stream if nobody has. It waits for that unless waiting could keep the runtime from helping.
    fn drop(&mut self) {
        let Some(thread) = self.start_closing() else { return };
        if self.needs_runtime {
            tracing::warn!(
                "the host was dropped without `shutdown`; its last entries are lost if the runtime ends now"
            );
            return;
        }
        _ = thread.join();
        let lost = self.shared.queue.lock().unwritten();
        if lost > 0 {
            tracing::error!("{lost} journal entries could not be written before the host stopped, and are lost");
        }
    }
}

impl Shared {
    fn run(&self, mut output: Output) {
        let mut entries = Vec::new();
        let mut counts_due = Instant::now();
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
            let mut recordings = std::mem::take(&mut queue.recordings);
            let limit = queue.recording_limit;
            let written: Written = MutexGuard::unlocked(&mut queue, || {
                let kept = output.keep_blocking(&recordings, limit);
                let written = output.write_blocking(&entries, is_closing).map_err(Arc::new);
                for waiter in waiters {
                    let own = if waiter.needs_recordings { kept.clone() } else { Ok(()) };
                    _ = waiter.sender.send(written.clone().and(own));
                }
                written
            });
            // Recordings wait with their entries, and never hold those up.
            if written.is_err() && output.keeping.is_err() {
                recordings.append(&mut queue.recordings);
                queue.recordings = recordings;
            }
            queue.recording_bytes = queue.recordings.iter().map(Queued::bytes).sum();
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

/// The thread's side of the writer.
struct Output {
    journal: Journal,
    runtime: Handle,
    /// When the writer started, which names its streams.
    since: Timestamp,
    stream: Option<Stream>,
    /// How the last try to store recordings went.
    keeping: Written,
}

impl Output {
    /// With nothing to store, this repeats the last answer, since a waiter's own recording may have gone with that round.
    fn keep_blocking(&mut self, recordings: &[Queued], limit: u64) -> Written {
        if !recordings.is_empty() {
            let storing = recording_table::store(&*self.journal.store, recordings, limit);
            let kept = self.runtime.block_on(in_place(storing)).map_err(Arc::new);
            match (&self.keeping, &kept) {
                (Ok(()), Err(cause)) => tracing::error!(
                    "arguments and results cannot be recorded, so the writes that are to be are refused: {cause}"
                ),
                (Err(_), Ok(())) => tracing::info!("arguments and results can be recorded again"),
                _ => {}
            }
            self.keeping = kept;
        }
        self.keeping.clone()
    }

    fn write_blocking(&mut self, entries: &[u8], close: bool) -> Result<(), Error> {
        self.runtime.clone().block_on(in_place(self.write(entries, close)))
    }

    async fn write(&mut self, entries: &[u8], close: bool) -> Result<(), Error> {
        if entries.is_empty() && !(close && self.stream.is_some()) {
            return Ok(());
        }
        if let Some(stream) = &mut self.stream {
            if stream.write(entries, close).await? {
                return Ok(());
            }
            tracing::error!("a journal segment was removed or changed while it was being written; a new stream starts");
            self.stream = None;
        }
        let stream = self.stream.insert(Stream::start(&self.journal, self.since).await?);
        let is_stored = stream.write(entries, close).await?;
        self.journal.on_reserve(Reserve::keep).await;
        if !is_stored {
            self.stream = None;
            return Err(Error::Changed(self.journal.files().place_of("")));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
