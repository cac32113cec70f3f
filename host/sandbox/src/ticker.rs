use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(1);
/// Staying awake a little spares a steady stream of short calls one wake-up each.
const QUIET_TICKS_BEFORE_SLEEP: u32 = 20;

/// Advances the engine's epoch, at which guests yield, and sleeps while none is running.
pub(crate) struct Ticker {
    activity: Arc<Activity>,
    thread: Thread,
}

#[derive(Default)]
struct Activity {
    running: AtomicUsize,
    seen: AtomicBool,
    stopped: AtomicBool,
}

/// Keeps the ticker going while it lives.
pub(crate) struct Ticking<'a>(&'a Activity);

impl Ticker {
    pub fn start(engine: wasmtime::Engine) -> std::io::Result<Self> {
        let activity = Arc::new(Activity::default());
        let shared = activity.clone();
        let handle = thread::Builder::new().name("toolyard-epoch".into()).spawn(move || {
            let mut quiet = 0;
            while !shared.stopped.load(SeqCst) {
                thread::sleep(TICK);
                engine.increment_epoch();
                let is_busy = shared.seen.swap(false, SeqCst) || shared.running.load(SeqCst) > 0;
                quiet = if is_busy { 0 } else { quiet + 1 };
                if quiet >= QUIET_TICKS_BEFORE_SLEEP {
                    thread::park();
                }
            }
        })?;
        Ok(Self {
            activity,
            thread: handle.thread().clone(),
        })
    }

    pub fn keep_going(&self) -> Ticking<'_> {
        self.activity.running.fetch_add(1, SeqCst);
        if !self.activity.seen.swap(true, SeqCst) {
            self.thread.unpark();
        }
        Ticking(&self.activity)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.activity.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
