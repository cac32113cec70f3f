//! A server as a plugin: its lists, and a process or a session for each credential.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, OnceCell, Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};
use toolyard_client::{CallContext, Endpoint};
use toolyard_protocol::Method;
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::{Call, Failure, Isolation, Limits, Outcome, Queue, Reply};

use super::connection::{Connection, UNAVAILABLE};
use super::definitions::Lists;
use super::launcher::Purpose;
use super::{Definitions, Launcher};
use crate::error::Error;
use crate::name::PluginName;

/// A silent remote server is reported as unavailable before a client would give up on its list.
const REMOTE_LIST_TIMEOUT: Duration = Duration::from_secs(8);
/// A server that announces change after change is listed no more often than this.
const RELIST_PAUSE: Duration = Duration::from_millis(250);
const CLOSING_PAUSE: Duration = Duration::from_millis(10);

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

/// What a server offers to clients.
pub(crate) struct Offer {
    pub definitions: Vec<(Kind, Value)>,
    /// The tools that wait for the operator.
    pub held: Vec<String>,
    pub claims_read_only: Vec<String>,
}

pub(crate) struct Proxy {
    name: PluginName,
    limits: Limits,
    isolation: Isolation,
    carrier: Carrier,
    running: Semaphore,
    queue: Queue,
    /// The connections that are kept, by credential. A slot that nothing else holds is idle.
    slots: Mutex<HashMap<Arc<str>, Arc<Slot>>>,
    /// Its terms have been replaced, so it keeps no connection beyond a call.
    is_retired: AtomicBool,
}

struct Slot {
    connection: OnceCell<Connection>,
    last_used: Mutex<Instant>,
    announced: Arc<Notify>,
}

impl Slot {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            connection: OnceCell::new(),
            last_used: Mutex::new(Instant::now()),
            announced: Arc::default(),
        })
    }

    fn is_usable(&self) -> bool {
        self.connection
            .get()
            .is_none_or(|connection| connection.client.is_open())
    }

    fn is_idle(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
    }

    async fn stop(self: Arc<Self>) {
        if let Some(connection) = self.connection.get() {
            connection.stop().await;
        }
    }
}

impl Proxy {
    pub fn new(name: PluginName, limits: Limits, isolation: Isolation, carrier: Carrier) -> Arc<Self> {
        Arc::new(Self {
            running: Semaphore::new(limits.instances.get().into()),
            queue: Queue::default(),
            slots: Mutex::default(),
            is_retired: false.into(),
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
    pub async fn survey(self: &Arc<Self>) -> Result<Lists, Failure> {
        if self.launcher().is_some() {
            let connection = self.connect(Purpose::Listing, &Slot::new()).await?;
            let lists = connection.lists().await;
            connection.stop().await;
            return lists;
        }
        let slot = self.slot_for(Some("lists".into()));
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
    pub async fn offer(self: &Arc<Self>) -> Result<Offer, Failure> {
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

    /// The kept slot of a credential. Without one, the slot is a new one that nobody else gets.
    fn slot_for(self: &Arc<Self>, credential: Option<Arc<str>>) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        let Some(credential) = credential.filter(|_| !self.is_retired.load(Relaxed)) else {
            return Slot::new();
        };
        if let Some(slot) = slots.get(&credential).filter(|slot| slot.is_usable()) {
            *slot.last_used.lock() = Instant::now();
            return slot.clone();
        }
        slots.remove(&credential);
        if self.launcher().is_some() && slots.len() >= self.limits.instances.get().into() {
            let idle = slots.iter().filter(|(_, slot)| slot.is_idle());
            let oldest = idle
                .min_by_key(|(_, slot)| *slot.last_used.lock())
                .map(|(credential, _)| credential.clone());
            if let Some(slot) = oldest.and_then(|credential| slots.remove(&credential)) {
                tokio::spawn(slot.stop());
            }
        }
        let slot = Slot::new();
        slots.insert(credential, slot.clone());
        tokio::spawn(tend(
            Arc::downgrade(self),
            Arc::downgrade(&slot),
            slot.announced.clone(),
            self.limits.idle,
        ));
        slot
    }

    /// Gives a slot to no further call. Its process is killed once those in flight have ended.
    fn discard(&self, slot: &Arc<Slot>) {
        self.slots.lock().retain(|_, kept| !Arc::ptr_eq(kept, slot));
    }

    /// Kills each process as soon as it has no call.
    pub fn retire(&self) {
        drop(self.take_slots());
    }

    fn take_slots(&self) -> Vec<Arc<Slot>> {
        let mut slots = self.slots.lock();
        self.is_retired.store(true, Relaxed);
        slots.drain().map(|(_, slot)| slot).collect()
    }

    /// Lets each process finish its calls and exit.
    pub async fn close(&self) {
        let close = async |slot: Arc<Slot>| {
            while !slot.is_idle() {
                sleep(CLOSING_PAUSE).await;
            }
            slot.stop().await;
        };
        let processes = self.take_slots().into_iter().filter(|_| self.launcher().is_some());
        futures_util::future::join_all(processes.map(close)).await;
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

    /// Sends one request, within the plugin's limits. It is never sent again.
    pub async fn run(self: &Arc<Self>, mut call: Call, request: Request<'_>) -> Outcome<Reply> {
        let run = async {
            let _permit = self.admit(&mut call).await?;
            let (credential, purpose) = match self.isolation {
                Isolation::Shared => (Some("shared".into()), Purpose::Shared),
                Isolation::Caller => (call.credential.clone(), Purpose::CallsOf(call.caller.as_deref())),
                Isolation::Call => (None, Purpose::CallsOf(call.caller.as_deref())),
            };
            let is_kept = credential.is_some();
            let slot = self.slot_for(credential);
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
            *slot.last_used.lock() = Instant::now();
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
                self.discard(slot);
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
                self.discard(slot);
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

/// Stops a kept connection once it has been idle for long enough, and checks its tools when it announces a change.
async fn tend(proxy: Weak<Proxy>, slot: Weak<Slot>, announced: Arc<Notify>, idle: Duration) {
    let mut wait = idle;
    loop {
        let has_announced = timeout(wait, announced.notified()).await.is_ok();
        let (Some(proxy), Some(slot)) = (proxy.upgrade(), slot.upgrade()) else {
            return;
        };
        if let (true, Some(connection), Some(definitions)) = (has_announced, slot.connection.get(), proxy.definitions())
        {
            // A process that does not answer must not be kept alive by this.
            _ = timeout(RELIST_PAUSE * 4, connection.check_tools(definitions, None)).await;
        }
        let unused_for = slot.last_used.lock().elapsed();
        let is_due = {
            let mut slots = proxy.slots.lock();
            // Only the map and this task hold a slot that has no call.
            let is_due = unused_for >= idle
                && Arc::strong_count(&slot) == 2
                && slots.values().any(|kept| Arc::ptr_eq(kept, &slot));
            slots.retain(|_, kept| !(is_due && Arc::ptr_eq(kept, &slot)));
            is_due
        };
        if is_due {
            return slot.stop().await;
        }
        drop((proxy, slot));
        wait = idle.saturating_sub(unused_for).max(CLOSING_PAUSE * 10);
        if has_announced {
            sleep(RELIST_PAUSE).await;
        }
    }
}

impl Offer {
    fn new(mut lists: Lists, held: Vec<String>) -> Self {
        lists
            .tools
            .retain(|tool| !held.iter().any(|name| tool["name"] == **name));
        let mut claims_read_only = Vec::new();
        for tool in &mut lists.tools {
            // Only the operator can say that a server's tool writes nothing.
            let hints = tool.get_mut("annotations").and_then(Value::as_object_mut);
            if hints
                .and_then(|hints| hints.shift_remove("readOnlyHint"))
                .is_some_and(|hint| hint == true)
            {
                claims_read_only.extend(tool["name"].as_str().map(String::from));
            }
        }
        let mut definitions = Vec::new();
        for (kind, items) in
            Kind::ALL
                .into_iter()
                .zip([lists.tools, lists.resources, lists.resource_templates, lists.prompts])
        {
            for mut item in items {
                // A server does not speak for the host.
                if let Some(meta) = item.get_mut("_meta").and_then(Value::as_object_mut) {
                    meta.retain(|key, _| !key.starts_with("toolyard/"));
                }
                definitions.push((kind, item));
            }
        }
        Self {
            definitions,
            held,
            claims_read_only,
        }
    }
}
