//! Room for large request bodies, so that what the process holds is bounded and no caller can take it all.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// A body up to this size takes no room, so that it is served however many large ones are held.
pub(super) const SMALL_BYTES: u64 = 128 << 10;
const SHARE_KIB: u32 = 64 << 10;

static ALL: Semaphore = Semaphore::const_new(4 * SHARE_KIB as usize);
static SHARES: Mutex<BTreeMap<String, Weak<Semaphore>>> = Mutex::new(BTreeMap::new());

/// Keeps a body's room, for as long as its request holds that much.
#[derive(Default)]
pub(super) struct Room(Option<(OwnedSemaphorePermit, SemaphorePermit<'static>)>);

fn share_of(sender: &str) -> Arc<Semaphore> {
    let mut shares = SHARES.lock();
    shares.get(sender).and_then(Weak::upgrade).unwrap_or_else(|| {
        let share = Arc::new(Semaphore::new(SHARE_KIB as usize));
        shares.retain(|_, share| share.strong_count() > 0);
        shares.insert(sender.into(), Arc::downgrade(&share));
        share
    })
}

impl Room {
    /// Takes it all at once, since requests that each held a part could wait on each other for ever.
    pub async fn take(sender: &str, bytes: u64) -> Self {
        let kib = (bytes >> 10) as u32;
        let own = share_of(sender).acquire_many_owned(kib.min(SHARE_KIB)).await.ok();
        Self(own.zip(ALL.acquire_many(kib).await.ok()))
    }

    pub fn is_taken(&self) -> bool {
        self.0.is_some()
    }

    /// Gives back what a body of unknown length turned out not to need.
    pub fn fitted_to(mut self, bytes: usize) -> Self {
        if let Some((own, shared)) = &mut self.0 {
            own.split(own.num_permits().saturating_sub(bytes >> 10));
            shared.split(shared.num_permits().saturating_sub(bytes >> 10));
        }
        self
    }
}
