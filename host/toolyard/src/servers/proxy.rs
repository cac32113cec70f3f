//! A server as a plugin: its lists, and its calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolyard_client::{CallContext, Endpoint};
use toolyard_protocol::Method;
use toolyard_sandbox::{Call, Failure, Isolation, Limits, Outcome, Queue, Reply};

use super::connection::{Connection, UNAVAILABLE};
use super::definitions::Lists;
use super::launcher::Purpose;
use super::offer::Offer;
use super::pool::{Pool, Slot};
use super::{Definitions, Launcher};
use crate::error::Error;
use crate::name::PluginName;

/// A silent remote server is reported as unavailable before a client would give up on its list.
const REMOTE_LIST_TIMEOUT: Duration = Duration::from_secs(8);
/// What carries a server's messages.
pub(crate) enum Carrier {
    Process {
        launcher: Box<Launcher>,
        definitions: Arc<Definitions>,
    },
    Remote {
        endpoint: Arc<Endpoint>,
        refresh: Duration,
    },
}

/// What a caller asks of the server. Arguments are JSON text.
#[derive(Clone, Copy)]
pub(crate) enum Request<'a> {
    Tool { name: &'a str, arguments: &'a str },
    Prompt { name: &'a str, arguments: &'a str },
    Resource { uri: &'a str },
}

pub(crate) struct Proxy {
    name: PluginName,
    limits: Limits,
    isolation: Isolation,
    carrier: Carrier,
    running: Semaphore,
    queue: Queue,
    pub pool: Arc<Pool>,
}

impl Proxy {
    pub fn new(name: PluginName, limits: Limits, isolation: Isolation, carrier: Carrier) -> Arc<Self> {
        let (definitions, most) = match &carrier {
            Carrier::Process { definitions, .. } => (Some(definitions.clone()), limits.instances.get().into()),
            Carrier::Remote { .. } => (None, usize::MAX),
        };
        Arc::new(Self {
            running: Semaphore::new(limits.instances.get().into()),
            queue: Queue::default(),
            pool: Pool::new(limits.idle, most, definitions),
            name,
            limits,
            isolation,
            carrier,
        })
    }

    fn launcher(&self) -> Option<&Launcher> {
        if let Carrier::Process { launcher, .. } = &self.carrier {
            Some(launcher)
        } else {
            None
        }
    }

    pub fn definitions(&self) -> Option<&Arc<Definitions>> {
        if let Carrier::Process { definitions, .. } = &self.carrier {
            Some(definitions)
        } else {
            None
        }
    }

    /// How often a remote server's lists are read.
    pub fn refresh(&self) -> Option<Duration> {
        if let Carrier::Remote { refresh, .. } = self.carrier {
            Some(refresh)
        } else {
            None
        }
    }

    pub fn digest(&self) -> Option<&str> {
        self.launcher()?.target.digest()
    }

    pub fn package_version(&self) -> Option<String> {
        Some(self.launcher()?.target.package()?.manifest.contents.version.clone())
    }

    async fn connect(&self, purpose: Purpose<'_>, slot: &Slot) -> Result<Connection, Failure> {
        match &self.carrier {
            Carrier::Process { launcher, .. } => {
                Box::pin(Connection::start(launcher, purpose, slot.announced.clone())).await
            }
            Carrier::Remote { endpoint, .. } => Ok(Connection::to_endpoint(
                (*self.name).into(),
                self.limits.clone(),
                endpoint.clone(),
            )),
        }
    }

    /// Asks the server itself for its lists.
    pub async fn survey(&self) -> Result<Lists, Failure> {
        if self.launcher().is_some() {
            let connection = self.connect(Purpose::Listing, &Slot::new()).await?;
            let lists = connection.lists().await;
            connection.stop().await;
            return lists;
        }
        let slot = self.pool.slot_for("lists".into(), CancellationToken::new());
        let connection = slot
            .connection
            .get_or_try_init(|| self.connect(Purpose::Listing, &slot))
            .await?;
        let silence = |_| {
            Failure::new(
                UNAVAILABLE,
                format!("{} is unavailable: it did not answer in time", self.name),
            )
        };
        timeout(REMOTE_LIST_TIMEOUT, connection.lists())
            .await
            .map_err(silence)?
    }

    /// A remote server's lists, or a process's stored ones. A process is started only if it has none for these settings.
    pub async fn offer(&self) -> Result<Offer, Failure> {
        let Some(definitions) = self.definitions() else {
            return Ok(Offer::new(self.survey().await?, Vec::new()));
        };
        let unreadable = |error: Error| Failure::new("BAD_RESULT", error.to_string());
        let stored = match definitions.read().await.map_err(unreadable)? {
            Some(stored) if definitions.is_current(&stored) => stored,
            // An update stores its lists just before it moves the pin, and the version that is leaving must not undo that.
            Some(_) if definitions.has_been_current() => {
                return Err(Failure::new(
                    UNAVAILABLE,
                    "its stored lists are those of another version",
                ));
            }
            _ => definitions
                .store(self.survey().await?, false)
                .await
                .map_err(unreadable)?,
        };
        definitions.note_current();
        let held = stored.held_among(&stored.listed.tools);
        Ok(Offer::new(stored.listed, held))
    }

    async fn admit(&self, call: &mut Call) -> Result<SemaphorePermit<'_>, Failure> {
        let name = &self.name;
        let busy = |why: &str| {
            let remedy = format!("try again later, or raise `plugins.{name}.limits.instances` in toolyard.toml");
            Failure::new("BUSY", format!("{name} is busy: {why}; {remedy}"))
        };
        let permit = match self.running.try_acquire() {
            Ok(permit) => permit,
            Err(_) => {
                let place = self
                    .queue
                    .join(call.credential.clone().unwrap_or_default(), self.limits.queue);
                let place = place.map_err(|ahead| busy(&format!("{ahead} calls are waiting")))?;
                let acquire = async {
                    let _front = place.front.lock().await;
                    self.running.acquire().await.ok()
                };
                timeout(self.limits.time, acquire)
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

    /// Sends one request, within the plugin's limits. It is never sent again. `revoked` belongs to its credential.
    pub async fn run(&self, revoked: &CancellationToken, mut call: Call, request: Request<'_>) -> Outcome<Reply> {
        let run = async {
            let _permit = self.admit(&mut call).await?;
            let (credential, purpose) = match self.isolation {
                Isolation::Shared => (Some("shared".into()), Purpose::Shared),
                Isolation::Caller => (call.credential.clone(), Purpose::CallsOf(call.caller.as_deref())),
                Isolation::Call => (None, Purpose::CallsOf(call.caller.as_deref())),
            };
            let is_kept = credential.is_some();
            let slot = match credential {
                Some(shared) if self.isolation == Isolation::Shared => {
                    self.pool.slot_for(shared, CancellationToken::new())
                }
                Some(credential) => self.pool.slot_for(credential, revoked.clone()),
                None => Slot::new(),
            };
            let connection = slot.connection.get_or_try_init(|| self.connect(purpose, &slot)).await?;
            if let Some(definitions) = self.definitions() {
                let tool = if let Request::Tool { name, .. } = request {
                    Some(name)
                } else {
                    None
                };
                connection.check_tools(definitions, tool).await?;
            }
            let outcome = self.send(&slot, connection, &call, request).await;
            slot.note_use();
            if !is_kept {
                connection.stop().await;
            }
            outcome
        };
        run.await.unwrap_or_else(Outcome::from)
    }

    async fn send(
        &self,
        slot: &Arc<Slot>,
        connection: &Connection,
        call: &Call,
        request: Request<'_>,
    ) -> Result<Outcome<Reply>, Failure> {
        call.start().await?;
        // The host cannot see what a server changes, so this is settled only if nothing was sent.
        let attempt = call.effects.as_ref().and_then(|effects| effects.attempt());
        // A process cannot be made to give up one call, so losing a right in the middle of one ends it.
        let if_dropped = scopeguard::guard((), |()| {
            if connection.is_a_process()
                && call
                    .authority
                    .as_ref()
                    .is_some_and(|authority| authority.check().is_err())
            {
                connection.kill();
                self.pool.discard(slot);
            }
        });
        let started = Instant::now();
        let answer = timeout(self.limits.time, exchange(connection, call, request)).await;
        scopeguard::ScopeGuard::into_inner(if_dropped);
        let result = match answer {
            Ok(Ok(result)) => result,
            Ok(Err(toolyard_client::Error::Rpc {
                code: -32002 | -32602,
                message,
            })) if matches!(request, Request::Resource { .. }) => {
                return Err(Failure::new("NOT_FOUND", message));
            }
            Ok(Err(error)) => {
                if let Some(attempt) = attempt.filter(|_| error.was_never_sent()) {
                    attempt.settle(false);
                }
                return Err(Box::pin(connection.explain(error, started)).await);
            }
            Err(_) => {
                self.pool.discard(slot);
                let excess = format!(
                    "ran past its time limit of {}",
                    humantime::format_duration(self.limits.time)
                );
                let failure = Failure::limit("TIMEOUT", &self.name, excess, "time");
                tracing::warn!(server = &*self.name, "{failure}");
                return Err(connection.with_denial(failure, started));
            }
        };
        Ok(Outcome {
            denial: connection.denial_in(&result, started),
            result: Ok(Reply::Done(result)),
            time: started.elapsed(),
        })
    }
}

async fn exchange(
    connection: &Connection,
    call: &Call,
    request: Request<'_>,
) -> Result<String, toolyard_client::Error> {
    let context = CallContext {
        observer: call.observer.as_ref(),
        forwarded: call.forwarded.as_ref(),
    };
    let (method, params) = match request {
        Request::Tool { name, arguments } => return connection.client.call_tool(name, arguments, context).await,
        Request::Resource { uri } => (Method::ReadResource, json!({ "uri": uri })),
        Request::Prompt { name, arguments } => {
            let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
            (Method::GetPrompt, json!({ "name": name, "arguments": arguments }))
        }
    };
    Box::pin(connection.client.request(&method, params, context)).await
}
