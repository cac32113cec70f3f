//! Following one resource of a server, for one client.

use std::time::Instant;

use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, oneshot};
use tokio::time::timeout;

use super::connection::Backoff;
use super::{Party, Proxy, Unasked};

impl Proxy {
    /// Tells `audience` whenever a resource changes in the party's own session, until the plugin is replaced.
    ///
    /// `is_ready` is dropped once the server has been asked for the first time.
    pub async fn watch(
        &self,
        party: &Party,
        uri: &str,
        audience: &broadcast::Sender<Unasked>,
        is_ready: &mut Option<oneshot::Sender<()>>,
    ) {
        let keep_watching = async {
            let mut backoff = Backoff::default();
            loop {
                let started = Instant::now();
                let is_offered = self.watch_once(party, uri, audience, is_ready).await;
                is_ready.take();
                if !is_offered {
                    return std::future::pending().await;
                }
                backoff.wait(started).await;
            }
        };
        let _: Option<()> = self.pool.retired.run_until_cancelled(keep_watching).await;
    }

    /// Follows a resource for as long as one session lasts. Says whether trying again could help.
    async fn watch_once(
        &self,
        party: &Party,
        uri: &str,
        audience: &broadcast::Sender<Unasked>,
        is_ready: &mut Option<oneshot::Sender<()>>,
    ) -> bool {
        let Ok(slot) = self.slot_for(party, false).await else {
            return true;
        };
        let connection = slot.connected();
        let mut updates = connection.heard.updates.subscribe();
        let mut subscription = match timeout(self.limits.time, connection.client.follow_resource(uri)).await {
            Ok(Ok(Some(subscription))) => subscription,
            Ok(Ok(None)) => return false,
            Ok(Err(error)) => return error.may_pass() || error.was_never_run(),
            Err(_) => return true,
        };
        // The resource may have changed while nobody was subscribed.
        if is_ready.take().is_none() {
            _ = audience.send(Unasked::Updated(uri.into()));
        }
        loop {
            let updated = tokio::select! {
                () = &mut subscription => return true,
                () = slot.discarded.cancelled() => return true,
                updated = updates.recv() => updated,
            };
            match updated {
                Ok(updated) if *updated == *uri => _ = audience.send(Unasked::Updated(updated)),
                Ok(_) => {}
                Err(RecvError::Lagged(_)) => _ = audience.send(Unasked::Updated(uri.into())),
                Err(RecvError::Closed) => return true,
            }
        }
    }
}
