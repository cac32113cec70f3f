//! Instances waiting for their credential's next call.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Budgets;
use crate::engine::MAX_IDLE;
use crate::instance::Instance;

/// How much memory idle instances may keep, in all, beyond what they started with.
const MAX_IDLE_GROWTH: u64 = 256 << 20;

/// Every plugin's pool.
pub(crate) struct Pools {
    pub budgets: Budgets,
    all: Mutex<Vec<Weak<Pool>>>,
    count: AtomicUsize,
    growth: AtomicU64,
}

/// One plugin's idle instances.
pub(crate) struct Pool {
    idle: Mutex<IdleInstances>,
    pools: Arc<Pools>,
    idle_time: Duration,
}

#[derive(Default)]
struct IdleInstances {
    by_credential: HashMap<Arc<str>, Vec<(Instant, Box<Instance>)>>,
    has_sweeper: bool,
}

impl Pools {
    pub fn new(budgets: Budgets) -> Arc<Self> {
        Arc::new(Self {
            budgets,
            all: Mutex::default(),
            count: AtomicUsize::new(0),
            growth: AtomicU64::new(0),
        })
    }

    pub fn add(self: &Arc<Self>, idle_time: Duration) -> Arc<Pool> {
        let pool = Arc::new(Pool {
            idle: Mutex::default(),
            pools: self.clone(),
            idle_time,
        });
        let mut all = self.all.lock();
        all.retain(|pool| pool.strong_count() > 0);
        all.push(Arc::downgrade(&pool));
        pool
    }

    /// Drops the idle instance that holds the most by `size`, and says whether any held anything.
    pub fn evict_largest(&self, size: fn(&Instance) -> u64) -> bool {
        if self.count.load(Relaxed) == 0 {
            return false;
        }
        let pools: Vec<Arc<Pool>> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        let largest = pools
            .iter()
            .filter_map(|pool| Some((pool.largest(size)?, pool)))
            .max_by_key(|((size, _), _)| *size);
        let Some(((1.., credential), pool)) = largest else {
            return false;
        };
        let mut idle = pool.idle.lock();
        let evicted = idle.by_credential.get_mut(&credential).and_then(|instances| {
            let (place, _) = instances
                .iter()
                .enumerate()
                .max_by_key(|(_, (_, instance))| size(instance))?;
            Some(instances.remove(place).1)
        });
        drop(idle);
        if let Some(instance) = evicted {
            self.count_out(&instance);
        }
        true
    }

    fn count_out(&self, instance: &Instance) {
        self.count.fetch_sub(1, Relaxed);
        self.growth.fetch_sub(instance.growth(), Relaxed);
    }

    /// Idle instances never take more than half of a budget, so that they leave room for calls.
    fn trim(&self) {
        while self.growth.load(Relaxed) > MAX_IDLE_GROWTH && self.evict_largest(Instance::growth) {}
        while self.budgets.memory.is_tight() && self.evict_largest(Instance::memory) {}
    }
}

impl Pool {
    pub fn take(&self, credential: &str) -> Option<Box<Instance>> {
        let (_, instance) = self.idle.lock().by_credential.get_mut(credential)?.pop()?;
        self.pools.count_out(&instance);
        Some(instance)
    }

    pub fn put(self: &Arc<Self>, credential: Arc<str>, mut instance: Box<Instance>, now: Instant) {
        let count = &self.pools.count;
        let reserve = || {
            count
                .fetch_update(Relaxed, Relaxed, |count| (count < MAX_IDLE).then_some(count + 1))
                .is_ok()
        };
        let holds_scarce_descriptors = instance.descriptors() > 0 && self.pools.budgets.descriptors.is_tight();
        if !instance.is_worth_keeping(now) || holds_scarce_descriptors || !reserve() {
            return;
        }
        self.pools.growth.fetch_add(instance.growth(), Relaxed);
        let mut idle = self.idle.lock();
        idle.by_credential.entry(credential).or_default().push((now, instance));
        if !idle.has_sweeper {
            idle.has_sweeper = true;
            let pool = Arc::downgrade(self);
            let pause = self.idle_time / 3;
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(pause).await;
                    if !pool.upgrade().is_some_and(|pool| pool.sweep()) {
                        break;
                    }
                }
            });
        }
        drop(idle);
        self.pools.trim();
    }

    /// The greatest size among these instances, and whose instance that is.
    fn largest(&self, size: fn(&Instance) -> u64) -> Option<(u64, Arc<str>)> {
        let idle = self.idle.lock();
        let sizes = idle.by_credential.iter().flat_map(|(credential, instances)| {
            instances.iter().map(move |(_, instance)| (size(instance), credential))
        });
        sizes
            .max_by_key(|(size, _)| *size)
            .map(|(size, credential)| (size, credential.clone()))
    }

    /// Drops the instances that have waited too long, and says whether any remain.
    fn sweep(&self) -> bool {
        let mut expired = Vec::new();
        let mut idle = self.idle.lock();
        idle.by_credential.retain(|_, instances| {
            expired.extend(instances.extract_if(.., |(since, _)| since.elapsed() > self.idle_time));
            !instances.is_empty()
        });
        let remain = !idle.by_credential.is_empty();
        idle.has_sweeper = remain;
        drop(idle);
        for (_, instance) in expired {
            self.pools.count_out(&instance);
        }
        remain
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for (_, instance) in self
            .idle
            .get_mut()
            .by_credential
            .drain()
            .flat_map(|(_, instances)| instances)
        {
            self.pools.count_out(&instance);
        }
    }
}
