//! Whether a call still has the rights that it was routed with.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use toolyard_sandbox::{Activity, Authority, Failure};
use uuid::Uuid;

use crate::caller::Caller;
use crate::catalog::{Item, Runtime};
use crate::state::HostState;

pub(crate) struct CallAuthority {
    host: Arc<HostState>,
    caller: Arc<Caller>,
    pub runtime: Arc<Runtime>,
    /// A request to a plugin's route has no item.
    pub item: Option<Arc<Item>>,
    has_started: AtomicBool,
    request_id: Uuid,
    activity: Activity,
}

pub(super) fn credential_ended() -> Failure {
    Failure::own(
        "REVOKED",
        "this call was stopped, because its credential was revoked or has expired",
    )
}

impl CallAuthority {
    pub fn new(
        host: &Arc<HostState>,
        caller: &Arc<Caller>,
        runtime: &Arc<Runtime>,
        item: Option<&Arc<Item>>,
        request_id: Uuid,
    ) -> Arc<Self> {
        Arc::new(Self {
            host: host.clone(),
            caller: caller.clone(),
            runtime: runtime.clone(),
            item: item.cloned(),
            has_started: AtomicBool::new(false),
            activity: Activity::default(),
            request_id,
        })
    }

    /// Whether the plugin has run.
    pub fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }

    /// Runs `work`, and drops it as soon as the call loses a right, whatever it is waiting for.
    pub async fn guard<T, E: From<Failure>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        tokio::select! {
            biased;
            result = work => result,
            // Most calls end without ever waiting, and for those nothing is allocated.
            revocation = async { Box::pin(self.lost()).await } => Err(revocation.into()),
        }
    }

    async fn lost(&self) -> Failure {
        let mut replaced = self.host.catalog.subscribe();
        loop {
            if let Err(revocation) = self.check() {
                return revocation;
            }
            tokio::select! {
                _ = replaced.changed() => {}
                () = self.caller.revoked.cancelled() => {}
            }
        }
    }
}

impl Authority for CallAuthority {
    fn pending_change(&self) -> Option<BoxFuture<'_, ()>> {
        let config_changes = &self.host.catalog.changes;
        let key_changes = &self.host.access.key_changes;
        if config_changes.is_settled() && (!self.caller.has_a_key() || key_changes.is_settled()) {
            return None;
        }
        let settled = async {
            config_changes.settled().await;
            if self.caller.has_a_key() {
                key_changes.settled().await;
            }
        };
        Some(Box::pin(async {
            _ = self.host.lifecycle.stopping.run_until_cancelled(settled).await
        }))
    }

    fn check(&self) -> Result<(), Failure> {
        // A token that expires in the middle of a call was good when the call started.
        if self.caller.revoked.is_cancelled() || !self.has_started() && self.caller.has_expired() {
            return Err(credential_ended());
        }
        if self.caller.has_a_key() && !self.host.access.keyring.is_trusted() {
            return Err(Failure::own(
                "KEYS_UNAVAILABLE",
                "the host cannot tell whether its keys are current; try again soon",
            ));
        }
        let catalog = self.host.catalog.current();
        let plan = &self.runtime.plan;
        if catalog.is_config_unread {
            let message = "the host's config has changed and cannot be read (its log says why); try again soon";
            return Err(Failure::own("CONFIG_UNAVAILABLE", message));
        }
        if let Some(why) = catalog.withdrawal(plan, self.item.as_deref(), self.has_started()) {
            let message = format!("this call to {} was stopped, because {why} meanwhile", plan.name);
            return Err(Failure::own("REVOKED", message));
        }
        Ok(())
    }

    fn note_start(&self) {
        self.has_started.store(true, Relaxed);
    }

    fn request_id(&self) -> String {
        self.request_id.to_string()
    }

    fn activity(&self) -> &Activity {
        &self.activity
    }
}
