//! A plugin that has nothing to serve yet, and whether a client should wait for it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::Plan;

/// How long a list waits for a plugin. Clients give up after ten seconds.
pub(super) const LOAD_WAIT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Loading {
    pub(super) plan: Arc<Plan>,
    pub(super) progress: Arc<Progress>,
}

/// How far a load has come.
pub(super) struct Progress {
    started: Instant,
    compiled: OnceLock<Instant>,
    is_blocked: AtomicBool,
}

impl Default for Progress {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            compiled: OnceLock::new(),
            is_blocked: AtomicBool::new(false),
        }
    }
}

impl Progress {
    pub fn note_compiled(&self) {
        self.compiled.get_or_init(Instant::now);
    }

    pub fn note_blocked(&self, plugin: &str) {
        if !self.is_blocked.swap(true, Relaxed) {
            tracing::warn!(
                server = plugin,
                "{plugin} is waiting for its database, which another program has locked"
            );
        }
    }
}

impl Loading {
    pub fn is(&self, name: &str) -> bool {
        *self.plan.name == *name
    }

    /// Whether its instructions are known only once it has loaded. A bundled plugin has its own in its settings.
    pub fn may_have_instructions(&self) -> bool {
        !self.plan.is_awaited && self.plan.terms.config.instructions.is_none()
    }

    /// Whether it has been kept waiting by another program's lock on its database.
    pub fn is_blocked(&self) -> bool {
        self.progress.is_blocked.load(Relaxed)
    }

    /// Some clients never ask for a list twice, so a bundled plugin is given all the time that compiling takes.
    pub(super) fn is_worth_waiting_for(&self) -> bool {
        let since = if self.plan.is_awaited {
            self.progress.compiled.get()
        } else {
            Some(&self.progress.started)
        };
        !self.is_blocked() && since.is_none_or(|since| since.elapsed() < LOAD_WAIT_TIMEOUT)
    }
}
