//! Keeps a running host in step with its store.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolyard_store::{Document, Notice, Subscription, Update};

use crate::error::Error;
use crate::state::HostState;
use crate::storage::Storage;
use crate::token::random_text;

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How often the host asks itself whether its keys are still to be trusted.
const TRUST_CHECK_PAUSE: Duration = Duration::from_millis(500);

/// Follows what other machines change in a shared store. It cancels `first_contact` once the store has
/// answered or failed to, and at once if there is nothing to follow.
pub(crate) async fn follow_store(host: Arc<HostState>, storage: Storage, first_contact: CancellationToken) {
    let mut follower = Follower {
        host: &host,
        storage: &storage,
        first_contact,
        is_failing: false,
    };
    let check_trust = async {
        loop {
            sleep(TRUST_CHECK_PAUSE).await;
            host.access.keyring.end_if_doubted();
        }
    };
    tokio::select! {
        () = follower.run() => {}
        () = check_trust => {}
    }
}

struct Follower<'a> {
    host: &'a HostState,
    storage: &'a Storage,
    first_contact: CancellationToken,
    is_failing: bool,
}

impl Follower<'_> {
    async fn run(&mut self) {
        loop {
            let error = match self.storage.store.subscribe().await {
                Ok(None) => {
                    self.first_contact.cancel();
                    return;
                }
                Ok(Some(subscription)) => {
                    let Err(error) = self.follow(subscription).await;
                    error
                }
                Err(error) => error.into(),
            };
            if !self.is_failing {
                tracing::error!("{error}; this host keeps trying");
            }
            self.is_failing = true;
            self.first_contact.cancel();
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn follow(&mut self, mut subscription: Box<dyn Subscription>) -> Result<std::convert::Infallible, Error> {
        self.host.seals.use_key(
            &self
                .storage
                .store
                .read_or_create(Document::SealKey, random_text())
                .await?,
        );
        loop {
            let update = subscription.next().await?;
            self.apply(update).await?;
            self.first_contact.cancel();
            if self.is_failing {
                self.is_failing = false;
                tracing::info!("the cluster's database answers again");
                // Writing an entry also takes back the lock that tells `prune` this stream is alive.
                self.host.recorder.record_event("cluster_reconnected", |_| {});
                self.host.catalog.refresh_lists();
            }
        }
    }

    async fn apply(
        &self,
        Update {
            as_of,
            changed,
            notices,
        }: Update,
    ) -> Result<(), Error> {
        let HostState { access, catalog, .. } = self.host;
        for notice in notices {
            match notice {
                Notice::Session(key, event) => self.host.sessions.act_on(&key, event),
                about_a_plugin => catalog.act_on(about_a_plugin),
            }
        }
        if changed.contains(&Document::Keys) || !access.keyring.is_trusted() {
            access.reload().await?;
            access.key_changes.mark_handled(0);
        } else {
            access.keyring.confirm(as_of);
        }
        if changed.contains(&Document::Switches) || changed.contains(&Document::Logins) {
            self.storage.refresh().await?;
            // The supervisor starts after the first contact, and then reads the switches anyway.
            if self.first_contact.is_cancelled() {
                catalog.changes.report();
            }
        }
        Ok(())
    }
}
