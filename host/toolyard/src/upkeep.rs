//! What a running host does in the background, besides keeping its catalog current.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::time::sleep;

use crate::access::Access;
use crate::backup_marker::restored_by_hand;
use crate::error::Error;
use crate::lifecycle::uninterrupted;
use crate::presence::{Presence, Status, StatusFile};
use crate::state::HostState;
use crate::storage::Storage;

/// Gathers the keys used at about the same time into one write.
const LAST_USED_PAUSE: Duration = Duration::from_secs(5);
const RECORD_PAUSE: Duration = Duration::from_secs(2);
const TASKS_PAUSE: Duration = Duration::from_secs(3600);
const METRICS_PAUSE: Duration = Duration::from_secs(2);
/// The clock may be set forward meanwhile, so expiries are looked at this often too.
const EXPIRY_PAUSE: Duration = Duration::from_secs(60);

/// What `[journal]` can say to keep only for a time.
#[derive(Clone, Copy)]
enum Retention {
    Entries,
    Recordings,
}

/// The background work of a host that has a home.
#[derive(Clone)]
pub(crate) struct Upkeep {
    pub host: Arc<HostState>,
    pub storage: Storage,
}

impl Upkeep {
    /// A host that is not long-running neither prunes the journal nor reports on itself.
    pub fn start(self, is_long_running: bool) {
        let lifecycle = &self.host.lifecycle;
        lifecycle.spawn(self.clone().save_key_use());
        lifecycle.spawn(self.clone().remember_expiries());
        lifecycle.spawn(self.clone().journal_changes());
        lifecycle.spawn(self.clone().keep_metrics());
        if is_long_running {
            lifecycle.spawn(self.clone().apply_retention(Retention::Entries));
            lifecycle.spawn(self.clone().apply_retention(Retention::Recordings));
            if let Ok(file) = Presence(&self.storage.home).open_status() {
                lifecycle.spawn(self.clone().publish_status(file));
            }
            if let Some((problem, fix)) = restored_by_hand(&self.storage.home) {
                tracing::warn!("{problem}; {fix}");
            }
        }
    }

    /// Stores all that is still only in memory, once the host has stopped.
    pub async fn finish(&self) {
        let store = &*self.storage.store;
        self.host.access.keyring.save_last_used(store).await;
        _ = self.host.access.keyring.save_expired(store).await;
        store.flush().await;
        self.save_metrics().await;
        self.record_changes().await;
    }

    /// Old tasks are deleted here too, so that a host which gets no calls never opens its records.
    async fn keep_metrics(self) {
        let mut tasks_due = Instant::now();
        loop {
            self.host.recorder.metrics.counted.notified().await;
            sleep(METRICS_PAUSE).await;
            if !self.save_metrics().await {
                return;
            }
            if tasks_due <= Instant::now() && self.host.tasks.forget_old().await.is_ok() {
                tasks_due = Instant::now() + TASKS_PAUSE;
            }
        }
    }

    /// Says whether saving is worth trying again later.
    async fn save_metrics(&self) -> bool {
        match self.host.recorder.metrics.save(&self.storage).await {
            Ok(()) => true,
            Err(error) => {
                tracing::debug!("the figures could not be saved: {error}");
                !matches!(error, Error::Store(toolyard_store::Error::NoSqlite))
            }
        }
    }

    async fn save_key_use(self) {
        let keyring = &self.host.access.keyring;
        loop {
            keyring.used.notified().await;
            keyring.save_last_used(&*self.storage.store).await;
            sleep(LAST_USED_PAUSE).await;
        }
    }

    async fn remember_expiries(self) {
        let Access {
            keyring, key_changes, ..
        } = &*self.host.access;
        let mut keys = key_changes.subscribe();
        loop {
            let next = keyring.time_to_next_expiry();
            tokio::select! {
                _ = keys.changed() => continue,
                () = keyring.expired.notified() => {}
                () = sleep(next.unwrap_or_default().min(EXPIRY_PAUSE)), if next.is_some() => {}
            }
            match keyring.save_expired(&*self.storage.store).await {
                Ok(false) => continue,
                Ok(true) => key_changes.report(),
                Err(error) => tracing::debug!("the keys that have expired could not be stored: {error}"),
            }
            sleep(RECORD_PAUSE).await;
        }
    }

    async fn journal_changes(self) {
        let mut catalog = self.host.catalog.subscribe();
        let mut keys = self.host.access.key_changes.subscribe();
        loop {
            self.host.catalog.changes.settled().await;
            self.record_changes().await;
            // Journaling is the last step after any change, and reading a large config takes far more memory than
            // keeping it.
            self.host.hooks.note_freed_memory();
            tokio::select! {
                _ = catalog.changed() => {}
                _ = keys.changed() => {}
                () = sleep(RECORD_PAUSE), if self.host.recorder.has_unrecorded_changes() => {}
            }
        }
    }

    async fn record_changes(&self) {
        let Self { host, storage } = self.clone();
        let served = host.catalog.current().served();
        // If this were cut off between the journal and the note of it, the changes would be journaled twice.
        uninterrupted(async move { host.recorder.record_changes(&storage, served).await }).await;
    }

    /// Lets `doctor`, in another process, see what only this host knows.
    async fn publish_status(self, mut file: StatusFile) {
        let mut catalog = self.host.catalog.subscribe();
        let mut keys = self.host.access.key_changes.subscribe();
        loop {
            file.publish(self.status());
            tokio::select! {
                _ = catalog.changed() => {}
                _ = keys.changed() => {}
            }
        }
    }

    fn status(&self) -> Status {
        let catalog = self.host.catalog.current();
        let mut troubles = Vec::from_iter(catalog.config_problem.clone());
        troubles.extend(self.host.access.keyring.problem.load().as_deref().cloned());
        Status {
            process: std::process::id(),
            troubles,
            has_settings: catalog.has_settings,
        }
    }

    /// Deletes what is older than `[journal]` allows.
    async fn apply_retention(self, of: Retention) {
        let setting = || match of {
            Retention::Entries => self.host.catalog.current().config.journal.keep,
            Retention::Recordings => self.host.catalog.current().config.journal.keep_recorded,
        };
        let mut catalog = self.host.catalog.subscribe();
        let started_at = Timestamp::now();
        let started = Instant::now();
        loop {
            let Some(keep) = setting() else {
                _ = catalog.changed().await;
                continue;
            };
            let period = (keep / 10).clamp(Duration::from_secs(1), Duration::from_secs(24 * 3600));
            // A clock that has jumped forward since the start must not make every entry old.
            let now = started_at
                .checked_add(started.elapsed())
                .unwrap_or(Timestamp::MAX)
                .min(Timestamp::now());
            let before = now.checked_sub(keep).unwrap_or(Timestamp::MIN);
            let storage = self.storage.clone();
            match of {
                Retention::Entries => match uninterrupted(prune_if_due(storage, before, period)).await {
                    Ok(0) => {}
                    Ok(count) => tracing::info!("{count} journal entries were pruned, as `journal.keep` says"),
                    Err(error) => tracing::error!("the journal could not be pruned as `journal.keep` says: {error}"),
                },
                Retention::Recordings => {
                    let erasing = uninterrupted(async move { storage.journal().erase(Some(before), None).await });
                    if let Err(error) = erasing.await {
                        tracing::error!("recordings could not be erased as `journal.keep_recorded` says: {error}");
                    }
                }
            }
            let has_changed = catalog.wait_for(|()| setting() != Some(keep));
            _ = tokio::time::timeout(period, has_changed).await.is_ok();
        }
    }
}

/// Returns how many entries were pruned.
async fn prune_if_due(storage: Storage, before: Timestamp, period: Duration) -> Result<u64, Error> {
    let journal = storage.journal();
    if !journal.claim_pruning(before, period).await? {
        return Ok(0);
    }
    Ok(journal.prune(before, &storage).await?.entries)
}
