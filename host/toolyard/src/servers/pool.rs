//! The processes or sessions that are kept between calls, one for each credential.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolyard_protocol::abilities::Abilities;

use super::Definitions;
use super::connection::Connection;
use super::parked::Parked;

/// A server that announces change after change is listed no more often than this.
const RELIST_PAUSE: Duration = Duration::from_millis(250);
/// After this, the list that follows an announcement is left to the next call.
const RELIST_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a slot that is due to stop is looked at, while it still has a call.
const BUSY_PAUSE: Duration = Duration::from_millis(100);
const CLOSING_PAUSE: Duration = Duration::from_millis(10);

/// Whom a connection is kept for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SlotKey {
    /// A credential, or a word for those who share the connection.
    pub user: Arc<str>,
    /// What the server is told that its client can do.
    pub abilities: Abilities,
}

/// A place for one connection. Each call in flight holds it, and its process is killed when nothing does.
pub(super) struct Slot {
    pub connection: OnceCell<Connection>,
    /// The process has said that its lists have changed.
    pub announced: Arc<Notify>,
    last_used: Mutex<Instant>,
    revoked: CancellationToken,
    /// This is cancelled once the slot is given to no further call, or its credential is revoked.
    pub discarded: CancellationToken,
}

impl Slot {
    /// A slot that is in no pool.
    pub fn new() -> Arc<Self> {
        Self::until(CancellationToken::new())
    }

    fn until(revoked: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            connection: OnceCell::new(),
            announced: Arc::default(),
            last_used: Mutex::new(Instant::now()),
            discarded: revoked.child_token(),
            revoked,
        })
    }

    /// The connection of a slot that has been given out.
    pub fn connected(&self) -> &Connection {
        self.connection.get().expect("a slot is given out once it is connected")
    }

    pub fn note_use(&self) {
        *self.last_used.lock() = Instant::now();
    }

    fn is_usable(&self) -> bool {
        !self.revoked.is_cancelled()
            && self
                .connection
                .get()
                .is_none_or(|connection| connection.client.is_open())
    }

    /// Whether nothing else holds it.
    fn is_idle(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
    }

    async fn stop(self: Arc<Self>) {
        if let Some(connection) = self.connection.get() {
            connection.stop().await;
        }
    }
}

type Slots = HashMap<SlotKey, Arc<Slot>>;

pub(crate) struct Pool {
    /// The slots by credential. There are none once the plugin's terms have been replaced.
    slots: Mutex<Option<Slots>>,
    idle: Duration,
    most: usize,
    /// What a process's tools are checked against.
    definitions: Option<Arc<Definitions>>,
    pub(super) parked: Arc<Parked>,
    /// This is cancelled once nothing more is kept. Whatever holds a slot between calls then lets it go.
    pub(super) retired: CancellationToken,
}

impl Pool {
    pub(super) fn new(idle: Duration, most: usize, definitions: Option<Arc<Definitions>>) -> Arc<Self> {
        Arc::new(Self {
            slots: Mutex::new(Some(Slots::new())),
            idle,
            most,
            definitions,
            parked: Arc::default(),
            retired: CancellationToken::new(),
        })
    }

    /// The slot of a credential, which is kept until it has been idle for too long, or until `revoked`.
    pub(super) fn slot_for(self: &Arc<Self>, key: SlotKey, revoked: CancellationToken) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        let Some(slots) = &mut *slots else { return Slot::new() };
        if let Some(slot) = slots.get(&key).filter(|slot| slot.is_usable()) {
            slot.note_use();
            return slot.clone();
        }
        slots.remove(&key);
        if slots.len() >= self.most {
            let idle = slots.iter().filter(|(_, slot)| slot.is_idle());
            let oldest = idle
                .min_by_key(|(_, slot)| *slot.last_used.lock())
                .map(|(key, _)| key.clone());
            if let Some(slot) = oldest.and_then(|key| slots.remove(&key)) {
                tokio::spawn(slot.stop());
            }
        }
        let slot = Slot::until(revoked);
        slots.insert(key.clone(), slot.clone());
        let tender = Tender {
            pool: Arc::downgrade(self),
            slot: Arc::downgrade(&slot),
            announced: slot.announced.clone(),
            revoked: slot.revoked.clone(),
            key,
        };
        tokio::spawn(tender.run(self.idle));
        slot
    }

    /// The slots that are kept for a user, whichever client they were made for.
    pub(super) fn kept_for(&self, user: &str) -> Vec<Arc<Slot>> {
        let slots = self.slots.lock();
        let theirs = slots.iter().flatten().filter(|(key, _)| *key.user == *user);
        theirs.map(|(_, slot)| slot.clone()).collect()
    }

    /// Gives a slot to no further call. Its process is killed once those in flight have ended.
    pub(super) fn discard(&self, slot: &Arc<Slot>) {
        slot.discarded.cancel();
        if let Some(slots) = &mut *self.slots.lock() {
            slots.retain(|_, kept| !Arc::ptr_eq(kept, slot));
        }
    }

    /// Keeps nothing from now on, and kills each process as soon as it has no call.
    pub fn retire(&self) {
        self.retired.cancel();
        self.slots.lock().take();
    }

    /// Keeps nothing from now on, and lets each process finish its calls and exit.
    pub async fn close(&self) {
        let close = |slot: Arc<Slot>| async move {
            while !slot.is_idle() && slot.connection.initialized() {
                sleep(CLOSING_PAUSE).await;
            }
            slot.stop().await;
        };
        self.retired.cancel();
        let slots = self.slots.lock().take().unwrap_or_default();
        futures_util::future::join_all(slots.into_values().map(close)).await;
    }
}

/// Looks after one kept slot between its calls. It keeps neither the slot nor the pool alive.
struct Tender {
    pool: Weak<Pool>,
    slot: Weak<Slot>,
    key: SlotKey,
    announced: Arc<Notify>,
    revoked: CancellationToken,
}

impl Tender {
    async fn run(self, mut wait: Duration) -> Option<()> {
        loop {
            tokio::select! {
                () = sleep(wait) => {}
                () = self.announced.notified() => {
                    self.check_tools().await;
                    sleep(RELIST_PAUSE).await;
                }
                // A process must not go on working in the background for a credential that has been revoked.
                () = self.revoked.cancelled() => {
                    self.pool.upgrade()?.discard(&self.slot.upgrade()?);
                    return None;
                }
            }
            wait = self.stop_if_due()?;
        }
    }

    async fn check_tools(&self) -> Option<()> {
        let definitions = self.pool.upgrade()?.definitions.clone()?;
        let slot = self.slot.upgrade()?;
        timeout(RELIST_TIMEOUT, slot.connection.get()?.check_tools(&definitions, None))
            .await
            .ok()?
            .ok()
    }

    /// Gives the time until the slot may be due, unless it is gone now.
    fn stop_if_due(&self) -> Option<Duration> {
        let pool = self.pool.upgrade()?;
        let mut slots = pool.slots.lock();
        let slots = slots.as_mut()?;
        let slot = slots
            .get(&self.key)
            .filter(|slot| Arc::as_ptr(slot) == self.slot.as_ptr())?;
        let left = pool.idle.saturating_sub(slot.last_used.lock().elapsed());
        if !left.is_zero() || !slot.is_idle() {
            return Some(left.max(BUSY_PAUSE));
        }
        tokio::spawn(slots.remove(&self.key)?.stop());
        None
    }
}
