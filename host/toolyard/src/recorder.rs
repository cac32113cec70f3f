//! What a running host puts on record: its journal and its metrics.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use toolyard_journal::{Counted, Writer};
use toolyard_protocol::json::ObjectWriter;

use crate::audit;
use crate::audit::{QueuedChanges, Served};
use crate::error::Error;
use crate::metrics::Metrics;
use crate::storage::Storage;

pub(crate) struct Recorder {
    /// A host with no home has no journal.
    pub journal: Option<Writer>,
    pub metrics: Arc<Metrics>,
    /// The last try to journal changes failed, and said so.
    has_unrecorded: AtomicBool,
    queued_changes: QueuedChanges,
}

impl Recorder {
    pub fn start(storage: Option<&Storage>) -> Result<Self, Error> {
        Ok(Self {
            journal: storage
                .map(|storage| Writer::start(storage.journal_for_calls()))
                .transpose()?,
            metrics: Arc::default(),
            has_unrecorded: AtomicBool::new(false),
            queued_changes: QueuedChanges::default(),
        })
    }

    /// Journals an event, without waiting for the disk.
    pub fn record_event(&self, kind: &str, fill: impl FnOnce(&mut ObjectWriter)) {
        if let Some(journal) = &self.journal {
            journal.append(kind, fill);
        }
    }

    pub fn count(&self, event: Counted) {
        if let Some(journal) = &self.journal {
            journal.count(event);
        }
    }

    /// Journals whatever has changed in the keys, the config and the plugins' code.
    pub async fn record_changes(&self, storage: &Storage, served: Option<Served>) {
        let Some(journal) = &self.journal else { return };
        let recorded = audit::record_for_host(storage, journal, served.as_ref(), &self.queued_changes).await;
        let had_failed = self.has_unrecorded.swap(recorded.is_err(), Relaxed);
        if let Err(error) = recorded
            && !had_failed
        {
            tracing::warn!("changes to keys, config and plugins could not be journaled: {error}");
        }
    }

    pub fn has_unrecorded_changes(&self) -> bool {
        self.has_unrecorded.load(Relaxed)
    }

    /// Whether something that should be in the journal could not be written.
    pub fn is_failing(&self) -> bool {
        self.journal.as_ref().is_some_and(Writer::is_failing) || self.has_unrecorded_changes()
    }

    pub async fn close(&self) {
        let Some(journal) = &self.journal else { return };
        let lost = journal.close().await;
        if lost > 0 {
            tracing::error!("{lost} journal entries could not be written before the host stopped, and are lost");
        }
    }
}
