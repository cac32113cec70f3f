//! Telling the operator why a sign-in or a token was refused, which the caller is often not told.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PAUSE: Duration = Duration::from_secs(10);

/// Anyone can cause a refusal, so each kind gets at most one line in a while.
#[derive(Default)]
pub(crate) struct RefusalLog(Mutex<HashMap<&'static str, Instant>>);

impl RefusalLog {
    pub fn note(&self, kind: &'static str, message: impl Display) {
        let mut last = self.0.lock();
        if last.get(kind).is_none_or(|last| last.elapsed() >= PAUSE) {
            last.insert(kind, Instant::now());
            tracing::warn!("{message}");
        }
    }
}
