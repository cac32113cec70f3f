//! A server as a plugin, and the connection that each caller gets to it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolyard_client::{Client, Endpoint};
use toolyard_protocol::abilities::Abilities;
use toolyard_sandbox::{Call, Failure, Isolation, Limits, Queue};

use super::component::Occasion;
use super::connection::Connection;
use super::heard::Heard;
use super::launcher::Purpose;
use super::pool::{Pool, Slot, SlotKey};
use super::unlisted::Links;
use super::{ComponentLauncher, Definitions, Hearing, Launcher, Owner, Package, Party, SignIns};
use crate::name::PluginName;

/// What carries a server's messages.
pub(crate) enum Carrier {
    Process {
        launcher: Box<Launcher>,
        definitions: Arc<Definitions>,
    },
    Component {
        launcher: Arc<ComponentLauncher>,
        definitions: Arc<Definitions>,
    },
    Remote {
        endpoint: Arc<Endpoint>,
        refresh: Duration,
        sign_ins: Option<Arc<SignIns>>,
    },
}

pub(crate) struct Proxy {
    pub(super) name: PluginName,
    pub(super) limits: Limits,
    isolation: Isolation,
    carrier: Carrier,
    pub hearing: Arc<Hearing>,
    running: Arc<Semaphore>,
    queue: Queue,
    pub pool: Arc<Pool>,
    pub(super) links: Links,
    /// A process of it has exited when it was asked for log messages, so none is asked again.
    pub(super) exits_at_a_log_level: AtomicBool,
}

impl Proxy {
    pub fn new(
        name: PluginName,
        limits: Limits,
        isolation: Isolation,
        carrier: Carrier,
        hearing: Hearing,
    ) -> Arc<Self> {
        let (definitions, most) = match &carrier {
            Carrier::Process { definitions, .. } | Carrier::Component { definitions, .. } => {
                (Some(definitions.clone()), limits.instances.get().into())
            }
            Carrier::Remote { .. } => (None, usize::MAX),
        };
        Arc::new(Self {
            running: Arc::new(Semaphore::new(limits.instances.get().into())),
            queue: Queue::default(),
            pool: Pool::new(limits.idle, most, definitions),
            hearing: Arc::new(hearing),
            links: Links::default(),
            exits_at_a_log_level: false.into(),
            name,
            limits,
            isolation,
            carrier,
        })
    }

    /// What starts it, if it is a component.
    pub fn component(&self) -> Option<&Arc<ComponentLauncher>> {
        match &self.carrier {
            Carrier::Component { launcher, .. } => Some(launcher),
            Carrier::Process { .. } | Carrier::Remote { .. } => None,
        }
    }

    fn package(&self) -> Option<&Package> {
        match &self.carrier {
            Carrier::Process { launcher, .. } => launcher.target.package(),
            Carrier::Component { launcher, .. } => launcher.package.as_ref().map(|(package, _)| package),
            Carrier::Remote { .. } => None,
        }
    }

    pub fn definitions(&self) -> Option<&Arc<Definitions>> {
        match &self.carrier {
            Carrier::Process { definitions, .. } | Carrier::Component { definitions, .. } => Some(definitions),
            Carrier::Remote { .. } => None,
        }
    }

    /// How often a remote server's lists are read.
    pub fn refresh(&self) -> Option<Duration> {
        match self.carrier {
            Carrier::Process { .. } | Carrier::Component { .. } => None,
            Carrier::Remote { refresh, .. } => Some(refresh),
        }
    }

    pub fn endpoint(&self) -> Option<&Arc<Endpoint>> {
        match &self.carrier {
            Carrier::Process { .. } | Carrier::Component { .. } => None,
            Carrier::Remote { endpoint, .. } => Some(endpoint),
        }
    }

    pub fn sign_ins(&self) -> Option<&Arc<SignIns>> {
        match &self.carrier {
            Carrier::Process { .. } | Carrier::Component { .. } => None,
            Carrier::Remote { sign_ins, .. } => sign_ins.as_ref(),
        }
    }

    /// Whether each user signs in to it, and so may see other resources than the operator does.
    pub fn has_a_sign_in_for_each_user(&self) -> bool {
        self.sign_ins()
            .is_some_and(|sign_ins| sign_ins.config().is_for_each_user())
    }

    pub fn digest(&self) -> Option<&str> {
        match self.package() {
            Some(package) => Some(&package.manifest.digest),
            None => Some(self.component()?.code.get()?.digest()),
        }
    }

    pub fn package_version(&self) -> Option<String> {
        Some(self.package()?.manifest.contents.version.clone())
    }

    /// Makes a connection for a party, or with `None` for the operator.
    pub(super) async fn connect(
        &self,
        purpose: Purpose<'_>,
        abilities: Abilities,
        party: Option<&Party>,
        may_write: bool,
        slot: &Slot,
    ) -> Result<Connection, Failure> {
        let hearing = self.hearing.clone();
        let announced = slot.announced.clone();
        match &self.carrier {
            Carrier::Process { launcher, .. } => {
                Box::pin(Connection::start(launcher, purpose, abilities, hearing, announced)).await
            }
            Carrier::Component { launcher, .. } => {
                let credential = party.and_then(|party| party.caller.credential()).unwrap_or_default();
                Box::pin(Connection::start_component(
                    launcher,
                    Occasion {
                        purpose,
                        credential,
                        may_write,
                    },
                    abilities,
                    hearing,
                    announced,
                ))
                .await
            }
            Carrier::Remote { endpoint, sign_ins, .. } => {
                let owner = party.map_or(Some(Owner::Operator), |party| self.owner_for(party));
                let heard = Heard::new(hearing, None, announced);
                let credentials = sign_ins.as_ref().map(|sign_ins| sign_ins.credentials_of(owner));
                let is_shared = matches!(purpose, Purpose::Shared);
                let client = Client::over_http(endpoint.clone(), credentials, heard.clone(), is_shared, abilities);
                Ok(Connection::to_endpoint(
                    (*self.name).into(),
                    self.limits.clone(),
                    client,
                    heard,
                ))
            }
        }
    }

    fn owner_for(&self, party: &Party) -> Option<Owner> {
        Owner::of(&party.caller, self.sign_ins()?.config())
    }

    /// Names the connection that is kept for this party, if one is.
    ///
    /// An older server is told only once what its client can do, so clients that differ in that do not share one.
    pub(super) fn key_for(&self, party: &Party) -> Option<SlotKey> {
        let (user, abilities) = match self.isolation {
            Isolation::Call => return None,
            Isolation::Caller => (party.caller.credential()?, party.abilities),
            // Even a shared session never passes from one sign-in to another.
            Isolation::Shared => {
                let owner = self.owner_for(party).map(|owner| owner.key()).unwrap_or_default();
                (format!("shared {owner}").into(), Abilities::ALL)
            }
        };
        Some(SlotKey { user, abilities })
    }

    /// The party's slot, with its connection made. `may_write` says whether that is done for a write.
    pub(super) async fn slot_for(&self, party: &Party, may_write: bool) -> Result<Arc<Slot>, Failure> {
        let is_shared = self.isolation == Isolation::Shared;
        let (purpose, revoked) = if is_shared {
            (Purpose::Shared, CancellationToken::new())
        } else {
            (Purpose::CallsOf(party.caller.id()), party.caller.revoked.clone())
        };
        let (abilities, slot) = match self.key_for(party) {
            Some(key) => (key.abilities, self.pool.slot_for(key, revoked)),
            None => (party.abilities, Slot::new()),
        };
        let connect = || self.connect(purpose, abilities, Some(party), may_write, &slot);
        let connection = slot.connection.get_or_try_init(connect).await?;
        if party.unasked.is_some() && !is_shared {
            connection.heard.audience.lock().clone_from(&party.unasked);
        }
        Ok(slot)
    }

    /// Waits until one more call may run.
    pub(super) async fn admit(&self, call: &mut Call) -> Result<OwnedSemaphorePermit, Failure> {
        let name = &self.name;
        let busy = |why: &str| {
            let remedy = format!("try again later, or raise `plugins.{name}.limits.instances` in toolyard.toml");
            Failure::own("BUSY", format!("{name} is busy: {why}; {remedy}"))
        };
        let permit = match self.running.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                let place = self
                    .queue
                    .join(call.credential.clone().unwrap_or_default(), self.limits.queue);
                let place = place.map_err(|ahead| busy(&format!("{ahead} calls are waiting")))?;
                let acquire = async {
                    let _front = place.front.lock().await;
                    self.running.clone().acquire_owned().await.ok()
                };
                timeout(self.limits.time_for(call.is_long_running), acquire)
                    .await
                    .ok()
                    .flatten()
                    .ok_or_else(|| busy("no call ended in time"))?
            }
        };
        if let Some(mut is_behind) = call.is_client_behind.take() {
            _ = is_behind.wait_for(|is_behind| !is_behind).await;
        }
        // No process is started for a call that has lost its rights while it waited.
        if let Some(authority) = &call.authority {
            authority.confirm().await?;
        }
        Ok(permit)
    }
}
