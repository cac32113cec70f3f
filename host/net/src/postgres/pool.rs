//! The pool that a plugin's connections and the host's own are kept in.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Connection, Silence};

const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
/// After a wait in vain, callers fail at once for this long, so that they do not each wait in turn.
const BACKOFF: Duration = Duration::from_secs(1);

/// Bounds the connections to one database, and keeps those that are idle.
///
/// `T` is a connection with whatever its user knows about it. The user opens and cleans each one, since a
/// plugin's connection needs far more of both than the host's own.
pub struct Pool<T> {
    permits: Arc<Semaphore>,
    max_idle: usize,
    idle: Mutex<Idle<T>>,
    silent_since: Mutex<Option<Instant>>,
}

struct Idle<T> {
    connections: Vec<(Instant, T)>,
    has_sweeper: bool,
}

/// The right to have one connection open.
pub struct Slot<T> {
    pool: Arc<Pool<T>>,
    _permit: OwnedSemaphorePermit,
}

impl<T: AsRef<Connection> + Send + 'static> Pool<T> {
    /// A pool of up to `size` connections, of which `max_idle` may wait for their next use.
    pub fn new(size: usize, max_idle: usize) -> Arc<Self> {
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(size)),
            max_idle,
            idle: Mutex::new(Idle {
                connections: Vec::new(),
                has_sweeper: false,
            }),
            silent_since: Mutex::default(),
        })
    }

    /// Waits for a slot, and gives an idle connection with it if there is one. Otherwise the caller opens one.
    pub async fn check_out(self: &Arc<Self>) -> Result<(Slot<T>, Option<T>), Silence> {
        let permit = self.permits.clone().acquire_owned().await.expect("it is never closed");
        if self.silent_since.lock().is_some_and(|since| since.elapsed() < BACKOFF) {
            return Err(Silence);
        }
        Ok((
            Slot {
                pool: self.clone(),
                _permit: permit,
            },
            self.take_idle(),
        ))
    }

    fn take_idle(&self) -> Option<T> {
        let mut idle = self.idle.lock();
        while let Some((_, connection)) = idle.connections.pop() {
            if !connection.as_ref().client.is_closed() {
                return Some(connection);
            }
        }
        None
    }

    /// Says that the server has stopped answering, so that the idle connections are no use either.
    pub fn note_silence(&self) -> Silence {
        self.idle.lock().connections.clear();
        *self.silent_since.lock() = Some(Instant::now());
        Silence
    }

    /// Closes the connections that have waited too long, and says whether any remain.
    fn sweep(&self) -> bool {
        let mut idle = self.idle.lock();
        idle.connections.retain(|(since, _)| since.elapsed() < MAX_IDLE_TIME);
        idle.has_sweeper = !idle.connections.is_empty();
        idle.has_sweeper
    }
}

impl<T: AsRef<Connection> + Send + 'static> Slot<T> {
    /// Keeps a clean connection for the next user.
    pub fn put_back(self, connection: T) {
        let mut idle = self.pool.idle.lock();
        if idle.connections.len() >= self.pool.max_idle {
            return;
        }
        idle.connections.push((Instant::now(), connection));
        if !idle.has_sweeper {
            idle.has_sweeper = true;
            let pool = Arc::downgrade(&self.pool);
            tokio::spawn(async move {
                tokio::time::sleep(MAX_IDLE_TIME).await;
                while pool.upgrade().is_some_and(|pool| pool.sweep()) {
                    tokio::time::sleep(MAX_IDLE_TIME).await;
                }
            });
        }
    }
}
