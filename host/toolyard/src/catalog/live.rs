//! A running host's catalog, and waiting for it to be current.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use toolyard_protocol::listing::Kind;
use toolyard_store::Notice;

use super::loading::LOAD_WAIT_TIMEOUT;
use super::{Catalog, Item, Loading};
use crate::changes::Changes;
use crate::name::PluginName;

/// Whether a plugin is worth waiting for changes with time, so those who wait look again this often.
const LOADING_PAUSE: Duration = Duration::from_millis(50);

/// A plugin, and the URI of its resource that has changed.
pub(crate) type ResourceUpdate = (PluginName, Arc<str>);

/// Holds the newest snapshot. Only the supervisor replaces it.
pub(crate) struct LiveCatalog {
    current: ArcSwap<Catalog>,
    replaced: watch::Sender<()>,
    /// The changes to the config, the switches and the plugins' files.
    pub changes: Changes,
    pub(super) resource_updates: broadcast::Sender<ResourceUpdate>,
    /// How often each plugin has been asked to start afresh.
    restarts: Mutex<HashMap<PluginName, u64>>,
    stopping: CancellationToken,
}

impl LiveCatalog {
    /// Each request checks `config_files` for changes. No request waits once `stopping` is cancelled.
    pub fn new(config_files: impl IntoIterator<Item = PathBuf>, stopping: CancellationToken) -> Self {
        Self {
            current: ArcSwap::default(),
            replaced: watch::Sender::new(()),
            changes: Changes::pending(config_files),
            resource_updates: broadcast::Sender::new(256),
            restarts: Mutex::default(),
            stopping,
        }
    }

    /// The snapshot as it is now, even if a change has yet to take effect.
    pub fn current(&self) -> arc_swap::Guard<Arc<Catalog>> {
        self.current.load()
    }

    pub(super) fn publish(&self, catalog: Catalog) {
        self.current.store(Arc::new(catalog));
        self.replaced.send_replace(());
    }

    /// Hears of each new snapshot.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.replaced.subscribe()
    }

    pub fn subscribe_to_resources(&self) -> broadcast::Receiver<ResourceUpdate> {
        self.resource_updates.subscribe()
    }

    /// Has a plugin loaded again, with fresh instances.
    pub fn restart(&self, plugin: PluginName) {
        *self.restarts.lock().entry(plugin).or_default() += 1;
        self.changes.report();
    }

    pub(super) fn restarts(&self) -> HashMap<PluginName, u64> {
        self.restarts.lock().clone()
    }

    /// Acts on a notice from another host of the cluster.
    pub fn act_on(&self, notice: Notice) {
        let (Notice::List(plugin, _) | Notice::Resource(plugin, _) | Notice::Restart(plugin)) = &notice else {
            return;
        };
        let Ok(plugin) = plugin.parse::<PluginName>() else {
            return;
        };
        match notice {
            Notice::Resource(_, uri) => _ = self.resource_updates.send((plugin, uri.into())),
            Notice::List(_, topic) => {
                if let Some(runtime) = self.current().servers.get(&plugin).and_then(|server| server.serving()) {
                    runtime.stale.report(Some(&topic));
                }
            }
            Notice::Restart(_) => self.restart(plugin),
            Notice::Session(..) => {}
        }
    }

    /// Has every plugin's lists read again.
    pub fn refresh_lists(&self) {
        for runtime in self.current().plugins().filter_map(|server| server.serving()) {
            runtime.stale.report(None);
        }
    }

    /// The catalog, once no plugin that `matters` is still loading.
    async fn when(&self, matters: impl Fn(&Catalog, &Loading) -> bool) -> Arc<Catalog> {
        let mut replaced = self.subscribe();
        loop {
            self.changes.settled().await;
            let catalog = self.current.load_full();
            if !catalog.loading.iter().any(|loading| matters(&catalog, loading)) {
                return catalog;
            }
            let next_look = tokio::time::timeout(LOADING_PAUSE, replaced.changed());
            if self.stopping.run_until_cancelled(next_look).await.is_none() {
                return catalog;
            }
        }
    }

    /// Like [`Self::when`], for a condition that needs only the loading plugin.
    pub async fn once_loaded(&self, matters: impl Fn(&Loading) -> bool) -> Arc<Catalog> {
        self.when(|_, loading| matters(loading)).await
    }

    /// Reads the home again, and waits for what has changed to load.
    pub async fn reload(&self) -> Arc<Catalog> {
        let mut replaced = self.subscribe();
        self.changes.report();
        self.changes.settled().await;
        _ = tokio::time::timeout(LOAD_WAIT_TIMEOUT, replaced.wait_for(|()| !self.current().is_replacing)).await;
        self.listable().await
    }

    /// The catalog as a client's list should show it.
    pub async fn listable(&self) -> Arc<Catalog> {
        self.once_loaded(Loading::is_worth_waiting_for).await
    }

    /// The item with this exposed name, whoever asks.
    pub async fn find(&self, kind: Kind, name: &str) -> Option<Arc<Item>> {
        {
            let is_settled = self.changes.is_settled();
            let catalog = self.current();
            if is_settled && catalog.loading.is_empty() {
                return catalog.items[kind as usize].get(name).cloned();
            }
        }
        let catalog = Box::pin(self.when(|catalog, loading| catalog.may_still_claim(loading, kind, name))).await;
        catalog.items[kind as usize].get(name).cloned()
    }
}
