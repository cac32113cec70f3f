//! Shares the connections among callers, and keeps unauthenticated clients from holding them all.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use toolyard_sandbox::{Budget, Lease, Owner};

use crate::caller::Caller;

/// A new connection has this long to show a credential before it may be closed for another.
const GRACE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// The connections of one listener.
pub(super) struct Connections {
    slots: Arc<Semaphore>,
    unclaimed: Arc<Unclaimed>,
    opened: u64,
}

/// The connections that no caller has claimed, oldest first.
type Unclaimed = Mutex<BTreeMap<u64, (Instant, Weak<Connection>)>>;

/// One connection. Where an application's own server holds it, this stands for a single request.
#[derive(Default)]
pub(super) struct Connection {
    /// The caller who used the connection last, whose share it counts against.
    holder: Mutex<Option<(Arc<str>, Lease)>>,
    slot: Option<(u64, Arc<Unclaimed>, OwnedSemaphorePermit)>,
    pub task: OnceLock<AbortHandle>,
    departed: OnceLock<Arc<CancellationToken>>,
}

impl Connections {
    pub fn new(most: u64) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(most as usize)),
            unclaimed: Arc::default(),
            opened: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.slots.available_permits() == 0
    }

    /// Waits for a free slot. If there is none, it closes the oldest connection that has shown no credential.
    pub async fn open(&mut self) -> Arc<Connection> {
        let permit = loop {
            if self.is_full() {
                self.close_oldest_unclaimed();
            }
            if let Ok(Ok(permit)) = tokio::time::timeout(RETRY_PAUSE, self.slots.clone().acquire_owned()).await {
                break permit;
            }
        };
        self.opened += 1;
        let slot = Some((self.opened, self.unclaimed.clone(), permit));
        let connection = Arc::new(Connection {
            holder: Mutex::default(),
            slot,
            task: OnceLock::new(),
            departed: OnceLock::new(),
        });
        self.unclaimed
            .lock()
            .insert(self.opened, (Instant::now(), Arc::downgrade(&connection)));
        connection
    }

    /// Takes the oldest connection off the list, if its time to show a credential is over.
    fn take_oldest_unclaimed(&self) -> Option<Weak<Connection>> {
        let mut unclaimed = self.unclaimed.lock();
        let oldest = unclaimed.first_entry()?;
        if oldest.get().0.elapsed() < GRACE {
            return None;
        }
        let (_, connection) = oldest.remove();
        Some(connection)
    }

    fn close_oldest_unclaimed(&self) {
        let connection = self.take_oldest_unclaimed().and_then(|connection| connection.upgrade());
        if let Some(task) = connection.as_ref().and_then(|connection| connection.task.get()) {
            task.abort();
        }
    }
}

impl Connection {
    /// Counts this connection against `caller`, and says whether that is within the caller's share.
    pub fn claim(&self, budget: &Arc<Budget>, caller: &Caller) -> bool {
        // Anyone can make up a forwarded credential, so all who have no user id share one account.
        let identity = caller.credential().unwrap_or_default();
        let mut holder = self.holder.lock();
        if holder.as_ref().is_some_and(|(known, _)| *known == identity) {
            return true;
        }
        *holder = None;
        let lease = budget.lease(&[Owner::Client(identity.clone())]);
        if !lease.grow(1) {
            return false;
        }
        *holder = Some((identity, lease));
        self.remove_from_unclaimed();
        true
    }

    /// The token that says that its client has left. It is also cancelled with `closing`.
    pub fn departed(&self, closing: &CancellationToken) -> Arc<CancellationToken> {
        self.departed.get_or_init(|| Arc::new(closing.child_token())).clone()
    }

    fn remove_from_unclaimed(&self) {
        if let Some((number, unclaimed, _)) = &self.slot {
            unclaimed.lock().remove(number);
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.remove_from_unclaimed();
    }
}
