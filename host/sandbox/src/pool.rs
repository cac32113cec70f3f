//! Instances waiting for their credential's next call.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::MAX_IDLE;
use crate::instance::Instance;

pub(crate) struct Pool {
    shelves: Mutex<Shelves>,
    /// Idle instances over all plugins.
    count: Arc<AtomicUsize>,
    idle_time: Duration,
}

#[derive(Default)]
struct Shelves {
    by_credential: HashMap<Arc<str>, Vec<(Instant, Box<Instance>)>>,
    is_swept: bool,
}

impl Pool {
    pub fn new(count: Arc<AtomicUsize>, idle_time: Duration) -> Arc<Self> {
        Arc::new(Self { shelves: Mutex::default(), count, idle_time })
    }

    pub fn take(&self, credential: &str) -> Option<Box<Instance>> {
        let (_, instance) = self.shelves.lock().by_credential.get_mut(credential)?.pop()?;
        self.count.fetch_sub(1, Relaxed);
        Some(instance)
    }

    pub fn put(self: &Arc<Self>, credential: Arc<str>, mut instance: Box<Instance>) {
        let now = Instant::now();
        let reserve =
            || self.count.fetch_update(Relaxed, Relaxed, |count| (count < MAX_IDLE).then_some(count + 1)).is_ok();
        if !instance.is_worth_keeping(now) || !reserve() {
            return;
        }
        let mut shelves = self.shelves.lock();
        shelves.by_credential.entry(credential).or_default().push((now, instance));
        if !std::mem::replace(&mut shelves.is_swept, true) {
            let (pool, pause) = (Arc::downgrade(self), self.idle_time / 3);
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(pause).await;
                    if !pool.upgrade().is_some_and(|pool| pool.sweep()) {
                        break;
                    }
                }
            });
        }
    }

    /// Drops the instances that have waited too long, and says whether any remain.
    fn sweep(&self) -> bool {
        let mut expired = Vec::new();
        let mut shelves = self.shelves.lock();
        shelves.by_credential.retain(|_, shelf| {
            expired.extend(shelf.extract_if(.., |(since, _)| since.elapsed() > self.idle_time));
            !shelf.is_empty()
        });
        let remain = !shelves.by_credential.is_empty();
        shelves.is_swept = remain;
        drop(shelves);
        let freed = expired.len();
        drop(expired);
        self.count.fetch_sub(freed, Relaxed);
        remain
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let freed = self.shelves.get_mut().by_credential.drain().map(|(_, shelf)| shelf.len()).sum();
        self.count.fetch_sub(freed, Relaxed);
    }
}
