//! The parts of a running host.

use std::sync::Arc;

use toolyard_sandbox::Budgets;

use crate::access::Access;
use crate::catalog::LiveCatalog;
use crate::error::Error;
use crate::home::Home;
use crate::hooks::Hooks;
use crate::lifecycle::Lifecycle;
use crate::recorder::Recorder;
use crate::seals::Seals;
use crate::session::Sessions;
use crate::storage::Storage;
use crate::tasks::Tasks;

/// Each part looks after its own state, so none of these is ever replaced.
pub(crate) struct HostState {
    /// A host with no home has no storage.
    pub storage: Option<Storage>,
    pub catalog: Arc<LiveCatalog>,
    pub access: Arc<Access>,
    pub recorder: Recorder,
    pub seals: Seals,
    pub sessions: Sessions,
    pub tasks: Arc<Tasks>,
    pub budgets: Budgets,
    pub hooks: Hooks,
    pub lifecycle: Lifecycle,
    /// Tells `restore` and `db copy` that the home's own files are in use.
    pub _in_use: Option<std::fs::File>,
}

impl HostState {
    pub fn required_storage(&self) -> Result<&Storage, Error> {
        self.storage.as_ref().ok_or(Error::NoHome)
    }

    pub fn home(&self) -> Option<&Home> {
        self.storage.as_ref().map(Storage::home)
    }
}
