//! What a running host does in the background, besides keeping its catalog current.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::time::sleep;

use crate::host::Shared;
use crate::listeners::{Status, StatusFile};
use crate::{Error, Home, journal};

/// Gathers the keys used at about the same time into one write.
const LAST_USED_PAUSE: Duration = Duration::from_secs(5);
const RECORD_PAUSE: Duration = Duration::from_secs(2);
const FIGURES_PAUSE: Duration = Duration::from_secs(2);
const KEYS_RETRY_PAUSE: Duration = Duration::from_millis(250);
/// The clock may be set forward meanwhile, so expiries are looked at this often too.
const EXPIRY_PAUSE: Duration = Duration::from_secs(60);

impl Shared {
    pub fn start_upkeep(self: &Arc<Self>, is_long_running: bool) {
        self.until_stopped(self.clone().follow_keys());
        self.until_stopped(self.clone().save_key_use());
        self.until_stopped(self.clone().remember_expiries());
        self.until_stopped(self.clone().journal_changes());
        self.until_stopped(self.clone().keep_figures());
        if let Some(home) = self.home.as_ref().filter(|_| is_long_running) {
            self.until_stopped(self.clone().apply_retention());
            if let Ok(file) = home.open_status() {
                self.until_stopped(self.clone().publish_status(file));
            }
            if let Some((problem, fix)) = home.restored_by_hand() {
                tracing::warn!("{problem}; {fix}");
            }
        }
    }

    async fn keep_figures(self: Arc<Self>) {
        loop {
            self.figures.counted.notified().await;
            sleep(FIGURES_PAUSE).await;
            self.in_home(Self::save_figures).await;
        }
    }

    pub fn save_figures(&self, home: &Home) {
        _ = self.figures.save(home).inspect_err(|error| tracing::debug!("the figures could not be saved: {error}"));
    }

    /// Reads the keys again, and the sign-ins that have been ended. This blocks.
    pub fn reload_keys(&self, home: &Home) -> Result<(), Error> {
        self.door.load().issuer.iter().try_for_each(|issuer| issuer.reload(home)).and(self.keyring.reload(home))
    }

    async fn follow_keys(self: Arc<Self>) {
        self.first_contact.cancelled().await;
        let mut has_failed = false;
        loop {
            tokio::select! {
                () = self.key_changes.next() => {}
                () = sleep(KEYS_RETRY_PAUSE), if has_failed => {}
            }
            let seen = self.key_changes.seen();
            // While a cluster's database is away, its follower reads them when it is back.
            let may_read = self.cluster.is_none() || self.keyring.is_trusted();
            has_failed = may_read && self.with_home(Self::reload_keys).await.is_err_and(|error| error.is_io_failure());
            self.key_changes.mark_handled(seen);
        }
    }

    async fn save_key_use(self: Arc<Self>) {
        loop {
            self.keyring.used.notified().await;
            self.in_home(|host, home| host.keyring.save_last_used(home)).await;
            sleep(LAST_USED_PAUSE).await;
        }
    }

    async fn remember_expiries(self: Arc<Self>) {
        let mut keys = self.key_changes.subscribe();
        loop {
            let next = self.keyring.time_to_next_expiry();
            tokio::select! {
                _ = keys.changed() => continue,
                () = self.keyring.expired.notified() => {}
                () = sleep(next.unwrap_or_default().min(EXPIRY_PAUSE)), if next.is_some() => {}
            }
            match self.with_home(|host, home| host.keyring.save_expired(home)).await {
                Ok(false) => continue,
                Ok(true) => self.key_changes.report(),
                Err(error) => tracing::debug!("the keys that have expired could not be stored: {error}"),
            }
            sleep(RECORD_PAUSE).await;
        }
    }

    async fn journal_changes(self: Arc<Self>) {
        let (mut catalog, mut keys) = (self.catalog_replaced.subscribe(), self.key_changes.subscribe());
        loop {
            self.config_changes.settled().await;
            self.in_home(Self::record_changes).await;
            // This is the last step after any change, and reading a large config takes far more than keeping it.
            self.in_home(|_, _| toolyard_sandbox::release_free_memory()).await;
            tokio::select! {
                _ = catalog.changed() => {}
                _ = keys.changed() => {}
                () = sleep(RECORD_PAUSE), if self.has_unrecorded.load(Relaxed) => {}
            }
        }
    }

    pub fn record_changes(&self, home: &Home) {
        let catalog = Some(self.catalog.load_full()).filter(|catalog| catalog.has_been_planned());
        let error = self.journal.as_ref().and_then(|writer| journal::record(home, writer, catalog.as_deref()).err());
        if let (false, Some(error)) = (self.has_unrecorded.swap(error.is_some(), Relaxed), error) {
            tracing::warn!("changes to keys, config and plugins could not be journaled: {error}");
        }
    }

    /// Lets `doctor`, in another process, see what only this host knows.
    async fn publish_status(self: Arc<Self>, mut file: StatusFile) {
        let (mut catalog, mut keys) = (self.catalog_replaced.subscribe(), self.key_changes.subscribe());
        loop {
            let of_keys = self.keyring.problem.load_full().map(|problem| problem.to_string());
            let troubles = self.catalog.load().config_problem.iter().cloned().chain(of_keys).collect();
            file.publish(Status {
                process: std::process::id(),
                troubles,
                has_settings: self.catalog.load().has_settings,
            });
            tokio::select! {
                _ = catalog.changed() => {}
                _ = keys.changed() => {}
            }
        }
    }

    /// Prunes the journal as `[journal] keep` says.
    async fn apply_retention(self: Arc<Self>) {
        let (mut catalog, started) = (self.catalog_replaced.subscribe(), (Timestamp::now(), Instant::now()));
        loop {
            let Some(keep) = self.catalog.load().retention else {
                _ = catalog.changed().await;
                continue;
            };
            let period = (keep / 10).clamp(Duration::from_secs(1), Duration::from_secs(24 * 3600));
            // A clock that has jumped forward since the start must not make every entry old.
            let now = started.0.checked_add(started.1.elapsed()).unwrap_or(Timestamp::MAX).min(Timestamp::now());
            let before = now.checked_sub(keep).unwrap_or(Timestamp::MIN);
            match self.with_home(move |_, home| home.journal().prune_if_due(before, period)).await {
                Ok(0) => {}
                Ok(count) => tracing::info!("{count} journal entries were pruned, as `journal.keep` says"),
                Err(error) => tracing::error!("the journal could not be pruned as `journal.keep` says: {error}"),
            }
            let has_changed = catalog.wait_for(|()| self.catalog.load().retention != Some(keep));
            _ = tokio::time::timeout(period, has_changed).await.is_ok();
        }
    }
}
