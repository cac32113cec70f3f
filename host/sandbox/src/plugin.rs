use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};
use toolyard_net::{NetGrant, Network};
use wasmtime_wasi_http::WasiBody;

use crate::bindings::types;
use crate::instance::{Instance, explain};
use crate::outbound::CountedClient;
use crate::pool::Pool;
use crate::queue::Queue;
use crate::{Call, Change, Code, Database, DirGrant, Export, Failure, Limits, Outcome, Reply, Secret};

/// A call is large from this size of arguments on.
const LARGE_BYTES: usize = 1 << 20;
const LARGE_CALL_PATIENCE: Duration = Duration::from_millis(250);

/// What the operator lets a plugin reach. The default is nothing.
#[derive(Default)]
pub struct Grants {
    /// Folders.
    pub dirs: Vec<DirGrant>,
    /// Hosts and origins.
    pub net: Vec<NetGrant>,
    /// Whether a read-only call may POST, for an API that reads that way.
    pub post_reads: bool,
    /// Headers that the host adds to requests.
    pub secrets: Vec<Secret>,
    /// A database.
    pub sql: Option<Database>,
    /// Whether it may call other tools. Each call brings the ones that it may, as [`Call::tools`].
    pub calls: bool,
}

/// Which calls may share an instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// Calls with the same credential may share an instance.
    #[default]
    Caller,
    /// No calls share an instance.
    Call,
    /// All callers share one process or session of a server. A component treats this as [`Self::Call`].
    Shared,
}

/// Everything about a plugin but its code.
pub struct Settings {
    /// Its name, for messages.
    pub name: Arc<str>,
    /// Its `config` table, as JSON.
    pub config: String,
    /// Its environment variables.
    pub env: Vec<(String, String)>,
    /// What each instance reads on stdin.
    pub input: Bytes,
    /// What it may reach.
    pub grants: Grants,
    /// What it may use.
    pub limits: Limits,
    /// Which calls may share an instance.
    pub isolation: Isolation,
    /// How its HTTP requests travel.
    pub network: Arc<Network>,
    /// Hears what it says has changed.
    pub on_change: Box<dyn Fn(Change) + Send + Sync>,
    /// Hears that a statement has waited for a second for another program's lock on its database.
    pub on_lock_wait: Box<dyn Fn() + Send + Sync>,
    pub(crate) client: OnceLock<CountedClient<WasiBody>>,
    pub(crate) wanted_dirs: OnceLock<Vec<String>>,
}

impl Settings {
    /// No grants, and the default limits.
    pub fn new(name: Arc<str>) -> Self {
        Self {
            name,
            config: "{}".into(),
            env: Vec::new(),
            input: Bytes::new(),
            grants: Grants::default(),
            limits: Limits::default(),
            isolation: Isolation::default(),
            network: Arc::default(),
            on_change: Box::new(drop),
            on_lock_wait: Box::new(|| {}),
            client: OnceLock::new(),
            wanted_dirs: OnceLock::new(),
        }
    }
}

/// Code with its settings, ready to be called.
pub struct Plugin {
    pub(crate) code: Arc<Code>,
    pub(crate) settings: Arc<Settings>,
    pool: Arc<Pool>,
    running: Semaphore,
    /// It has a permit for each core.
    running_large: Semaphore,
    queue: Queue,
}

/// A call that has been admitted, with its permits.
pub(crate) struct ActiveCall<'a> {
    started: Instant,
    pub deadline: Instant,
    is_long_running: bool,
    _permits: (SemaphorePermit<'a>, SemaphorePermit<'a>),
    _ticking: crate::ticker::Ticking<'a>,
}

/// An instance after its work, and what came of that if it ended in time.
type Ran<T> = (Box<Instance>, Option<wasmtime::Result<Result<T, Failure>>>);

/// Runs `$work` on an instance, for `$call`. It is a macro because an async closure's future
/// cannot yet be required to be `Send`. The list names the strings that the work borrows.
macro_rules! run {
    ($plugin:ident, $call:ident, [$($text:ident),*], |$instance:ident, $code:ident, $settings:pat_param| $work:expr) => {{
        let (active, mut instance) = match $plugin.admit($call).await {
            Ok(admitted) => admitted,
            Err(refusal) => return refusal.into(),
        };
        let deadline = active.deadline;
        let mut ran = match instance.store.data().gate.disk_thread.clone() {
            None => {
                let ($instance, $code, $settings) = (&mut *instance, &*$plugin.code, &*$plugin.settings);
                let result = tokio::time::timeout_at(deadline.into(), $work).await;
                Some((instance, result.ok()))
            }
            // Work that may move to another thread has to own all that it uses.
            Some(thread) => {
                let (code, settings) = ($plugin.code.clone(), $plugin.settings.clone());
                $(let $text = $text.to_owned();)*
                let work = Box::pin(async move {
                    $(let $text = $text.as_str();)*
                    let ($instance, $code, $settings) = (&mut *instance, &*code, &*settings);
                    let result = tokio::time::timeout_at(deadline.into(), $work).await;
                    (instance, result.ok())
                });
                thread.drive(work, Some(deadline)).await
            }
        };
        if let Some((instance, _)) = &mut ran {
            instance.store.data_mut().sql.finish().await;
        }
        $plugin.conclude(active, ran)
    }};
}
pub(crate) use run;

impl Plugin {
    /// Joins code and settings. No guest code runs yet.
    pub fn new(code: Arc<Code>, settings: Settings) -> Self {
        let running = Semaphore::new(settings.limits.instances.get().into());
        Self {
            pool: code.sandbox.pools.add(settings.limits.idle),
            running_large: Semaphore::new(code.sandbox.cores),
            code,
            settings: Arc::new(settings),
            running,
            queue: Queue::default(),
        }
    }

    /// The plugin's code.
    pub fn code(&self) -> &Arc<Code> {
        &self.code
    }

    /// Gives the guest paths that the plugin says it wants, so that denials suggest the right grant.
    pub fn set_wanted_dirs(&self, guest_paths: Vec<String>) {
        _ = self.settings.wanted_dirs.set(guest_paths);
    }

    /// Runs a tool.
    pub async fn call_tool(&self, call: Call, name: &str, arguments: &str) -> Outcome<Reply> {
        let _turn = match arguments.len() {
            LARGE_BYTES.. => Box::pin(self.turn_for_a_large_call()).await,
            _ => None,
        };
        run!(self, call, [name, arguments], |instance, code, settings| async {
            Ok(match &code.foreign {
                None => settings.reply(instance.call_tool(code, name, arguments).await?),
                Some(foreign) => Box::pin(foreign.call(instance, code, name, arguments))
                    .await?
                    .and_then(|text| settings.bounded(text))
                    .map(Reply::Done),
            })
        })
    }

    /// More large calls at once than there are cores end no sooner, and each grows an instance of its own. The wait is
    /// short, since the earlier calls may be waiting for something other than a core.
    async fn turn_for_a_large_call(&self) -> Option<SemaphorePermit<'_>> {
        let turn = tokio::time::timeout(LARGE_CALL_PATIENCE, self.running_large.acquire());
        turn.await.ok()?.ok()
    }

    /// Runs [`Export::ReadResource`] or [`Export::GetPrompt`].
    pub async fn request(&self, call: Call, export: Export, name: &str, input: &str) -> Outcome<Reply> {
        run!(self, call, [name, input], |instance, code, settings| async {
            Ok(settings.reply(instance.invoke(code, export, (name, input)).await?))
        })
    }

    /// Runs one of the three list exports.
    pub async fn list(&self, call: Call, export: Export) -> Outcome<String> {
        if let Some(foreign) = &self.code.foreign {
            return Outcome {
                result: Ok(foreign.list()),
                denial: None,
                time: Duration::ZERO,
            };
        }
        run!(self, call, [], |instance, code, settings| async {
            Ok(settings.text(instance.invoke(code, export, ()).await?))
        })
    }

    /// Runs [`Export::Complete`].
    pub async fn complete(&self, call: Call, request: &str) -> Outcome<String> {
        run!(self, call, [request], |instance, code, settings| async {
            Ok(settings.text(instance.invoke(code, Export::Complete, (request,)).await?))
        })
    }

    /// Runs [`Export::Describe`].
    pub async fn describe(&self, call: Call) -> Outcome<String> {
        run!(self, call, [], |instance, code, settings| async {
            let (text,) = instance.invoke(code, Export::Describe, ()).await?;
            Ok(settings.bounded(text))
        })
    }

    /// Runs [`Export::Init`].
    pub async fn init(&self, call: Call) -> Outcome<()> {
        run!(self, call, [], |instance, code, _| async {
            let (result,): (Result<(), types::Failure>,) = instance.invoke(code, Export::Init, ()).await?;
            Ok(result.map_err(Failure::from))
        })
    }

    pub(crate) async fn admit(&self, mut call: Call) -> Result<(ActiveCall<'_>, Box<Instance>), Failure> {
        let sandbox = &self.code.sandbox;
        // Callers with no credential share one place in each queue and budget.
        let caller = || call.credential.clone().unwrap_or_default();
        let permits = match self
            .running
            .try_acquire()
            .and_then(|own| Ok((own, self.hosts_permits().try_acquire()?)))
        {
            Ok(permits) => permits,
            // The calls that hold its permits may be waiting for this very one.
            Err(_) if call.is_inner && self.settings.grants.calls => {
                return Err(
                    self.busy("all its instances are in use, and a call from another plugin cannot wait for one")
                );
            }
            Err(_) => Box::pin(self.wait_for_permits(caller(), call.is_long_running)).await?,
        };
        if let Some(mut is_behind) = call.is_client_behind.take().filter(|is_behind| *is_behind.borrow()) {
            Box::pin(async move { _ = is_behind.wait_for(|is_behind| !is_behind).await }).await;
        }
        let may_reuse = self.settings.isolation == Isolation::Caller;
        let reused = call
            .credential
            .as_ref()
            .filter(|_| may_reuse)
            .and_then(|credential| self.pool.take(credential));
        let mut instance = match reused.filter(|instance| instance.is_within_budget()) {
            Some(instance) => instance,
            None => Instance::new(&self.code, &self.settings, caller())?,
        };
        call.start().await?;
        if !may_reuse {
            call.credential = None;
        }
        let started = Instant::now();
        let limit = self.settings.limits.time_for(call.is_long_running);
        let deadline = started + limit.saturating_sub(call.time_spent);
        let active = ActiveCall {
            started,
            deadline,
            is_long_running: call.is_long_running,
            _permits: permits,
            _ticking: sandbox.ticker.keep_going(),
        };
        instance.begin(call);
        Ok((active, instance))
    }

    fn hosts_permits(&self) -> &Semaphore {
        let sandbox = &self.code.sandbox;
        if self.settings.grants.calls {
            &sandbox.calling
        } else {
            &sandbox.running
        }
    }

    fn busy(&self, why: &str) -> Failure {
        let name = &self.settings.name;
        let setting = if self.running.available_permits() == 0 {
            format!("plugins.{name}.limits.instances")
        } else {
            "limits.instances".into()
        };
        Failure::own(
            "BUSY",
            format!("{name} is busy: {why}; try again later, or raise `{setting}` in toolyard.toml"),
        )
    }

    async fn wait_for_permits(
        &self,
        caller: Arc<str>,
        is_long_running: bool,
    ) -> Result<(SemaphorePermit<'_>, SemaphorePermit<'_>), Failure> {
        let Settings { name, limits, .. } = &*self.settings;
        let place = self.queue.join(caller, limits.queue).map_err(|ahead| {
            self.busy(&format!(
                "{ahead} calls are waiting, which is all that `plugins.{name}.limits.queue` allows"
            ))
        })?;
        let acquire = async {
            let _front = place.front.lock().await;
            Some((
                self.running.acquire().await.ok()?,
                self.hosts_permits().acquire().await.ok()?,
            ))
        };
        tokio::time::timeout(limits.time_for(is_long_running), acquire)
            .await
            .ok()
            .flatten()
            .ok_or_else(|| self.busy("no instance came free in time"))
    }

    /// Ends a call. Only an instance whose guest returned in good order is kept.
    pub(crate) fn conclude<T>(&self, active: ActiveCall, ran: Option<Ran<T>>) -> Outcome<T> {
        let Settings { name, limits, .. } = &*self.settings;
        let timeout = || limits.timeout(name, active.is_long_running);
        let Some((mut instance, ran)) = ran else {
            tracing::warn!(server = &**name, "the disk did not answer, so {}", timeout());
            return Outcome {
                time: active.started.elapsed(),
                ..timeout().into()
            };
        };
        let (state, call) = instance.end();
        let now = Instant::now();
        let stopped = match ran {
            Some(Ok(result)) => {
                if let Some(credential) = call.credential {
                    self.pool.put(credential, instance, now);
                }
                return state.into_outcome(result, now - active.started);
            }
            Some(Err(error)) => explain(&error, &self.settings, state.log.has_written()),
            None => timeout(),
        };
        tracing::warn!(server = &**name, "{stopped}");
        state.into_outcome(Err(stopped), now - active.started)
    }
}
