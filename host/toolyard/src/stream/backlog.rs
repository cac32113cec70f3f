//! Bounds the memory that unanswered requests hold.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Requests up to this size are counted apart, so that they are served however many large ones wait.
const SMALL_BYTES: usize = 128 << 10;
/// What a waiting request holds besides its own text.
const OVERHEAD_BYTES: usize = 8 << 10;
/// Reading pauses for this long at most, since what the waiting requests need may be further down the pipe.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Backlog {
    limit: usize,
    /// The small requests, and the large.
    kinds: Mutex<[Kind; 2]>,
    freed: Condvar,
}

#[derive(Default)]
struct Kind {
    bytes: usize,
    /// A wait was in vain, and no request has ended since.
    is_stalled: bool,
}

/// Counts one request until it is dropped.
pub(crate) struct Waiting {
    backlog: Arc<Backlog>,
    size: usize,
}

fn kind_of(size: usize) -> usize {
    usize::from(size > SMALL_BYTES)
}

impl Backlog {
    /// For a host whose plugins have this much memory.
    pub fn new(memory: u64) -> Arc<Self> {
        let limit = (memory / 8).clamp(16 << 20, 64 << 20) as usize;
        Arc::new(Self {
            limit,
            kinds: Mutex::default(),
            freed: Condvar::new(),
        })
    }

    fn fits(&self, kind: &Kind, size: usize) -> bool {
        kind.bytes == 0 || kind.bytes + size <= self.limit
    }

    pub fn has_room(&self, size: usize) -> bool {
        self.fits(&self.kinds.lock()[kind_of(size)], size)
    }

    /// Blocks while requests keep ending, and says whether there is room now.
    pub fn wait_for_room(&self, size: usize) -> bool {
        let mut kinds = self.kinds.lock();
        let kind = kind_of(size);
        while !self.fits(&kinds[kind], size) && !kinds[kind].is_stalled {
            let before = kinds[kind].bytes;
            let waited = self
                .freed
                .wait_while_for(&mut kinds, |kinds| kinds[kind].bytes == before, STALL_TIMEOUT);
            kinds[kind].is_stalled = waited.timed_out();
        }
        self.fits(&kinds[kind], size)
    }

    pub fn add(self: &Arc<Self>, size: usize) -> Waiting {
        self.kinds.lock()[kind_of(size)].bytes += size + OVERHEAD_BYTES;
        Waiting {
            backlog: self.clone(),
            size,
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let kind = &mut self.backlog.kinds.lock()[kind_of(self.size)];
        kind.bytes -= self.size + OVERHEAD_BYTES;
        kind.is_stalled = false;
        self.backlog.freed.notify_one();
    }
}
