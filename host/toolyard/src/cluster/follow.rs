//! Keeps a running host in step with its cluster.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use toolyard_sandbox::postgres::{KEEPALIVES, PATIENCE, describe, silence};

use super::{Cluster, News};
use crate::Error;
use crate::access::random_text;
use crate::document::Document;
use crate::host::Shared;

/// Notifications bring changes at once. This confirms that none was missed.
const HEARTBEAT: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

impl Shared {
    pub async fn follow_cluster(self: Arc<Self>, cluster: Arc<Cluster>) {
        let mut trouble = None;
        let follow = async {
            loop {
                let Err(error) = self.listen(&cluster, &mut trouble).await;
                if trouble.replace(error.to_string()).is_none() {
                    tracing::error!("{error}; this host keeps trying");
                }
                self.first_contact.cancel();
                sleep(RETRY_PAUSE).await;
            }
        };
        let doubt = async {
            loop {
                sleep(HEARTBEAT).await;
                self.keyring.end_if_doubted();
            }
        };
        tokio::join!(follow, doubt);
    }

    async fn listen(self: &Arc<Self>, cluster: &Cluster, trouble: &mut Option<String>) -> Result<Infallible, Error> {
        let seal_key = self.with_home(|_, home| home.read_or_make(Document::SealKey, || Ok(random_text()))).await?;
        self.seals.use_key(&seal_key);
        let (sender, mut notifications) = tokio::sync::mpsc::unbounded_channel();
        let connection = cluster
            .address
            .connect(&cluster.network, &KEEPALIVES, Some(sender))
            .await
            .map_err(|error| Error::Cluster(error.to_string()))?;
        promptly(connection.client.batch_execute("LISTEN toolyard")).await?;
        let read_versions = promptly(connection.client.prepare("SELECT name, version::text FROM documents")).await?;
        let mut seen: Option<BTreeMap<String, String>> = None;
        loop {
            let asked = Instant::now();
            let versions = promptly(connection.client.query(&read_versions, &[])).await?;
            let versions: BTreeMap<String, String> = versions.iter().map(|row| (row.get(0), row.get(1))).collect();
            let has_changed = |document: Document| {
                seen.as_ref().is_none_or(|seen| seen.get(document.name()) != versions.get(document.name()))
            };
            if has_changed(Document::Keys) || !self.keyring.is_trusted() {
                self.with_home(Self::reload_keys).await?;
                self.key_changes.mark_handled(0);
            } else {
                self.keyring.trust_until(asked + cluster.trust_keys);
            }
            if has_changed(Document::Switches) || has_changed(Document::Logins) {
                self.with_home(|_, home| home.learn_from_cluster()).await?;
                self.first_contact.is_cancelled().then(|| self.config_changes.report());
            }
            self.first_contact.cancel();
            if trouble.take().is_some() {
                tracing::info!("the cluster's database answers again");
                // Writing it also takes back the lock that tells `prune` this stream is alive.
                self.record_event("cluster_reconnected", |_| {});
                self.catalog
                    .load()
                    .plugins()
                    .filter_map(|server| server.serving())
                    .for_each(|runtime| runtime.stale.report(None));
            }
            seen = Some(versions);
            let first = timeout(HEARTBEAT.min(cluster.trust_keys / 4), notifications.recv()).await.ok().flatten();
            let messages = first.into_iter().chain(std::iter::from_fn(|| notifications.try_recv().ok()));
            messages.filter_map(|message| cluster.hear(&message)).for_each(|news| self.act_on(news));
        }
    }

    fn act_on(&self, news: News) {
        match news {
            News::Resource(server, uri) => _ = self.resource_updates.send((server, uri.into())),
            News::List(server, topic) => {
                let catalog = self.catalog.load();
                catalog
                    .servers
                    .get(&server)
                    .and_then(|server| server.serving())
                    .into_iter()
                    .for_each(|runtime| runtime.stale.report(Some(&topic)));
            }
            News::Restart(server) => {
                *self.restarts.lock().entry(server).or_default() += 1;
                self.config_changes.report();
            }
        }
    }
}

async fn promptly<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, Error> {
    timeout(PATIENCE, work)
        .await
        .map_err(|_| silence())
        .and_then(|answer| answer.map_err(|error| describe(&error)))
        .map_err(Error::Cluster)
}
