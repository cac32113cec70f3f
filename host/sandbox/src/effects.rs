//! Whether a call has changed anything, so that its failure can say so.

use std::sync::Arc;

use parking_lot::Mutex;
use toolyard_protocol::Effects;

/// Follows one call's changes. It outlives the guest, since a cancelled call must be accounted for too.
#[derive(Default)]
pub struct EffectLog(Mutex<State>);

#[derive(Default)]
struct State {
    has_changed: bool,
    unsettled: usize,
    is_closed: bool,
}

/// A change that is under way. If this is dropped unsettled, the change may or may not have happened.
pub struct Attempt(Arc<EffectLog>);

impl EffectLog {
    /// Announces a change. Once the call has been accounted for, none may start.
    pub fn attempt(self: &Arc<Self>) -> Option<Attempt> {
        let mut state = self.0.lock();
        if state.is_closed {
            return None;
        }
        state.unsettled += 1;
        Some(Attempt(self.clone()))
    }

    /// What is known now.
    pub fn so_far(&self) -> Effects {
        match *self.0.lock() {
            State { has_changed: true, .. } => Effects::Some,
            State { unsettled: 0, .. } => Effects::None,
            _ => Effects::Unknown,
        }
    }

    /// Refuses further changes, so that an answer of [`Effects::None`] stays true.
    pub fn close(&self) -> Effects {
        self.0.lock().is_closed = true;
        self.so_far()
    }
}

impl Attempt {
    /// Says whether the change happened.
    pub fn settle(self, has_happened: bool) {
        let mut state = self.0.0.lock();
        state.unsettled -= 1;
        state.has_changed |= has_happened;
    }
}
