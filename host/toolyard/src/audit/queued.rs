//! Changes whose entries a host has queued, and not yet noted as recorded.
//!
//! An entry that cannot be written stays in the writer's queue until it can. So the host must not queue that change
//! again, and other processes must leave it to this one.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Recorded, Section, SectionNames, VERSION};

/// A host renews its claim at each retry. If it has ended, another process records the changes after this long.
const CLAIM_TIME: Duration = Duration::from_secs(6);

/// The note that each store is still to be given, by the sections that it keeps.
#[derive(Default)]
pub(crate) struct QueuedChanges(Mutex<HashMap<SectionNames, UnsavedNote>>);

struct UnsavedNote {
    /// What the stored note said when the entries were queued.
    follows: BTreeMap<String, Section>,
    next: Recorded,
}

impl QueuedChanges {
    pub(super) fn remember(&self, names: SectionNames, stored: &Recorded, next: Recorded) {
        let follows = stored.sections.clone();
        self.0.lock().insert(names, UnsavedNote { follows, next });
    }

    /// The note that is still to be saved, unless another process has replaced the one that it follows.
    pub(super) fn take(&self, names: SectionNames, stored: &Recorded) -> Option<Recorded> {
        let UnsavedNote { follows, next } = self.0.lock().remove(names)?;
        (follows == stored.sections).then_some(next)
    }
}

impl Recorded {
    pub(super) fn claim(&mut self) {
        self.version = VERSION;
        self.claimed_until = Timestamp::now().checked_add(CLAIM_TIME).ok();
    }

    /// A claim that reaches too far was made under a wrong clock, and does not count.
    pub(super) fn is_claimed(&self) -> bool {
        self.claimed_until
            .and_then(|until| Duration::try_from(Timestamp::now().duration_until(until)).ok())
            .is_some_and(|left| left <= CLAIM_TIME)
    }
}
