//! Bounds what the bodies of requests and answers hold in memory, so that no caller can take it all.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolyard_sandbox::{Budget, Lease, Owner};

use crate::caller::Caller;

/// A body up to this size counts as a part of its connection.
pub(super) const FREE_BYTES: u64 = 16 << 10;
/// Bodies up to this size have a budget of their own, so that they are served however many large ones are held.
const SMALL_BYTES: u64 = 128 << 10;
/// One sender may hold this fraction of a budget.
const SHARES: u32 = 4;

pub(crate) struct BodyBudgets {
    small: BodyBudget,
    large: BodyBudget,
}

/// A permit stands for one KiB.
struct BodyBudget {
    total: u32,
    all: Arc<Semaphore>,
    shares: Mutex<BTreeMap<String, Weak<Semaphore>>>,
}

/// Keeps a body's part of the budget, for as long as its request holds that much.
#[derive(Default)]
pub(super) struct BodyPermit(Vec<OwnedSemaphorePermit>);

impl BodyBudgets {
    /// For a host whose plugins have this much memory.
    pub fn new(memory: u64) -> Self {
        Self {
            small: BodyBudget::new((memory / 16).clamp(4 << 20, 64 << 20)),
            large: BodyBudget::new((memory / 4).clamp(64 << 20, 256 << 20)),
        }
    }

    /// Takes all of a body's budget at once, since requests that each held a part could wait on each other for ever.
    pub(super) async fn take(&self, sender: &str, bytes: u64) -> BodyPermit {
        let budget = if bytes <= SMALL_BYTES { &self.small } else { &self.large };
        let kib = (bytes >> 10) as u32;
        let own = budget
            .share_of(sender)
            .acquire_many_owned(kib.min(budget.total / SHARES))
            .await;
        let shared = budget.all.clone().acquire_many_owned(kib.min(budget.total)).await;
        BodyPermit([own, shared].into_iter().flatten().collect())
    }
}

impl BodyBudget {
    fn new(bytes: u64) -> Self {
        let total = (bytes >> 10) as u32;
        Self {
            total,
            all: Arc::new(Semaphore::new(total as usize)),
            shares: Mutex::default(),
        }
    }

    fn share_of(&self, sender: &str) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        if let Some(share) = shares.get(sender).and_then(Weak::upgrade) {
            return share;
        }
        let share = Arc::new(Semaphore::new((self.total / SHARES) as usize));
        shares.retain(|_, share| share.strong_count() > 0);
        shares.insert(sender.into(), Arc::downgrade(&share));
        share
    }
}

impl BodyPermit {
    pub fn is_taken(&self) -> bool {
        !self.0.is_empty()
    }

    /// Gives back what a body of unknown length turned out not to need.
    pub fn fitted_to(mut self, bytes: usize) -> Self {
        for permit in &mut self.0 {
            permit.split(permit.num_permits().saturating_sub(bytes >> 10));
        }
        self
    }
}

/// An answer that counts against its caller's memory until the client has read it.
struct UnreadAnswer<T>(T, #[expect(dead_code, reason = "it is only held")] Lease);

impl<T: AsRef<[u8]>> AsRef<[u8]> for UnreadAnswer<T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

/// The answer exists already, so it is never refused. A caller who leaves many unread gets no further calls run.
pub(super) fn charge_answer<T>(memory: &Arc<Budget>, caller: &Caller, answer: T) -> Bytes
where
    T: AsRef<[u8]> + Into<Bytes> + Send + 'static,
{
    let size = answer.as_ref().len() as u64;
    if size <= FREE_BYTES {
        return answer.into();
    }
    let lease = memory.lease(&[Owner::Caller(caller.credential().unwrap_or_default())]);
    lease.overdraw(size);
    Bytes::from_owner(UnreadAnswer(answer, lease))
}
