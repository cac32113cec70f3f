//! Calls waiting for one of a plugin's instances. Callers take turns, so that one caller's backlog delays no other.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// A plugin's waiting calls.
#[derive(Default)]
pub struct Queue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    total: usize,
    by_caller: HashMap<Arc<str>, CallerQueue>,
}

/// One caller's waiting calls. Only the one that holds `front` competes with other callers'.
#[derive(Default)]
struct CallerQueue {
    length: usize,
    front: Arc<tokio::sync::Mutex<()>>,
}

/// A call's place in the queue, which it leaves when this is dropped.
pub struct Place<'a> {
    queue: &'a Queue,
    caller: Arc<str>,
    /// The call locks this before it competes with other callers' calls.
    pub front: Arc<tokio::sync::Mutex<()>>,
}

impl Queue {
    /// Joins the queue, or says how many are waiting. A full queue still takes a caller who has
    /// less than an equal share of it, up to twice its length.
    pub fn join(&self, caller: Arc<str>, limit: usize) -> Result<Place<'_>, usize> {
        let mut waiting = self.0.lock();
        let own = waiting.by_caller.get(&caller).map_or(0, |calls| calls.length);
        let callers = waiting.by_caller.len() + usize::from(own == 0);
        if waiting.total >= limit && (own >= limit.div_ceil(callers) || waiting.total >= limit.saturating_mul(2)) {
            return Err(waiting.total);
        }
        waiting.total += 1;
        let calls = waiting.by_caller.entry(caller.clone()).or_default();
        calls.length += 1;
        Ok(Place {
            queue: self,
            caller,
            front: calls.front.clone(),
        })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut waiting = self.queue.0.lock();
        waiting.total -= 1;
        if let Some(calls) = waiting.by_caller.get_mut(&self.caller).filter(|calls| calls.length > 1) {
            calls.length -= 1;
        } else {
            waiting.by_caller.remove(&self.caller);
        }
    }
}
